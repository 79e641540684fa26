"""Where an expression stands: what its names mean there, and what it may do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain

from evaldsl.compiler.evaluation.bounds import MAX_BUILT, OverLimit, allow, size_of
from evaldsl.compiler.evaluation.scope import OF_THE_TARGET, Closure, Scope, Site
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.review import Review
from evaldsl.compiler.expressions.types import Type
from evaldsl.compiler.loading.modules import INHERITED, Declared, Module, with_article
from evaldsl.compiler.sandboxed import SandboxChoice
from evaldsl.compiler.spec import WHOLE_ROW, Effect, Judge, digest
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
    fields: set[str] = field(default_factory=set)  # the names that it looks up in a target's results
    written: list[Value] = field(default_factory=list)  # expressions, and the values of constants
    rubrics: dict[str, str] = field(default_factory=dict)
    judges: set[str] = field(default_factory=set)
    check_names: set[str] = field(default_factory=set)  # of its own `expect`: each type, or else `metric`
    origins: list[SourceSpan] = field(default_factory=list)  # where the text of its constants is written
    joins: dict[int, tuple["Code", "Code"]] = field(default_factory=dict)  # the sides of each `+` of texts, by its id
    has_checks: bool = False  # whether it has an `expect` of its own
    has_breakdown: bool = False  # whether it has a result for each check or field
    declares_direction: bool = False  # whether the spec says which way is better for some part of it

    def include(self, other: "Dependencies") -> None:
        self.reads |= other.reads
        self.columns |= other.columns
        self.fields |= other.fields
        self.written.append(digest(*other.written))
        self.rubrics |= other.rubrics
        self.judges |= other.judges
        self.joins |= other.joins
        self.has_breakdown |= other.has_breakdown
        self.declares_direction |= other.declares_direction
        distinct_origins = {id(origin): origin for origin in other.origins}
        self.origins += distinct_origins.values()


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
        value = scope.names["output"]
        if type(value) is Missing:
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
    judges: tuple[Judge, ...] | None = ()  # None where the eval's judge has a mistake of its own
    sandbox: SandboxChoice = True  # the eval's
    step: str = ""
    conditional: bool = False
    looped: bool = False
    cells: Origin = Origin.OTHER  # whose values the columns hold here
    testing: bool = False  # in an `if` or a `where`, a field that the row lacks is missing, so `not flag` holds
    plain_text: bool = False  # text is no template here, though it may look like one
    head: str = ""  # `rubric polite`, in a declaration whose `names` are its parameters
    parameters: Mapping[Declared, Mapping[str, Code]] = field(default_factory=dict)  # of a rubric and of each parent
    outside_loops: Mapping[str, Code] | None = None  # in a comprehension, the `names` without its variables
    steps: frozenset[str] = frozenset()  # which of the `names` are the lets and scores before it
    rows: Callable[[], Iterable[tuple[Row, Scope]]] | None = None  # each with the lets that rest on the data alone
    varied: Varied = field(default_factory=Varied)
    trace: Dependencies = field(default_factory=Dependencies)
    review: Review = field(default_factory=Review)
    special: Callable[[tree.Expression], Code | None] | None = None  # may compile a node in place of the walk

    @property
    def has_targets(self) -> bool:
        return any(code.source is Origin.TARGET for code in self.names.values())

    @property
    def column_names(self) -> list[str]:
        """Each known column as an expression would name it."""
        return self.columns.bare_names() if self.columns else []

    def error(self, span: SourceSpan, message: str, hint: str | None = None) -> Code:
        self.module.error(span, message, hint)
        return BROKEN

    def of(self, author: Declared) -> "Context":
        """The context for what a declaration wrote, which sees its own file and nothing that a child has added."""
        names = self.names if self.outside_loops is None else self.outside_loops
        context = replace(self, module=author.module, names=names, outside_loops=None)
        if author not in self.parameters:
            return context
        name = author.node.name.text
        place = f"the {author.kind} `{name}`"
        return replace(context, place=place, names=self.parameters[author], head=f"{author.kind} {name}")

    def has_name(self, name: str) -> bool:
        """Whether a name is known to mean something here."""
        if name in self.names or name in self.varied.codes or name in self.module.declared:
            return True
        return bool(self.columns and self.columns.has(name))

    def names_in(self, node: tree.Expression) -> list[Code]:
        """The code for each of `names` that an expression mentions."""
        words = (part.text for part in node.walk() if isinstance(part, tree.Name))
        return [self.names[word] for word in words if word in self.names]

    def add_site(self, effect: Effect) -> Site:
        """Note that the expression calls out here."""
        site = Site(effect, self.step, self.conditional, self.looped)
        self.trace.sites.append(site)
        return site

    def branch(self, taken: bool | None = None) -> "Context":
        """The context for what `if`, `and` or `or` may skip. What is never `taken` is checked, but needs no model."""
        if taken is None:
            return replace(self, conditional=True)
        if taken:
            return self
        return replace(self, trace=Dependencies(), review=Review())

    def build(self, node: tree.Node, run: Closure, type_: Type, parts: Iterable[Code]) -> Code:
        """The code for a pure operation on `parts`: evaluated now if they are all constant."""
        parts = list(parts)
        if any(part is BROKEN for part in parts):
            return BROKEN
        if all(part.constant for part in parts):
            return self._evaluated(node, run, parts)
        if self.module.guarded:
            run = _within_limit(run, f"a value in {self.place}")
        return Code(run, type_, source=source_of(parts))

    def _evaluated(self, node: tree.Node, run: Closure, parts: list[Code]) -> Code:
        value = run(Scope({}, {}))
        if isinstance(value, Unscored):
            return self.error(node.span, value.reason)
        if size_of(value) > MAX_CONSTANT_SIZE:
            return self.error(node.span, f"this constant is larger than the limit of {MAX_CONSTANT_SIZE:,} characters")
        if not self._count_constant(value):
            return BROKEN
        origins = tuple(dict.fromkeys(chain.from_iterable(part.origins for part in parts)))
        if not origins and self.module.guarded:
            origins = (node.span,)  # wherever a library's text ends up, it must be known for the library's
        return constant(value, origins)

    def resolve(self, name: tree.Name) -> Code:
        """Find what a name means: one of the eval's own, else a varied name, else a constant, else a column."""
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
        if self.columns:
            if name.text == "row":
                self.trace.columns.add(WHOLE_ROW)
                return Code(lambda scope: scope.row, types.of_kind(Kind.RECORD), source=self.cells)
            if code := self._column(name.text):
                return code
        self._report_no_value(name, declared)
        return BROKEN

    def _report_no_value(self, name: tree.Name, declared: Declared | None) -> None:
        if name.text in self.out_of_reach:
            self.error(name.span, *self.out_of_reach[name.text])
        elif declared:
            hint = None
            if declared.kind in ("rubric", "prompt", "function"):
                hint = f"call it: `{name.text}(…)`"
            self.error(name.span, f"`{name.text}` is {with_article(declared.kind)}, not a value", hint)
        else:
            self.module.unknown(name, self._unknown_message(name.text), self._unknown_hint(name.text))

    def constant_of(self, declared: Declared, used_at: SourceSpan) -> Code:
        code: Code = declared.compiled(used_at) or BROKEN
        if not self._count_constant(code.value):
            return BROKEN
        self.trace.written.append(code.value)
        self.trace.origins += code.origins
        return code

    def _count_constant(self, value: Value) -> bool:
        """Count a constant of a library that is not trusted, and say whether all of them are still within the limit."""
        if not self.module.guarded:
            return True
        compilation = self.module.compilation
        if compilation.spent <= MAX_BUILT:
            compilation.spent += size_of(value)
        if compilation.spent <= MAX_BUILT:
            return True
        message = f"the constants of this library together exceed the limit of {MAX_BUILT:,} characters"
        hint = "the library's authors must use fewer or smaller constants"
        self.error(SourceSpan(self.module.document.file, 0, 0), message, hint)
        return False

    def column(self, name: tree.Name) -> Code:
        """`row.name`, which always reaches the column."""
        assert self.columns
        return self._column(name.text) or self.error(name.span, *self.columns.no_such(name.text))

    def is_data(self, code: Code) -> bool:
        """Whether a value comes from the row, and not from a target."""
        return self.columns is not None and code.source is self.cells and self.cells is not Origin.TARGET

    def empty_as_none(self, code: Code) -> Code:
        """Read an empty text in the data as a blank, as it is in CSV."""
        if not self.is_data(code):
            return code

        def run(scope: Scope) -> Value:
            value = code.run(scope)
            return None if value == "" else value

        return replace(code, run=run)

    def or_column(self, code: Code) -> Code:
        """Read text that is a column's name as the column. It is for places where a constant would make no sense."""
        if self.columns and self.columns.table and isinstance(code.value, str):
            return self._column(code.value) or code
        return code

    def _column(self, name: str) -> Code | None:
        assert self.columns
        header = self.columns.find(name)
        if header is None:
            return None
        self.trace.columns.add(header)
        if self.cells is Origin.TARGET:
            run = _target_cell(header)
        elif self.testing:
            run = _cell(header, absent=Missing(f"this row has no `{header}`", "null"))
        elif header == "documents" and self.columns.table and self.columns.find("trace_id"):
            run = _retrieved_documents
        else:
            run = _cell(header, absent=None)
        return Code(run, self.columns.type_of(header), source=self.cells)

    def _unknown_message(self, name: str) -> str:
        if self.columns:
            return f"there is no column or name `{name}`"
        if self.head:
            return f"{self.place} has no parameter `{name}`"
        return f"there is no constant `{name}`"

    def _unknown_hint(self, name: str) -> str:
        if name in _FOREIGN_WORDS:
            return f"write `{_FOREIGN_WORDS[name]}`"
        if name == INHERITED:
            return 'write it outside quotes, in a field of a declaration that `extends` another: `inherited + "…"`'
        columns = self.column_names
        hint = suggest(name, [*self.names, *self.varied.codes, *columns, *self.module.names("constant")])
        if not hint and self.columns:
            hint = self.columns.reading_hint(name) or suggest(name, columns, "columns")
        if hint:
            return hint
        if self.head:
            return f"declare `{self.head}({', '.join([*self.names, name])})`, and pass `{name}` in each call"
        return f'if it is text, put it in quotes: "{name}"'


def _cell(header: str, absent: Missing | None) -> Closure:
    return lambda scope: scope.row.get(header, absent)


def _target_cell(header: str) -> Closure:
    """Read a cell that holds a target's result, in which a blank counts against the target."""
    blank = Missing(f"`{header}` is blank", "null")

    def run(scope: Scope) -> Value:
        cell = scope.row.get(header)
        if cell is None:
            return blank
        return from_target(cell)

    return run


def _retrieved_documents(scope: Scope) -> Value:
    """Read a trace's `documents`. Having none is the system's doing, so the dataset does not excuse it."""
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
