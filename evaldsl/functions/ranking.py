"""Functions that score a ranked list of retrieved items, as trec_eval does."""

import math
from collections.abc import Callable, Iterable

from evaldsl.core.values import Missing, Value, first_missing, preview, to_text
from evaldsl.functions.declaring import CannotCompute, Group, needed_number

group = Group("retrieval")


@group.declare
def recall_at(retrieved: list[Value], relevant: list[Value] | dict[str, Value], k: int) -> float | Missing | None:
    """The share of the relevant items that are among the first `k`. `recall_at(["a", "b"], ["b", "c"], 2)` is `0.5`.

    `relevant` is a list of ids, or a record that maps each id to its relevance grade. If no item is relevant, the
    result is `none`.
    """
    return _scored("recall_at", retrieved, relevant, k, lambda gains, grades: sum(map(bool, gains)) / len(grades))


@group.declare
def precision_at(retrieved: list[Value], relevant: list[Value] | dict[str, Value], k: int) -> float | Missing | None:
    """The share of the first `k` positions that contain a relevant item. `precision_at(["a"], ["a"], 4)` is `0.25`."""
    return _scored("precision_at", retrieved, relevant, k, lambda gains, _: sum(map(bool, gains)) / int(k))


@group.declare
def reciprocal_rank(retrieved: list[Value], relevant: list[Value] | dict[str, Value], k: int) -> float | Missing | None:
    """1 divided by the rank of the first relevant item, or 0 if it is not among the first `k`.

    `reciprocal_rank(["a", "b"], ["b"], 5)` is `0.5`. Its mean is the mean reciprocal rank (MRR).
    """

    def measure(gains: list[float], _: list[float]) -> float:
        for rank, gain in enumerate(gains, 1):
            if gain:
                return 1 / rank
        return 0.0

    return _scored("reciprocal_rank", retrieved, relevant, k, measure)


@group.declare
def ndcg(retrieved: list[Value], relevant: list[Value] | dict[str, Value], k: int) -> float | Missing | None:
    """The discounted cumulative gain of the first `k` items, divided by the best possible gain.

    `ndcg(["a", "b", "c"], ["c"], 3)` is `0.5`. An item's gain is its grade, or 1 if `relevant` is a list.
    """

    def measure(gains: list[float], grades: list[float]) -> float:
        return _discounted(gains) / _discounted(sorted(grades, reverse=True)[: int(k)])

    return _scored("ndcg", retrieved, relevant, k, measure)


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _scored(
    function: str,
    retrieved: list[Value],
    relevant: list[Value] | dict[str, Value],
    k: float,
    measure: Callable[[list[float], list[float]], float],
) -> float | Missing | None:
    """Score a ranking with `measure`, which gets the gain at each rank and the grades of all relevant items."""
    if k < 1 or k % 1:
        raise CannotCompute(f"`k` of `{function}` must be a whole number, 1 or more, not {k:g}", "bad argument")
    values = relevant.values() if isinstance(relevant, dict) else relevant
    if missing := first_missing(values):
        return missing
    unseen = _grades(relevant, function)
    if not unseen:
        return None
    grades = list(unseen.values())
    # An item that comes again keeps its place in the ranking, and gains nothing.
    gains = [unseen.pop(_id(item, function), 0) for item in retrieved[: int(k)]]
    return measure(gains, grades)


def _grades(relevant: list[Value] | dict[str, Value], function: str) -> dict[str, float]:
    """Return the grade of each relevant item, by its id."""
    if not isinstance(relevant, dict):
        ids = [_id(item, function) for item in relevant]
        return dict.fromkeys(filter(None, ids), 1)
    grades = {}
    for key, written in relevant.items():
        grade = needed_number(written, f"the grade of `{key}` in `{function}`")
        if key.strip() and grade and grade > 0:
            grades[key.strip()] = grade
    return grades


def _id(item: Value, function: str) -> str:
    """Return an id as text. The number 7 and the text "7" are one id, and so is the 7.0 that pandas makes of it."""
    if isinstance(item, list | dict):
        advice = "extract the ids, as in `[it.id for it in documents]`"
        raise CannotCompute(f"`{function}` compares ids, but got {preview(item)}; {advice}", "wrong type")
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    return to_text(item).strip()
