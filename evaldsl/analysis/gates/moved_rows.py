"""A figure as it would be if no edit of the data had moved rows to other slices since the earlier run."""

from dataclasses import replace
from typing import NamedTuple

from evaldsl.analysis.facts import TargetFacts
from evaldsl.stats import estimate
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Cell, Frame
from evaldsl.stats.metric import Metric


class Unmoved(NamedTuple):
    figure: Figure
    keys: list[str]  # of the rows that were moved


def with_earlier_slices(metric: Metric, target: TargetFacts) -> Unmoved | None:
    """None if no row was moved. A slice that follows from the output is not an edit, so those rows stay."""
    partner = target.partner
    if not (metric.by and partner and partner.original) or user_functions_in(metric.formula):
        return None
    old = partner.definitions.get(metric.name)
    if old is None or len(old.by) != len(metric.by):
        return None
    before = _slices_by_key(partner.original.frame, old.by)
    today = _slices_by_key(partner.frame, metric.by)  # of the same outputs
    moved = {key for key in target.frame.keys if key in before and today.get(key, before[key]) != before[key]}
    if not moved:
        return None
    columns = dict(target.frame.columns)
    for place, name in enumerate(metric.by):
        cells = zip(target.frame.keys, columns[name], strict=True)
        columns[name] = [before[key][place] if key in moved else cell for key, cell in cells]
    return Unmoved(estimate(metric.formula, replace(target.frame, columns=columns), metric.by), sorted(moved))


def _slices_by_key(frame: Frame, by: tuple[str, ...]) -> dict[str, tuple[Cell, ...]]:
    return dict(zip(frame.keys, zip(*(frame.columns[name] for name in by), strict=True), strict=True))
