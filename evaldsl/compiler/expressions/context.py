"""Where an expression stands: what its names mean there, and what it may do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from evaldsl.compiler.evaluation.bounds import MAX_BUILT, OverLimit, allow, size_of
from evaldsl.compiler.evaluation.scope import OF_THE_TARGET, Closure, Scope, Site
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.review import Review
from evaldsl.compiler.expressions.types import Type
from evaldsl.compiler.loading.modules import Declared, Module, with_article
from evaldsl.compiler.spec import WHOLE_ROW, Model, digest
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Missing, Unscored, Value, from_target
from evaldsl.data import Row
from evaldsl.records.gaps import Gap
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

MAX_CONSTANT_SIZE = 4_000_000  # characters and items

_FOREIGN_WORDS = {"True": "true", "False": "false", "None": "none", "null": "none", "nil": "none"}


class Origin(IntEnum):
    """Whose value an expression has, which decides what its gaps mean. Of several, the highest counts."""

    SPEC = 0
    DATA = 1  # a gap skips the row, and what cannot be read leaves it unscored
    OTHER = 2  # a judge's, a prompt's or a function's
    TARGET = 3  # a gap or a null counts against the target


@dataclass(slots=True)
class Dependencies:
    """All that an expression rests on, through the lets and scores that it names."""

    sites: list[Site] = field(default_factory=list)  # its own calls only
    steps: set[str] = field(default_factory=set)  # the lets and scores that it names itself
    reads: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)  # with WHOLE_ROW, where it reads `row`
    written: list[Value] = field(default_factory=list)  # expressions, and the values of constants
    rubrics: dict[str, str] = field(default_factory=dict)
    judges: set[str] = field(default_factory=set)
    check_names: set[str] = field(default_factory=set)  # of its own `expect`: each type, or else `metric`
    origins: list[SourceSpan] = field(default_factory=list)  # where the text of its constants is written
    has_checks: bool = False  # whether it has an `expect` of its own
    has_breakdown: bool = False  # whether it has a result for each check or field
    declares_direction: bool = False  # whether the spec says which way is better for some part of it

    def include(self, other: "Dependencies") -> None:
        self.reads |= other.reads
        self.columns |= other.columns
        self.written.append(digest(*other.written))
        self.rubrics |= other.rubrics
        self.judges |= other.judges
        self.has_breakdown |= other.has_breakdown
        self.declares_direction |= other.declares_direction
        self.origins += {id(origin): origin for origin in other.origins}.values()


@dataclass(frozen=True)
class Code:
    """A checked expression and the closure that evaluates it."""

    run: Closure
    type: Type = types.ANY
    constant: bool = False
    value: Value = None  # of a constant
    origins: tuple[SourceSpan, ...] = ()  # where a constant's text is written, to point inside it
    trace: Dependencies | None = None  # of a name that stands for an earlier statement
    source: Origin = Origin.SPEC


# What an expression with a reported mistake compiles to. It fits everywhere, so one mistake gets one message.
BROKEN = Code(lambda _: Unscored("the spec has a mistake here"))


def constant(value: Value, origins: tuple[SourceSpan, ...] = ()) -> Code:
    return Code(lambda _: value, types.of_value(value), True, value, origins)


def variable(
    name: str, type_: Type = types.ANY, trace: Dependencies | None = None, source: Origin = Origin.OTHER
) -> Code:
    return Code(lambda scope: scope.names[name], type_, trace=trace, source=source)


def step_variable(name: str, type_: Type, trace: Dependencies, source: Origin) -> Code:
    """A let or a score, whose miss is also one of the step that reads it. A record's misses are those of its fields."""

    def run(scope: Scope) -> Value:
        value = scope.names[name]
        if scope.misses and not isinstance(value, dict):
            scope.miss = scope.miss or scope.misses.get(name)
        if scope.step_marks:
            scope.marks += scope.step_marks.get(name, ())
        return value

    return Code(run, type_, trace=trace, source=source)


def output_variable(type_: Type) -> Code:
    """A target's output, which is missing where its `extract` found nothing."""

    def run(scope: Scope) -> Value:
        if type(value := scope.names["output"]) is Missing:
            scope.miss = scope.miss or "extract"
        if scope.step_marks:
            scope.marks += scope.step_marks.get(OF_THE_TARGET, ())
        return value

    return Code(run, type_, trace=Dependencies(reads={"output"}), source=Origin.TARGET)


def source_of(parts: Iterable[Code]) -> Origin:
    return max((part.source for part in parts), default=Origin.SPEC)


@dataclass(frozen=True)
class Varied:
    """One combination of a target's `vary`, whose names are constants in the target's fields."""

    codes: Mapping[str, Code] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the names that some field has read


@dataclass(frozen=True)
class Context:
    module: Module
    place: str = "a constant"  # how a message calls where the expression stands
    names: Mapping[str, Code] = field(default_factory=dict)
    columns: KnownColumns | None = None
    out_of_reach: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a message and a hint, by name
    calls: tuple[str, ...] = ()  # what it may call out to: "models", "functions"
    judges: tuple[Model, ...] | None = ()  # None where the eval's judge has a mistake of its own
    step: str = ""
    conditional: bool = False
    looped: bool = False
    cells: Origin = Origin.OTHER  # whose values the columns hold here
    testing: bool = False  # in an `if` or a `where`, a field that the row lacks is missing, so `not flag` holds
    plain_text: bool = False  # text is no template here, though it may look like one
    head: str = ""  # `rubric polite`, in a declaration whose `names` are its parameters
    steps: frozenset[str] = frozenset()  # which of the `names` are the lets and scores before it
    rows: Callable[[], Iterable[tuple[Row, Scope]]] | None = None  # each with the lets that rest on the data alone
    varied: Varied = field(default_factory=Varied)
    trace: Dependencies = field(default_factory=Dependencies)
    review: Review = field(default_factory=Review)
    special: Callable[[tree.Expression], Code | None] | None = None  # has the first word on each node

    @property
    def has_targets(self) -> bool:
        return any(code.source is Origin.TARGET for code in self.names.values())

    def error(self, span: SourceSpan, message: str, hint: str | None = None) -> Code:
        self.module.error(span, message, hint)
        return BROKEN

    def branch(self, taken: bool | None = None) -> "Context":
        """For what `if`, `and` or `or` may skip. One that is never `taken` is checked, but needs no model."""
        if taken is None:
            return replace(self, conditional=True)
        return self if taken else replace(self, trace=Dependencies(), review=Review())

    def build(self, node: tree.Node, run: Closure, type_: Type, parts: Iterable[Code]) -> Code:
        """The code for a pure operation on `parts`: evaluated now if they are all constant."""
        parts = list(parts)
        if any(part is BROKEN for part in parts):
            return BROKEN
        if not all(part.constant for part in parts):
            limited = _within_limit(run, f"a value in {self.place}") if self.module.guarded else run
            return Code(limited, type_, source=source_of(parts))
        value = run(Scope({}, {}))
        if isinstance(value, Unscored):
            return self.error(node.span, value.reason)
        if size_of(value) > MAX_CONSTANT_SIZE:
            return self.error(node.span, f"this constant is larger than the limit of {MAX_CONSTANT_SIZE:,} characters")
        if not self._affords(value):
            return BROKEN
        origins = tuple(dict.fromkeys(origin for part in parts for origin in part.origins))
        # Wherever a library's text ends up, it must be known for the library's.
        return constant(value, origins or ((node.span,) if self.module.guarded else ()))

    def resolve(self, name: tree.Name) -> Code:
        """The eval's own names come first, then a target's varied names, then constants, then columns."""
        if code := self.names.get(name.text):
            if code.trace:
                self.trace.include(code.trace)
                self.trace.steps.add(name.text)
            return code
        if code := self.varied.codes.get(name.text):
            self.varied.used.add(name.text)
            self.trace.origins += code.origins
            return code
        declared = self.module.declared.get(name.text)
        if declared and declared.kind == "constant":
            return self.constant_of(declared, name.span)
        if self.columns and name.text == "row":
            self.trace.columns.add(WHOLE_ROW)
            return Code(lambda scope: scope.row, types.of_kind(Kind.RECORD), source=self.cells)
        if self.columns and (code := self._column(name.text)):
            return code
        if name.text in self.out_of_reach:
            return self.error(name.span, *self.out_of_reach[name.text])
        if declared:
            hint = f"call it: `{name.text}(…)`" if declared.kind in ("rubric", "prompt", "function") else None
            return self.error(name.span, f"`{name.text}` is {with_article(declared.kind)}, not a value", hint)
        self.module.unknown(name, self._no_such(name.text), self._nearest(name.text))
        return BROKEN

    def constant_of(self, declared: Declared, used_at: SourceSpan) -> Code:
        code: Code = declared.compiled(used_at) or BROKEN
        if not self._affords(code.value):
            return BROKEN
        self.trace.written.append(code.value)
        self.trace.origins += code.origins
        return code

    def _affords(self, value: Value) -> bool:
        """Constants that are each within their limit may still be too much together."""
        module, compilation = self.module, self.module.compilation
        if module.guarded and compilation.spent <= MAX_BUILT:
            compilation.spent += size_of(value)
        if module.guarded and compilation.spent > MAX_BUILT:
            message = f"the constants of this library together exceed the limit of {MAX_BUILT:,} characters"
            module.error(
                SourceSpan(module.document.file, 0, 0),
                message,
                "the library's authors must use fewer or smaller constants",
            )
            return False
        return True

    def column(self, name: tree.Name) -> Code:
        """`row.name`, which always reaches the column."""
        assert self.columns
        return self._column(name.text) or self.error(name.span, *self.columns.no_such(name.text))

    def or_column(self, code: Code) -> Code:
        """Where a value that never varies would make no sense, text that is a column's name means the column."""
        known = self.columns and self.columns.table and isinstance(code.value, str)
        return (self._column(code.value) if known else None) or code

    def _column(self, name: str) -> Code | None:
        assert self.columns
        if (header := self.columns.find(name)) is None:
            return None
        self.trace.columns.add(header)
        if self.cells is Origin.TARGET:
            blank = Missing(f"`{header}` is blank", "null")
            return Code(
                lambda scope: blank if (cell := scope.row.get(header)) is None else from_target(cell),
                self.columns.type_of(header),
                source=self.cells,
            )
        if header == "documents" and not self.testing and self.columns.table and self.columns.find("trace_id"):
            return Code(_retrieved_documents, self.columns.type_of(header), source=self.cells)
        absent = Missing(f"this row has no `{header}`", "null") if self.testing else None
        return Code(lambda scope: scope.row.get(header, absent), self.columns.type_of(header), source=self.cells)

    def _no_such(self, name: str) -> str:
        if self.columns:
            return f"there is no column or name `{name}`"
        return f"{self.place} has no parameter `{name}`" if self.head else f"there is no constant `{name}`"

    def _nearest(self, name: str) -> str:
        if name in _FOREIGN_WORDS:
            return f"write `{_FOREIGN_WORDS[name]}`"
        columns = self.columns.bare_names() if self.columns else []
        declaration = f"{self.head}({', '.join([*self.names, name])})"
        return (
            suggest(name, [*self.names, *self.varied.codes, *columns, *self.module.names("constant")])
            or (self.columns.way_to(name) if self.columns else None)
            or suggest(name, columns, "columns")
            or (f"declare `{declaration}`, and pass `{name}` in each call" if self.head else None)
            or f'if it is text, put it in quotes: "{name}"'
        )


def _retrieved_documents(scope: Scope) -> Value:
    """A trace without documents is the system's doing, so the dataset does not excuse it."""
    documents = scope.row.get("documents")
    if documents is None:
        scope.marks += (Gap.EMPTY_RETRIEVAL,)
    return documents


def _within_limit(run: Closure, name: str) -> Closure:
    def checked(scope: Scope) -> Value:
        value = run(scope)
        try:
            allow(size_of(value))
        except OverLimit as over:
            return over.failure(name)
        return value

    return checked
