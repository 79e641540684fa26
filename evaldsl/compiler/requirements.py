"""`require` statements: tests over the figures of one target."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from evaldsl.compiler import types
from evaldsl.compiler.context import BROKEN, Code, Context, variable
from evaldsl.compiler.expressions import compile_expression, named
from evaldsl.compiler.spec import Clause, Reference, Requirement
from evaldsl.errors import suggest
from evaldsl.signatures import Kind
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree
from evaldsl.values import to_text

FIGURE_PARTS = ("value", "low", "high", "n", "skipped", "unscored", "change")
CHANGE_PARTS = ("value", "low", "high", "p", "p_adjusted", "n")
_LESS, _MORE = ("lower", "higher"), ("higher", "lower")
_ORDERINGS = {"<": _LESS, "<=": _LESS, ">": _MORE, ">=": _MORE}
_WITHOUT_INTERVAL = ("min", "max", "sum", "count")


def compile_requirement(
    node: tree.Require, context: Context, metrics: Mapping[str, Metric | None], directions: list[tuple[str, str]]
) -> Requirement:
    """`metrics` has None for one with a mistake. `directions` learns which way each metric is wanted."""
    clauses = []
    for test in _conjuncts(node.test):
        references: dict[str, Reference] = {}

        def special(part: tree.Expression, references: dict[str, Reference] = references) -> Code | None:
            return _figure(part, context, metrics, references)

        inner = replace(context, special=special)
        code, sides = compile_expression(test, inner), None
        if code is not BROKEN and code.type.kind is not Kind.TRUTH:
            context.error(test.span, f"{named(test)} is not a test", f"compare it: `{test.span.text} >= 0.8`")
        elif code.constant:
            context.error(test.span, "this requirement names no figure", suggest("", metrics, "figures"))
        if isinstance(test, tree.Binary) and test.operator in (*_ORDERINGS, "=="):
            sides = compile_expression(test.left, inner).run, compile_expression(test.right, inner).run
            directions += _wanted(test, references)
        clauses.append(Clause(code.run, references, sides))
    return Requirement(node.test.span.folded, tuple(clauses))


def _wanted(test: tree.Binary, references: Mapping[str, Reference]) -> Iterator[tuple[str, str]]:
    """Which way a comparison wants its first figure: `accuracy >= floor` says nothing of the floor."""
    for side, word in zip((test.left, test.right), _ORDERINGS.get(test.operator, ()), strict=False):
        if (reference := references.get(side.span.folded)) and reference.part in ("value", "low", "high"):
            yield reference.metric, word
            return


def _takes_a_list(call: tree.Call) -> bool:
    return bool(call.arguments) and isinstance(call.arguments[0].value, tree.ListOf)


def _conjuncts(test: tree.Expression) -> Iterator[tree.Expression]:
    if isinstance(test, tree.Binary) and test.operator == "and":
        yield from _conjuncts(test.left)
        yield from _conjuncts(test.right)
    else:
        yield test


def _figure(
    node: tree.Expression, context: Context, metrics: Mapping[str, Metric | None], references: dict[str, Reference]
) -> Code | None:
    """The code for `metric["slice"].change.low` and the like; None for any other expression."""
    if isinstance(node, tree.Call) and node.callee.span.text in AGGREGATES and not _takes_a_list(node):
        hint = f"declare `metric m = {node.span.folded}` and require `m`; a score's name stands for its mean"
        return context.error(node.span, "a requirement tests metrics by name", hint)
    root, steps = node, list[tree.Attribute | tree.Index]()
    while isinstance(root, tree.Attribute | tree.Index):
        steps.insert(0, root)
        root = root.base
    if not isinstance(root, tree.Name) or (root.text not in metrics and root.text in context.module.declared):
        return None
    if root.text not in metrics:
        if root.text in context.out_of_reach:
            return context.error(root.span, *context.out_of_reach[root.text])
        context.module.unknown(
            root, f"there is no score or metric `{root.text}`", suggest(root.text, metrics, "figures")
        )
        return BROKEN
    metric = metrics[root.text]
    if not (metric and (reference := _followed(metric, steps, node, context))):
        return BROKEN
    references[node.span.folded] = reference
    return variable(node.span.folded, types.NUMBER)


def _followed(
    metric: Metric, steps: list[tree.Attribute | tree.Index], whole: tree.Node, context: Context
) -> Reference | None:
    reference, ended = Reference(metric.name), False
    function = metric.formula.function if isinstance(metric.formula, Aggregate) else None
    for step in steps:
        parts = () if ended else CHANGE_PARTS if reference.change else FIGURE_PARTS
        if isinstance(step, tree.Index):
            if step is not steps[0] or not (metric.by or function == "strength"):
                context.error(step.index.span, f"{named(step.base)} has no slices", "add `by column` to the metric")
                return None
            name = compile_expression(step.index, context)
            if not name.constant:
                return None
            text = " / ".join(map(to_text, name.value)) if isinstance(name.value, list) else to_text(name.value)
            reference = replace(reference, slice=text)
        elif step.name.text not in parts:
            hint = suggest(step.name.text, parts, "parts")
            context.error(step.name.span, f"{named(step.base)} has no part `{step.name.text}`", hint)
            return None
        elif step.name.text == "change":
            reference = replace(reference, change=True)
        else:
            reference, ended = replace(reference, part=step.name.text), True
    if function in _WITHOUT_INTERVAL and reference.part in ("low", "high") and not reference.change:
        context.error(whole.span, f"`{function}` has no interval", f"require `{metric.name}` itself")
    return reference
