"""`no_regression`'s tests: which figures are clearly worse, and for which a large loss is ruled out.

The chance of a false alarm is split in advance (a weighted Bonferroni bound), so it holds however the figures depend
on each other. Whole figures get most of it, so that adding slices hardly blunts the test of them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from evaldsl.analysis import wording
from evaldsl.analysis.slices import distinct_changes
from evaldsl.stats.algebra import growth, has_total
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.comparison import p_beyond, p_within
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Frame, is_rescaling, parts_of, scale_factor
from evaldsl.stats.frames import aligned, declared
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.stats.inference.intervals import unseen_share
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import label_part

# Together they stay under 5%, with room for methods that are only approximate.
FOR_WHOLES, FOR_SLICES = 0.035, 0.01
LARGE_LOSS = 0.2  # of a figure's range
LARGE_SLICE = 300  # pairs. With fewer, equal systems would often fail to rule out a large loss in one of many slices.
RESOURCE_MARGIN = 0.2  # of the earlier value
_NOTICEABLE_SECONDS = 0.01


@dataclass(frozen=True)
class Comparison:
    """The change of a figure, or of one of its slices."""

    metric: Metric
    slice: str | None
    change: Change
    margin: float
    large_loss: float

    @property
    def sign(self) -> int:
        """Which way is better. A fall is worse, unless lower is known to be better."""
        return self.metric.sign_of(self.slice) or 1

    @property
    def loss(self) -> float:
        value = self.change.value or 0
        return -self.sign * value

    @property
    def subject(self) -> str:
        if self.slice is None:
            return self.metric.name
        return f'{self.metric.name}["{self.slice}"]'

    def in_words(self) -> str:
        value = self.change.value or 0
        size = wording.number(abs(value), whole=wording.is_whole(self.metric))
        direction = "higher" if value > 0 else "lower"
        return f"`{self.subject}` is {direction} by {size}"

    def with_interval(self) -> str:
        return f"{self.in_words()} ({wording.interval(self.change, signed=True)})"


@dataclass
class Regressions:
    comparisons: int = 0  # that the chance of a false alarm was split among
    worse: list[Comparison] = field(default_factory=list)
    risen: list[Comparison] = field(default_factory=list)  # clearly, with no known direction; a label may have fallen
    inconclusive: list[Comparison] = field(default_factory=list)  # a large loss is not ruled out
    excused: list[Comparison] = field(default_factory=list)  # a report calls them worse, but they pass this test

    @property
    def suspects(self) -> list[Comparison]:
        return [*self.worse, *self.risen, *self.inconclusive]

    def beyond(self, known: "Regressions") -> "Regressions":
        """Without the doubts that already have a blocker. To accept one of those covers no clear loss."""
        subjects = {comparison.subject for comparison in known.suspects}
        risen = [comparison for comparison in self.risen if comparison.subject not in subjects]
        inconclusive = [comparison for comparison in self.inconclusive if comparison.subject not in subjects]
        return replace(self, risen=risen, inconclusive=inconclusive)


def comparisons_of(
    metrics: Sequence[Metric], figures: Mapping[str, Figure], margin: float | None, frames: Sequence[Frame]
) -> Iterator[Comparison]:
    """Each change to test. `frames` are the two sides, whose values stand in for a range that is not known."""
    spans: dict[str, float | None] = {}
    for metric, name, change in distinct_changes(metrics, figures):
        figure = figures[metric.name]
        if name is not None:
            figure = figure.by[name]
        elif metric.is_total:
            change = _over_all_rows(change, frames)
        now = figure.value or 0
        before = now - (change.value or 0)
        if metric.name not in spans:
            spans[metric.name] = metric.span or _span_of_rows(metric, frames)
        span = spans[metric.name]
        if span is None:
            span = max(abs(now), abs(before))
            if span <= 1 and _is_ratio_of_counts(metric, frames):
                span = 1
        elif not metric.span and has_total(metric.formula):
            span *= change.n
        own_margin = _default_margin(metric, before) if margin is None else margin
        yield Comparison(metric, name, change, own_margin, max(LARGE_LOSS * span, own_margin))


def _over_all_rows(change: Change, frames: Sequence[Frame]) -> Change:
    """A total's change, with the rows that its `where` leaves out among the pairs, since each is a known zero."""
    ours, _, _ = aligned(*(replace(frame, columns={}) for frame in frames))
    if change.n:
        return replace(change, n=len(set(ours.keys)))
    return replace(change, n=len(set(ours.clusters or ours.keys)), p=1.0)  # both sides have only zeros


def find_regressions(comparisons: Sequence[Comparison], tests: int = 1) -> Regressions:
    """One target's regressions, in a run that makes `tests` such tests in all."""
    found = Regressions()
    wholes = [comparison for comparison in comparisons if comparison.slice is None]
    slices = [comparison for comparison in comparisons if comparison.slice is not None]
    for group, budget in ((wholes, FOR_WHOLES / tests), (slices, FOR_SLICES / tests)):
        movable = [comparison for comparison in group if _can_be_clear(comparison.change, budget)]
        found.comparisons += len(movable) * tests
        level = budget / max(len(movable), 1)
        for comparison in group:
            _test(comparison, level, found)
    found.risen = [moved for moved in found.risen if not _follows_from_others(moved, comparisons)]
    return found


def _follows_from_others(moved: Comparison, comparisons: Sequence[Comparison]) -> bool:
    """Whether a label without a direction only shows what the others do, since shares add up to 1.

    A rise may be a new kind of failure, even if a known kind fell.
    """
    if not moved.metric.is_share:
        return False
    labels = [other for other in comparisons if other.metric is moved.metric]
    undirected = [other for other in labels if not other.metric.sign_of(other.slice)]
    if all(_label_of(other) == _label_of(moved) for other in undirected):
        return True
    has_gain = any(other.metric.sign_of(other.slice) > 0 and other.change.direction == "higher" for other in labels)
    return has_gain and moved.change.direction == "lower"


def _label_of(comparison: Comparison) -> str:
    return label_part(comparison.slice or "", bool(comparison.metric.by))


def _test(comparison: Comparison, level: float, found: Regressions) -> None:
    change = comparison.change
    is_directed = bool(comparison.metric.sign_of(comparison.slice))
    if not is_directed:  # both sides are then tested
        level /= 2
    level = min(level, ALPHA / 2)  # so that what fails is a finding of the report too
    p = None
    if abs(comparison.loss) > comparison.margin:
        p = p_beyond(change, comparison.margin)
    is_clear = p is not None and p < level
    is_whole = comparison.slice is None or (comparison.metric.is_share and not comparison.metric.by)
    # One label's fall is another's rise, so without a direction neither is taken to be the loss.
    has_fallen = comparison.loss > 0 and (is_directed or not comparison.metric.is_share)
    if is_clear and has_fallen:
        found.worse.append(comparison)
    elif is_clear and not is_directed:
        found.risen.append(comparison)
    elif (is_whole or change.n >= LARGE_SLICE) and not _rules_out_large_loss(comparison):
        found.inconclusive.append(comparison)
    elif change.direction and has_fallen:
        found.excused.append(comparison)


def _rules_out_large_loss(comparison: Comparison) -> bool:
    change = comparison.change
    if comparison.large_loss:
        p = p_within(change, comparison.large_loss, -comparison.sign)
        if p is not None:
            return p < ALPHA
    # Values that never vary give no interval, but they do limit the share of rows that could be worse.
    return change.p is not None and comparison.loss <= 0 and unseen_share(change.n) <= LARGE_LOSS


def _can_be_clear(change: Change, level: float) -> bool:
    """Whether enough rows moved. If not, a change can raise no false alarm, and needs no share of them (Tarone)."""
    if change.rose is None or change.fell is None:
        return True
    moved = change.rose + change.fell
    if change.method == "mcnemar":
        return 0.5**moved < level
    return moved > 0


def _default_margin(metric: Metric, before: float) -> float:
    if not metric.resource:
        return 0
    margin = RESOURCE_MARGIN * abs(before)
    if metric.resource == "latency" and isinstance(metric.formula, Aggregate):
        return max(margin, _NOTICEABLE_SECONDS)
    return margin


def _is_ratio_of_counts(metric: Metric, frames: Sequence[Frame]) -> bool:
    parts = parts_of(declared(metric.formula, *frames)).values()
    if growth(metric.formula) or not all(definition_of(part).is_total for part in parts):
        return False
    return all(column.kind in ("truth", "share") for part in parts for column in part.columns)


def _span_of_rows(metric: Metric, frames: Sequence[Frame]) -> float | None:
    """How far one row's value can vary, by its declared ends or else by those seen. None for other formulas."""
    if not is_rescaling(metric.formula):
        return None
    formula = declared(metric.formula, *frames)
    [aggregate] = parts_of(formula).values()
    scale = abs(scale_factor(formula))
    if not aggregate.columns:
        return scale
    column = aggregate.columns[0]
    if column.kind == "label":
        return None
    if column.low is not None and column.high is not None:
        return scale * (column.high - column.low)
    seen = []
    for frame in frames:
        seen += [cell for cell in frame.columns[column.name] if isinstance(cell, int | float)]
    return scale * (max(seen) - min(seen))
