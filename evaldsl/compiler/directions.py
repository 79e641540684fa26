"""Which way each metric is wanted, so that a report can call a change better or worse without guessing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evaldsl.stats.formula import Aggregate, Arithmetic, Formula
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree

_COSTS = ("latency", "tokens", "cost")
_RISING = ("mean", "median", "percentile", "sum", "min", "max", "count", "pass_any", "pass_all")  # with their column
_SIGNS = {"higher": 1, "lower": -1}
_WORDS = {1: "higher", -1: "lower"}


def direction_of(node: tree.Expression) -> str | None:
    """Less time and money are better. Of anything else, only a requirement can say."""
    return "lower" if _is_cost(node) else None


def _is_cost(node: tree.Expression) -> bool:
    match node:
        case tree.Name(text=name):
            return name in _COSTS
        case tree.Call(callee=tree.Name(text=name), arguments=(first, *_)):
            return name in (*_RISING, "stdev", "fallback") and name != "count" and _is_cost(first.value)
        case tree.Binary(operator="+"):
            return _is_cost(node.left) and _is_cost(node.right)
        case tree.Binary(operator="*" | "/", right=tree.Literal()):
            return _is_cost(node.left)
        case tree.Binary(operator="*", left=tree.Literal()):
            return _is_cost(node.right)
    return False


def with_directions(metrics: Sequence[Metric], required: Iterable[tuple[str, str]]) -> tuple[Metric, ...]:
    """Costs come first, then what is required of a metric, then what is required of another one of the same column."""
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for name, word in required:
        wanted[name].add(_SIGNS[word])
    costs = _by_column((it, {_SIGNS[it.better]}) for it in metrics if it.better) | {it: {-1} for it in _COSTS}
    inherited = _by_column((it, wanted[it.name]) for it in metrics)

    def settled(metric: Metric) -> str | None:
        signs = _implied(metric, costs) or wanted[metric.name] or _implied(metric, inherited)
        return metric.better or (_WORDS[min(signs)] if len(signs) == 1 else None)

    return tuple(replace(metric, better=settled(metric)) for metric in metrics)


def _by_column(known: Iterable[tuple[Metric, set[int]]]) -> dict[str, set[int]]:
    columns: defaultdict[str, set[int]] = defaultdict(set)
    for metric, signs in known:
        slopes = list(_slopes(metric.formula))
        for column, slope in slopes if all(slope for _, slope in slopes) else ():
            columns[column] |= {sign * slope for sign in signs}
    return columns


def _implied(metric: Metric, columns: dict[str, set[int]]) -> set[int]:
    slopes = list(_slopes(metric.formula))
    if not all(slope and columns.get(column) for column, slope in slopes):
        return set()
    return {sign * slope for column, slope in slopes for sign in columns[column]}


def _slopes(formula: Formula, sign: int = 1) -> Iterator[tuple[str, int]]:
    """For each aggregate, its column and whether the formula rises (1) or falls (-1) with it; 0 if that depends."""
    match formula:
        case Aggregate(function=function, columns=(column,)) if function in _RISING:
            yield column.name, sign
        case Arithmetic(operator="+" | "-"):
            yield from _slopes(formula.left, sign)
            yield from _slopes(formula.right, sign if formula.operator == "+" else -sign)
        case Arithmetic(left=inner, right=float(factor)) | Arithmetic(operator="*", left=float(factor), right=inner):
            yield from _slopes(inner, sign if factor > 0 else -sign)
        case Aggregate() | Arithmetic():
            yield "", 0
