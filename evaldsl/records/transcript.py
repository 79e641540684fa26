"""A row's transcript: a timed event for each call that was made for it.

A record holds each message once, and its events refer to messages by position. Row files and `--json` write each
model call out whole under `calls`, the other events under `events`, and an agent's messages under `transcript`.
"""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, cast

from evaldsl.core.messages import Message, role_of
from evaldsl.core.values import Unscored, Value
from evaldsl.records.rows import RowRecord, SampleRecord, TranscriptRecord, lets_and_failures, stored_value


@dataclass(kw_only=True)
class Event:
    """A call that the cache answered has the times of the call that was first made."""

    type: ClassVar[str]
    step: str  # the target, let or score that made the call
    role: str  # "target", "judge", "prompt", "embedding", "function", "tool" or "simulated_user"
    started: float | None = None  # Unix time
    seconds: float | None = None
    reason: str | None = None  # why the call failed


@dataclass(kw_only=True)
class ModelEvent(Event):
    type = "model"
    model: str
    messages: list[Message]
    reply: Message | None = None
    truncated: bool | None = None  # the token limit cut the reply off
    verdict: SampleRecord | None = None
    usage: dict[str, Any] | None = None  # of a target's call: what its price depends on, by the fields of a Reply


@dataclass(kw_only=True)
class EmbeddingEvent(Event):
    type = "embedding"
    model: str
    text: str


@dataclass(kw_only=True)
class ApplicationEvent(Event):
    """A call of the user's function, service or program."""

    type = "application"
    name: str
    tool: str | None = None  # the name by which an agent called it
    arguments: Value = None
    result: Value = None


_EVENTS = {kind.type: kind for kind in (ModelEvent, EmbeddingEvent, ApplicationEvent)}
_FIELDS = {name: {field.name for field in fields(kind)} for name, kind in _EVENTS.items()}
EPISODE_ROLES = ("target", "tool", "simulated_user")  # the calls that make a target's results
_OF_A_REPLY = ("thinking", "tool_calls")


def transcript_record(events: Iterable[Event], conversation: Sequence[Message] | None = None) -> TranscriptRecord:
    record, positions = TranscriptRecord(messages=[], events=[]), dict[Hashable, int]()
    latest: dict[tuple[str, str], tuple[int, list[Message]]] = {}  # each speaker's last call, and its messages

    def position(message: Message) -> int:
        is_plain = len(message) == 2 and isinstance(content := message.get("content"), str)
        key = (role_of(message), content) if is_plain else json.dumps(message)
        if key not in positions:
            positions[key] = len(positions)
            record["messages"].append(message)
        return positions[key]

    for number, event in enumerate(events):
        stored = _given_fields(event)
        if isinstance(event, ModelEvent):
            # A call that goes on from an earlier one lists only its new messages.
            earlier, known = latest.get((event.step, event.role), (0, []))
            known = known if event.messages[: len(known)] == known else []
            stored |= {"continues": earlier} if known else {}
            stored["messages"] = list(map(position, event.messages[len(known) :]))
            stored |= {"reply": position(event.reply)} if event.reply else {}
            latest[event.step, event.role] = number, event.messages
        record["events"].append(stored)
    if conversation is not None:
        record["conversation"] = list(map(position, conversation))
    return record


def events_of(record: RowRecord) -> list[Event]:
    if "transcript" not in record:
        return []
    messages, events = list(record["transcript"]["messages"]), list[Any]()
    for stored in record["transcript"]["events"]:
        if stored["type"] == ModelEvent.type:
            known = events[stored["continues"]].messages if "continues" in stored else []
            reply = messages[stored["reply"]] if "reply" in stored else None
            stored = stored | {"messages": known + [messages[at] for at in stored["messages"]], "reply": reply}
        events.append(_event(stored))
    return events


def conversation_of(record: RowRecord) -> list[Message] | None:
    """An agent's messages, in the form that `functions/conversations.py` gives. Other targets have none."""
    transcript = record.get("transcript")
    if not (transcript and "conversation" in transcript):
        return None
    return [transcript["messages"][at] for at in transcript["conversation"]]


def model_events(record: RowRecord) -> list[ModelEvent]:
    return [event for event in events_of(record) if isinstance(event, ModelEvent)]


def exported(record: RowRecord) -> dict[str, Any]:
    """A record in its public form."""
    public: dict[str, Any] = {name: value for name, value in record.items() if name != "transcript"}
    lets, failures = lets_and_failures(record)
    if failures:  # a row file may be read as a dataset, where a failure must not pass for a value
        public |= {"lets": lets, "unscored_lets": failures}
    for event in events_of(record):
        written = _given_fields(event)
        if isinstance(event, ModelEvent):
            reply = event.reply if event.reply else {}
            written |= {"messages": list(event.messages), "reply": reply.get("content")}
            written |= {name: reply[name] for name in _OF_A_REPLY if name in reply}
            del written["type"]
        public.setdefault("calls" if isinstance(event, ModelEvent) else "events", []).append(written)
    if (conversation := conversation_of(record)) is not None:
        public["transcript"] = list(conversation)
    return public


def imported(public: dict[str, Any]) -> RowRecord:
    """The record of a row file's line, or of a row that version 1 of the store holds."""
    for name, reason in dict(public.pop("unscored_lets", {})).items():
        public["lets"][name] = stored_value(Unscored(reason))
    events = [_event(call | _exchange(call)) for call in public.pop("calls", ())]
    events += [_event(event) for event in public.pop("events", ()) if event["type"] in _EVENTS]
    listed = isinstance(public.get("transcript"), list)
    conversation = [dict(message) for message in public.pop("transcript")] if listed else None
    if events or conversation:
        public["transcript"] = transcript_record(
            sorted(events, key=lambda it: it.role not in EPISODE_ROLES), conversation
        )
    return cast(RowRecord, public)


def _exchange(call: Mapping[str, Any]) -> dict[str, Any]:
    reply = {"role": "assistant", "content": call["reply"], **{it: call[it] for it in _OF_A_REPLY if it in call}}
    answered = call["reply"] is not None or len(reply) > 2
    messages = [dict(message) for message in call["messages"]]
    return {"type": ModelEvent.type, "messages": messages, "reply": reply if answered else None}


def _given_fields(event: Event) -> dict[str, Any]:
    return {"type": event.type, **{name: value for name, value in vars(event).items() if value is not None}}


def _event(stored: Mapping[str, Any]) -> Event:
    """Fields that a later release has added are left out."""
    return _EVENTS[stored["type"]](**{name: it for name, it in stored.items() if name in _FIELDS[stored["type"]]})
