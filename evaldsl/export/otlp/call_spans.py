"""A call as OpenTelemetry's GenAI conventions describe it: its span's name and attributes."""

from collections.abc import Iterator
from typing import TypeAlias

from evaldsl.core.content import Attachment, display_text, without_base64
from evaldsl.core.messages import Message, OtherPart, Text, Thinking, ToolCall, parts_of, role_of
from evaldsl.core.values import Value, to_json
from evaldsl.data import structured
from evaldsl.records.transcript import ApplicationEvent, EmbeddingEvent, Event, ModelEvent

Attributes: TypeAlias = dict[str, str | bool | int | float | None]  # those that are None are not sent

# Where the conventions' name for a provider is not litellm's.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


def described(event: Event) -> tuple[str, Attributes]:
    if isinstance(event, ApplicationEvent):
        return _application(event)
    assert isinstance(event, ModelEvent | EmbeddingEvent)
    provider, slash, model = event.model.partition("/")
    model = model or event.model
    if isinstance(event, ModelEvent):
        operation = "chat"
        content = _chat(event)
    else:
        operation = "embeddings"
        content = values(event.text)
    attributes: Attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) if slash else None,
        "gen_ai.request.model": model,
    }
    return f"{operation} {model}", attributes | content


def values(given: Value, returned: Value = None) -> Attributes:
    """Return an input and an output in OpenInference's attributes, which trackers read. The conventions have none."""
    attributes: Attributes = {}
    for name, value in (("input", given), ("output", returned)):
        if value is None:
            continue
        text = display_text(value)
        is_json = isinstance(value, dict | list) and not isinstance(structured(text), str)
        attributes[f"{name}.value"] = text
        attributes[f"{name}.mime_type"] = "application/json" if is_json else "text/plain"
    return attributes


def _application(event: ApplicationEvent) -> tuple[str, Attributes]:
    if event.role != "tool":
        return event.name, {"openinference.span.kind": "CHAIN", **values(event.arguments, event.result)}
    tool = event.tool or event.name
    attributes: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": display_text(event.arguments),
    }
    if not event.reason:
        attributes["gen_ai.tool.call.result"] = display_text(event.result)
    return f"execute_tool {tool}", attributes


def _chat(event: ModelEvent) -> Attributes:
    attributes: Attributes = {"gen_ai.input.messages": _as_json(list(map(_message, event.messages)))}
    if not event.reply:
        return attributes
    if event.truncated:
        ending = "length"
    elif event.reply.get("tool_calls"):
        ending = "tool_call"
    else:
        ending = "stop"
    attributes["gen_ai.output.messages"] = _as_json([_message(event.reply) | {"finish_reason": ending}])
    return attributes


def _as_json(messages: list[dict[str, Value]]) -> str:
    return without_base64(to_json(messages))


def _message(message: Message) -> dict[str, Value]:
    if role_of(message) == "tool":
        result = {"id": message.get("tool_call_id"), "response": display_text(message.get("content"))}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **result}]}
    return {"role": role_of(message), "parts": list(_parts(message))}


def _parts(message: Message) -> Iterator[dict[str, Value]]:
    for part in parts_of(message):
        match part:
            case Text(text):
                yield {"type": "text", "content": text}
            case Thinking(text):
                yield {"type": "reasoning", "content": text}
            case ToolCall(id_, name, arguments):
                yield {"type": "tool_call", "id": id_, "name": name, "arguments": structured(arguments)}
            case Attachment():
                yield {"type": "text", "content": f"[{part.description}]"}
            case OtherPart(value):
                yield {"type": "other", "content": value}
