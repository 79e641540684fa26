"""A transcript's events as titled texts, for the terminal and the page alike."""

from collections.abc import Iterator

from evaldsl.core.content import Attachment, display_text
from evaldsl.core.messages import Message, OtherPart, Text, Thinking, ToolCall, parts_of, role_of
from evaldsl.records.transcript import ApplicationEvent, EmbeddingEvent, Event, ModelEvent


def callee_of(event: Event) -> str:
    """The model's id, or the name of the function, service or program."""
    assert isinstance(event, ModelEvent | EmbeddingEvent | ApplicationEvent)
    return event.name if isinstance(event, ApplicationEvent) else event.model


def sent_in(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case ModelEvent():
            yield from (section for message in event.messages for section in _sections(message, role_of(message)))
        case EmbeddingEvent():
            yield "text", event.text
        case ApplicationEvent():
            yield "arguments", display_text(event.arguments)


def received_in(event: Event) -> Iterator[tuple[str, str]]:
    if isinstance(event, ModelEvent) and event.reply:
        yield from _sections(event.reply, "reply")
    elif isinstance(event, ApplicationEvent) and event.result is not None:
        yield "result", display_text(event.result)


def _sections(message: Message, title: str) -> Iterator[tuple[str, str]]:
    for part in parts_of(message):
        match part:
            case Text():
                yield title, part.text
            case Thinking():
                yield "thinking", part.text
            case ToolCall():
                yield "tool call", f"{part.name}({part.arguments})"
            case Attachment():
                yield title, f"[{part.description}]"
            case OtherPart():
                yield title, display_text(part.value)
