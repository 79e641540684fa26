"""The record of one row, target and repeat. Its public form is a line of `--out rows.jsonl`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict  # which pydantic needs before Python 3.12

from evaldsl.core.checklists import EarnedShare, JudgedItem, places_by_tag, share_of
from evaldsl.core.messages import Message
from evaldsl.core.values import CheckResult, FieldShare, Sample, Scale, Unscored, Value, Verdict, to_plain
from evaldsl.records.target_output import RESULTS, StoredOutput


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
    passed_on: NotRequired[bool]  # in a cascade, whether this is the second judge's
    nominal: NotRequired[bool]  # it has no value because its scale has none, and not because the judge abstained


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
    samples: NotRequired[list[SampleRecord]]  # where there are several, or a cascade gave the one
    flipped: NotRequired[bool]
    reason: NotRequired[str]
    cause: NotRequired[str]
    detail: NotRequired[str]
    fallbacks: NotRequired[int]
    gap: NotRequired[str]  # why its value, or its lack of one, is no evidence
    fields: NotRequired[dict[str, bool]]  # of `fields_match`, whether each one matches
    checks: NotRequired[list[CheckRecord]]  # of `expect`
    items: NotRequired[list["ItemRecord"]]  # of `checklist`
    by_tag: NotRequired[dict[str, float | None]]  # the value of each tag, where the score is a checklist's value


class ItemRecord(ScoreRecord):
    """One item of a checklist, with its verdict in the form of a score."""

    criterion: str
    points: float
    tags: NotRequired[list[str]]
    met: float | None  # from 0 to 1, or None without a verdict


class TranscriptRecord(TypedDict):
    """Read and written through `transcript.py`."""

    messages: list[Message]
    events: list[dict[str, Any]]
    conversation: NotRequired[list[int]]  # an agent's messages


class Rescored(TypedDict):
    """The scores and measures of an output that was scored a second time, for a comparison with an earlier run."""

    scores: dict[str, ScoreRecord]
    measures: dict[str, Value]
    gaps: NotRequired[dict[str, str]]


class Unedited(TypedDict):
    """The scores and measures that read an edited cell, computed with the cell that the earlier run had."""

    own: Rescored
    against: Rescored  # of the earlier output, where its stored ones no longer hold


class RowRecord(StoredOutput):
    eval: str
    target: str
    key: str
    repeat: int
    row: dict[str, Value]
    output: Value
    scores: dict[str, ScoreRecord]
    cluster: NotRequired[str]
    failure: NotRequired[Failure]  # why there is no output
    decimal: NotRequired[str]  # "," where the row's numbers are written with a decimal comma
    spellings: NotRequired[dict[str, str]]  # by column, a number such as 1.50 or 1,5 as its file wrote it
    numbers: NotRequired[dict[str, Value]]  # the true values of a workbook's cells, at their places in this record
    input_files: NotRequired[dict[str, str]]  # by path, the hash of each file or folder that the target got
    score_files: NotRequired[dict[str, str]]  # the same for the others that the eval's steps read
    lets: NotRequired[dict[str, Value]]
    measures: NotRequired[dict[str, Value]]  # what metrics read beside scores; a failure is {"unscored": reason}
    missed: NotRequired[list[str]]  # the expressions that found nothing
    misses: NotRequired[dict[str, str]]  # by let, score or measure, the extraction that left it without an answer
    fallbacks: NotRequired[dict[str, int]]  # by let or measure
    gaps: NotRequired[dict[str, str]]  # by measure, as a score's `gap`
    reply_id: NotRequired[str]  # equal for the rows that shared the target's cached calls
    transcript: NotRequired[TranscriptRecord]
    against: NotRequired[Rescored]  # the earlier run's output, by today's spec and row
    unedited: NotRequired[Unedited]


def failure_record(failure: Unscored) -> Failure:
    record: Failure = {"reason": failure.reason, "cause": failure.cause}
    if failure.detail:
        record["detail"] = failure.detail
    return record


def sample_record(sample: Sample) -> SampleRecord:
    record = SampleRecord(judge=sample.judge, value=sample.value, label=sample.label, reasoning=sample.reasoning)
    if sample.swapped:
        record["swapped"] = True
    if sample.passed_on is not None:
        record["passed_on"] = sample.passed_on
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
    record = _value_record(value)
    if checks:
        record["checks"] = [_check_record(check) for check in checks]
    if reasoning and not isinstance(value, Verdict | Unscored):
        record["reasoning"] = reasoning
    return record


def item_record(judged: JudgedItem) -> ItemRecord:
    item = judged.item
    record: dict[str, Value] = {"criterion": item.criterion, "points": item.points}
    if item.tags:
        record["tags"] = list(item.tags)
    record |= {"met": judged.met, **_value_record(judged.verdict)}
    record.pop("detail", None)  # the score has it
    return cast(ItemRecord, record)


def tag_values(judged: Sequence[JudgedItem], value: Value) -> dict[str, float | None]:
    """Each tag's value on a row. A row without a value only names its tags."""
    places = places_by_tag([each.item for each in judged])
    if not isinstance(value, EarnedShare):
        return dict.fromkeys(places)
    return {tag: float(share_of([judged[place] for place in own])) for tag, own in places.items()}


def _value_record(value: Value) -> ScoreRecord:
    if value is None:
        return {"status": "skipped", "value": None}
    if isinstance(value, Unscored):
        return cast(ScoreRecord, {"status": "unscored", "value": None, **failure_record(value)})
    if isinstance(value, FieldShare):
        return {"status": "ok", "value": float(value), "fields": value.fields}
    if isinstance(value, EarnedShare):
        return {"status": "ok", "value": float(value)}
    if not isinstance(value, Verdict):
        return {"status": "ok", "value": value}
    record: ScoreRecord = {"status": "ok", "value": value.value, "label": value.label, "reasoning": value.reasoning}
    if value.value is None:
        record["status"] = "skipped"
    if len(value.samples) > 1 or any(sample.passed_on is not None for sample in value.samples):
        record["samples"] = [sample_record(sample) for sample in value.samples]
    if value.flipped is not None:
        record["flipped"] = value.flipped
    return record


def restored_score(record: ScoreRecord, scale: Scale | None) -> Value:
    if record["status"] == "unscored":
        return Unscored(record.get("reason", ""), record.get("cause", "error"))
    if not (scale and "label" in record):
        return record["value"]
    value = record["value"]
    label = record["label"]
    readable = [sample for sample in record.get("samples", ()) if "reason" not in sample]
    samples = tuple(Sample(sample["value"], sample["label"]) for sample in readable)
    if not samples:
        samples = (Sample(value, label),)
    return Verdict(value, label, record.get("reasoning", ""), scale, samples, record.get("flipped"))


def stored_value(value: Value) -> Value:
    if isinstance(value, Unscored):
        return {"unscored": value.reason}
    return to_plain(value)


def restored_value(value: Value) -> Value:
    if isinstance(value, dict) and value.keys() == {"unscored"}:
        return Unscored(value["unscored"])
    return value


def failed_measures(record: RowRecord) -> dict[str, str]:
    """Return the reason of each measure that failed."""
    return _reasons_of_failures(record.get("measures", {}))


def lets_and_failures(record: RowRecord) -> tuple[dict[str, Value], dict[str, str]]:
    """Return the lets' values, with None for each one that failed, and the reason of each failure."""
    lets = record.get("lets", {})
    failures = _reasons_of_failures(lets)
    return lets | dict.fromkeys(failures), failures


def _reasons_of_failures(stored: dict[str, Value]) -> dict[str, str]:
    restored = {name: restored_value(value) for name, value in stored.items()}
    return {name: value.reason for name, value in restored.items() if isinstance(value, Unscored)}


def column_title(record: RowRecord, name: str) -> str:
    """Return what a report calls a dataset's column: `row.NAME` if the output, a let or a score has its name."""
    if name == "output" or name in record["scores"] or name in record.get("lets", ()):
        return f"row.{name}"
    return name


def flat_record(record: RowRecord) -> dict[str, Value]:
    """Return a record as one level of columns. A dataset's column whose name is taken becomes `row.NAME`."""
    flat: dict[str, Value] = {
        "eval": record["eval"],
        "target": record["target"],
        "key": record["key"],
        "repeat": record["repeat"],
    }
    results = _flat_results(record)
    results |= _flat_steps(record, taken=flat.keys() | results.keys())
    taken = flat.keys() | results.keys()
    for name, cell in record["row"].items():
        flat[f"row.{name}" if name in taken else name] = cell
    return flat | results


def _flat_results(record: Mapping[str, Value]) -> dict[str, Value]:
    results = {"output": record["output"]}
    for name, info in RESULTS.items():
        if info.in_tables and (name in record or not info.yields):
            results[name] = record.get(name)
    return results


def _flat_steps(record: RowRecord, taken: set[str]) -> dict[str, Value]:
    """Return the value of each let and score, as `eval.NAME` if its name is taken, and then their details."""
    lets, failures = lets_and_failures(record)
    values = lets | {name: score["value"] for name, score in record["scores"].items()}
    columns = {}
    for name, value in values.items():
        columns[f"eval.{name}" if name in taken else name] = value
    for name, value in lets.items():
        if name in failures:
            columns[f"{name}.status"] = "unscored"
            columns[f"{name}.reason"] = failures[name]
        else:
            columns[f"{name}.status"] = "skipped" if value is None else "ok"
    for name, score in record["scores"].items():
        for part in ("status", "label", "reasoning", "reason", "by_tag", "items"):
            if part in score:
                columns[f"{name}.{part}"] = score.get(part)
    return columns
