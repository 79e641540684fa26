"""The steps, columns and metrics that scores and `metric` statements both compile to."""

from collections.abc import Sequence
from dataclasses import replace

from evaldsl.compiler.evaluation.scope import Closure
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import Dependencies
from evaldsl.compiler.expressions.directions import resource_of
from evaldsl.compiler.spec import Step, digest
from evaldsl.core.values import Scale
from evaldsl.stats.algebra import is_plain_mean
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula, parts_of
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree


def column_of(name: str, type_: types.Type) -> Column:
    points = type_.scale.values if type_.scale else ()
    return Column(name, type_.level, type_.low, type_.high, points, type_.checklist)


def items_of(node: tree.Expression) -> Sequence[tree.Expression]:
    """The items of a list, or else the one expression."""
    if isinstance(node, tree.ListOf):
        return node.items
    return (node,)


def step_of(kind: str, name: str, text: str, run: Closure, trace: Dependencies, scale: Scale | None = None) -> Step:
    return Step(
        kind,
        name,
        text,
        run,
        tuple(trace.sites),
        scale,
        frozenset(trace.steps),
        frozenset(trace.columns),
        reads=frozenset(trace.reads),
        has_checks=trace.has_checks,
    )


def metric_of(
    name: str,
    node: tree.Expression,
    formula: Formula,
    trace: Dependencies,
    is_score: bool = False,
    scale: Scale | None = None,
) -> Metric:
    ends = range_of(formula)
    span = None
    if ends.low is not None and ends.high is not None:
        span = ends.high - ends.low
        # One row with heavy penalties must not widen what `no_regression` takes for a small loss.
        if _reads_a_checklist(formula) and ends.low < 0 < ends.high:
            span = ends.high
    return Metric(
        name,
        node.span.folded,
        formula,
        expression=digest(*trace.written),
        rubrics=dict(trace.rubrics),
        judges=tuple(sorted(trace.judges)),
        is_score=is_score,
        scale=scale,
        needs_baseline="baseline" in trace.reads,
        has_breakdown=trace.has_breakdown or (is_plain_mean(formula) and _reads_a_checklist(formula)),
        reads_output="output" in trace.reads,
        fields=tuple(sorted(trace.fields)),
        resource=resource_of(node),
        span=span,
    )


def _reads_a_checklist(formula: Formula) -> bool:
    return any(column.checklist for part in parts_of(formula).values() for column in part.columns)


def range_of(formula: Formula) -> types.Type:
    """The range that a formula's value lies in."""
    if isinstance(formula, Arithmetic):
        return types.calculated(formula.operator, range_of(formula.left), range_of(formula.right))
    if not isinstance(formula, Aggregate):
        return types.of_value(formula)
    low, high = definition_of(formula).range(formula)
    return replace(types.NUMBER, low=low, high=high)
