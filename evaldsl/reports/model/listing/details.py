"""A record in full, for when its row is opened."""

from collections.abc import Collection, Mapping

from evaldsl.core.content import Attachment, display_text, distinct_attachments
from evaldsl.core.values import Value, plain_name
from evaldsl.data import structured
from evaldsl.records.rows import Failure, ItemRecord, RowRecord, SampleRecord, ScoreRecord
from evaldsl.records.transcript import ApplicationEvent, Event, ModelEvent
from evaldsl.reports.model.conversation import ShownToolCall, Turn, is_agents
from evaldsl.reports.model.diffs import diff_report
from evaldsl.reports.model.indenting import indented
from evaldsl.reports.model.listing.item_calls import items_by_call
from evaldsl.reports.model.listing.parts import (
    AttachmentData,
    CallData,
    EpisodeData,
    ItemData,
    RowDetails,
    SampleData,
    ScoreDetails,
    ShownText,
    ShownValue,
    ToolUseData,
    TurnData,
)
from evaldsl.reports.model.repetition import events_without_history
from evaldsl.reports.model.rows import (
    explanation_of,
    item_outcome,
    item_points,
    judged_items,
    points_lost,
    score_value,
    value_in_words,
)
from evaldsl.reports.model.whole_row import (
    callee_of,
    episode_report,
    is_plain_text,
    received_in,
    sent_in,
    spent_on,
    status_without_value,
)

_DIFF_LINES = 2000


def row_details(record: RowRecord, failures: Mapping[str, Failure], recorded: Collection[str] | None) -> RowDetails:
    """Word a record. `recorded` names the columns that recorded targets read, or is None where that is not known."""
    lets = record.get("lets", {})
    if "tool_calls" in record:
        lets = {"tool_calls": record["tool_calls"], **lets}
    details: RowDetails = {
        "inputs": _shown_values(record["row"]),
        "output": None if record["output"] is None else shown_text(record["output"]),
        "failure": record["failure"].copy() if "failure" in record else None,
        "lets": _shown_values(lets),
        "unscored": [(name, failure["reason"]) for name, failure in failures.items()],
        "spent": spent_on(record),
        "scores": [_score_details(name, score) for name, score in record["scores"].items()],
        "attachments": [attachment_data(attachment) for attachment in _attachments_of(record)],
        "calls": _calls_data(record),
        "recorded": [],
    }
    if "latency" not in record:
        details["recorded"] = _output_columns(details, recorded)
    if is_agents(record):
        details["episode"] = _episode_data(record)
    if diff := diff_report(record, _DIFF_LINES):
        files = [(file.title, "\n".join(file.lines)) for file in diff.files]
        details["diff"] = {"summary": diff.summary, "files": files, "omitted": diff.omitted}
    return details


def shown_text(value: Value) -> ShownText:
    """Turn a value into text. A list or a record is indented, also where it is a text of JSON."""
    text = display_text(value)
    may_be_json = "{" in text or "[" in text
    if not (may_be_json and isinstance(structured(text), dict | list)):
        return {"text": text}
    laid_out = indented(text)
    if laid_out.count(":") != text.count(":"):  # it has dropped a field that is given twice
        return {"text": text, "isData": True}
    return {"text": laid_out, "isData": True}


def _shown_values(values: Mapping[str, Value]) -> list[ShownValue]:
    return [{"name": name, **shown_text(value)} for name, value in values.items()]


def _output_columns(details: RowDetails, recorded: Collection[str] | None) -> list[str]:
    """Name the columns that are the output itself. Another, such as the expected answer, may happen to equal it."""
    output = details["output"]
    if output is None:
        return []
    names = [column["name"] for column in details["inputs"] if column["text"] == output["text"]]
    if recorded is None:
        return names
    return [name for name in names if plain_name(name) in recorded]


def _attachments_of(record: RowRecord) -> list[Attachment]:
    """Find a record's attachments. Scores, plain messages and model calls hold none, and are most of a record."""
    values: list[Value] = []
    for name, value in record.items():
        if name == "transcript":
            transcript = record["transcript"]
            values += [message for message in transcript["messages"] if not is_plain_text(message)]
            values += [event for event in transcript["events"] if event["type"] == ApplicationEvent.type]
        elif name not in ("row", "scores") and isinstance(value, (dict, list)):
            values.append(value)
    return distinct_attachments(record["row"], *values)


def attachment_data(attachment: Attachment) -> AttachmentData:
    """Describe an attachment. Only a raster image gives its bytes, under the type that those bytes have."""
    media_type = attachment.media_type or ""
    source = None
    if media_type.startswith("image/"):
        source = f"data:{media_type};base64,{attachment.data}"
    return {"description": attachment.description, "source": source}


def _score_details(name: str, score: ScoreRecord) -> ScoreDetails:
    details: ScoreDetails = {
        "name": name,
        "text": score_value(score),
        "why": explanation_of(score),
        "detail": score.get("detail"),
        "flipped": score.get("flipped"),
        "samples": [_sample_data(sample) for sample in score.get("samples", ())],
    }
    if items := judged_items(score):
        details["items"] = [_item_data(item) for item in items]
    return details


def _item_data(item: ItemRecord) -> ItemData:
    data: ItemData = {
        "criterion": item["criterion"],
        "points": item_points(item),
        "tags": item.get("tags", []),
        "outcome": item_outcome(item),
        "tone": "lost" if points_lost(item) else "kept",
        "lost": points_lost(item),
        "why": explanation_of(item) or "",
    }
    if item["met"] is None:
        data["tone"] = "unknown"
    return data


def _sample_data(sample: SampleRecord) -> SampleData:
    judge = sample["judge"]
    if sample.get("swapped"):
        judge += ", order swapped"
    return {"judge": judge, "text": _sample_value(sample), "why": sample.get("reason") or sample["reasoning"]}


def _sample_value(sample: SampleRecord) -> str:
    if "nominal" in sample:
        return sample["label"] or ""
    return value_in_words(sample["value"], sample["label"], status_without_value(sample))


def _calls_data(record: RowRecord) -> list[CallData]:
    events = events_without_history(record)
    calls = [_call_data(event) for event in events]
    for position, numbers in items_by_call(record, events).items():
        calls[position]["items"] = numbers
    return calls


def _call_data(event: Event) -> CallData:
    turns = [[title, text] for title, text in sent_in(event) + received_in(event)]
    if event.reason:
        turns.append(["failed", event.reason])
    verdict = None
    if isinstance(event, ModelEvent) and event.verdict:
        verdict = _sample_value(event.verdict)
    return {"step": event.step, "role": event.role, "model": callee_of(event), "verdict": verdict, "turns": turns}


def _episode_data(record: RowRecord) -> EpisodeData:
    summary, turns, changes = episode_report(record)
    return {
        "summary": summary,
        "turns": [turn_data(turn) for turn in turns],
        "changes": None if changes is None else list(changes),
    }


def turn_data(turn: Turn) -> TurnData:
    return {
        "role": "system" if turn.is_instruction else turn.role,
        "title": turn.title,
        "error": turn.error,
        "step": turn.step,
        "took": turn.took,
        "parts": list(turn.texts()),
        "uses": [_tool_use_data(use) for use in turn.uses],
    }


def _tool_use_data(use: ShownToolCall) -> ToolUseData:
    return {
        "name": use.call.name,
        "arguments": indented(use.call.arguments),
        "result": turn_data(use.result) if use.result else None,
        "took": use.took,
        "traceback": use.traceback,
    }
