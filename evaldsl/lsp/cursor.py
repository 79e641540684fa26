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
    """Describes the place at an offset, or returns None in a comment."""
    text = file.text
    tokens = scan(text, comments=True)
    token = next((token for token in tokens if token.start < offset <= token.end), None)
    if token and token.kind == "comment":
        return None
    string = token if token and _is_inside_string(token, offset) else None

    look_back = max(0, offset - _LOOK_BACK)
    dotted = _dotted_name_at_end(text[look_back:offset])
    *owners, typed = dotted.split(".")
    word = SourceSpan(file, offset - len(typed), offset + len(_match(r"\w*", text, offset)))
    in_template = bool(string and _IN_BRACES.search(text, max(string.start, look_back), offset))

    end = string.start if string else offset - len(dotted)
    place = _place_after(_joined(text, tokens)[:end])
    item = earlier = _earlier_words(place)
    if place.in_block:
        item = tuple(token.text for token in place.item)
    call = next((bracket for bracket in reversed(place.open) if bracket.text == "("), None)
    return Cursor(
        word=word,
        owners=tuple(owners),
        following=_match(r" *.?", text, word.end).strip(),
        string=string,
        in_template=in_template,
        head=earlier[:2],
        in_block=place.in_block,
        item=item,
        callee=_callee(place, call),
        starts_argument=bool(call and call is place.open[-1] and place.previous.text in ("(", ",")),
        in_brackets=bool(place.open and place.open[-1].text == "["),
    )


def _is_inside_string(token: Token, offset: int) -> bool:
    return token.kind == "unclosed" or (token.kind == "string" and offset < token.end)


def _place_after(text: str) -> Mistake:
    """What surrounds the end of a text. The parser's view of a mistake is the same as ours of an unfinished line."""
    text += "_"  # stands for what comes next
    start, _ = list(declaration_ranges(text))[-1]
    return Mistake(text[start:], len(text) - start - 1)


def _earlier_words(place: Mistake) -> tuple[str, ...]:
    """The tokens of the declaration up to this place. There are none on a line after its closing brace."""
    if not place.open and place.starts_line and place.token is not place.first and place.previous.text == "}":
        return ()
    return tuple(token.text for token in place.tokens[: place.index] if token.kind != "newline")


def _callee(place: Mistake, parenthesis: Token | None) -> tuple[str, ...]:
    if not parenthesis:
        return ()
    name = _dotted_name_at_end(place.text[: parenthesis.start].rstrip())
    return tuple(name.split(".")) if name else ()


def _joined(text: str, tokens: list[Token]) -> str:
    """The text with each line that ends in `+`, `and` or `or` joined to the next, and every offset kept."""
    characters = list(text)
    for token, following in pairwise(tokens):
        if token.text in ("+", "and", "or") and following.kind == "newline":
            characters[following.start] = " "
    return "".join(characters)


def _dotted_name_at_end(text: str) -> str:
    # A pattern that is anchored at the end would be tried from every start, so the text is read backwards.
    return _match(r"[\w.]*", text[::-1])[::-1]


def _match(pattern: str, text: str, start: int = 0) -> str:
    found = re.compile(pattern).match(text, start)
    return found[0] if found else ""
