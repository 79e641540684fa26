"""A chat message, and the typed parts of its content.

A message has OpenAI's form. It is a dict, because it is also a value of the language, and a row's history may have any
field that a provider knows.
"""

from dataclasses import dataclass
from typing import Any, NotRequired, TypeAlias, TypedDict

from evaldsl.core.content import Attachment, attachment_of
from evaldsl.core.values import Value, to_json, to_text

# A chat message in OpenAI's form: {"role": "user", "content": "…"}. It is a plain record, because it is also a value
# of the language, and a row's history may hold any field that a provider knows.
Message: TypeAlias = dict[str, Any]

# The field of a trace's last message that says why the spans do not show which answer the user got.
ANSWER_UNKNOWN = "answer_unknown"

_KNOWN_FIELDS = ("role", "thinking", "content", "tool_calls")


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Thinking:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    name: str
    arguments: str  # as JSON


@dataclass(frozen=True)
class OtherPart:
    """Content of a kind that evaldsl passes on without reading it."""

    value: Value


Part: TypeAlias = Text | Thinking | ToolCall | Attachment | OtherPart


class ToolUse(TypedDict):
    """A tool call and its answer, as a spec reads them in `tool_calls`."""

    name: str
    arguments: Value
    result: NotRequired[Value]  # absent, like the next, if the call was not answered
    error: NotRequired[bool]


def role_of(message: Message) -> str:
    return to_text(message.get("role"))


def text_of(message: Message) -> str:
    """Return the text parts of a message, joined."""
    return "".join(part.text for part in parts_of(message) if isinstance(part, Text))


def parts_of(message: Message) -> list[Part]:
    """Return a message's thinking, content and tool calls in order, and last any fields that evaldsl does not read."""
    parts: list[Part] = []
    if message.get("thinking"):
        parts.append(Thinking(to_text(message["thinking"])))
    for part in _as_list(message.get("content")):
        parts.append(_content_part(part))
    for call in _as_list(message.get("tool_calls")):
        parts.append(_tool_call(call))
    others = {name: value for name, value in message.items() if name not in _KNOWN_FIELDS}
    if others:
        parts.append(OtherPart(others))
    return parts


def call_entry(id_: Value, name: str, arguments: Value) -> dict[str, Value]:
    """Make one entry of a message's `tool_calls`. Arguments that are not yet text are written as JSON."""
    if arguments is None:
        arguments = {}
    if not isinstance(arguments, str):
        arguments = to_json(arguments)
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def _as_list(value: Value) -> list[Value]:
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]


def _content_part(part: Value) -> Part:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return Text(text)
    return attachment_of(part) or OtherPart(part)


def _tool_call(call: Value) -> Part:
    match call:
        case {"function": {"name": str(name), "arguments": arguments}} | {"name": str(name), "arguments": arguments}:
            return ToolCall(call.get("id"), name, to_text(arguments))
    return OtherPart(call)
