"""The record of one row, target and repeat. Its public form is a line of `--out rows.jsonl`."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

from evaldsl.core.messages import Message
from evaldsl.core.values import CheckResult, FieldShare, Sample, Scale, SheetNumber, Unscored, Value, Verdict, to_plain


class Failure(TypedDict):
    reason: str
    cause: str
    detail: NotRequired[str]  # a traceback, or a program's standard error


class SampleRecord(TypedDict):
    judge: str
    value: float | None
    label: str | None
    reasoning: str
    swapped: NotRequired[bool]
    reason: NotRequired[str]  # why it could not be read


class CheckRecord(TypedDict):
    type: str
    passed: bool | None  # None if it has no result
    score: float | None
    reason: str
    metric: NotRequired[str]
    weight: NotRequired[float]  # where it is not 1


class ScoreRecord(TypedDict):
    status: Literal["ok", "skipped", "unscored"]
    value: float | bool | None
    label: NotRequired[str | None]
    reasoning: NotRequired[str]
    samples: NotRequired[list[SampleRecord]]  # where there are several
    flipped: NotRequired[bool]
    reason: NotRequired[str]
    cause: NotRequired[str]
    detail: NotRequired[str]
    fallbacks: NotRequired[int]
    gap: NotRequired[str]  # why its value, or its lack of one, is no evidence
    fields: NotRequired[dict[str, bool]]  # of `fields_match`, whether each one matches
    checks: NotRequired[list[CheckRecord]]  # of `expect`


class TranscriptRecord(TypedDict):
    """Read and written through `transcript.py`."""

    messages: list[Message]
    events: list[dict[str, Any]]
    conversation: NotRequired[list[int]]  # an agent's messages


class Rescored(TypedDict):
    """What this run's spec makes of the output that the earlier run has for the row, where it had to be computed."""

    scores: dict[str, ScoreRecord]
    measures: dict[str, Value]
    gaps: NotRequired[dict[str, str]]


class RowRecord(TypedDict):
    eval: str
    target: str
    key: str
    repeat: int
    row: dict[str, Value]
    output: Value
    scores: dict[str, ScoreRecord]
    cluster: NotRequired[str]
    failure: NotRequired[Failure]  # why there is no output
    reply: NotRequired[Value]  # where `extract` made the output from it
    replies: NotRequired[list[Value]]  # where there are several
    decimal: NotRequired[str]  # "," where the row's numbers are written with a decimal comma
    spellings: NotRequired[dict[str, str]]  # by column, a number such as 1.50 or 1,5 as its file wrote it
    numbers: NotRequired[dict[str, Value]]  # the true values of a workbook's cells, at their places in this record
    tool_calls: NotRequired[list[Any]]
    latency: NotRequired[float]
    tokens: NotRequired[int]
    cost: NotRequired[float]
    refused: NotRequired[bool]  # only where it is true
    finish_reason: NotRequired[str]  # this and the next only where a check reads them
    offered_tools: NotRequired[list[Any]]
    steps: NotRequired[int]
    ended: NotRequired[str]
    initial_state: NotRequired[Value]
    final_state: NotRequired[Value]
    input_files: NotRequired[dict[str, str]]  # by path, the hash of each file that was attached for the target
    score_files: NotRequired[dict[str, str]]  # the same for the other files that the eval's steps attached
    lets: NotRequired[dict[str, Value]]
    measures: NotRequired[dict[str, Value]]  # what metrics read beside scores; a failure is {"unscored": reason}
    missed: NotRequired[list[str]]  # the expressions that found nothing
    misses: NotRequired[dict[str, str]]  # by let, score or measure, the extraction that left it without an answer
    fallbacks: NotRequired[dict[str, int]]  # by let or measure
    gaps: NotRequired[dict[str, str]]  # by measure, as a score's `gap`
    reply_id: NotRequired[str]  # equal for the rows that shared the target's cached calls
    transcript: NotRequired[TranscriptRecord]
    against: NotRequired[Rescored]


def failure_record(failure: Unscored) -> Failure:
    record: Failure = {"reason": failure.reason, "cause": failure.cause}
    if failure.detail:
        record["detail"] = failure.detail
    return record


def sample_record(sample: Sample) -> SampleRecord:
    record = SampleRecord(judge=sample.judge, value=sample.value, label=sample.label, reasoning=sample.reasoning)
    if sample.swapped:
        record["swapped"] = True
    if sample.failure:
        record["reason"] = sample.failure.reason
    return record


def _check_record(result: CheckResult) -> CheckRecord:
    record = CheckRecord(type=result.type, passed=result.passed, score=result.score, reason=result.reason)
    if result.metric:
        record["metric"] = result.metric
    if result.weight != 1:
        record["weight"] = result.weight
    return record


def score_record(value: Value, checks: Sequence[CheckResult] = (), reasoning: str = "") -> ScoreRecord:
    """`reasoning` is what functions gave as their `reason`. A judge's own comes first."""
    if reasoning and not isinstance(value, Verdict | Unscored):
        return score_record(value, checks) | {"reasoning": reasoning}
    if checks:
        return score_record(value) | {"checks": list(map(_check_record, checks))}
    if isinstance(value, Unscored):
        return cast(ScoreRecord, {"status": "unscored", "value": None, **failure_record(value)})
    if isinstance(value, FieldShare):
        return {"status": "ok", "value": float(value), "fields": value.fields}
    if not isinstance(value, Verdict):
        return {"status": "skipped" if value is None else "ok", "value": value}
    status: Literal["ok", "skipped"] = "skipped" if value.value is None else "ok"
    record = ScoreRecord(status=status, value=value.value, label=value.label, reasoning=value.reasoning)
    if len(value.samples) > 1:
        record["samples"] = [sample_record(sample) for sample in value.samples]
    if value.flipped is not None:
        record["flipped"] = value.flipped
    return record


def restored_score(record: ScoreRecord, scale: Scale | None) -> Value:
    if record["status"] == "unscored":
        return Unscored(record.get("reason", ""), record.get("cause", "error"))
    if not (scale and "label" in record):
        return record["value"]
    value, label, reasoning = record["value"], record["label"], record.get("reasoning", "")
    samples = [Sample(it["value"], it["label"]) for it in record.get("samples", ()) if "reason" not in it]
    return Verdict(value, label, reasoning, scale, tuple(samples or [Sample(value, label)]), record.get("flipped"))


def stored_value(value: Value) -> Value:
    return {"unscored": value.reason} if isinstance(value, Unscored) else to_plain(value)


def restored_value(value: Value) -> Value:
    return Unscored(value["unscored"]) if isinstance(value, dict) and value.keys() == {"unscored"} else value


def failed_measures(record: RowRecord) -> dict[str, str]:
    """The reason of each measure that failed."""
    return _reasons_of_failures(record.get("measures", {}))


def lets_and_failures(record: RowRecord) -> tuple[dict[str, Value], dict[str, str]]:
    """The lets' values, with None for each one that failed, and the reason of each failure."""
    lets = record.get("lets", {})
    failures = _reasons_of_failures(lets)
    return lets | dict.fromkeys(failures), failures


def _reasons_of_failures(stored: dict[str, Value]) -> dict[str, str]:
    restored = {name: restored_value(value) for name, value in stored.items()}
    return {name: value.reason for name, value in restored.items() if isinstance(value, Unscored)}


def true_numbers(value: Value) -> Value:
    """What JSON would lose of a workbook's cells, such as `{"row": {"rating": 0.46}}`. None if there is nothing."""
    if isinstance(value, SheetNumber):
        return value.number
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {str(place): found for place, part in parts if (found := true_numbers(part)) is not None} or None


def flat_record(record: RowRecord) -> dict[str, Value]:
    """A record as one level of columns. A dataset's column whose name is taken becomes `row.NAME`."""
    fields: dict[str, Value] = dict(record)
    head = {name: fields[name] for name in ("eval", "target", "key", "repeat")}
    tail = {name: fields.get(name) for name in ("output", "latency", "tokens", "cost")}
    tail |= {name: fields[name] for name in ("steps", "ended") if name in fields}
    lets, failures = lets_and_failures(record)
    own = {**lets, **{name: score["value"] for name, score in record["scores"].items()}}
    tail |= {f"eval.{name}" if name in head | tail else name: value for name, value in own.items()}
    for name, value in lets.items():
        if name in failures:
            tail |= {f"{name}.status": "unscored", f"{name}.reason": failures[name]}
        else:
            tail[f"{name}.status"] = "skipped" if value is None else "ok"
    for name, score in record["scores"].items():
        parts: dict[str, Value] = dict(score)
        tail |= {f"{name}.{part}": parts[part] for part in ("status", "label", "reasoning", "reason") if part in parts}
    return (
        head
        | {f"row.{name}" if name in head or name in tail else name: it for name, it in record["row"].items()}
        | tail
    )
