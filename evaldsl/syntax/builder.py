"""From lark's parse tree to ours."""

import json
import math
import textwrap
from dataclasses import replace
from typing import Any

from lark import Token, Transformer, v_args
from lark.tree import Meta

from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.source import SourceFile, SourceSpan


def string_value(written: str) -> str:
    """The text that a string literal stands for. Raises JSONDecodeError for a bad escape."""
    if written.startswith('"""'):
        return _dedented(written[3:-3])
    if written.startswith("'"):
        return written[1:-1]
    value: str = json.loads(written, strict=False)
    return value.encode(errors="replace").decode()  # half a surrogate pair can be neither sent nor stored


def _dedented(text: str) -> str:
    """What stands between triple quotes, without its indentation or a blank first or last line."""
    first, newline, rest = text.partition("\n")
    if not newline:
        return first
    body = textwrap.dedent(rest)
    before_last, _, last = body.rpartition("\n")
    if not last.strip():
        body = before_last
    if not first.strip():
        return body
    if not body:
        return first
    return f"{first}\n{body}"


@v_args(meta=True, inline=True)
class Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar. `offset` is where the parsed text starts in its file."""

    def __init__(self, file: SourceFile, offset: int, diagnostics: Diagnostics) -> None:
        super().__init__(visit_tokens=False)
        self._file = file
        self._offset = offset
        self._diagnostics = diagnostics

    def _span(self, place: Meta | Token) -> SourceSpan:
        return SourceSpan(self._file, self._offset + (place.start_pos or 0), self._offset + (place.end_pos or 0))

    def _word(self, token: Token) -> tree.Name:
        """The name of a field or a label, which may be any word, or a string."""
        if token.type == "STRING":
            return tree.Name(self._span(token), str(self._string(token).value))
        return tree.Name(self._span(token), str(token))

    def _name(self, token: Token) -> tree.Name:
        if token in tree.RESERVED:
            hint = f'choose another name; a column of that name is `row["{token}"]`'
            self._diagnostics.error(self._span(token), f"`{token}` is a reserved word, so it cannot be a name", hint)
        return self._word(token)

    def _string(self, token: Token) -> tree.Literal:
        span = self._span(token)
        try:
            return tree.Literal(span, string_value(str(token)))
        except json.JSONDecodeError as error:
            at = token.rfind("\\", 0, error.pos + 1)
            self._diagnostics.error(
                span.part(at, at + 2),
                f'`{token[at : at + 2]}` is not a valid escape in a "…" string',
                "write a regular expression or a Windows path in single quotes, '…', or double the backslash",
            )
            return tree.Literal(span, str(token[1:-1]))

    def start(self, _: Meta, *declarations: tree.Declaration) -> tuple[tree.Declaration, ...]:
        return declarations

    def use(self, meta: Meta, path: Token, name: Token) -> tree.Use:
        return tree.Use(self._span(meta), self._name(name), self._string(path))

    def let(self, meta: Meta, name: Token, value: tree.Expression) -> tree.Let:
        return tree.Let(self._span(meta), self._name(name), value)

    def block(self, meta: Meta, kind: str, name: Token, parameters: Any, parent: Any, fields: Any) -> tree.Block:
        return tree.Block(self._span(meta), kind, self._name(name), fields, parameters, parent)

    def kind(self, _: Meta, keyword: Token) -> str:
        return str(keyword)

    def parameters(self, _: Meta, *items: tree.Node) -> tuple[tree.Node, ...]:
        return items

    fields = parameters

    def parameter(self, meta: Meta, name: Token, default: tree.Expression | None = None) -> tree.Parameter:
        return tree.Parameter(self._span(meta), self._name(name), default)

    def reference(self, meta: Meta, first: Token, second: Token | None = None) -> tree.Expression:
        if second is None:
            return self._name(first)
        return tree.Attribute(self._span(meta), self._name(first), self._word(second))

    def field(self, meta: Meta, name: Token, value: tree.Expression) -> tree.Field:
        return tree.Field(self._span(meta), self._word(name), value)

    def scale(self, meta: Meta, name: Token, *parts: Any) -> tree.ScaleBlock:
        if parts and isinstance(parts[0], tree.Range):
            return tree.ScaleBlock(self._span(meta), self._name(name), parts[0], parts[1:])
        return tree.ScaleBlock(self._span(meta), self._name(name), None, parts)

    def range(self, meta: Meta, low: tree.Literal, high: tree.Literal) -> tree.Range:
        return tree.Range(self._span(meta), low, high)

    def plain_label(self, meta: Meta, label: Token, meaning: Token | None) -> tree.ScalePoint:
        return self.labelled_point(meta, label, None, meaning)

    def labelled_point(
        self, meta: Meta, label: Token, value: tree.Literal | None, meaning: Token | None
    ) -> tree.ScalePoint:
        if meaning is None:
            return tree.ScalePoint(self._span(meta), self._word(label), value, None)
        return tree.ScalePoint(self._span(meta), self._word(label), value, self._string(meaning))

    def numbered_point(self, meta: Meta, value: tree.Literal, meaning: Token) -> tree.ScalePoint:
        return tree.ScalePoint(self._span(meta), None, value, self._string(meaning))

    def eval(self, meta: Meta, name: Token, *items: Any) -> tree.Block:
        fields = tuple(item for item in items if isinstance(item, tree.Field))
        statements = tuple(item for item in items if not isinstance(item, tree.Field))
        return tree.Block(self._span(meta), "eval", self._name(name), fields, statements=statements)

    def score(self, meta: Meta, name: Token, value: tree.Expression) -> tree.Score:
        return tree.Score(self._span(meta), self._name(name), value)

    def metric(self, meta: Meta, name: Token, value: tree.Expression, *clauses: Any) -> tree.Metric:
        return tree.Metric(self._span(meta), self._name(name), value, **dict(clauses))

    def where(self, _: Meta, test: tree.Expression) -> tuple[str, tree.Expression]:
        return "where", test

    def by(self, _: Meta, slices: tree.Expression) -> tuple[str, tree.Expression]:
        return "by", slices

    def require(self, meta: Meta, test: tree.Expression, targets: tree.Expression | None) -> tree.Require:
        return tree.Require(self._span(meta), test, targets)

    def conditional(self, meta: Meta, *parts: tree.Expression) -> tree.Conditional:
        return tree.Conditional(self._span(meta), *parts)

    def binary(self, meta: Meta, *parts: Any) -> tree.Binary:
        left, *operator_words, right = parts
        return tree.Binary(self._span(meta), " ".join(map(str, operator_words)), left, right)

    def unary(self, meta: Meta, operator: Token, operand: tree.Expression) -> tree.Unary:
        return tree.Unary(self._span(meta), str(operator), operand)

    def attribute(self, meta: Meta, base: tree.Expression, name: Token) -> tree.Attribute:
        return tree.Attribute(self._span(meta), base, self._word(name))

    def index(self, meta: Meta, base: tree.Expression, index: tree.Expression) -> tree.Index:
        return tree.Index(self._span(meta), base, index)

    def slice(self, meta: Meta, base: tree.Expression, start: Any, stop: Any) -> tree.Slice:
        return tree.Slice(self._span(meta), base, start, stop)

    def call(self, meta: Meta, callee: tree.Expression, *arguments: tree.Argument) -> tree.Call:
        return tree.Call(self._span(meta), callee, arguments)

    def argument(self, meta: Meta, name: Token | None, value: tree.Expression) -> tree.Argument:
        return tree.Argument(self._span(meta), self._word(name) if name else None, value)

    def name(self, meta: Meta, token: Token) -> tree.Expression:
        name = self._name(token)
        if token in tree.RESERVED:
            return tree.Hole(name.span)
        return name

    def number(self, meta: Meta, *tokens: Token) -> tree.Literal:
        span = self._span(meta)
        written = "".join(tokens)
        if len(written) > 300 or not math.isfinite(float(written)):
            self._diagnostics.error(span, "this number is too large", "put it in quotes if it is text")
            return tree.Literal(span, 0)
        if written.lstrip("-").isdigit():
            return tree.Literal(span, int(written))
        return tree.Literal(span, float(written))

    signed = number

    def string(self, _: Meta, token: Token) -> tree.Literal:
        return self._string(token)

    def true(self, meta: Meta) -> tree.Literal:
        return tree.Literal(self._span(meta), True)

    def false(self, meta: Meta) -> tree.Literal:
        return tree.Literal(self._span(meta), False)

    def none(self, meta: Meta) -> tree.Literal:
        return tree.Literal(self._span(meta), None)

    def group(self, meta: Meta, inner: tree.Expression) -> tree.Expression:
        return replace(inner, span=self._span(meta))

    def list(self, meta: Meta, *items: tree.Expression) -> tree.ListOf:
        return tree.ListOf(self._span(meta), items)

    def comprehension(self, meta: Meta, item: tree.Expression, *loop: Any) -> tree.Comprehension:
        return tree.Comprehension(self._span(meta), item, self.loop(meta, *loop))

    def loop(self, _: Meta, variable: Token, source: Any, test: Any, further: Any) -> tuple[tree.Loop, ...]:
        name = self._name(variable)
        span = SourceSpan(self._file, name.span.start, (test or source).span.end)
        return (tree.Loop(span, name, source, test), *(further or ()))

    def record(self, meta: Meta, *fields: tree.Field) -> tree.RecordOf:
        return tree.RecordOf(self._span(meta), fields)

    def hole(self, meta: Meta, _: Token) -> tree.Hole:
        return tree.Hole(self._span(meta))
