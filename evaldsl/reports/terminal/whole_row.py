"""A row with all that was kept of it, for the terminal. Speech has a margin, so it cannot pass for a call."""

from collections.abc import Iterable, Iterator, Sequence

from evaldsl.core.errors import counted
from evaldsl.reports.model.conversation import ShownToolCall, Turn
from evaldsl.reports.model.diffs import DiffReport
from evaldsl.reports.model.indenting import indented
from evaldsl.reports.model.whole_row import CallReport, EpisodeReport, StateChange, WholeRow, WholeScore
from evaldsl.reports.terminal.rows import labelled, title_line
from evaldsl.reports.text import block, diff_lines, harmless, one_line, styled, wrapped

_FIELD_STYLES = {"value": "dim", "output": "bold", "failure": "yellow"}
_INSTRUCTION_LINES = 6  # that are shown of a long system message


def whole_row_lines(row: WholeRow, width: int) -> Iterator[str]:
    yield title_line(row.title)
    for name, text, kind in row.fields:
        yield from _exact(name, text, width, _FIELD_STYLES[kind])
    for score in row.scores:
        yield from _score_lines(score, width)
    if row.diff:
        yield from _diff_lines(row.diff)
    if row.episode:
        yield from _episode_lines(row.episode, width)
        if row.calls:
            yield ""
            yield f"    {styled('exact requests:', 'dim')}"
    for call in row.calls:
        yield ""
        for line in call_lines(call):
            yield f"    {line}".rstrip()
        if call.failure:
            yield from wrapped(call.failure, width, styled("      [unscored] ", "yellow"))


def call_lines(call: CallReport) -> Iterator[str]:
    """Show a call exactly as it was."""
    remarks = [call.took]
    sections = call.sent + call.received
    if call.repeats_prompt:
        remarks.append("with the same prompt")
        sections = call.received
    yield styled(one_line(call.title), "cyan") + _remarks(remarks)
    for name, text in sections:
        yield styled(f"  [{one_line(name)}]", "dim")
        yield from block(text, "    ")


def _score_lines(score: WholeScore, width: int) -> Iterator[str]:
    yield from _exact(score.name, score.text, width, "cyan")
    for name, text in score.parts:
        for line in _exact(name, text, width - 2):
            yield f"  {line}"
    if score.detail is not None:
        yield from block(score.detail, "      ")


def _exact(name: str, text: str, width: int, style: str = "dim") -> list[str]:
    """Show a text with nothing cut or folded: beside its name if it fits there, else below."""
    label = f"    {styled(one_line(name, 80) + ':', style)}"
    lines = list(block(text, ""))
    if len(lines) == 1 and len(name) + len(lines[0]) + 6 <= width:
        return [f"{label} {lines[0]}".rstrip()]
    return [label, *(f"      {line}".rstrip() for line in lines)]


def _diff_lines(diff: DiffReport) -> Iterator[str]:
    label = f"    {styled('changes:', 'dim')}"
    yield label if diff.files else f"{label} {diff.summary}"
    for file in diff.files:
        yield f"      {styled(harmless(file.title), 'bold')}"
        if file.lines:
            yield from (f"        {line}".rstrip() for line in diff_lines("\n".join(file.lines)))


def _episode_lines(episode: EpisodeReport, width: int) -> Iterator[str]:
    if episode.changes is not None:
        yield from _state_lines(episode.changes)
    yield from labelled("episode", episode.summary, width, 10 * width)
    for turn in episode.turns:
        yield from _turn_lines(turn, width)


def _state_lines(changes: Sequence[StateChange]) -> Iterator[str]:
    amount = counted(len(changes), "change") if changes else "unchanged"
    yield f"    {styled('state:', 'dim')} {amount}"
    for path, before, after in changes:
        yield from block(f"{path}: {before or '(absent)'} -> {after or '(absent)'}", "      ")


def _turn_lines(turn: Turn, width: int) -> Iterator[str]:
    title = styled(one_line(turn.title, 80), "bold")
    if turn.error:
        title += styled(" error", "red")
    step = f"step {turn.step}" if turn.step else None
    yield f"      {title}{_remarks([step, turn.took])}"
    lines = list(_content_lines(turn, width, "      | "))
    if turn.is_instruction and len(lines) > 2 * _INSTRUCTION_LINES:
        rest = counted(len(lines) - _INSTRUCTION_LINES, "more line")
        lines[_INSTRUCTION_LINES:] = [styled(f"      | … {rest}; --json has them", "dim")]
    yield from lines
    for use in turn.uses:
        yield from _tool_use_lines(use, width)


def _content_lines(turn: Turn, width: int, indent: str) -> Iterator[str]:
    for kind, text in turn.texts():
        if kind == "data":
            yield from block(text, indent)
            continue
        first = indent
        if kind == "thinking":
            first += styled("thinking: ", "dim")
        for paragraph in harmless(text).strip("\n").split("\n"):
            yield from wrapped(paragraph, width, first, indent)


def _tool_use_lines(use: ShownToolCall, width: int) -> Iterator[str]:
    indent = " " * 12
    yield f"        {styled('calls ' + one_line(use.call.name, 80), 'cyan')}{_remarks([use.took])}"
    yield from _under(styled("arguments:", "dim"), list(block(indented(use.call.arguments), indent)))
    if not use.result:
        yield f"          {styled('no result', 'yellow')}"
        return
    label = styled("error:", "red") if use.result.error else styled("result:", "dim")
    yield from _under(label, list(_content_lines(use.result, width, indent)))
    if use.traceback:
        yield from block(use.traceback.rstrip(), indent)


def _under(label: str, lines: Sequence[str]) -> list[str]:
    """Put lines under a label, or a single line beside it."""
    if len(lines) == 1:
        return [f"          {label} {lines[0].strip()}"]
    return [f"          {label}", *lines]


def _remarks(remarks: Iterable[str | None]) -> str:
    text = "".join(f", {remark}" for remark in remarks if remark)
    return styled(text, "dim") if text else ""
