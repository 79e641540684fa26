"""What surrounds a place in a text. It is found from the tokens alone, since the text is usually half written."""

import re
from dataclasses import dataclass
from itertools import pairwise

from evaldsl.syntax.recovery import Mistake, declaration_ranges
from evaldsl.syntax.source import SourceFile, SourceSpan
from evaldsl.syntax.tokens import Token, scan

_IN_BRACES = re.compile(r"\{[{%](?:(?![{}%][{}%]).)*\Z", re.DOTALL)
_LOOK_BACK = 500  # characters


@dataclass(frozen=True)
class Cursor:
    word: SourceSpan  # the whole word that it touches, which may be empty
    owners: tuple[str, ...]  # `a` and `b` in `a.b.word`
    following: str  # the first character after the word that is not a space
    string: Token | None  # the string that it is in
    in_template: bool  # between that string's `{{` and `}}`
    head: tuple[str, ...]  # the declaration's first two words, as far as they come before it
    in_block: bool
    item: tuple[str, ...]  # the tokens of the field, the statement or the declaration, up to the word or the string
    callee: tuple[str, ...]  # the dotted name of the innermost call that is still open
    starts_argument: bool
    in_brackets: bool  # directly inside [ ], where a `:` belongs to a slice

    @property
    def kind(self) -> str:
        return self.head[0] if self.head else ""

    @property
    def subject(self) -> str:
        """The name of the field, or the keyword of the statement."""
        return self.item[0] if self.item else ""


def cursor_at(file: SourceFile, offset: int) -> Cursor | None:
    """None in a comment."""
    text = file.text
    tokens = scan(text, comments=True)
    token = next((it for it in tokens if it.start < offset <= it.end), None)
    if token and token.kind == "comment":
        return None
    in_string = token and (token.kind == "unclosed" or (token.kind == "string" and offset < token.end))
    string = token if in_string else None
    before = text[max(0, offset - _LOOK_BACK) : offset]
    *owners, typed = _match(r"[\w.]*", before[::-1])[::-1].split(".")
    word = SourceSpan(file, offset - len(typed), offset + len(_match(r"\w*", text, offset)))
    # The parser's view of a mistake is the same as ours of an unfinished line. `_` stands for what comes next.
    written = _joined(text, tokens)[: string.start if string else word.start - len(".".join([*owners, ""]))] + "_"
    start, _ = list(declaration_ranges(written))[-1]
    place = Mistake(written[start:], len(written) - start - 1)
    is_outside = not place.open and place.starts_line and place.token is not place.first and place.previous.text == "}"
    earlier = [] if is_outside else [it.text for it in place.tokens[: place.index] if it.kind != "newline"]
    call = next((bracket for bracket in reversed(place.open) if bracket.text == "("), None)
    callee = _match(r"[\w.]*", place.text[: call.start].rstrip()[::-1])[::-1] if call else ""
    return Cursor(
        word,
        tuple(owners),
        _match(r" *.?", text, word.end).strip(),
        string,
        bool(string and _IN_BRACES.search(text, max(string.start, offset - _LOOK_BACK), offset)),
        tuple(earlier[:2]),
        place.in_block,
        tuple(it.text for it in place.item) if place.in_block else tuple(earlier),
        tuple(callee.split(".")) if callee else (),
        bool(call and call is place.open[-1] and place.previous.text in ("(", ",")),
        bool(place.open and place.open[-1].text == "["),
    )


def _joined(text: str, tokens: list[Token]) -> str:
    """The text with each line that ends in `+`, `and` or `or` joined to the next, and every offset kept."""
    characters = list(text)
    for token, following in pairwise(tokens):
        if token.text in ("+", "and", "or") and following.kind == "newline":
            characters[following.start] = " "
    return "".join(characters)


def _match(pattern: str, text: str, start: int = 0) -> str:
    found = re.compile(pattern).match(text, start)
    return found[0] if found else ""
