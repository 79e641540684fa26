"""Which way each metric is wanted, so that a report can call a change better or worse without guessing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from evaldsl.compiler.expressions.context import Code
from evaldsl.core.signatures import Signature
from evaldsl.records.target_output import RESULTS
from evaldsl.stats.algebra import slopes_of
from evaldsl.stats.catalog import DEFINITIONS, definition_of
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree

RESOURCES = [name for name, info in RESULTS.items() if info.lower_is_better]
SIGNS = {"higher": 1, "lower": -1}
WORDS = {1: "higher", -1: "lower"}
_KEEP_UNIT = ("fallback", "abs", "round")  # row functions; one with an aggregate's name goes by the aggregate


def resource_of(node: tree.Expression) -> str | None:
    """The time, tokens or money that an expression is an amount of. Less of these is better."""
    match node:
        case tree.Name(text=name) if name in RESOURCES:
            return name
        case tree.Call(callee=tree.Name(text=name), arguments=(first, *_)) if _keeps_unit(name):
            return resource_of(first.value)
        case tree.Binary(operator="+"):
            if resource_of(node.left):
                return resource_of(node.right)
        case tree.Binary(operator="*" | "/", right=tree.Literal()):
            return resource_of(node.left)
        case tree.Binary(operator="*", left=tree.Literal()):
            return resource_of(node.right)
    return None


def _keeps_unit(function: str) -> bool:
    if function in DEFINITIONS:
        return DEFINITIONS[function].keeps_unit
    return function in _KEEP_UNIT


def direction_of_match(compared: Sequence[Code]) -> int:
    """1 for a match with a row's expected value. A constant may as well be what must not be said, and gives 0."""
    if any(code.constant for code in compared[:2]):
        return 0
    return 1


def direction_of_builtin(signature: Signature, arguments: Sequence[Code]) -> int:
    """Which way a function is better. `contains` and its like look for good and bad text alike, and give 0."""
    if signature.group == "retrieval" or signature.name in ("is_json", "fields_match"):
        return 1
    if signature.group == "likeness" or signature.name in ("same", "close", "called"):
        return direction_of_match(arguments)
    return 0


def direction_of_comparison(operator: str, left: Code, right: Code) -> int:
    """Whether it is better for a comparison to hold: `toxic == "yes"` is better false."""
    if operator in ("==", "!="):
        direction = _direction_of_equality(left, right)
        return direction if operator == "==" else -direction
    if left.constant == right.constant:
        return 0
    varying = right if left.constant else left
    holds_when_high = operator.startswith(">") == right.constant
    if holds_when_high:
        return varying.type.better
    return -varying.type.better


def _direction_of_equality(left: Code, right: Code) -> int:
    """Whether it is better for two values to be equal. With a constant, that depends on which end it is."""
    if left.constant == right.constant:
        return direction_of_match([left, right])
    if left.constant:
        left, right = right, left
    varying = left.type
    value = right.value
    low, high = varying.low, varying.high
    if varying.scale:
        low, high = varying.scale.low, varying.scale.high
        point = varying.scale.point_named(value) if isinstance(value, str) else None
        if point:
            value = point.value
    if value is None:
        return 0
    if value == high:
        return varying.better
    if value == low:
        return -varying.better
    return 0


def declared_directions(
    metrics: Sequence[Metric], columns: Mapping[str, int], listed: Mapping[str, int]
) -> dict[str, int]:
    """The directions that the spec states: of the `listed` figures, and of those made of these `columns`."""
    known = {name: {sign} for name, sign in columns.items()}
    known |= _by_column((metric, {listed[metric.name]}) for metric in metrics if metric.name in listed)
    directions = {}
    for metric in metrics:
        if metric.name in listed:
            directions[metric.name] = listed[metric.name]
            continue
        signs = _implied(metric, known)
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
        if metric.is_share:
            return set()
        if metric.name in declared:
            return {declared[metric.name]}
        if metric.resource:
            return {-1}
        signs = _implied(metric, of_resources) or wanted[metric.name] or _implied(metric, of_requirements)
        return signs or _of_aggregate(metric) or _implied(metric, of_expressions)

    settled = []
    for metric in metrics:
        signs = signs_of(metric)
        better = WORDS[min(signs)] if len(signs) == 1 else None
        settled.append(replace(metric, better=better, resource=metric.resource or _inherited_resource(metric, metrics)))
    return settled


def _of_aggregate(metric: Metric) -> set[int]:
    """The direction of a metric that is one aggregate, if that has one of its own."""
    if not isinstance(metric.formula, Aggregate):
        return set()
    better = definition_of(metric.formula).better
    if better is None:
        return set()
    return {SIGNS[better]}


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
