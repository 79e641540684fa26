"""The directions that an eval lists, and the worst value that its figures' directions give each step."""

from collections.abc import Sequence
from dataclasses import replace

from evaldsl.compiler.declarations.requirements import metrics_named
from evaldsl.compiler.declarations.schemas import EvalFields
from evaldsl.compiler.expressions.context import Context
from evaldsl.compiler.spec import Step
from evaldsl.stats.algebra import slopes_of
from evaldsl.stats.formula import parts_of
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree


def listed_directions(statements: Sequence[tree.Node], fields: EvalFields, context: Context) -> dict[str, int]:
    figures = {node.name.text: node for node in statements if isinstance(node, tree.Score | tree.Metric)}
    listed: dict[str, int] = {}
    for field, sign in ((fields.higher_is_better, 1), (fields.lower_is_better, -1)):
        if field is None:
            continue
        for name in metrics_named(field.node, figures, context):
            if listed.setdefault(name, sign) != sign:
                context.error(field.node.span, f"`{name}` is also in `higher_is_better`", "keep one of them")
    return listed


def with_worst_values(steps: Sequence[Step], metrics: Sequence[Metric]) -> tuple[Step, ...]:
    """Tell each step that reads the output, and that a figure rises or falls with, which of its values is the worst."""
    worst: dict[str, float | None] = {}
    for metric in metrics:  # the scores come first, so their own directions decide
        if metric.is_share:
            worst.setdefault(metric.columns[0], None)
        wanted = metric.sign or 1
        wheres = {part.where for part in parts_of(metric.formula).values()}
        for column, slope in (slopes_of(metric.formula) or {}).items():
            if column.name in wheres:
                continue
            if column.kind == "open":  # a function's result may turn out to be a truth value
                column = replace(column, low=0, high=1)
            worst.setdefault(column.name, column.end(-slope * wanted))
    marked = []
    for step in steps:
        if step.kind != "let" and step.name in worst and "output" in step.reads:
            step = replace(step, needs_answer=True, worst=worst[step.name])
        marked.append(step)
    return tuple(marked)
