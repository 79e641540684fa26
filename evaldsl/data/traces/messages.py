"""The messages of one model call, as each convention records them, in OpenAI's chat form."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from evaldsl.core.messages import Message, call_entry
from evaldsl.core.values import Value, preview, to_text
from evaldsl.data.traces.spans import Span

Attributes: TypeAlias = Mapping[str, Value]

REDACTED = "__REDACTED__"  # OpenInference's mark for what it was told to hide
_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
    "tool-response": "tool",
}
_TEXT = ("text", "input_text", "output_text")
_THINKING = ("reasoning", "thinking", "redacted_thinking")
_CALLS = ("tool_call", "server_tool_call", "tool_use")
_RESULTS = ("tool_call_response", "server_tool_call_response", "tool_result")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "input_file", "file", "document", "blob", "uri")
_KNOWN_PARTS = (*_TEXT, *_THINKING, *_CALLS, *_RESULTS, *_MEDIA)


class NoText(Exception):
    """Says why a call's messages are unknown, and what to do. A part of them could hide a tool call."""

    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason, hint)
        self.reason = reason
        self.hint = hint


def read_messages(span: Span) -> tuple[list[Message], list[Message]]:
    """Return what was sent, and the reply. Raises NoText."""
    attributes = span.attributes
    try:
        if "gen_ai.input.messages" in attributes:
            sent, reply = _genai(attributes)
        elif span.has_dropped:  # the other conventions take several attributes for each message
            hint = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the application, where the default is 128"
            raise NoText("a model call lost some of its attributes", hint)
        elif "openinference.span.kind" in attributes:
            sent, reply = _openinference(attributes)
        else:
            sent, reply = _openllmetry(attributes)
    except json.JSONDecodeError:
        hint = "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT in the application, and the limit of the tracing backend"
        raise NoText("the messages of a model call are cut off", hint) from None
    except _Hidden:
        sent, reply = [], []
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        hint = "the supported formats are OpenTelemetry's GenAI conventions, OpenInference and OpenLLMetry"
        raise NoText(f"the messages that {preview(span.scope)} recorded have an unknown format", hint) from None
    if not (sent and (reply or span.error)):
        raise NoText("the text of a model call was not recorded", _setting_for(span))
    return _joined(sent), _joined(reply, is_one_reply=True)


def _setting_for(span: Span) -> str:
    if "openinference.span.kind" in span.attributes:
        return "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and similar variables in the application"
    if span.scope == "pydantic-ai":
        return "set `include_content=True` in Pydantic AI's `InstrumentationSettings`"
    if not span.attributes.keys().isdisjoint(("llm.request.type", "gen_ai.is_streaming", "traceloop.span.kind")):
        return "set TRACELOOP_TRACE_CONTENT=true in the application"
    return "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the application"


class _Hidden(Exception):
    """A message is there, but not its text."""


def numbered(attributes: Attributes, prefix: str) -> list[dict[str, Value]]:
    """Return the records that were flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    records: defaultdict[int, dict[str, Value]] = defaultdict(dict)
    prefix += "."
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, name = key[len(prefix) :].partition(".")
            if number.isdecimal() and len(number) < 10:
                records[int(number)][name] = value
    return [records[number] for number in sorted(records)]


def loaded(value: Value) -> Value:
    """Read a structured attribute, which an SDK without nested values writes as JSON."""
    if isinstance(value, str):
        return json.loads(value)
    return value


def tool_call(id_: Value, name: Value, arguments: Value) -> dict[str, Value]:
    return call_entry(to_text(id_) or None, to_text(name), arguments)


def _genai(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    sent = _genai_messages(loaded(attributes["gen_ai.input.messages"]), "user")
    system = attributes.get("gen_ai.system_instructions")
    if system and sent and sent[0]["role"] != "system":
        sent = _messages("system", _parts(system)) + sent
    choices = loaded(attributes.get("gen_ai.output.messages", []))
    # Several messages are alternatives, but some instrumentors split one reply into its text and its calls.
    if attributes.get("gen_ai.request.choice.count", 1) != 1:
        choices = choices[:1]
    return sent, _genai_messages(choices, "assistant")


def _genai_messages(items: Any, default_role: str) -> list[Message]:
    messages = []
    for item in items:
        messages += _messages(item.get("role") or default_role, item["parts"])
    return messages


def _openinference(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    sent = _openinference_messages(numbered(attributes, "llm.input_messages"), "user")
    if not sent:
        sent = _first_text(numbered(attributes, "llm.prompts"), "prompt.text", "user")
    reply = _openinference_messages(numbered(attributes, "llm.output_messages"), "assistant")
    if not reply:
        reply = _first_text(numbered(attributes, "llm.choices"), "completion.text", "assistant")
    return sent, reply


def _openinference_messages(items: list[dict[str, Value]], default_role: str) -> list[Message]:
    messages = []
    for item in items:
        parts = []
        for part in numbered(item, "message.contents"):
            kind = part.get("message_content.type", "text")
            if kind != "tool_use":  # it is among the calls too
                parts.append({"type": kind, "text": part.get("message_content.text")})
        if not any(part["type"] == "text" for part in parts):
            parts += _parts(item.get("message.content"))
        calls = [
            _call_part(call, "tool_call.id", "tool_call.function.") for call in numbered(item, "message.tool_calls")
        ]
        if "message.function_call_name" in item:
            calls.append(_call_part(item, "", "message.function_call_"))
        role = item.get("message.role") or default_role
        messages += _flattened(role, parts, calls, item.get("message.tool_call_id"))
    return messages


def _first_text(items: list[dict[str, Value]], name: str, role: str) -> list[Message]:
    """Read the prompt or the first choice of a call that completes a text, and has no messages."""
    if not items:
        return []
    return _messages(role, _parts(items[0][name]))


def _openllmetry(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    """Read OpenLLMetry's attributes from before it took up the GenAI conventions."""
    sent = _openllmetry_messages(numbered(attributes, "gen_ai.prompt"), "user")
    reply = _openllmetry_messages(numbered(attributes, "gen_ai.completion"), "assistant")
    return sent, reply


def _openllmetry_messages(items: list[dict[str, Value]], default_role: str) -> list[Message]:
    messages = []
    for item in items:
        calls = [_call_part(call, "id", "") for call in numbered(item, "tool_calls")]
        if "function_call.name" in item:
            calls.append(_call_part(item, "", "function_call."))
        content = item.get("content", item.get("user", item.get("refusal")))
        is_sent_result = default_role == "user" and item.get("role") == "tool"
        if not calls and content is None and not is_sent_result:
            continue
        if calls and content == "null":
            content = None
        role = item.get("role") or default_role
        messages += _flattened(role, _parts(content), calls, item.get("tool_call_id"))
    return messages


def _call_part(fields: Attributes, id_: str, prefix: str) -> dict[str, Value]:
    arguments = fields.get(f"{prefix}arguments", fields.get(f"{prefix}arguments_json"))
    return {"type": "tool_call", "id": fields.get(id_), "name": fields[f"{prefix}name"], "arguments": arguments}


def _flattened(role: str, parts: list[Any], calls: list[Any], call_id: Value) -> list[Message]:
    """Make the messages of a convention that records a message's content and its calls apart."""
    if _ROLES[role.lower()] == "tool" or call_id:
        return [_result({"id": call_id, "response": parts or ""})]
    listed = {(part.get("id"), part.get("name")) for part in calls}
    others = [part for part in parts if (part.get("id"), part.get("name")) not in listed]
    return _messages(role, others + calls)


def _parts(content: Value) -> list[Any]:
    """Return the parts of a text, which may be a provider's own list of parts as JSON."""
    if content is None:
        return []
    parts = content
    if isinstance(content, str) and content.startswith("[{"):
        with suppress(ValueError):
            parts = json.loads(content)
    if _is_list_of(_KNOWN_PARTS, parts):
        return list(parts)
    return [{"type": "text", "text": to_text(content)}]


def _is_list_of(kinds: tuple[str, ...], parts: Value) -> bool:
    return isinstance(parts, list) and all(isinstance(part, dict) and part.get("type") in kinds for part in parts)


def _messages(role: str, parts: Iterable[Mapping[str, Value]]) -> list[Message]:
    """Make a message of its parts. The results of tools among them become messages of their own."""
    role = _ROLES[role.lower()]
    texts = []
    calls = []
    results = []
    for part in parts:
        kind = part["type"]
        if kind in _CALLS:
            arguments = _first(part, "arguments", "input", "server_tool_call")
            calls.append(tool_call(part.get("id"), part["name"], arguments))
        elif kind in _RESULTS:
            results.append(_result(part))
        elif "tool" in kind or "function" in kind:
            raise KeyError(kind)
        elif kind in _TEXT or kind == "refusal":
            texts.append(_shown(_first(part, "content", "text", "refusal")))
        elif kind not in _THINKING:
            texts.append(f"({part.get('modality') or kind} not shown)")
    if role == "tool":
        return results or [_result({"response": "\n".join(texts)})]
    text = "\n".join(filter(None, texts))
    if calls:
        return [{"role": role, "content": text or None, "tool_calls": calls}, *results]
    if results and not texts:
        return results
    return [*results, {"role": role, "content": text}]


def _result(part: Mapping[str, Value]) -> Message:
    result = _first(part, "response", "result", "content", "server_tool_call_response")
    if result and _is_list_of(_TEXT, result):
        result = "".join(_shown(_first(piece, "text", "content")) for piece in result)
    return {
        "role": "tool",
        "tool_call_id": to_text(_first(part, "id", "tool_use_id")) or None,
        "content": _shown(to_text(result)),
        "error": bool(part.get("is_error")),
    }


def _first(record: Mapping[str, Value], *names: str) -> Value:
    for name in names:
        if record.get(name) is not None:
            return record[name]
    return None


def _shown(text: Value) -> str:
    if text is None or text == REDACTED:
        raise _Hidden
    return to_text(text)


def _joined(messages: list[Message], is_one_reply: bool = False) -> list[Message]:
    """Join the pieces of each reply. The Responses API lists its thinking, text and calls as messages of their own."""
    joined: list[Message] = []
    for message in messages:
        if not joined or not _continues(joined[-1], message, is_one_reply):
            joined.append(message)
            continue
        last = joined[-1]
        calls = [*last.get("tool_calls", ()), *message.get("tool_calls", ())]
        text = "\n".join(filter(None, (last["content"], message["content"])))
        if calls:
            last.update(content=text or None, tool_calls=calls)
        else:
            last["content"] = text
    return joined


def _continues(last: Message, message: Message, is_one_reply: bool) -> bool:
    if last["role"] != "assistant" or message["role"] != "assistant":
        return False
    if not last["content"] or not message["content"]:
        return True
    return is_one_reply and "tool_calls" in last
