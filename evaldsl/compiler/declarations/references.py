"""What a requirement can name: a figure, its slices and parts, and `no_regression`."""

from collections.abc import Mapping
from dataclasses import replace

from evaldsl.compiler.clauses import Reference
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, variable
from evaldsl.compiler.expressions.nodes import compile_expression, named
from evaldsl.compiler.loading.counterparts import percentile_hint
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import NO_ANSWER, Value, to_text
from evaldsl.stats.aggregates.definition import Interval
from evaldsl.stats.catalog import AGGREGATES, definition_of
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import known_labels, label_in
from evaldsl.syntax import tree

FIGURE_PARTS = ("value", "low", "high", "n", "skipped", "unscored", "change")
CHANGE_PARTS = ("value", "low", "high", "p", "p_adjusted", "n")
NO_REGRESSION = Signature(
    "no_regression",
    (Parameter("metrics", Kind.LIST, None), Parameter("margin", Kind.NUMBER, 0, option=True, bounds=(0.0, 1e15))),
    Kind.TRUTH,
    "Fails if a score, metric or slice is clearly worse than the baseline (or the `--against` run) by more than "
    "`margin`. It passes only if a large loss is [ruled out](gates.md#no_regression). `metrics` lists the scores and "
    "metrics to test.",
)


def is_no_regression(node: tree.Expression, context: Context, metrics: Mapping[str, object]) -> bool:
    name = NO_REGRESSION.name
    return node == tree.Name(node.span, name) and name not in metrics and name not in context.module.declared


def _takes_a_list(call: tree.Call) -> bool:
    return bool(call.arguments) and isinstance(call.arguments[0].value, tree.ListOf)


def _percentile_hint(node: tree.Expression, context: Context, metrics: Mapping[str, object]) -> str | None:
    """The hint for `p95(latency)`, `latency.p95` and `p95`, unless the spec declares that name."""
    match node:
        case tree.Call(callee=tree.Name(text=name), arguments=[argument]):
            hint = percentile_hint(name, argument.span.folded)
        case tree.Attribute(base=tree.Name(text=base), name=tree.Name(text=name)) if (
            base not in context.module.declared
        ):
            hint = percentile_hint(name, base)
        case tree.Name(text=name):
            hint = percentile_hint(name)
        case _:
            return None
    known = name in metrics or name in context.module.declared or name in context.module.document.unparsed
    if known or not hint:
        return None
    return f"{hint}, and require `{name}`"


def compile_reference(
    node: tree.Expression, context: Context, metrics: Mapping[str, Metric | None], references: dict[str, Reference]
) -> Code | None:
    """The code for `metric["slice"].change.low` and the like; None for any other expression."""
    if isinstance(node, tree.Call) and node.callee.span.text in AGGREGATES and not _takes_a_list(node):
        hint = f"declare `metric m = {node.span.folded}` and require `m`; the name of a score refers to its mean"
        return context.error(node.span, "a requirement can only refer to metrics by name", hint)
    if fix := _percentile_hint(node, context, metrics):
        return context.error(node.span, f"there is no score or metric `{node.span.folded}`", fix)
    if isinstance(node, tree.Call) and is_no_regression(node.callee, context, metrics):
        message = "`no_regression` cannot be part of a larger expression"
        return context.error(node.span, message, "combine it with other conditions only with `and`")
    root = node
    steps: list[tree.Attribute | tree.Index] = []
    while isinstance(root, tree.Attribute | tree.Index):
        steps.insert(0, root)
        root = root.base
    if not isinstance(root, tree.Name) or (root.text not in metrics and root.text in context.module.declared):
        return None
    if root.text not in metrics:
        if root.text in context.out_of_reach:
            return context.error(root.span, *context.out_of_reach[root.text])
        message = f"there is no score or metric `{root.text}`"
        context.module.unknown(root, message, suggest(root.text, metrics, "figures"))
        return BROKEN
    metric = metrics[root.text]
    if metric is None:
        return BROKEN
    reference = _followed(metric, steps, context)
    if reference is None:
        return BROKEN
    if metric.is_share:
        _require_label(metric, reference, node, context)
    elif reference.part in ("low", "high") and not reference.change:
        _require_interval(metric, node, context)
    references[node.span.folded] = reference
    return variable(node.span.folded, types.NUMBER)


def _followed(metric: Metric, steps: list[tree.Attribute | tree.Index], context: Context) -> Reference | None:
    """What the steps after a metric's name lead to. None if one of them is a mistake."""
    reference = Reference(metric.name)
    parts: tuple[str, ...] = FIGURE_PARTS  # those that may come next
    for step in steps:
        if isinstance(step, tree.Index):
            if step is not steps[0] or not _can_be_indexed(metric):
                context.error(step.index.span, f"{named(step.base)} has no slices", "add `by column` to the metric")
                return None
            name = compile_expression(step.index, context)
            if not name.constant:
                return None
            reference = replace(reference, slice=_slice_name(name.value))
        elif step.name.text not in parts:
            hint = suggest(step.name.text, parts, "parts")
            context.error(step.name.span, f"{named(step.base)} has no part `{step.name.text}`", hint)
            return None
        elif step.name.text == "change":
            reference = replace(reference, change=True)
            parts = CHANGE_PARTS
        else:
            reference = replace(reference, part=step.name.text)
            parts = ()
    return reference


def _can_be_indexed(metric: Metric) -> bool:
    return metric.has_slices or (isinstance(metric.formula, Aggregate) and definition_of(metric.formula).is_by_name)


def _slice_name(index: Value) -> str:
    if isinstance(index, list):
        return " / ".join(map(to_text, index))
    return to_text(index)


def _require_label(metric: Metric, reference: Reference, node: tree.Node, context: Context) -> None:
    labels = known_labels(metric.formula)
    if reference.slice is None:
        if reference.change or reference.part not in ("n", "skipped", "unscored"):
            example = f'{metric.name}["{labels[0] if labels else "label"}"]'
            context.error(node.span, f"`{metric.name}` has a share for each label", f"name one, as in `{example}`")
    elif labels and label_in(reference.slice, labels, bool(metric.by)) is None:
        hint = suggest(reference.slice, labels, "labels")
        if reference.slice.endswith(NO_ANSWER):
            hint = 'to limit such rows, declare `score answered = output != ""` and require that'
        context.error(node.span, f"`{metric.name}` has no label `{reference.slice}`", hint)


def _require_interval(metric: Metric, node: tree.Node, context: Context) -> None:
    formula = metric.formula
    if isinstance(formula, Aggregate) and definition_of(formula).interval is Interval.NONE:
        context.error(node.span, f"`{formula.function}` has no interval", f"require `{metric.name}` itself")
