"""Which symbols may stand at a cursor. Completion lists them; hover and go-to-definition pick the one written there."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise

from evaldsl.compiler.declarations.fields import ancestry, written_fields
from evaldsl.compiler.declarations.references import CHANGE_PARTS, FIGURE_PARTS, NO_REGRESSION
from evaldsl.compiler.declarations.results import RESULT_TYPES
from evaldsl.compiler.declarations.scales import BUILT_IN
from evaldsl.compiler.declarations.schemas import FIELDS
from evaldsl.compiler.evaluation.operators import VERDICT_FIELDS
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.effects import options_of
from evaldsl.compiler.expressions.intrinsics import INTRINSICS
from evaldsl.compiler.expressions.judges import CASCADE
from evaldsl.compiler.loading.modules import INHERITED, Declared, Module
from evaldsl.compiler.program import BUILDERS
from evaldsl.core.signatures import Signature
from evaldsl.core.values import plain_name
from evaldsl.functions import FUNCTIONS
from evaldsl.judging import FORMATS
from evaldsl.lsp import symbols
from evaldsl.lsp.cursor import Cursor
from evaldsl.lsp.symbols import Symbol, words
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.syntax import tree

# The fields and arguments that name a declaration, with its kind.
_REFERENCES = {
    "dataset": "dataset",
    "targets": "target",
    "judge": "model",
    "model": "model",
    "scale": "scale",
    "tools": "tool",
}
_NAMING = (*tree.DECLARATIONS, "score", "metric", "as")
_CALLABLE = ("rubric", "prompt", "function")

_NamedStatement = tree.Let | tree.Score | tree.Metric


class CursorScope:
    def __init__(self, module: Module, cursor: Cursor) -> None:
        self.module = module
        self.cursor = cursor
        self.owner = _declaration_around(cursor, module)

    def offered(self) -> list[Symbol]:
        """The symbols that may stand here, in the order in which the compiler tries them."""
        cursor = self.cursor
        if cursor.string and not cursor.in_template:
            return self._in_string()
        if cursor.owners:
            return self._members(cursor.owners)
        if cursor.in_template:
            return [*self._variables(), *symbols.declarations(self.module, "constant"), *self._columns()]
        if not cursor.item:
            return self._item_heads()
        if self._is_being_named():
            return []
        if kind := self._referred_kind():
            found = [*symbols.declarations(self.module, kind, "library"), *self._inherited()]
            if kind == "scale":
                found += words(BUILT_IN, "declaration", "built-in scale")
            if self._is_in_cascade():
                found += self._arguments()
            elif self._names_a_judge():
                found += symbols.functions([CASCADE])
            return found
        if not cursor.in_block and cursor.kind != "let":
            return self._after_name()
        return [*self._arguments(), *self._in_expression()]

    def written(self) -> Symbol | None:
        """The symbol that the word under the cursor stands for."""
        cursor = self.cursor
        if cursor.string or not self._is_being_named():
            candidates = self.offered()
        elif cursor.in_block:
            candidates = self._statements()
        else:
            candidates = list(symbols.declarations(self.module, *BUILDERS))
        is_field = cursor.following == ":" and not cursor.in_brackets
        found = [symbol for symbol in candidates if _has_name(symbol, cursor.word.text)]
        found = [symbol for symbol in found if (symbol.role == "field") == is_field]
        # A function and a value may share a name. A `(` after it says which is meant.
        is_call = cursor.following == "("
        for symbol in found:
            if (symbol.role == "function") == is_call:
                return symbol
        return found[0] if found else None

    def _is_being_named(self) -> bool:
        item = self.cursor.item
        return bool(item) and item[-1] in _NAMING and (len(item) == 1 or item[0] == "use")

    def _item_heads(self) -> list[Symbol]:
        """What a declaration, a field or a statement may start with."""
        if not self.cursor.in_block:
            return words(tree.DECLARATIONS, "keyword")
        fields = symbols.fields_of(self.cursor.kind)
        if self.cursor.kind == "eval":
            return [*words(tree.STATEMENTS, "keyword"), *fields]
        return fields

    def _after_name(self) -> list[Symbol]:
        if self.cursor.kind == "use":
            return words(["as"], "keyword")
        if self.cursor.kind in ("eval", "scale"):
            return []
        return words(["extends"], "keyword")

    def _referred_kind(self) -> str | None:
        """The kind of declaration that must be named here, if one must."""
        cursor = self.cursor
        if not cursor.in_block and cursor.item[-1:] == ("extends",):
            return cursor.kind
        if self._is_in_cascade():
            return None if cursor.item[-2:] == ("sure", ":") else "model"
        if cursor.in_block and cursor.item[1:2] == (":",) and cursor.subject in _REFERENCES:
            return _REFERENCES[cursor.subject]
        if cursor.callee and _ends_in_model_argument(cursor.item):
            return "model"
        return None

    def _is_in_cascade(self) -> bool:
        return self.cursor.callee == (CASCADE.name,) and self._names_a_judge()

    def _names_a_judge(self) -> bool:
        return ("judge", ":") in pairwise(self.cursor.item)

    def _in_expression(self) -> list[Symbol]:
        cursor = self.cursor
        if cursor.kind == "rubric" and cursor.subject == "reply":
            return symbols.functions(FORMATS.values())
        if cursor.kind == "rubric" and cursor.subject == "swap":
            return self._variables()
        keywords = set(tree.RESERVED)
        if cursor.subject != "metric":
            keywords -= {"by", "where"}
        callables = _CALLABLE if cursor.kind in ("eval", "target") else ()
        return [
            *self._variables(),
            *symbols.declarations(self.module, "constant"),
            *self._columns(),
            *symbols.declarations(self.module, "library", *callables),
            *self._inherited(),
            *symbols.functions(self._built_in().values()),
            *words(sorted(keywords), "keyword"),
        ]

    def _inherited(self) -> list[Symbol]:
        """`inherited`, in a field that the parent has too."""
        if not (self.owner and self.cursor.in_block):
            return []
        parents = ancestry(self.owner)[1:]
        if not parents or self.cursor.subject in ("key", "cluster"):
            return []
        field = written_fields(parents[0], FIELDS[self.owner.kind]).get(self.cursor.subject)
        if field is None:
            return []
        detail = f"the `{field.name.text}` of {field.author.name}"
        doc = f"{symbols.fenced(detail, 'text')}\n\n{symbols.excerpt(field.node)}"
        return [Symbol(INHERITED, "value", detail, doc, field.name.span)]

    def _built_in(self) -> dict[str, Signature]:
        """The built-in functions that may be called here."""
        if self.cursor.kind == "rubric" and self.cursor.subject == "reply":
            return FORMATS
        row_functions = {name: function.signature for name, function in FUNCTIONS.items()} | INTRINSICS
        if self.cursor.subject == "require":
            return row_functions | {NO_REGRESSION.name: NO_REGRESSION}
        if self.cursor.subject == "metric":
            return row_functions | AGGREGATES
        return row_functions

    def _signatures(self) -> list[Signature]:
        """The signatures that name the arguments of the call that is open."""
        if self._is_in_cascade():
            return [CASCADE]
        if declared := self._declared(self.cursor.callee):
            signature = symbols.signature_of(declared)
            if signature and declared.kind == "rubric":
                return [signature, options_of(signature)]
            if signature:
                return [signature]
        built_in = self._built_in().get(".".join(self.cursor.callee))
        return [built_in] if built_in else []

    def _arguments(self) -> list[Symbol]:
        if not self.cursor.starts_argument:
            return []
        return [symbol for signature in self._signatures() for symbol in symbols.arguments_of(signature)]

    def _in_string(self) -> list[Symbol]:
        cursor = self.cursor
        if cursor.item[-2:] == ("row", "[") or (cursor.kind == "dataset" and cursor.subject in ("key", "cluster")):
            return self._headers()
        choices: list[str] = []
        for signature in self._signatures():
            for parameter in signature.parameters:
                if cursor.item[-2:] == (parameter.name, ":"):
                    choices += parameter.choices
        return words(choices, "value")

    def _headers(self) -> list[Symbol]:
        """The columns' names, escaped to stand in a string."""
        headers = []
        for dataset in self._datasets():
            if dataset.table:
                headers += [json.dumps(header, ensure_ascii=False)[1:-1] for header in dataset.table.columns]
        return words(headers, "value", "column")

    def _members(self, owners: tuple[str, ...]) -> list[Symbol]:
        """What may follow a dotted name and its last dot."""
        statement = next((earlier for earlier in self._earlier() if earlier.name.text == owners[0]), None)
        if self.cursor.subject == "require" and (statement or not owners[0]):  # no name: it follows a slice's `]`
            return _figure_parts(owners[1:])
        if statement:
            if self._is_verdict(statement) and len(owners) == 1:
                return words(VERDICT_FIELDS, "value", "part of a verdict")
            return []
        if library := _library_of(self._declared(owners)):
            if kind := self._referred_kind():
                return list(symbols.declarations(library, kind))
            return list(symbols.declarations(library, "constant", *_CALLABLE))
        match owners:
            case ("row",):
                return [symbol for symbol in self._columns() if symbol.name.isidentifier() and symbol.role == "column"]
            case ("baseline",):
                return words(("output", *RESULT_TYPES), "value", "of the first target")
            case ("labelled",):
                return [symbol for symbol in self._statements() if symbol.detail == "score"]
        return []

    def _is_verdict(self, statement: _NamedStatement) -> bool:
        if not isinstance(statement.value, tree.Call):
            return False
        called = self._declared(statement.value.callee.span.text.split("."))
        return called is not None and called.kind == "rubric"

    def _declared(self, names: Sequence[str]) -> Declared | None:
        """What `name` or `library.name` refers to."""
        if len(names) == 1:
            return self.module.declared.get(names[0])
        if len(names) != 2:
            return None
        if library := _library_of(self.module.declared.get(names[0])):
            return library.declared.get(names[1])
        return None

    def _named_statements(self) -> list[_NamedStatement]:
        if not self.owner:
            return []
        return [statement for statement in self.owner.block.statements if not isinstance(statement, tree.Require)]

    def _earlier(self) -> list[_NamedStatement]:
        """The statements that the one at the cursor can see."""
        return [statement for statement in self._named_statements() if self._can_see(statement)]

    def _can_see(self, statement: _NamedStatement) -> bool:
        """Whether a statement is in scope. Metrics see all rows' values, and requirements all figures."""
        subject = self.cursor.subject
        start = self.cursor.word.start
        if statement.span.start <= start <= statement.span.end:
            return False
        is_above = statement.span.end < start
        is_metric = isinstance(statement, tree.Metric)
        if subject in ("require", "rank", "lower_is_better"):
            return not isinstance(statement, tree.Let)
        if subject == "metric":
            return is_above or not is_metric
        if subject in ("let", "score"):
            return is_above and not is_metric
        return False

    def _statements(self) -> list[Symbol]:
        return [_statement_symbol(statement) for statement in self._named_statements()]

    def _variables(self) -> list[Symbol]:
        cursor = self.cursor
        found = [*self._loop_variables(), *map(_statement_symbol, self._earlier())]
        if self.owner and cursor.kind in _CALLABLE:
            found += _parameters(self.owner)
        if self.owner and cursor.subject != "vary":
            found += _varied_names(self.owner)
        if cursor.subject == "extract":
            found += words(("reply", "replies", "tool_calls"), "value", "the raw result")
        if cursor.kind == "eval" and cursor.subject in ("let", "score", "metric"):
            found += words(("output", *RESULT_TYPES), "value", "the target's result")
            found += words(["baseline"], "value", "the first target's results")
            if self.owner and _fields(self.owner, "labels"):
                found += words(["labelled"], "value", "human labels for this output")
        return found

    def _loop_variables(self) -> Iterator[Symbol]:
        """The variables of the comprehensions around the cursor."""
        if not self.owner:
            return
        start = self.cursor.word.start
        for node in self.owner.node.walk():
            if not (isinstance(node, tree.Comprehension) and node.span.start < start < node.span.end):
                continue
            for loop in reversed(node.loops):
                name = loop.variable
                is_bound_later = node.loops[0].span.start <= start < name.span.start
                if not is_bound_later:
                    yield Symbol(name.text, "value", f"each of {loop.source.span.text}", defined_at=name.span)

    def _columns(self) -> list[Symbol]:
        found = []
        for columns in self._datasets():
            declared = self._declared(columns.dataset.split("."))
            defined_at = declared.node.name.span if declared else None
            for name in columns.bare_names():
                found.append(Symbol(name, "column", f"column of {columns.dataset}", defined_at=defined_at))
        if found:
            found.append(Symbol("row", "value", "the row, as a record"))
        return found

    def _datasets(self) -> list[KnownColumns]:
        """The datasets whose rows reach this place. For a target that no eval names yet, any may."""
        owner = self.owner
        if not owner or self.cursor.subject == "require" or owner.kind not in ("dataset", "target", "eval"):
            return []
        if owner.kind == "dataset":
            datasets = [owner]
        else:
            datasets = list(self._datasets_of_evals(owner)) or list(self.module.of_kind("dataset"))
        return [dataset.compiled().open(set()) for dataset in datasets]

    def _datasets_of_evals(self, owner: Declared) -> Iterator[Declared]:
        """The dataset of this eval, or of each eval that names this target."""
        for evaluation in self.module.of_kind("eval"):
            names_owner = any(owner.node.name in targets.walk() for targets in _fields(evaluation, "targets"))
            if not (evaluation is owner or names_owner):
                continue
            for name in _fields(evaluation, "dataset"):
                declared = self._declared(name.span.text.split("."))
                if declared and declared.kind == "dataset":
                    yield declared


def _declaration_around(cursor: Cursor, module: Module) -> Declared | None:
    """The declaration that the cursor is in, if it is of a kind that has fields."""
    if len(cursor.head) < 2:
        return None
    declared = module.declared.get(cursor.head[1])
    if declared and declared.kind == cursor.kind and declared.kind in FIELDS:
        return declared
    return None


def _has_name(symbol: Symbol, name: str) -> bool:
    return symbol.name == name or (symbol.role == "column" and plain_name(symbol.name) == plain_name(name))


def _ends_in_model_argument(item: tuple[str, ...]) -> bool:
    """Whether these tokens end just after `judge:` or `model:`, or inside the list that follows it."""
    colon = max((index for index, token in enumerate(item) if token == ":"), default=0)
    if colon == 0 or item[colon - 1] not in ("judge", "model") or item[colon - 2] == "[":  # `[model:` is a slice
        return False
    value = item[colon + 1 :]
    return not value or (value[0] == "[" and "]" not in value)


def _figure_parts(path: tuple[str, ...]) -> list[Symbol]:
    if not path:
        return words(FIGURE_PARTS, "value", "part of a figure")
    if path == ("change",):
        return words(CHANGE_PARTS, "value", "part of a figure")
    return []


def _library_of(declared: Declared | None) -> Module | None:
    if not declared or declared.kind != "library":
        return None
    library: Module | None = declared.compiled()
    return library


def _parameters(declared: Declared) -> Iterator[Symbol]:
    for ancestor in ancestry(declared):
        for parameter in ancestor.block.parameters or ():
            yield Symbol(parameter.name.text, "value", "parameter", defined_at=parameter.name.span)


def _varied_names(declared: Declared) -> Iterator[Symbol]:
    for vary in _fields(declared, "vary"):
        if isinstance(vary, tree.RecordOf):
            for field in vary.fields:
                yield Symbol(field.name.text, "value", "name from `vary`", defined_at=field.name.span)


def _fields(declared: Declared, name: str) -> list[tree.Expression]:
    return [field.value for field in declared.block.fields if field.name.text == name]


def _statement_symbol(node: _NamedStatement) -> Symbol:
    return Symbol(node.name.text, "value", type(node).__name__.lower(), symbols.excerpt(node), node.name.span)
