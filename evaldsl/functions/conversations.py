"""Conversations as people log them, brought into one form: OpenAI's chat messages.

It also reads the items of OpenAI's Responses API, and Anthropic's messages. A tool's message may have `error: true`.
A reply with `earlier: true` is history that the target was given, so it and its calls are not the target's own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from evaldsl.core.values import Value, preview, to_json, to_plain, to_text
from evaldsl.data import parse_json, structured

ChatMessage: TypeAlias = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_TEXT = ("text", "input_text", "output_text")
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CALL_FIELD = re.compile(r"(tool|function)[_-]?(call|invocation|use)s?$", re.IGNORECASE)
_SPEAKER = re.compile(
    r"(?P<role>System|Developer|User|Assistant)(?: calls (?P<call>.+))?:|(?:Result of|Error from) (?P<result>.+):"
)


class NoConversation(ValueError):
    """Says what is not understood. Leaving it out could hide a tool call."""


def read_conversation(value: Value) -> list[ChatMessage]:
    value = structured(value) if isinstance(value, str) else to_plain(value)
    if not (isinstance(value, list) and value):
        raise NoConversation(f"it is {preview(value)}, not a list of messages")
    messages: list[ChatMessage] = []
    for number, item in enumerate(value, 1):
        try:
            for message in _messages_in(item):
                # The Responses API lists the calls of one reply apart.
                if item.get("type") == "function_call" and messages and messages[-1]["role"] == "assistant":
                    messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
                else:
                    messages.append(message)
        except (KeyError, TypeError, AttributeError):
            raise NoConversation(
                f"message {number} is in neither OpenAI's nor Anthropic's form: {preview(item)}"
            ) from None
    first = next((it for it in messages if it["role"] == "tool" or "tool_calls" in it), None)
    if first and first["role"] == "tool":
        raise NoConversation(f"it has a tool's result, but no call before it: {preview(first)}")
    return messages


def tool_calls_of(messages: Sequence[ChatMessage]) -> list[dict[str, Value]]:
    """Each call with its parsed arguments and, if it was answered, its `result` and `error`."""
    calls: list[dict[str, Value]] = []
    unanswered: list[tuple[Value, dict[str, Value]]] = []  # of the latest reply; logs may use an id again
    for message in messages:
        if made := message.get("tool_calls"):
            unanswered = [(call.get("id"), _name_and_arguments(call["function"])) for call in made]
            calls += [] if is_earlier(message) else [call for _, call in unanswered]
        elif message["role"] == "tool":
            wanted = message.get("tool_call_id")
            at = next((at for at, (id_, _) in enumerate(unanswered) if wanted in (id_, None) or id_ is None), None)
            if at is not None:
                unanswered.pop(at)[1].update(result=structured(text_in(message)), error=bool(message.get("error")))
    return calls


def is_earlier(message: ChatMessage) -> bool:
    return message.get("earlier") is True


def own_replies(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return [message for message in messages if message["role"] == "assistant" and not is_earlier(message)]


def text_in(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if not isinstance(content, list):
        return to_text(content)
    return "".join(to_text(part.get("text")) if isinstance(part, dict) else to_text(part) for part in content)


def readable(value: Value) -> str:
    """A conversation as turns, and any other value as its text. Indentation keeps a text from passing for a turn."""
    if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
        with suppress(NoConversation):
            return "\n".join(_turns(read_conversation(value)))
    return to_text(value)


def from_readable(text: str) -> list[ChatMessage] | None:
    """The messages that `readable` wrote as this text. None for any other text."""
    messages: list[ChatMessage] = []
    unanswered: list[dict[str, Any]] = []
    for turn in re.split(r"\n(?! {4})", text.strip("\n")):
        speaker, _, said = turn.replace("\n    ", "\n").partition("\n")
        if not (found := _SPEAKER.fullmatch(speaker)):
            return None
        if found["result"]:
            call = next((it for it in unanswered if it["function"]["name"] == found["result"]), None)
            unanswered = [it for it in unanswered if it is not call]
            about = {"tool_call_id": call["id"] if call else "", "name": found["result"]}
            messages.append({"role": "tool", "content": said, "error": speaker.startswith("Error"), **about})
        elif found["call"]:
            if not messages or messages[-1]["role"] != found["role"].lower():
                messages.append({"role": found["role"].lower(), "content": None})
            unanswered = unanswered if "tool_calls" in messages[-1] else []
            calls = messages[-1].setdefault("tool_calls", [])
            calls.append(call_message(f"call {len(calls)}", found["call"], said))
            unanswered.append(calls[-1])
        else:
            messages.append({"role": found["role"].lower(), "content": said})
    return messages


def call_message(id_: Value, name: str, arguments: Value) -> dict[str, Value]:
    """One entry of a message's `tool_calls`."""
    if not isinstance(name, str):
        raise TypeError(name)
    text = arguments if isinstance(arguments, str) else to_json({} if arguments is None else arguments)
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": text}}


def _name_and_arguments(function: Mapping[str, Value]) -> dict[str, Value]:
    arguments = function["arguments"] or "{}"
    with suppress(ValueError):
        arguments = parse_json(arguments)
    return {"name": function["name"], "arguments": arguments}


def _messages_in(item: dict[str, Any]) -> Iterator[ChatMessage]:
    match item.get("type"), item.get("role"):
        case "reasoning", _:
            pass
        case "function_call", None:
            call = call_message(item["call_id"], item["name"], item["arguments"])
            yield {"role": "assistant", "content": None, "tool_calls": [call]}
        case "function_call_output", None:
            yield {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
        case _, role if role in _ROLES and not item.keys().isdisjoint(("content", "tool_calls", "function_call")):
            yield from _split(item)
        case _:
            raise KeyError("role")


def _split(item: dict[str, Any]) -> Iterator[ChatMessage]:
    """One of Anthropic's messages may hold tools' results, which are messages of their own here."""
    content, listed = item.get("content"), item.get("tool_calls") or []
    calls = [
        call_message(it.get("id"), **_function_of(it)) for it in [*listed, *filter(None, [item.get("function_call")])]
    ]
    parts, results = [], []
    for part in content if isinstance(content, list) and item["role"] != "tool" else ():
        kind = part["type"] if not isinstance(part, str) else "text"
        if kind in _CALL_BLOCKS:
            calls.append(call_message(part["id"], part["name"], part["input"]))
        elif kind.endswith("tool_result"):
            answer = part.get("content")
            result = {"role": "tool", "tool_call_id": part["tool_use_id"], "content": _result_text(answer)}
            results.append(result | ({"error": True} if part.get("is_error") else {}))
        elif "tool" in kind or "function" in kind:
            raise KeyError(kind)
        elif kind not in _THINKING:
            parts.append(
                {"type": "text", "text": part if isinstance(part, str) else part["text"]} if kind in _TEXT else part
            )
    if item["role"] == "assistant" and not calls and _has_other_calls(item):
        raise KeyError("tool_calls")
    if item["role"] in ("tool", "function"):
        content = _result_text(content)
    elif isinstance(content, list):
        is_text = all(part["type"] == "text" for part in parts)
        content = "".join(part["text"] for part in parts) or None if is_text else parts
    kept = {name: item[name] for name in ("tool_call_id", "name", "error", "earlier") if item.get(name) is not None}
    message = {"role": item["role"].replace("function", "tool"), "content": content, **kept}
    own = [message | ({"tool_calls": calls} if calls else {})] if calls or content is not None or not results else []
    yield from own + results if calls else results + own


def _has_other_calls(item: dict[str, Any]) -> bool:
    """Whether it has calls where a framework keeps them, as in `toolCalls`, `parts` or `additional_kwargs`."""
    holders = [item, item.get("additional_kwargs"), item.get("content"), *(item.get("parts") or ())]
    return any(
        (value and _CALL_FIELD.search(name)) or (name == "type" and to_text(value).startswith("tool"))
        for holder in holders
        if isinstance(holder, dict)
        for name, value in holder.items()
    )


def _function_of(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function", call)
    return {
        "name": function["name"],
        "arguments": function["args"] if "args" in function else function.get("arguments"),
    }


def _result_text(content: Value) -> str:
    """Parts of text are joined. Any other list is the result itself."""
    is_text = isinstance(content, list) and all(isinstance(it, dict) and it.get("type") in _TEXT for it in content)
    return text_in({"content": content}) if is_text and content else to_text(content)


def _turns(messages: Sequence[ChatMessage]) -> Iterator[str]:
    names: dict[Value, str] = {}
    for message in messages:
        role, calls = message["role"], message.get("tool_calls", ())
        if role == "tool":
            name = message.get("name") or names.get(to_text(message.get("tool_call_id")), "the tool")
            yield _turn(f"{'Error from' if message.get('error') else 'Result of'} {name}", text_in(message))
        elif (text := _with_attachments_named(message)) or not calls:
            yield _turn(role.capitalize(), text)
        for call in calls:
            names[to_text(call["id"])] = call["function"]["name"]
            yield _turn(f"{role.capitalize()} calls {call['function']['name']}", call["function"]["arguments"])


def _with_attachments_named(message: ChatMessage) -> str:
    if not isinstance(parts := message.get("content"), list):
        return text_in(message)
    return "\n".join(part["text"] if part["type"] == "text" else f"({part['type']} not shown)" for part in parts)


def _turn(speaker: str, text: str) -> str:
    return "\n    ".join([f"{' '.join(speaker.split())}:", *text.splitlines()])


def final_answer(messages: Sequence[ChatMessage]) -> str | None:
    """The text with which the assistant ends a conversation. None if someone else, or a tool call, ends it."""
    if not messages or messages[-1]["role"] != "assistant" or messages[-1].get("tool_calls"):
        return None
    return text_in(messages[-1])
