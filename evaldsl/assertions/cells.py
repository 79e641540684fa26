"""A check as one cell of a table: `icontains: refund`, `similar(0.9): Paris`, or just the expected text."""

import re
from collections.abc import Container

from evaldsl.assertions.names import ALL_NAMES
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value, preview

_CELL = re.compile(
    r"(?P<type>(?:not-)?(?P<name>similar:(?:cosine|dot|euclidean)|trajectory:[\w-]+|[\w.-]+))"
    r"(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_ITEM = re.compile(r'[\s,]*+(?:"(?P<quoted>(?:\\.|""|[^"\\])*+)"\s*+(?=,|\Z)|(?P<bare>[^",][^,]*+)|\Z)', re.DOTALL)
_OTHER_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_THRESHOLDS = {"similar": 0.8, "levenshtein": 0.75}  # promptfoo's defaults in a cell, where a record has others


def read_cell(text: str, declared: Container[str] = ()) -> dict[str, Value]:
    """Return the record of the check that a cell spells. `declared` has the names of further types."""
    text = text.strip()
    if text.startswith("file://"):
        code = re.search(r"\.(py|[cm]?[jt]s)(:\w+)?$", text)
        if code:
            language = "python" if code[1] == "py" else "javascript"
            return {"type": language, "value": text}
    cell = _CELL.fullmatch(text)
    if cell is None:
        return {"type": "equals", "value": text}
    name = cell["name"]
    value = (cell["value"] or "").strip()
    if cell["type"] in _OTHER_NAMES and value and name not in declared:
        return {"type": _OTHER_NAMES[name], "value": value}
    if name not in ALL_NAMES and name not in declared:
        return {"type": "equals", "value": text}
    check: dict[str, Value] = {"type": cell["type"]}
    if cell["value"] is not None:
        check["value"] = split_list(value) if name in _LISTS else value
    if cell["threshold"]:
        check["threshold"] = float(cell["threshold"])
    elif name in _THRESHOLDS:
        check["threshold"] = _THRESHOLDS[name]
    return check


def split_list(text: str) -> list[str]:
    """Split a text at its commas. An item in double quotes may hold a comma."""
    items = []
    position = 0
    while position < len(text):
        item = _ITEM.match(text, position)
        if item is None:
            raise EvaldslError(f"a quote is out of place in the list {preview(text)}", 'write `a, "b, c", d`')
        if item["quoted"] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', lambda escape: escape[1] or escape[2], item["quoted"]))
        elif item["bare"]:
            items.append(item["bare"].strip())
        position = item.end()
    return items
