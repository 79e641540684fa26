"""Which way each metric is wanted, so that a report can call a change better or worse without guessing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from evaldsl.compiler.expressions.context import Code
from evaldsl.core.signatures import Signature
from evaldsl.stats.algebra import slopes_of
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree

RESOURCES = ("latency", "tokens", "cost")
SIGNS = {"higher": 1, "lower": -1}
WORDS = {1: "higher", -1: "lower"}
_KEEP_RESOURCE = ("mean", "median", "percentile", "sum", "min", "max", "stdev", "fallback", "abs", "round")
_OF_AGREEMENT = ("precision", "recall", "f1", "auc", "kappa", "alpha")


def resource_of(node: tree.Expression) -> str | None:
    """The time, tokens or money that an expression is an amount of. Less of these is better."""
    match node:
        case tree.Name(text=name) if name in RESOURCES:
            return name
        case tree.Call(callee=tree.Name(text=name), arguments=(first, *_)) if name in _KEEP_RESOURCE:
            return resource_of(first.value)
        case tree.Binary(operator="+"):
            return resource_of(node.left) and resource_of(node.right)
        case tree.Binary(operator="*" | "/", right=tree.Literal()):
            return resource_of(node.left)
        case tree.Binary(operator="*", left=tree.Literal()):
            return resource_of(node.right)
    return None


def direction_of_match(compared: Sequence[Code]) -> int:
    """It is better to match a row's expected value. A constant may as well be what must not be said."""
    return 0 if any(code.constant for code in compared[:2]) else 1


def direction_of_builtin(signature: Signature, arguments: Sequence[Code]) -> int:
    """`contains` and its like have no direction, since they look for good and for bad text alike."""
    if signature.group == "retrieval" or signature.name in ("is_json", "fields_match"):
        return 1
    if signature.group == "likeness" or signature.name in ("same", "close", "called"):
        return direction_of_match(arguments)
    return 0


def direction_of_comparison(operator: str, left: Code, right: Code) -> int:
    """Whether it is better for a comparison to hold: `toxic == "yes"` is better false."""
    if left.constant == right.constant:
        return {"==": 1, "!=": -1}.get(operator, 0) * direction_of_match([left, right])
    varying, fixed = (right.type, left.value) if left.constant else (left.type, right.value)
    if operator not in ("==", "!="):
        return varying.better * (1 if operator.startswith(">") == right.constant else -1)
    point = varying.scale.point_named(fixed) if varying.scale and isinstance(fixed, str) else None
    value = point.value if point else fixed
    low, high = (varying.scale.low, varying.scale.high) if varying.scale else (varying.low, varying.high)
    end = 0 if value is None else 1 if value == high else -1 if value == low else 0
    return varying.better * end * (1 if operator == "==" else -1)


def declared_directions(
    metrics: Sequence[Metric], columns: Mapping[str, int], listed: Mapping[str, int]
) -> dict[str, int]:
    """The directions that the spec states: of the `listed` figures, and of those made of these `columns`."""
    known = {name: {sign} for name, sign in columns.items()}
    known |= _by_column((metric, {listed[metric.name]}) for metric in metrics if metric.name in listed)
    directions = {}
    for metric in metrics:
        signs = {listed[metric.name]} if metric.name in listed else _implied(metric, known)
        if len(signs) == 1:
            directions[metric.name] = signs.pop()
    return directions


def with_directions(
    metrics: Sequence[Metric],
    declared: Mapping[str, int],
    required: Iterable[tuple[str, int]],
    inferred: Mapping[str, int],
) -> list[Metric]:
    """Settle each metric's direction. `inferred` has the direction that each column's expression suggests."""
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for name, sign in required:
        wanted[name].add(sign)
    of_resources = _by_column((metric, {-1}) for metric in metrics if metric.resource)
    of_requirements = _by_column((metric, wanted[metric.name]) for metric in metrics)
    of_expressions = {name: {sign} for name, sign in inferred.items() if sign}

    def signs_of(metric: Metric) -> set[int]:
        if metric.name in declared:
            return {declared[metric.name]}
        if metric.resource:
            return {-1}
        signs = _implied(metric, of_resources) or wanted[metric.name] or _implied(metric, of_requirements)
        if not signs and isinstance(metric.formula, Aggregate) and metric.formula.function in _OF_AGREEMENT:
            return {1}
        return signs or _implied(metric, of_expressions)

    settled = []
    for metric in metrics:
        signs = signs_of(metric)
        better = WORDS[min(signs)] if len(signs) == 1 else None
        settled.append(replace(metric, better=better, resource=metric.resource or _inherited_resource(metric, metrics)))
    return settled


def _inherited_resource(metric: Metric, metrics: Sequence[Metric]) -> str | None:
    """The resource of the score that a metric sums up, as `median(seconds)` does after `score seconds = latency`."""
    columns = [column.name for column in slopes_of(metric.formula) or ()]
    return next((other.resource for other in metrics if other.is_score and columns == [other.name]), None)


def _by_column(known: Iterable[tuple[Metric, set[int]]]) -> dict[str, set[int]]:
    """The directions that these metrics' own imply for their columns."""
    columns: defaultdict[str, set[int]] = defaultdict(set)
    for metric, signs in known:
        for column, slope in (slopes_of(metric.formula) or {}).items():
            columns[column.name] |= {sign * slope for sign in signs}
    return columns


def _implied(metric: Metric, columns: Mapping[str, set[int]]) -> set[int]:
    """The directions that a metric's columns imply for it, if all of them have one."""
    signs: set[int] = set()
    for column, slope in (slopes_of(metric.formula) or {}).items():
        if not columns.get(column.name):
            return set()
        signs |= {sign * slope for sign in columns[column.name]}
    return signs
