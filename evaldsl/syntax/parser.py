"""Text to tree. A mistake costs only the item that holds it, so one pass finds them all."""

import re
from itertools import chain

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
        hint = "keep rows in a data file, and load long prompts with `file()`"
        diagnostics.error(SourceSpan(file, 0, 1), message, hint)
        return Document(file, ())
    if "\0" in file.text:
        offset = file.text.index("\0")
        diagnostics.error(SourceSpan(file, offset, offset), "a NUL character", "delete it")
    parser = _Parser(file, diagnostics)
    try:
        declarations = parser.build(lark_parser().parse(file.text), 0)
    except UnexpectedInput:
        declarations = parser.recover()
    return Document(file, declarations, frozenset(parser.unparsed))


def parse_expression(file: SourceFile) -> Expression | None:
    """Parse a text that is one expression, such as the value of `--set`. None if it is not."""
    prefix = "let _ = "
    diagnostics = Diagnostics()
    try:
        declarations = _Parser(file, diagnostics).build(lark_parser().parse(prefix + file.text), -len(prefix))
    except UnexpectedInput:
        return None
    if diagnostics.failed or len(declarations) != 1 or not isinstance(declarations[0], Let):
        return None
    return declarations[0].value


class _Parser:
    def __init__(self, file: SourceFile, diagnostics: Diagnostics) -> None:
        self.file = file
        self.diagnostics = diagnostics
        self.unparsed: set[str] = set()
        self.mistakes = 0

    def build(self, parsed: Tree[Token], offset: int) -> tuple[Declaration, ...]:
        """Turn lark's tree into ours. `offset` is where the parsed text starts in the file."""
        if deep := _too_deep(parsed):
            start = offset + deep.meta.start_pos
            message = f"this expression is nested more than {MAX_DEPTH} deep"
            self.diagnostics.error(SourceSpan(self.file, start, start + 1), message, "name its parts with `let`")
            return ()
        declarations: tuple[Declaration, ...] = Builder(self.file, offset, self.diagnostics).transform(parsed)
        return declarations

    def recover(self) -> tuple[Declaration, ...]:
        """Parse a file that has mistakes, one declaration at a time."""
        declarations: list[Declaration] = []
        for start, end in declaration_ranges(self.file.text):
            declarations += self._recover_declaration(start, end)
        return tuple(declarations)

    def _recover_declaration(self, start: int, end: int) -> tuple[Declaration, ...]:
        """Parse one declaration, blanking out each item that holds a mistake."""
        text = self.file.text[start:end].rstrip()
        if self.mistakes >= _MAX_MISTAKES:
            self._note_unparsed(text)
            return ()
        for attempt in range(_MAX_REPAIRS):
            try:
                return self.build(lark_parser().parse(text), start)
            except UnexpectedInput as error:
                mistake = Mistake(text, _offset_of(error, text))
            self.mistakes += 1
            # An earlier mistake, such as an open string, may have swallowed the closing brace.
            if attempt == 0 or not mistake.lacks_only_brace:
                token, message, hint = explain(mistake)
                self.diagnostics.error(SourceSpan(self.file, start + token.start, start + token.end), message, hint)
            repair = mistake.repair()
            if repair is None:
                break
            text, dropped = repair
            self._note_unparsed(dropped)
        self._note_unparsed(text)
        return ()

    def _note_unparsed(self, text: str) -> None:
        """Note the names that unparsed text may have declared."""
        for names in _MAY_DECLARE.findall(text):
            self.unparsed.update(name for name in names if name)


def _offset_of(error: UnexpectedInput, text: str) -> int:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return len(text)
    return error.pos_in_stream or 0


def _too_deep(parsed: Tree[Token]) -> Tree[Token] | None:
    """The first node that is nested past the limit."""
    level = [parsed]
    for _ in range(MAX_DEPTH):
        children = chain.from_iterable(node.children for node in level)
        level = [child for child in children if isinstance(child, Tree)]
    return level[0] if level else None
