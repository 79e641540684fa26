"""The messages of one model call, as each convention records them, in OpenAI's chat form."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from evaldsl.core.messages import Message
from evaldsl.core.values import Value, preview, to_json, to_text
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


class NoText(Exception):
    """Says why a call's messages are unknown, and what to do. A part of them could hide a tool call."""

    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason, hint)
        self.reason, self.hint = reason, hint


def read_messages(span: Span) -> tuple[list[Message], list[Message]]:
    """What was sent, and the reply. Raises NoText."""
    attributes = span.attributes
    try:
        if "gen_ai.input.messages" in attributes:
            sent, reply = _genai(attributes)
        elif span.has_dropped:  # the other conventions take several attributes for each message
            hint = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the application, where the default is 128"
            raise NoText("a model call lost some of its attributes", hint)
        else:
            sent, reply = _openinference(attributes) if "openinference.span.kind" in attributes else _older(attributes)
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
    """The records that were flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    records: defaultdict[int, dict[str, Value]] = defaultdict(dict)
    prefix += "."
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, name = key[len(prefix) :].partition(".")
            if number.isdecimal() and len(number) < 10:
                records[int(number)][name] = value
    return [records[number] for number in sorted(records)]


def loaded(value: Value) -> Value:
    """A structured attribute, which an SDK without nested values writes as JSON."""
    return json.loads(value) if isinstance(value, str) else value


def tool_call(id_: Value, name: Value, arguments: Value) -> dict[str, Value]:
    text = arguments if isinstance(arguments, str) else to_json({} if arguments is None else arguments)
    return {"id": to_text(id_) or None, "type": "function", "function": {"name": to_text(name), "arguments": text}}


def _genai(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    def messages(listed: Any, role: str) -> list[Message]:
        return [message for item in listed for message in _messages(item.get("role") or role, item["parts"])]

    sent = messages(loaded(attributes["gen_ai.input.messages"]), "user")
    if (system := attributes.get("gen_ai.system_instructions")) and sent and sent[0]["role"] != "system":
        sent[:0] = _messages("system", _parts(system))
    choices = loaded(attributes.get("gen_ai.output.messages", []))
    # Several messages are alternatives, but some instrumentors split one reply into its text and its calls.
    is_alternatives = attributes.get("gen_ai.request.choice.count", 1) != 1
    return sent, messages(choices[:1] if is_alternatives else choices, "assistant")


def _openinference(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    def messages(prefix: str, role: str) -> Iterator[Message]:
        for item in numbered(attributes, prefix):
            parts = [
                {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
                for part in numbered(item, "message.contents")
                if part.get("message_content.type") != "tool_use"  # it is among the calls too
            ]
            if not any(part["type"] == "text" for part in parts):
                parts += _parts(item.get("message.content"))
            calls = [
                _call_part(call, "tool_call.id", "tool_call.function.") for call in numbered(item, "message.tool_calls")
            ]
            calls += [_call_part(item, "", "message.function_call_")] if "message.function_call_name" in item else []
            yield from _flattened(item.get("message.role") or role, parts, calls, item.get("message.tool_call_id"))

    def texts(prefix: str, name: str, role: str) -> list[Message]:
        return [message for it in numbered(attributes, prefix)[:1] for message in _messages(role, _parts(it[name]))]

    return (
        list(messages("llm.input_messages", "user")) or texts("llm.prompts", "prompt.text", "user"),
        list(messages("llm.output_messages", "assistant")) or texts("llm.choices", "completion.text", "assistant"),
    )


def _older(attributes: Attributes) -> tuple[list[Message], list[Message]]:
    """OpenLLMetry's attributes from before it took up the GenAI conventions."""

    def messages(prefix: str, role: str) -> Iterator[Message]:
        for item in numbered(attributes, prefix):
            calls = [_call_part(call, "id", "") for call in numbered(item, "tool_calls")]
            calls += [_call_part(item, "", "function_call.")] if "function_call.name" in item else []
            content = item.get("content", item.get("user", item.get("refusal")))
            if calls or content is not None or (role == "user" and item.get("role") == "tool"):
                parts = [] if calls and content == "null" else _parts(content)
                yield from _flattened(item.get("role") or role, parts, calls, item.get("tool_call_id"))

    return list(messages("gen_ai.prompt", "user")), list(messages("gen_ai.completion", "assistant"))


def _call_part(fields: Attributes, id_: str, prefix: str) -> dict[str, Value]:
    arguments = fields.get(f"{prefix}arguments", fields.get(f"{prefix}arguments_json"))
    return {"type": "tool_call", "id": fields.get(id_), "name": fields[f"{prefix}name"], "arguments": arguments}


def _flattened(role: str, parts: list[Any], calls: list[Any], call_id: Value) -> list[Message]:
    if _ROLES[role.lower()] == "tool" or call_id:
        return [_result({"id": call_id, "response": parts or ""})]
    listed = {(part.get("id"), part.get("name")) for part in calls}
    return _messages(role, [part for part in parts if (part.get("id"), part.get("name")) not in listed] + calls)


def _parts(content: Value) -> list[Any]:
    """The parts of a text, which may be a provider's own list of parts as JSON."""
    parts = content
    if isinstance(content, str) and content.startswith("[{"):
        try:
            parts = json.loads(content)
        except ValueError:
            parts = content
    known = (*_TEXT, *_THINKING, *_CALLS, *_RESULTS, *_MEDIA)
    if isinstance(parts, list) and all(isinstance(part, dict) and part.get("type") in known for part in parts):
        return parts
    return [] if content is None else [{"type": "text", "text": to_text(content)}]


def _messages(role: str, parts: Iterable[Mapping[str, Value]]) -> list[Message]:
    """The results of tools among the parts are messages of their own."""
    role, texts, calls, results = _ROLES[role.lower()], [], [], []
    for part in parts:
        if (kind := part["type"]) in _CALLS:
            arguments = _first(part, "arguments", "input", "server_tool_call")
            calls.append(tool_call(part.get("id"), part["name"], arguments))
        elif kind in _RESULTS:
            results.append(_result(part))
        elif "tool" in kind or "function" in kind:
            raise KeyError(kind)
        elif kind in (*_TEXT, "refusal"):
            texts.append(_shown(_first(part, "content", "text", "refusal")))
        elif kind not in _THINKING:
            texts.append(f"({part.get('modality') or kind} not shown)")
    if role == "tool":
        return results or [_result({"response": "\n".join(texts)})]
    own = {"role": role, "content": "\n".join(filter(None, texts)) or (None if calls else "")}
    if calls:
        return [own | {"tool_calls": calls}, *results]
    return results + ([own] if texts or not results else [])


def _result(part: Mapping[str, Value]) -> Message:
    result = _first(part, "response", "result", "content", "server_tool_call_response")
    if isinstance(result, list) and result and all(isinstance(it, dict) and it.get("type") in _TEXT for it in result):
        result = "".join(_shown(_first(it, "text", "content")) for it in result)
    call_id, failed = to_text(_first(part, "id", "tool_use_id")) or None, bool(part.get("is_error"))
    return {"role": "tool", "tool_call_id": call_id, "content": _shown(to_text(result)), "error": failed}


def _first(record: Mapping[str, Value], *names: str) -> Value:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _shown(text: Value) -> str:
    if text is None or text == REDACTED:
        raise _Hidden
    return to_text(text)


def _joined(messages: list[Message], is_one_reply: bool = False) -> list[Message]:
    """The Responses API lists the thinking, the text and each call of one reply as messages of their own."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else {}
        is_split = not (message["content"] and last.get("content")) or (is_one_reply and "tool_calls" in last)
        if not (last.get("role") == message["role"] == "assistant" and is_split):
            joined.append(message)
            continue
        calls = [*last.get("tool_calls", ()), *message.get("tool_calls", ())]
        text = "\n".join(filter(None, (last["content"], message["content"])))
        last.update({"content": text or None, "tool_calls": calls} if calls else {"content": text})
    return joined
