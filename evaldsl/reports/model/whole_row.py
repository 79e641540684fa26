"""A row with all that was kept of it: its values uncut, each sample, the change in state and each call."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from evaldsl.analysis import wording
from evaldsl.core.content import Attachment, display_text
from evaldsl.core.messages import Message, OtherPart, Text, Thinking, ToolCall, parts_of, role_of
from evaldsl.core.values import Value, to_json
from evaldsl.records.rows import RowRecord, SampleRecord, ScoreRecord, column_title
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import ApplicationEvent, EmbeddingEvent, Event, ModelEvent
from evaldsl.reports.model.conversation import Turn, episode_in_words, is_agents, seconds_in_words, turns_of
from evaldsl.reports.model.diffs import DiffReport, diff_report
from evaldsl.reports.model.indenting import indented
from evaldsl.reports.model.repetition import events_without_history, recorded_columns, without_copies
from evaldsl.reports.model.rows import (
    NamedText,
    RowTitle,
    item_text,
    judged_items,
    row_title,
    score_in_words,
    score_value,
)

_ABSENT = object()


class RowField(NamedTuple):
    name: str
    text: str
    kind: Literal["value", "output", "failure"] = "value"


class WholeScore(NamedTuple):
    name: str
    text: str
    parts: list[NamedText]  # its samples, or a checklist's items
    detail: str | None  # a traceback, unless it is that of the target's failure


class StateChange(NamedTuple):
    path: str  # as in `orders["7"].items[0]`
    before: str | None  # as JSON; None where there was no such path
    after: str | None


class EpisodeReport(NamedTuple):
    summary: str
    turns: list[Turn]
    changes: list[StateChange] | None  # None for a target without a state


class CallReport(NamedTuple):
    title: str
    took: str | None
    sent: list[tuple[str, str]]  # each part's title and text
    received: list[tuple[str, str]]
    failure: str | None
    repeats_prompt: bool = False  # that of the call before it


class WholeRow(NamedTuple):
    title: RowTitle
    fields: list[RowField]
    scores: list[WholeScore]
    diff: DiffReport | None
    episode: EpisodeReport | None
    calls: list[CallReport]


def whole_row(record: RowRecord, result: EvalResult | None) -> WholeRow:
    record = without_copies(record, recorded_columns(result))
    calls: list[CallReport] = []
    for call in map(call_report, events_without_history(record)):
        calls.append(call._replace(repeats_prompt=bool(calls) and call.sent == calls[-1].sent))
    return WholeRow(
        title=row_title(record, result),
        fields=list(_fields(record)),
        scores=[_whole_score(name, record) for name in record["scores"]],
        diff=diff_report(record),
        episode=episode_report(record) if is_agents(record) else None,
        calls=calls,
    )


def _fields(record: RowRecord) -> Iterator[RowField]:
    as_text: Callable[[Value], str] = indented if is_agents(record) else display_text
    for name, value in record["row"].items():
        yield RowField(column_title(record, name), as_text(value))
    if "failure" in record:
        failure = record["failure"]
        yield RowField("output", f"unscored: {failure['reason']}\n{failure.get('detail', '')}".strip(), "failure")
    elif record["output"] is not None:
        yield RowField("output", display_text(record["output"]), "output")
    for name, value in record.get("lets", {}).items():
        yield RowField(name, as_text(value))
    if spent := spent_on(record):
        yield RowField("took", ", ".join(spent))


def spent_on(record: RowRecord) -> list[str]:
    """Word the target's time, tokens and cost, as far as they are known."""
    amounts = []
    if "latency" in record:
        amounts.append(f"{wording.number(record['latency'])} s")
    if "tokens" in record:
        amounts.append(f"{record['tokens']:,} tokens")
    if "cost" in record:
        amounts.append(wording.money(record["cost"]))
    return amounts


def _whole_score(name: str, record: RowRecord) -> WholeScore:
    score = record["scores"][name]
    samples = [_sample_text(number, sample) for number, sample in enumerate(score.get("samples", []), 1)]
    text = score_in_words(score)
    if samples and "reason" not in score:
        text = score_value(score)  # the samples give the reasoning
    detail = score.get("detail")
    if "failure" in record and record["failure"].get("detail") == detail:
        detail = None
    items = [item_text(number, item) for number, item in enumerate(judged_items(score), 1)]
    return WholeScore(name, text, samples + items, detail)


def _sample_text(number: int, sample: SampleRecord) -> NamedText:
    score = ScoreRecord(status="ok", value=sample["value"], label=sample["label"], reasoning=sample["reasoning"])
    if sample["value"] is None:
        score["status"] = status_without_value(sample)
        score["reason"] = sample.get("reason", "")
    judge = sample["judge"]
    if sample.get("swapped"):
        judge += ", swapped"
    return NamedText(f"sample {number} ({judge})", score_in_words(score))


def status_without_value(sample: SampleRecord) -> Literal["unscored", "skipped"]:
    return "unscored" if "reason" in sample else "skipped"


def episode_report(record: RowRecord) -> EpisodeReport:
    turns = turns_of(record)
    return EpisodeReport(episode_in_words(record, turns), turns, state_changes(record))


def state_changes(record: RowRecord) -> list[StateChange] | None:
    """List what an episode changed, path by path, or up to its failure. None for a target without a state."""
    if "final_state" not in record:
        return None
    return list(_changes("", record.get("initial_state"), record["final_state"]))


def _changes(path: str, before: Value, after: Value) -> Iterator[StateChange]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _changes(_path_of_field(path, name), before.get(name, _ABSENT), after.get(name, _ABSENT))
    elif isinstance(before, list) and isinstance(after, list):
        moved = _count_moved(before, after)
        pairs = zip_longest(before[: len(before) - moved], after[: len(after) - moved], fillvalue=_ABSENT)
        for place, (old, new) in enumerate(pairs):
            yield from _changes(f"{path}[{place}]", old, new)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield StateChange(path, _json_if_present(before), _json_if_present(after))


def _path_of_field(path: str, name: str) -> str:
    if name.isidentifier():
        return f"{path}.{name}".removeprefix(".")
    return f"{path}[{to_json(name)}]"


def _count_moved(before: list[Value], after: list[Value]) -> int:
    """Count the items after an insertion or a removal, which have only moved."""
    if len(before) == len(after):
        return 0
    count = 0
    for old, new in zip(reversed(before), reversed(after), strict=False):
        if old != new:
            break
        count += 1
    return count


def _json_if_present(value: Value) -> str | None:
    return None if value is _ABSENT else to_json(value)


def call_report(event: Event) -> CallReport:
    title = f"{event.step}: {event.role} {callee_of(event)}"
    return CallReport(title, seconds_in_words(event.seconds), sent_in(event), received_in(event), event.reason)


def callee_of(event: Event) -> str:
    """Return the model's id, or the name of the function, service or program."""
    if isinstance(event, ApplicationEvent):
        return event.name
    assert isinstance(event, (ModelEvent, EmbeddingEvent))
    return event.model


def sent_in(event: Event) -> list[tuple[str, str]]:
    sections = []
    if isinstance(event, ModelEvent):
        for message in event.messages:
            sections += _sections(message, role_of(message))
    elif isinstance(event, EmbeddingEvent):
        sections.append(("text", event.text))
    elif isinstance(event, ApplicationEvent):
        sections.append(("arguments", display_text(event.arguments)))
    return sections


def received_in(event: Event) -> list[tuple[str, str]]:
    if isinstance(event, ModelEvent) and event.reply:
        return _sections(event.reply, "reply")
    if isinstance(event, ApplicationEvent) and event.result is not None:
        return [("result", display_text(event.result))]
    return []


def is_plain_text(message: Message) -> bool:
    """Whether a message has only a role and a text. Most do, and then need not be taken apart."""
    return len(message) == 2 and "role" in message and isinstance(message.get("content"), str)


def _sections(message: Message, title: str) -> list[tuple[str, str]]:
    if is_plain_text(message):
        return [(title, message["content"])]
    sections = []
    for part in parts_of(message):
        match part:
            case Text():
                sections.append((title, part.text))
            case Thinking():
                sections.append(("thinking", part.text))
            case ToolCall():
                sections.append(("tool call", f"{part.name}({part.arguments})"))
            case Attachment():
                sections.append((title, f"[{part.description}]"))
            case OtherPart():
                sections.append((title, display_text(part.value)))
    return sections
