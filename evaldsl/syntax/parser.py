"""Text to tree. A mistake costs only the item that holds it, so one pass finds them all."""

import re

from lark import Token, Tree
from lark.exceptions import UnexpectedInput, UnexpectedToken

from evaldsl.syntax.builder import Builder
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.explain import explain
from evaldsl.syntax.grammar import lark_parser
from evaldsl.syntax.recovery import Mistake, declaration_ranges
from evaldsl.syntax.source import SourceFile, SourceSpan
from evaldsl.syntax.tree import Declaration, Document, Expression, Let

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 120
_MAX_REPAIRS = 25  # each one parses its declaration again
_MAX_MISTAKES = 200
_MAY_DECLARE = re.compile(r"\b(\w++)(?=[ \t]*[:=({])|^[ \t]*+(\w++)(?=[ \t]*(\w*))|\bas (\w+)", re.MULTILINE)


def parse(file: SourceFile, diagnostics: Diagnostics) -> Document:
    if len(file.text) > MAX_CHARACTERS:
        message = f"this file is longer than the limit of {MAX_CHARACTERS:,} characters"
        diagnostics.error(
            SourceSpan(file, 0, 1), message, "keep rows in a data file, and load long prompts with `file()`"
        )
        return Document(file, ())
    parser = _Parser(file, diagnostics)
    if "\0" in file.text:
        diagnostics.error(
            SourceSpan(file, file.text.index("\0"), file.text.index("\0")), "a NUL character", "delete it"
        )
    try:
        declarations = parser.build(lark_parser().parse(file.text), 0)
    except UnexpectedInput:
        declarations = tuple(
            found for start, end in declaration_ranges(file.text) for found in parser.recover(start, end)
        )
    return Document(file, declarations, frozenset(parser.unparsed))


def parse_expression(file: SourceFile) -> Expression | None:
    """A text that is one expression, such as the value of `--set`; None if it is not."""
    prefix, diagnostics = "let _ = ", Diagnostics()
    try:
        found = _Parser(file, diagnostics).build(lark_parser().parse(prefix + file.text), -len(prefix))
    except UnexpectedInput:
        return None
    return found[0].value if len(found) == 1 and isinstance(found[0], Let) and not diagnostics.failed else None


class _Parser:
    def __init__(self, file: SourceFile, diagnostics: Diagnostics) -> None:
        self.file, self.diagnostics = file, diagnostics
        self.unparsed: set[str] = set()
        self.mistakes = 0

    def build(self, parsed: Tree[Token], offset: int) -> tuple[Declaration, ...]:
        if deep := _too_deep(parsed):
            start = offset + deep.meta.start_pos
            message = f"this expression is nested more than {MAX_DEPTH} deep"
            self.diagnostics.error(SourceSpan(self.file, start, start + 1), message, "name its parts with `let`")
            return ()
        declarations: tuple[Declaration, ...] = Builder(self.file, offset, self.diagnostics).transform(parsed)
        return declarations

    def recover(self, start: int, end: int) -> tuple[Declaration, ...]:
        """Parse one declaration, blanking out each item that holds a mistake."""
        text = self.file.text[start:end].rstrip()
        for attempt in range(_MAX_REPAIRS if self.mistakes < _MAX_MISTAKES else 0):
            try:
                return self.build(lark_parser().parse(text), start)
            except UnexpectedInput as error:
                at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
                mistake = Mistake(text, len(text) if at_end else error.pos_in_stream or 0)
            self.mistakes += 1
            # An earlier mistake, such as an open string, may have swallowed the closing brace.
            if not (attempt and mistake.lacks_only_brace):
                token, message, hint = explain(mistake)
                self.diagnostics.error(SourceSpan(self.file, start + token.start, start + token.end), message, hint)
            if not (repair := mistake.repair()):
                break
            text, dropped = repair
            self._lose(dropped)
        self._lose(text)
        return ()

    def _lose(self, text: str) -> None:
        """Note the names that unparsed text may have declared."""
        self.unparsed.update(name for names in _MAY_DECLARE.findall(text) for name in names if name)


def _too_deep(parsed: Tree[Token]) -> Tree[Token] | None:
    level = [parsed]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    return level[0] if level else None
