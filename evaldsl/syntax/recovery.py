"""Finding the bounds of a mistake, so that parsing can go on after it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from evaldsl.syntax.tokens import CLOSERS, Token, scan

_BLOCK_HEAD = re.compile(
    r"(model|dataset|target|scale|rubric|prompt|function|tool|eval)[ \t]+(?!(if|in|and|or|not)\b)\w"
)
_LINE_HEAD = re.compile(r"use[ \t]+[\"']|let[ \t]")
_ITEM_HEAD = re.compile(r"\w+[ \t]*:|(let|score|metric)[ \t]+\w+[ \t]*=(?!=)")
_CONTINUES = re.compile(r"[+{)\]]|(and|or|where|by)\b(?!\s*[:=])")
_NEXT_LINE = re.compile(r"(?:\s|#[^\n]*)*+")
HOLE = "\0"


def declaration_ranges(text: str) -> Iterator[tuple[int, int]]:
    """Where each top-level declaration seems to start and end, even if its brackets do not match."""
    starts = [0]
    depth = 0
    indented = False  # whether the declaration has an indented line so far
    for before, token in pairwise(scan(text)):
        if before.kind == "newline" and token.kind != "newline":
            at_margin = token.start == before.end
            if _starts_declaration(text, token, at_margin, closed=depth <= 0, indented=indented):
                starts.append(token.start)
                depth = 0
                indented = False
            if not at_margin:
                indented = True
        depth += before.nesting
    return pairwise([*starts, len(text)])


def _starts_declaration(text: str, token: Token, at_margin: bool, closed: bool, indented: bool) -> bool:
    """Whether a line's first token starts a declaration. `closed` and `indented` describe the one before it."""
    if _BLOCK_HEAD.match(text, token.start):
        return True
    if _LINE_HEAD.match(text, token.start) and (closed or (at_margin and indented)):
        return True
    return closed and at_margin and token.text != "}" and not _CONTINUES.match(text, token.start)


class Mistake:
    """The place in one declaration where the parser gave up, and what surrounds it."""

    def __init__(self, text: str, offset: int) -> None:
        self.text = text
        self.tokens = [*scan(text), Token("end", "", len(text))]
        self.index = next(i for i, token in enumerate(self.tokens) if token.end > offset or token.kind == "end")
        self.token = self.tokens[self.index]
        before = [token for token in self.tokens[: self.index] if token.kind != "newline"]
        if before:
            self.first = before[0]
            self.previous = before[-1]
        else:
            self.first = self.token
            self.previous = Token("start", "", 0)
        self.open: list[Token] = []  # the brackets that are open at the mistake, outermost first
        self.item: list[Token] = []  # the tokens of the field or statement, up to the mistake
        for token in self.tokens[: self.index]:
            self._advance(token)

    def _advance(self, token: Token) -> None:
        """Update `item` and `open` with the next token before the mistake."""
        if self._separates(token):
            self.item = []
        elif token.kind != "newline":
            self.item.append(token)
        if token.nesting > 0:
            self.open.append(token)
            if len(self.open) == 1 and self.in_block:
                self.item = []
        elif token.nesting < 0 and self.open:
            self.open.pop()

    @property
    def following(self) -> Token:
        return self.tokens[min(self.index + 1, len(self.tokens) - 1)]

    @property
    def in_block(self) -> bool:
        return bool(self.open) and self.open[0].text == "{" and self.first.text != "let"

    @property
    def starts_line(self) -> bool:
        return "\n" in self.text[self.previous.end : self.token.start]

    @property
    def lacks_only_brace(self) -> bool:
        return self.token.kind == "end" and self.in_block and len(self.open) == 1

    def is_closed(self, bracket: Token) -> bool:
        if self.starts_line and _indent(self.text, self.token.start) <= _indent(self.text, bracket.start):
            return False
        depth = 0
        for token in self.tokens:
            if token.start >= bracket.start and token.text in (bracket.text, CLOSERS[bracket.text]):
                depth += token.nesting
                if depth == 0:
                    return True
        return False

    def repair(self) -> tuple[str, str] | None:
        """The text with the faulty item blanked out and every offset kept, and what was lost. None to give up."""
        if self.lacks_only_brace:
            return self.text + "\n}", ""
        if self.in_block or self.first.text == "let":
            return self._without_item()
        if self.previous.text == "}" and self.token.kind != "end":  # the declaration is complete before the mistake
            return self.text[: self.previous.end], self.text[self.previous.end :]
        return None

    def _without_item(self) -> tuple[str, str] | None:
        """Blank out the faulty item. Where its name is sound, that stays, with a hole for its value."""
        start = self.item[0].start if self.item else self.token.start
        end = len(self.text)
        if self.in_block:
            end = max(self._item_end(start), start + 1)
        if end <= start:
            return None
        dropped = self.text[start:end]
        head = _ITEM_HEAD.match(self.text, start)
        if head and head.end() <= self.token.start and head.end() < end and HOLE not in dropped:
            return self.text[: head.end()] + HOLE.ljust(end - head.end()) + self.text[end:], dropped
        return self.text[:start] + " " * (end - start) + self.text[end:], dropped

    def _separates(self, token: Token) -> bool:
        """Whether a token separates two items of the block."""
        if not self.in_block or len(self.open) > 1:
            return False
        return token.text == "," or (token.kind == "newline" and not self._continued(token))

    def _continued(self, newline: Token) -> bool:
        """Whether the next line of code continues the item."""
        rest = _NEXT_LINE.match(self.text, newline.start)
        return bool(rest and _CONTINUES.match(self.text, rest.end()))

    def _item_end(self, start: int) -> int:
        """Where the item ends: at its separator or, if a bracket in it stays open, where the indentation falls back."""
        indent = _indent(self.text, start)
        last = next((token for token in reversed(self.tokens) if token.kind not in ("newline", "end")), None)
        depth = 0
        for token, following in pairwise(token for token in self.tokens if token.start >= start):
            if token is last and token.text == "}":
                return token.start
            depth += token.nesting
            if token.text == "," and depth <= 0 and token.start >= self.token.start:
                return token.start
            if token.kind == "newline" and following.kind != "newline" and not self._continued(token):
                fell_back = _indent(self.text, following.start) <= indent and following.text != "}"
                if (depth <= 0 and following.start >= self.token.start) or fell_back:
                    return token.start
        return len(self.text)


def _indent(text: str, offset: int) -> int:
    line = text[text.rfind("\n", 0, offset) + 1 : offset + 1]
    return len(line) - len(line.lstrip())
