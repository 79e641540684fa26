"""A conversation and its change in state, for the terminal. Speech has a margin, so it cannot pass for a call."""

from collections.abc import Iterator, Sequence

from evaldsl.analysis import wording
from evaldsl.core.errors import counted
from evaldsl.reports.conversation import ToolUse, Turn
from evaldsl.reports.indenting import indented
from evaldsl.reports.state import StateChange
from evaldsl.reports.text import block, harmless, one_line, styled, wrapped

_INSTRUCTION_LINES = 6  # that are shown of a long system message


def conversation_lines(turns: Sequence[Turn], width: int) -> Iterator[str]:
    for turn in turns:
        title = styled(one_line(turn.title, 80), "bold") + styled(" error", "red") * turn.error
        yield f"      {title}{_remark(turn.seconds, turn.step)}"
        lines = list(_content_lines(turn, width, "      | "))
        if turn.is_instruction and len(lines) > 2 * _INSTRUCTION_LINES:
            rest = counted(len(lines) - _INSTRUCTION_LINES, "more line")
            lines[_INSTRUCTION_LINES:] = [styled(f"      | … {rest}; --json has them", "dim")]
        yield from lines
        for use in turn.uses:
            yield from _use_lines(use, width)


def state_lines(changes: Sequence[StateChange]) -> Iterator[str]:
    yield f"    {styled('state:', 'dim')} {counted(len(changes), 'change') if changes else 'unchanged'}"
    for path, before, after in changes:
        yield from block(f"{path}: {before or '(absent)'} -> {after or '(absent)'}", "      ")


def _content_lines(turn: Turn, width: int, indent: str) -> Iterator[str]:
    for kind, text in turn.texts():
        if kind == "data":
            yield from block(text, indent)
            continue
        first = indent + styled("thinking: ", "dim") if kind == "thinking" else indent
        for paragraph in harmless(text).strip("\n").split("\n"):
            yield from wrapped(paragraph, width, first, indent)


def _use_lines(use: ToolUse, width: int) -> Iterator[str]:
    indent = " " * 12
    yield f"        {styled('calls ' + one_line(use.call.name, 80), 'cyan')}{_remark(use.seconds)}"
    yield from _under(styled("arguments:", "dim"), list(block(indented(use.call.arguments), indent)))
    if not use.result:
        yield f"          {styled('no result', 'yellow')}"
        return
    label = styled("error:", "red") if use.result.error else styled("result:", "dim")
    yield from _under(label, list(_content_lines(use.result, width, indent)))
    if use.traceback:
        yield from block(use.traceback.rstrip(), indent)


def _under(label: str, lines: Sequence[str]) -> list[str]:
    """A single line stands beside its label."""
    return [f"          {label} {lines[0].strip()}"] if len(lines) == 1 else [f"          {label}", *lines]


def _remark(seconds: float | None, step: int | None = None) -> str:
    remark = (f", step {step}" if step else "") + ("" if seconds is None else f", {wording.number(seconds)} s")
    return remark and styled(remark, "dim")
