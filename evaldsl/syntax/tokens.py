"""A coarse scan that never fails. It lets us find our way through text that does not parse."""

import re
from typing import NamedTuple

CLOSERS = {"(": ")", "[": "]", "{": "}"}

_TOKEN = re.compile(
    r'''
      (?P<newline>\n)
    | (?P<space>[^\S\n]+)
    | (?P<comment>\#[^\n]*)
    | (?P<string>"""[\s\S]*?""""{0,2} | "(?!"")(?:[^"\\\n]|\\.)*+" | '[^'\n]*')
    | (?P<unclosed>"""[\s\S]*?(?=\n\}|\Z) | ["'][^\n]*)
    | (?P<number>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*)
    | (?P<mark>==|!=|<=|>=|\.\.|&&|\|\||//|/\*|[\s\S])
    ''',
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str  # newline, comment, string, unclosed, number, word or mark
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def nesting(self) -> int:
        """1 for a bracket that opens, -1 for one that closes, and otherwise 0."""
        if self.text in CLOSERS:
            return 1
        if self.text in CLOSERS.values():
            return -1
        return 0


def scan(text: str, comments: bool = False) -> list[Token]:
    """Split a text into tokens, without its spaces and, unless they are asked for, its comments."""
    dropped = {"space"} if comments else {"space", "comment"}
    matches = (match for match in _TOKEN.finditer(text) if match.lastgroup not in dropped)
    return [Token(str(match.lastgroup), match.group(), match.start()) for match in matches]
