"""Conversations as people log them, brought into one form: OpenAI's chat messages.

It also reads the items of OpenAI's Responses API, and Anthropic's messages. A tool's message may have `error: true`.
A reply with `earlier: true` is history that the target was given, so it and its calls are not the target's own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from evaldsl.core.content import text_part
from evaldsl.core.messages import Message, ToolUse, call_entry
from evaldsl.core.values import Value, preview, to_plain, to_text
from evaldsl.data import parse_json, structured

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


def read_conversation(value: Value) -> list[Message]:
    """Read a list of messages, or its JSON. Raises NoConversation."""
    value = structured(value) if isinstance(value, str) else to_plain(value)
    if not (isinstance(value, list) and value):
        raise NoConversation(f"it is {preview(value)}, not a list of messages")
    messages: list[Message] = []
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
    for message in messages:
        if message["role"] == "tool":
            raise NoConversation(f"it has a tool's result, but no call before it: {preview(message)}")
        if "tool_calls" in message:
            break
    return messages


def tool_calls_of(messages: Sequence[Message]) -> list[ToolUse]:
    """Return each call with its parsed arguments and, if it was answered, its `result` and `error`."""
    calls: list[ToolUse] = []
    unanswered: list[tuple[Value, ToolUse]] = []  # of the latest reply; logs may use an id again
    for message in messages:
        if made := message.get("tool_calls"):
            unanswered = [(call.get("id"), _name_and_arguments(call["function"])) for call in made]
            if not is_earlier(message):
                calls += [call for _, call in unanswered]
        elif message["role"] == "tool":
            wanted = message.get("tool_call_id")
            for position, (id_, call) in enumerate(unanswered):
                if wanted is None or id_ is None or id_ == wanted:
                    call["result"] = structured(text_in(message))
                    call["error"] = bool(message.get("error"))
                    del unanswered[position]
                    break
    return calls


def is_earlier(message: Message) -> bool:
    return message.get("earlier") is True


def own_replies(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message["role"] == "assistant" and not is_earlier(message)]


def text_in(message: Message) -> str:
    """Return a message's content as text.

    Unlike `text_of`, this also reads parts such as `output_text`, and gives content that is a record as JSON.
    """
    content = message.get("content")
    if not isinstance(content, list):
        return to_text(content)
    return "".join(map(_part_text, content))


def _part_text(part: Value) -> str:
    if isinstance(part, dict):
        return to_text(part.get("text"))
    return to_text(part)


def readable(value: Value) -> str:
    """Write a conversation as turns, and any other value as its text.

    Indentation keeps a text from passing for a turn.
    """
    if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
        with suppress(NoConversation):
            return "\n".join(_turns(read_conversation(value)))
    return to_text(value)


def from_readable(text: str) -> list[Message] | None:
    """Return the messages that `readable` wrote as this text. None for any other text."""
    messages: list[Message] = []
    unanswered: list[dict[str, Value]] = []  # the calls of the latest reply
    for turn in re.split(r"\n(?! {4})", text.strip("\n")):
        heading, _, content = turn.replace("\n    ", "\n").partition("\n")
        speaker = _SPEAKER.fullmatch(heading)
        if speaker is None:
            return None
        if tool := speaker["result"]:
            failed = heading.startswith("Error")
            call_id = _take_call_id(unanswered, tool)
            result = {"role": "tool", "content": content, "error": failed, "tool_call_id": call_id, "name": tool}
            messages.append(result)
            continue
        role = speaker["role"].lower()
        if not speaker["call"]:
            messages.append({"role": role, "content": content})
            continue
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": None})
        if "tool_calls" not in messages[-1]:
            messages[-1]["tool_calls"] = []
            unanswered = []
        calls = messages[-1]["tool_calls"]
        call = call_entry(f"call {len(calls)}", speaker["call"], content)
        calls.append(call)
        unanswered.append(call)
    return messages


def _take_call_id(unanswered: list[dict[str, Value]], tool: str) -> Value:
    """Remove the first call of a tool from the list, and return its id. That is empty if there is no such call."""
    for position, call in enumerate(unanswered):
        if call["function"]["name"] == tool:
            return unanswered.pop(position)["id"]
    return ""


def call_message(id_: Value, name: str, arguments: Value) -> dict[str, Value]:
    """Make one entry of a message's `tool_calls`. Raises TypeError if the name is not text."""
    if not isinstance(name, str):
        raise TypeError(name)
    return call_entry(id_, name, arguments)


def _name_and_arguments(function: Mapping[str, Value]) -> ToolUse:
    arguments = function["arguments"] or "{}"
    with suppress(ValueError):
        arguments = parse_json(arguments)
    return {"name": function["name"], "arguments": arguments}


def _messages_in(item: dict[str, Any]) -> Iterator[Message]:
    """Yield the messages of one logged item. Raises KeyError, TypeError or AttributeError for an unknown form."""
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


def _split(item: dict[str, Any]) -> Iterator[Message]:
    """Yield a message in OpenAI's form. One of Anthropic's may hold tools' results, which are yielded apart."""
    role = item["role"]
    content = item.get("content")
    calls = _listed_calls(item)
    parts: list[Value] = []
    results: list[Message] = []
    if isinstance(content, list) and role != "tool":
        parts, calls_in_content, results = _sorted_blocks(content)
        calls += calls_in_content
    if role == "assistant" and not calls and _has_other_calls(item):
        raise KeyError("tool_calls")

    if role in ("tool", "function"):
        role = "tool"
        content = _result_text(content)
    elif isinstance(content, list):
        content = _simplest_content(parts)
    message: Message = {"role": role, "content": content}
    for name in ("tool_call_id", "name", "error", "earlier"):
        if item.get(name) is not None:
            message[name] = item[name]

    if calls:
        message["tool_calls"] = calls
        yield message
        yield from results
    else:
        yield from results
        if content is not None or not results:
            yield message


def _listed_calls(item: dict[str, Any]) -> list[dict[str, Value]]:
    """Return the calls that a message has beside its content."""
    listed = list(item.get("tool_calls") or [])
    if item.get("function_call"):
        listed.append(item["function_call"])
    calls = []
    for call in listed:
        function = call.get("function", call)
        arguments = function.get("args", function.get("arguments"))
        calls.append(call_message(call.get("id"), function["name"], arguments))
    return calls


def _sorted_blocks(blocks: list[Value]) -> tuple[list[Value], list[dict[str, Value]], list[Message]]:
    """Sort the blocks of a message's content into its own parts, its calls and tools' results. Thinking is dropped."""
    parts = []
    calls = []
    results = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(text_part(block))
            continue
        kind = block["type"]
        if kind in _CALL_BLOCKS:
            calls.append(call_message(block["id"], block["name"], block["input"]))
        elif kind.endswith("tool_result"):
            results.append(_result_message(block))
        elif "tool" in kind or "function" in kind:
            raise KeyError(kind)
        elif kind in _TEXT:
            parts.append(text_part(block["text"]))
        elif kind not in _THINKING:
            parts.append(block)
    return parts, calls, results


def _result_message(block: dict[str, Value]) -> Message:
    text = _result_text(block.get("content"))
    message: Message = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
    if block.get("is_error"):
        message["error"] = True
    return message


def _simplest_content(parts: list[Value]) -> str | list[Value] | None:
    if all(part["type"] == "text" for part in parts):
        return "".join(part["text"] for part in parts) or None
    return parts


def _has_other_calls(item: dict[str, Any]) -> bool:
    """Whether a message has calls where a framework keeps them, as in `toolCalls`, `parts` or `additional_kwargs`."""
    holders = [item, item.get("additional_kwargs"), item.get("content"), *(item.get("parts") or ())]
    for holder in holders:
        if not isinstance(holder, dict):
            continue
        for name, value in holder.items():
            if value and _CALL_FIELD.search(name):
                return True
            if name == "type" and to_text(value).startswith("tool"):
                return True
    return False


def _result_text(content: Value) -> str:
    """Return a tool's result as text. Parts of text are joined, and any other list is the result itself."""
    if content and isinstance(content, list) and all(map(_is_text_part, content)):
        return "".join(map(_part_text, content))
    return to_text(content)


def _is_text_part(part: Value) -> bool:
    return isinstance(part, dict) and part.get("type") in _TEXT


def _turns(messages: Sequence[Message]) -> Iterator[str]:
    names: dict[Value, str] = {}
    for message in messages:
        role = message["role"]
        calls = message.get("tool_calls", ())
        if role == "tool":
            name = message.get("name") or names.get(to_text(message.get("tool_call_id")), "the tool")
            outcome = "Error from" if message.get("error") else "Result of"
            yield _turn(f"{outcome} {name}", text_in(message))
        else:
            text = _with_attachments_named(message)
            if text or not calls:
                yield _turn(role.capitalize(), text)
        for call in calls:
            names[to_text(call["id"])] = call["function"]["name"]
            yield _turn(f"{role.capitalize()} calls {call['function']['name']}", call["function"]["arguments"])


def _with_attachments_named(message: Message) -> str:
    parts = message.get("content")
    if not isinstance(parts, list):
        return text_in(message)
    lines = []
    for part in parts:
        if part["type"] == "text":
            lines.append(part["text"])
        else:
            lines.append(f"({part['type']} not shown)")
    return "\n".join(lines)


def _turn(speaker: str, text: str) -> str:
    return "\n    ".join([f"{' '.join(speaker.split())}:", *text.splitlines()])


def final_answer(messages: Sequence[Message]) -> str | None:
    """Return the text with which the assistant ends a conversation. None if someone else, or a tool call, ends it."""
    if not messages or messages[-1]["role"] != "assistant" or messages[-1].get("tool_calls"):
        return None
    return text_in(messages[-1])
