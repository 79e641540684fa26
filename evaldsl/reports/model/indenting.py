"""JSON laid out for reading, with each number spelt as it was."""

from evaldsl.core.content import without_base64
from evaldsl.core.values import Value, to_json, to_text
from evaldsl.data import structured

_LINE = 56  # characters; a list or a record that is shorter stays on one line


def indented(value: Value) -> str:
    """Lay out a list, a record, or a text that holds one as JSON. Any other value gives its text."""
    parsed = structured(value) if isinstance(value, str) else value
    if isinstance(parsed, dict | list):
        return without_base64("\n".join(_lines(parsed)))
    return without_base64(to_text(value))


def _lines(value: Value, label: str = "") -> list[str]:
    if isinstance(value, dict):
        return _bracketed(label + "{", [_lines(item, f"{to_json(name)}: ") for name, item in value.items()], "}")
    if isinstance(value, list):
        return _bracketed(label + "[", [_lines(item) for item in value], "]")
    return [label + to_json(value)]


def _bracketed(opening: str, items: list[list[str]], closing: str) -> list[str]:
    if all(len(item) == 1 for item in items) and sum(len(item[0]) + 2 for item in items) <= _LINE:
        return [opening + ", ".join(item[0] for item in items) + closing]
    for item in items[:-1]:
        item[-1] += ","
    return [opening, *(f"  {line}" for item in items for line in item), closing]
