"""Which rows are listed, where a run has more than a browser opens with ease."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import TypeVar

from evaldsl.reports.model.listing.survey import EvalSurvey

MOST_ROWS = 10_000
MOST_RECORDED = 300_000_000  # characters of whole records, which are packed

T = TypeVar("T")


def kept_rows(surveys: Mapping[str, EvalSurvey]) -> dict[str, set[str]]:
    """Choose the keys of each eval's rows. The evals take turns, and each offers first what most needs reading."""
    offers = []
    for name, survey in surveys.items():
        offers.append([(name, key) for key in _by_priority(survey)])
    kept: dict[str, set[str]] = {name: set() for name in surveys}
    rows = recorded = 0
    for name, key in _in_turn(offers):
        size = surveys[name].rows[key].size
        if recorded + size <= MOST_RECORDED:
            kept[name].add(key)
            rows += 1
            recorded += size
        if rows == MOST_ROWS:
            break
    return kept


def _by_priority(survey: EvalSurvey) -> Iterable[str]:
    """Give in turn a row that is unscored, one that got worse, one that got better and one that falls short.

    The others follow.
    """
    rankings: list[dict[str, float]] = [{}, {}, {}, {}]
    for key, row in survey.rows.items():
        gains = list(survey.gains_of(key))
        weights = (row.unscored, -min(gains, default=0), max(gains, default=0), row.shortfall)
        for ranking, weight in zip(rankings, weights, strict=True):
            if weight > 0:
                ranking[key] = weight
    ranked = (sorted(ranking, key=ranking.__getitem__, reverse=True) for ranking in rankings)
    return dict.fromkeys(chain(_in_turn(ranked), survey.rows))


def _in_turn(lists: Iterable[list[T]]) -> Iterator[T]:
    for items in zip_longest(*lists):
        for item in items:
            if item is not None:
                yield item
