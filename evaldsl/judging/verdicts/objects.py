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
class Object:
    start: int
    end: int
    closed: bool = False
    members: list[Member] = field(default_factory=list)


def objects_in(text: str) -> Iterator[Object]:
    """Each outermost object, in one pass."""
    position = 0
    while opening := _OPENING.search(text, position):
        found = _read_object(text, opening.start())
        position = found.end
        yield found


def _read_object(text: str, start: int) -> Object:
    found = Object(start, len(text))
    parents: list[str] = []
    word, key = "", None  # the last scalar, and the key that awaits its value
    position = word_start = key_start = start + 1

    def add(value: str, quoted: bool, complete: bool) -> None:
        if key is not None:
            found.members.append(Member(tuple(parents[:8]), key, value, quoted, complete, key_start))

    while token := _TOKEN.match(text, position):
        position, mark = token.end(), token["mark"]
        if token["comment"]:
            continue
        if mark == ":":
            key, key_start = word, word_start
            continue
        if mark in ("{", "["):
            add(mark, False, True)
            parents.append("[" if mark == "[" else key or "")
        elif mark:
            add("", False, True)
            if mark != "," and parents:
                parents.pop()
            elif mark == "}":
                found.end, found.closed = position, True
                return found
        elif token["bare"]:
            word, word_start = token["bare"].strip(), token.start("bare")
            add(word, False, bool(_VALUE_ENDS.match(text, position)))
        elif string := _STRINGS[token["quote"]].match(text, position):
            word, word_start, position = _unescaped(string[1]), token.start("quote"), string.end()
            second = _SECOND_VALUE.match(text, position)
            add(word + second[0] if second else word, True, bool(string[2]))
            # An object quoted without escapes ends the string early, and its members are not the reply's.
            if token["quote"] == '"' and _INNER_OBJECT.search(string[1]):
                parents.append("[")
        key = None
    add("", False, False)
    return found


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    try:
        return str(json.loads(f'"{body}"', strict=False))
    except ValueError:
        return body
