"""A row's record for the terminal."""

from collections.abc import Iterator

from evaldsl.reports.text import block, one_line, styled, wrapped
from evaldsl.results import wording
from evaldsl.results.rows import CallRecord, RowRecord, ScoreRecord
from evaldsl.results.summary import EvalResult
from evaldsl.results.worst import score_shortfall
from evaldsl.values import Value, to_text

_BRIEF_COLUMNS = 3


def row_lines(record: RowRecord, result: EvalResult, width: int, brief: bool) -> Iterator[str]:
    """`brief` cuts long texts, and gives the reasoning only of the scores that fall short."""
    most = 2 * width if brief else 100_000
    yield from wrapped("", width, f"  {row_title(record, result)}")
    columns = [
        (name, it)
        for name, it in record["row"].items()
        if to_text(it) not in ("", record["key"], to_text(record["output"]))
    ]
    for name, value in columns[:_BRIEF_COLUMNS] if brief else columns:
        yield from labelled(name, value, width, width - 8 - len(name) if brief else most)
    if failure := record.get("failure"):
        yield from labelled("failed", failure["reason"], width, most)
        yield from block(failure["detail"], "      ") if "detail" in failure and not brief else ()
    elif record["output"] is not None:
        yield from labelled("output", record["output"], width, most)
    for name, score in record["scores"].items():
        short = score["value"] is None or score_shortfall(score["value"], result.definitions[name]) > 0
        if not brief or (short and score["status"] != "skipped"):
            yield from labelled(name, score_in_words(score), width, most + width, "cyan")


def row_title(record: RowRecord, result: EvalResult) -> str:
    repeat = f", repeat {record['repeat']}" if result.repeats > 1 else ""
    return styled(f"row {one_line(record['key'], 40)}", "bold") + f", {one_line(record['target'])}{repeat}"


def labelled(name: str, value: Value, width: int, most: int, style: str = "dim") -> Iterator[str]:
    return wrapped(one_line(value, max(most, 20)), width, f"    {styled(one_line(name, 30) + ':', style)} ", "      ")


def score_value(score: ScoreRecord) -> str:
    value, label = score["value"], score.get("label")
    if value is None:
        return f"{score['status']} ({label})" if label else score["status"]
    shown = to_text(value) if isinstance(value, int) or value == int(value) else wording.number(value)
    return f"{label} ({shown})" if label and label != shown else shown


def score_in_words(score: ScoreRecord) -> str:
    why = score.get("reason") or score.get("reasoning")
    return f"{score_value(score)}: {why}" if why else score_value(score)


def call_lines(call: CallRecord) -> Iterator[str]:
    """An exchange with a model, exactly as it was."""
    yield styled(one_line(f"{call['step']}: {call['role']} {call['model']}"), "cyan")
    replies = [{"role": "reply", "content": call["reply"]}] if call["reply"] is not None else []
    for message in [*call["messages"], *replies]:
        yield styled(f"  [{one_line(message['role'])}]", "dim")
        yield from block(to_text(message.get("content")), "    ")
