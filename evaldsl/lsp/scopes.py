"""Which symbols may stand at a cursor. Completion lists them; hover and go-to-definition pick the one written there."""

import json
from collections.abc import Iterator

from evaldsl.compiler.declarations.evals import RESULTS
from evaldsl.compiler.declarations.fields import ancestry
from evaldsl.compiler.declarations.requirements import CHANGE_PARTS, FIGURE_PARTS, NO_REGRESSION
from evaldsl.compiler.declarations.scales import BUILT_IN
from evaldsl.compiler.declarations.schemas import FIELDS
from evaldsl.compiler.evaluation.operators import VERDICT_FIELDS
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS
from evaldsl.compiler.expressions.intrinsics import INTRINSICS
from evaldsl.compiler.loading.modules import Declared, Module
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
from evaldsl.syntax.source import SourceSpan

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


class CursorScope:
    def __init__(self, module: Module, cursor: Cursor) -> None:
        self.module, self.cursor = module, cursor
        declared = module.declared.get(cursor.head[1]) if len(cursor.head) > 1 else None
        self.owner = declared if declared and declared.kind == cursor.kind and declared.kind in FIELDS else None

    def offered(self) -> list[Symbol]:
        """The symbols in the order in which the compiler tries them."""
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
            built_in = words(BUILT_IN if kind == "scale" else (), "declaration", "built-in scale")
            return [*symbols.declarations(self.module, kind, "library"), *built_in]
        if not cursor.in_block and cursor.kind != "let":
            return words({"use": ["as"], "eval": [], "scale": []}.get(cursor.kind, ["extends"]), "keyword")
        return [*self._arguments(), *self._in_expression()]

    def written(self) -> Symbol | None:
        """The symbol that the word under the cursor stands for."""
        cursor, name = self.cursor, self.cursor.word.text
        candidates = self.offered()
        if self._is_being_named() and not cursor.string:
            candidates = self._statements() if cursor.in_block else [*symbols.declarations(self.module, *BUILDERS)]
        found = [
            it
            for it in candidates
            if it.name == name or (it.role == "column" and plain_name(it.name) == plain_name(name))
        ]
        is_field, is_call = cursor.following == ":" and not cursor.in_brackets, cursor.following == "("
        found = [it for it in found if (it.role == "field") == is_field]
        return min(found, key=lambda it: (it.role == "function") != is_call, default=None)

    def _is_being_named(self) -> bool:
        item = self.cursor.item
        return bool(item) and item[-1] in _NAMING and (len(item) == 1 or item[0] == "use")

    def _item_heads(self) -> list[Symbol]:
        if not self.cursor.in_block:
            return words(tree.DECLARATIONS, "keyword")
        statements = tree.STATEMENTS if self.cursor.kind == "eval" else ()
        return [*words(statements, "keyword"), *symbols.fields_of(self.cursor.kind)]

    def _referred_kind(self) -> str | None:
        cursor, item = self.cursor, self.cursor.item
        if not cursor.in_block and item[-1:] == ("extends",):
            return cursor.kind
        if cursor.in_block and item[1:2] == (":",) and cursor.subject in _REFERENCES:
            return _REFERENCES[cursor.subject]
        label = max((index for index, token in enumerate(item) if token == ":"), default=0)
        still_in_value = item[label + 1 :] == () or (item[label + 1] == "[" and "]" not in item[label:])
        names_model = label and item[label - 1] in ("judge", "model") and item[label - 2] != "["
        return "model" if cursor.callee and names_model and still_in_value else None

    def _in_expression(self) -> list[Symbol]:
        cursor = self.cursor
        if cursor.kind == "rubric" and cursor.subject in ("reply", "swap"):
            return symbols.functions(FORMATS.values()) if cursor.subject == "reply" else self._variables()
        keywords = tree.RESERVED if cursor.subject == "metric" else tree.RESERVED - {"by", "where"}
        callables = ("rubric", "prompt", "function") if cursor.kind in ("eval", "target") else ()
        return [
            *self._variables(),
            *symbols.declarations(self.module, "constant"),
            *self._columns(),
            *symbols.declarations(self.module, "library", *callables),
            *symbols.functions(self._built_in().values()),
            *words(sorted(keywords), "keyword"),
        ]

    def _built_in(self) -> dict[str, Signature]:
        if (self.cursor.kind, self.cursor.subject) == ("rubric", "reply"):
            return FORMATS
        row_functions = {name: function.signature for name, function in FUNCTIONS.items()} | INTRINSICS
        if self.cursor.subject == "require":
            return row_functions | {NO_REGRESSION.name: NO_REGRESSION}
        return row_functions | AGGREGATES if self.cursor.subject == "metric" else row_functions

    def _signatures(self) -> list[Signature]:
        """Those that name the arguments of the call that is open."""
        declared = self._declared(self.cursor.callee)
        if declared and (signature := symbols.signature_of(declared)):
            return [signature, JUDGE_OPTIONS] if declared.kind == "rubric" else [signature]
        built_in = self._built_in().get(".".join(self.cursor.callee))
        return [built_in] if built_in else []

    def _arguments(self) -> list[Symbol]:
        signatures = self._signatures() if self.cursor.starts_argument else []
        return [symbol for signature in signatures for symbol in symbols.arguments_of(signature)]

    def _in_string(self) -> list[Symbol]:
        cursor = self.cursor
        if cursor.item[-2:] == ("row", "[") or (cursor.kind == "dataset" and cursor.subject in ("key", "cluster")):
            headers = (header for it in self._datasets() if it.table for header in it.table.columns)
            return words((json.dumps(header, ensure_ascii=False)[1:-1] for header in headers), "value", "column")
        parameters = (it for signature in self._signatures() for it in signature.parameters)
        return words(
            (choice for it in parameters if cursor.item[-2:] == (it.name, ":") for choice in it.choices), "value"
        )

    def _members(self, owners: tuple[str, ...]) -> list[Symbol]:
        statement = next((it for it in self._earlier() if it.name.text == owners[0]), None)
        if self.cursor.subject == "require" and (statement or not owners[0]):  # no name: it follows a slice's `]`
            parts = {(): FIGURE_PARTS, ("change",): CHANGE_PARTS}.get(owners[1:], ())
            return words(parts, "value", "part of a figure")
        if statement:
            callee = statement.value.callee.span.text if isinstance(statement.value, tree.Call) else ""
            is_verdict = (called := self._declared(tuple(callee.split(".")))) and called.kind == "rubric"
            return words(VERDICT_FIELDS if is_verdict and len(owners) == 1 else (), "value", "part of a verdict")
        if (use := self._declared(owners)) and use.kind == "library" and (library := use.compiled()):
            kinds = [kind] if (kind := self._referred_kind()) else ["constant", "rubric", "prompt", "function"]
            return list(symbols.declarations(library, *kinds))
        match owners:
            case ("row",):
                return [it for it in self._columns() if it.name.isidentifier() and it.role == "column"]
            case ("baseline",):
                return words(("output", *RESULTS), "value", "of the first target")
            case ("labelled",):
                return [it for it in self._statements() if it.detail == "score"]
        return []

    def _declared(self, names: tuple[str, ...]) -> Declared | None:
        """What `name` or `library.name` refers to."""
        found = self.module.declared.get(names[0]) if len(names) in (1, 2) else None
        if found and len(names) == 2:
            library: Module | None = found.compiled() if found.kind == "library" else None
            return library.declared.get(names[1]) if library else None
        return found

    def _earlier(self) -> list[tree.Let | tree.Score | tree.Metric]:
        """The statements that this one can see. Metrics see all rows' values, and requirements all figures."""
        subject, start = self.cursor.subject, self.cursor.word.start
        seen: list[tree.Let | tree.Score | tree.Metric] = []
        for it in self.owner.block.statements if self.owner else ():
            if isinstance(it, tree.Require) or it.span.start <= start <= it.span.end:
                continue
            is_above, is_figure = it.span.end < start, isinstance(it, tree.Metric)
            if subject in ("require", "rank", "lower_is_better"):
                seen += [it] * (not isinstance(it, tree.Let))
            elif subject == "metric":
                seen += [it] * (is_above or not is_figure)
            elif subject in ("let", "score"):
                seen += [it] * (is_above and not is_figure)
        return seen

    def _statements(self) -> list[Symbol]:
        statements = self.owner.block.statements if self.owner else ()
        return [_statement(it) for it in statements if not isinstance(it, tree.Require)]

    def _variables(self) -> list[Symbol]:
        cursor, found = self.cursor, [*self._turns(), *map(_statement, self._earlier())]
        if self.owner and cursor.kind in ("rubric", "prompt"):
            written = (it for link in ancestry(self.owner) for it in link.block.parameters or ())
            found += [Symbol(it.name.text, "value", "parameter", defined_at=it.name.span) for it in written]
        for vary in _fields(self.owner, "vary") if self.owner and cursor.subject != "vary" else ():
            names = (it.name for it in vary.fields) if isinstance(vary, tree.RecordOf) else ()
            found += [Symbol(it.text, "value", "name from `vary`", defined_at=it.span) for it in names]
        if cursor.subject == "extract":
            found += words(("reply", "replies", "tool_calls"), "value", "the raw result")
        if cursor.kind == "eval" and cursor.subject in ("let", "score", "metric"):
            found += words(("output", *RESULTS), "value", "the target's result")
            found += words(["baseline"], "value", "the first target's results")
            if self.owner and any(field.name.text == "labels" for field in self.owner.block.fields):
                found += words(["labelled"], "value", "human labels for this output")
        return found

    def _turns(self) -> Iterator[Symbol]:
        for node in self.owner.node.walk() if self.owner else ():
            if isinstance(node, tree.Comprehension) and node.span.start < self.cursor.word.start < node.span.end:
                for loop in reversed(node.loops):
                    name, source = loop.variable, loop.source.span
                    if not node.loops[0].span.start <= self.cursor.word.start < name.span.start:
                        yield Symbol(name.text, "value", f"each of {source.text}", "", name.span)

    def _columns(self) -> list[Symbol]:
        found = [
            Symbol(name, "column", f"column of {columns.dataset}", "", self._place_of(columns))
            for columns in self._datasets()
            for name in columns.bare_names()
        ]
        return [*found, Symbol("row", "value", "the row, as a record")] if found else []

    def _place_of(self, columns: KnownColumns) -> SourceSpan | None:
        declared = self._declared(tuple(columns.dataset.split(".")))
        return declared.node.name.span if declared else None

    def _datasets(self) -> list[KnownColumns]:
        """Those whose rows reach this place. For a target that no eval names yet, any may."""
        owner, evals = self.owner, self.module.of_kind("eval")
        if not owner or self.cursor.subject == "require" or owner.kind not in ("dataset", "target", "eval"):
            return []
        users = [it for it in evals if it is owner or any(owner.node.name in f.walk() for f in _fields(it, "targets"))]
        named = (self._declared(tuple(f.span.text.split("."))) for it in users for f in _fields(it, "dataset"))
        datasets = [owner] if owner.kind == "dataset" else [it for it in named if it and it.kind == "dataset"]
        return [it.compiled().open(set()) for it in datasets or self.module.of_kind("dataset")]


def _fields(declared: Declared, name: str) -> list[tree.Expression]:
    return [field.value for field in declared.block.fields if field.name.text == name]


def _statement(node: tree.Let | tree.Score | tree.Metric) -> Symbol:
    return Symbol(node.name.text, "value", type(node).__name__.lower(), symbols.excerpt(node), node.name.span)
