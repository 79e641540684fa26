"""JSON objects in a reply, read as loosely as models write them. Valid JSON always reads as it is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_OPENING = re.compile(r"""\{(?=\s*+(?:["'“]|//|/\*|\w++\s*+:))""")
# A quotation mark ends a string only where the structure goes on after it, so bare quotes and apostrophes stay inside.
_NEXT_ITEM = r",(?![ ](?!true|false|null)[a-z]++[ ][^:])"
_GOES_ON = rf"""(?=[ \t]*+(?:{_NEXT_ITEM}|[:}}\]\r\n]|//|/\*|\Z)|[ \t]++["']\w++["']:)"""
_STRINGS = {
    opening: re.compile(rf"((?:[^{closing}\\]++|\\.?|[{closing}](?!{_GOES_ON}))*+)([{closing}])?", re.DOTALL)
    for opening, closing in {'"': '"', "'": "'", "“": '”"'}.items()
}
_TOKEN = re.compile(
    r"""\s*+(?:(?P<comment>(?://|\#)[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/)?)|(?P<mark>[{}\[\]:,])|(?P<quote>["'“])
        |(?P<bare>(?:[^{}\[\]:,\n/\#]|/(?![/*])|,(?=\s?\d))++))""",
    re.VERBOSE,
)
_INNER_OBJECT = re.compile(r'\{\s*+"')
_SECOND_VALUE = re.compile(r',[ ]?"[^"\n]{0,60}"(?=\s*+[,}])')
_VALUE_ENDS = re.compile(r"\s*+[^\s,]|\s*+,\s*+\S|[ \t,]*+\r?\n")


@dataclass(frozen=True)
class Member:
    """A key and its value. A value that is a list or an object is just its opening bracket."""

    parents: tuple[str, ...]  # the keys that lead to it, with "[" for a list
    key: str
    value: str
    quoted: bool
    complete: bool  # False if the text ends where the value could go on
    start: int


@dataclass(slots=True)
class JsonObject:
    start: int
    end: int
    closed: bool = False
    members: list[Member] = field(default_factory=list)


def objects_in(text: str) -> Iterator[JsonObject]:
    """Yield each outermost object, in one pass."""
    position = 0
    while opening := _OPENING.search(text, position):
        found = _read_object(text, opening.start())
        position = found.end
        yield found


def _read_object(text: str, start: int) -> JsonObject:
    found = JsonObject(start, len(text))
    parents: list[str] = []
    word = ""  # the last scalar
    key: str | None = None  # the key that awaits its value
    position = word_start = key_start = start + 1

    def add(value: str, quoted: bool, complete: bool) -> None:
        if key is not None:
            found.members.append(Member(tuple(parents[:8]), key, value, quoted, complete, key_start))

    while token := _TOKEN.match(text, position):
        position = token.end()
        mark = token["mark"]
        if token["comment"]:
            continue
        if mark == ":":
            key = word
            key_start = word_start
            continue
        if mark == "{":
            add(mark, quoted=False, complete=True)
            parents.append(key or "")
        elif mark == "[":
            add(mark, quoted=False, complete=True)
            parents.append("[")
        elif mark:
            add("", quoted=False, complete=True)
            if mark != "," and parents:
                parents.pop()
            elif mark == "}":
                found.end = position
                found.closed = True
                return found
        elif token["bare"]:
            word = token["bare"].strip()
            word_start = token.start("bare")
            add(word, quoted=False, complete=bool(_VALUE_ENDS.match(text, position)))
        elif string := _STRINGS[token["quote"]].match(text, position):
            word = _unescaped(string[1])
            word_start = token.start("quote")
            position = string.end()
            value = word
            if second := _SECOND_VALUE.match(text, position):
                value += second[0]
            add(value, quoted=True, complete=bool(string[2]))
            # An object quoted without escapes ends the string early, and its members are not the reply's.
            if token["quote"] == '"' and _INNER_OBJECT.search(string[1]):
                parents.append("[")
        key = None
    add("", quoted=False, complete=False)
    return found


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    try:
        return str(json.loads(f'"{body}"', strict=False))
    except ValueError:
        return body
