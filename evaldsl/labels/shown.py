"""Hashes of all that a rater is shown of an output, and whether a label that was given elsewhere applies to it.

A label applies if all that its rater saw is still there, and the question now has no conversation, attachment or
other result of the target that the rater did not see. The rubric's own words play no part.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evaldsl.core.content import Attachment, attachments_in, display_text, distinct_attachments, text_if_parts
from evaldsl.core.messages import text_of
from evaldsl.core.values import Value
from evaldsl.data import structured
from evaldsl.functions.conversations import from_readable, readable
from evaldsl.judging import without_examples
from evaldsl.labels.questions import Question
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import ApplicationEvent, ModelEvent, conversation_of, events_of, model_events

_LONG_TEXT = 16  # characters. A shorter text may be in a prompt by chance.
_RESULTS = ("tool_calls", "final_state", "reply", "replies", "diff", "files")
_MEASUREMENTS = ("latency", "tokens", "cost")  # columns that differ each time, and say nothing of the answer


@dataclass(frozen=True)
class Shown:
    hashes: dict[str, str]  # by name, of what the question has
    present: dict[str, str]  # the same, and of all else in the record that a question could have
    must_be_seen: set[str]
    row: Mapping[str, Value]

    def fits(self, seen: Mapping[str, str], columns: Mapping[str, Any] | None = None) -> bool:
        """Whether a label applies, given its `shown` or, in format 1, its `columns`."""
        for name, cell_hash in (columns or {}).items():
            if name in self.row and _text_hash(display_text(self.row[name]))[:8] != cell_hash:
                return False
        for name, seen_hash in seen.items():
            if name in self.present:
                if self.present[name] != seen_hash:
                    return False
            elif not name.startswith("row.") and seen_hash not in self.present.values():
                return False
        return self.must_be_seen <= set(seen.values())


def digest(*parts: Value) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def shown_of(question: Question, record: RowRecord, baseline: Value, expression: str) -> Shown:
    """`expression` is the score's, as the spec wrote it."""
    cells = {f"row.{name}": cell for name, cell in record["row"].items() if name not in _MEASUREMENTS}
    results = _results(record)
    sources = cells | _computed(record) | results
    texts = {name: _as_text(value) for name, value in sources.items()}
    outputs = [_as_text(record.get("output")), _as_text(baseline)]
    given = {*outputs, *(texts[name] for name in cells)}

    instructions = without_examples(question.instructions)
    if question.criterion:  # or else the label would be tied to the whole list, and lost with an edit to another item
        instructions = instructions.replace(question.criterion, "")
    if question.is_of_row:
        shown = {name: texts[name] for name in cells}
        if "transcript" in results:
            shown["transcript"] = texts["transcript"]
    else:
        shown = {name: _without_attachments(text, question) for name, text in question.material.items()}
        words = set(re.findall(r"\w+", expression))
        for name, value in sources.items():
            is_named = name.partition(".")[2] in words or name in words
            if _is_quoted(value, instructions, is_named, given):
                shown[name] = texts[name]
    hashes = {name: _text_hash(text) for name, text in shown.items()}

    # What the row's cells and the output decide is the same for every target, so a question may gain it.
    given_hashes = set(map(_text_hash, given))
    given_hashes -= {_text_hash(texts[name]) for name in results}
    must_be_seen = set()
    for name, text in shown.items():
        if from_readable(text) or (results and hashes[name] not in given_hashes):
            must_be_seen.add(hashes[name])
    for number, attachment in enumerate(_own_attachments(question, instructions), 1):
        hashes[f"attachment {number}"] = _attachment_hash(attachment)
        must_be_seen.add(_attachment_hash(attachment))

    present = {name: _text_hash(text) for name, text in texts.items()}
    present |= {f"output {number}": _text_hash(text) for number, text in enumerate(outputs)}
    for attachment in distinct_attachments(record["row"], record.get("lets")):
        present[_attachment_hash(attachment)] = _attachment_hash(attachment)
    return Shown(hashes, present | hashes, must_be_seen - _in_subject(record, baseline), record["row"])


def _results(record: RowRecord) -> dict[str, Value]:
    """What the target gave besides its output."""
    results: dict[str, Value] = {name: value for name, value in record.items() if name in _RESULTS}
    if conversation := conversation_of(record):
        results["transcript"] = conversation
    for call in model_events(record):
        if call.role == "target" and call.reply and call.reply.get("thinking"):
            results["thinking"] = call.reply["thinking"]
    return results


def _computed(record: RowRecord) -> dict[str, Value]:
    """The lets, what the eval's functions and prompts gave, and a model's prompt with its reply."""
    computed = {f"let.{name}": value for name, value in record.get("lets", {}).items()}
    for event in events_of(record):
        if isinstance(event, ApplicationEvent) and event.role == "function":
            computed[f"call {digest(event.name, event.arguments)[:8]}"] = event.result
        elif isinstance(event, ModelEvent) and event.role == "prompt" and event.reply:
            computed[f"call {digest(event.messages)[:8]}"] = text_of(event.reply)
        elif isinstance(event, ModelEvent) and event.role == "target" and event.reply:
            computed["transcript"] = [*event.messages, event.reply]
    return computed


def _as_text(value: Value) -> str:
    """A value as a judge is given it. That leaves out the ids of a conversation's calls."""
    if isinstance(value, str):
        turns = readable(structured(value))
        return turns if from_readable(turns) else value
    return readable(text_if_parts(value, others=()))


def _text_hash(text: str) -> str:
    """A hash that is the same whatever the line ends."""
    return digest(text.split())


def _attachment_hash(attachment: Attachment) -> str:
    return digest(attachment.data or attachment.url)


def _without_attachments(text: str, question: Question) -> str:
    """Attachments have hashes of their own, so a file may be renamed."""
    for attachment in question.attachments:
        text = text.replace(f"[{attachment.description}]", "")
    return text


def _is_quoted(value: Value, instructions: str, is_named: bool, given: set[str]) -> bool:
    """Whether a template has put a value among the instructions, or a part of it that is no `given` text.

    A short text counts only if the score's expression names the value.
    """
    whole = _as_text(value).strip()
    if whole and whole in instructions and (is_named or len(whole) >= _LONG_TEXT):
        return True
    for text in _texts_within(value):
        if text not in given and text in instructions and (is_named or len(text) >= _LONG_TEXT):
            return True
    return False


def _texts_within(value: Value) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, str) and item.strip():
                yield item
            yield from _texts_within(item)


def _own_attachments(question: Question, instructions: str) -> list[Attachment]:
    """The question's attachments, without those of the rubric's examples."""
    own_text = "\n".join([instructions, *question.material.values()])
    own = []
    for attachment in question.attachments:
        mention = f"[{attachment.description}]"
        if mention in own_text or mention not in question.instructions:
            own.append(attachment)
    return own


def _in_subject(record: RowRecord, baseline: Value) -> set[str]:
    """The hashes of what a label's subject already covers: the outputs or, without a target, the row."""
    values = [record.get("output"), baseline]
    attachments = list(attachments_in(values))
    if record.get("output") is None:
        values += record["row"].values()
        attachments += distinct_attachments(record["row"])
    return {_text_hash(_as_text(value)) for value in values} | set(map(_attachment_hash, attachments))
