"""The value of a service's reply: JSON, the list of a stream's events, or text."""

import re
from collections.abc import Iterator
from contextlib import suppress

from evaldsl.core.values import Unscored, Value
from evaldsl.data import parse_json

_JSON_LINES = re.compile(r"ndjson|jsonl|json-?lines")
_PAGE = re.compile(r"\s*<(!doctype|html|head|body)", re.IGNORECASE)


def read_body(text: str, media_type: str) -> Value:
    if media_type == "text/event-stream":
        return _events(text)
    is_lines = bool(_JSON_LINES.search(media_type))
    with suppress(ValueError):
        value = parse_json(text)
        return [value] if is_lines else value
    with suppress(ValueError):
        values = [parse_json(line) for line in text.split("\n") if line.strip()]
        if values and (is_lines or all(isinstance(value, dict) for value in values)):
            return values
    # A web page is most likely a proxy's, or a login form. Some frameworks call any text HTML.
    if "json" in media_type or not text.strip() or (media_type != "text/plain" and _PAGE.match(text)):
        return Unscored(f"the service's reply is not JSON: {on_one_line(text)}", "not JSON")
    return text.removesuffix("\n").removesuffix("\r")


def on_one_line(text: str) -> str:
    """Whole, since only the redactor may cut what can hold a key."""
    return " ".join(text.split()) or "an empty body"


def _events(text: str) -> Value:
    events = [(name, data) for name, data in _server_sent(text) if data.strip() != "[DONE]"]
    for name, data in events:
        if name == "error":
            return Unscored(f"the service's stream has an error: {on_one_line(data)}", "bad status")
    if not events:
        return Unscored(f"the service's stream has no events: {on_one_line(text)}", "empty")

    parsed = [(name, data, _parsed(data)) for name, data in events]
    # Among pieces of plain text, one such as ` 42` or `"a"` only looks like JSON.
    is_json = all(isinstance(value, dict | list | str) for _, data, value in parsed if data)
    values: list[Value] = []
    for name, data, value in parsed:
        if isinstance(value, dict) and name:
            values.append({"event": name} | value)
        elif isinstance(value, dict) or (is_json and data):
            values.append(value)
        else:
            values.append(data)
    return values


def _parsed(data: str) -> Value:
    with suppress(ValueError):
        return parse_json(data)
    return None


def _server_sent(text: str) -> Iterator[tuple[str, str]]:
    """Each event's name and data, by the HTML standard. The last one counts even without its blank line."""
    name = ""
    data: list[str] = []
    for line in [*re.split(r"\r\n|\r|\n", text), ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data or name == "error":
                yield name, "\n".join(data)
            name = ""
            data = []
