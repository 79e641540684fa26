"""Checking `no_regression`. Its statistical tests are in `analysis/regressions.py`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from evaldsl.analysis import wording
from evaldsl.analysis.evidence import Evidence
from evaldsl.analysis.gates.gate import AT_WORST, Checked, Gate, Rank, combined
from evaldsl.analysis.regressions import Comparison, Regressions, comparisons_of, find_regressions
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.compiler.clauses import NoRegression
from evaldsl.core.errors import counted, listing
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import Notice, hash_of_loss
from evaldsl.stats import attach_change
from evaldsl.stats.aggregates.definition import Interval
from evaldsl.stats.catalog import DEFINITIONS
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Frame
from evaldsl.stats.metric import Metric

_MOST_NAMED = 3
_LIST_OTHERS = "test only other figures, as in `no_regression([a, b])`"
_MOST_WORST_CASES = 30  # the labels of a share. Each takes a whole figure, so more are held to `tolerate`.


class NoRegressionGate(Gate):
    def check(self, clause: NoRegression) -> Checked:
        definitions = self.facts.result.definitions
        metrics = clause.tested(definitions.values())
        if self.target.partner is None:
            return combined([checked for checked in map(self.missing_change, metrics) if checked])
        figures: dict[str, Figure] = {}
        outcomes: list[Checked] = []
        for metric in metrics:
            if metric.needs_baseline and self.is_baseline:
                continue
            figure = self._figure_to_test(metric)
            if isinstance(figure, Figure):
                figures[metric.name] = figure
            else:
                outcomes.append(figure)
        if not (figures or outcomes):
            return self.without_comparison("the baseline has no figure to test")
        if not figures:
            return combined(outcomes)
        outcomes = list(map(_excusing_new_figure, outcomes))
        found = self._regressions([definitions[name] for name in figures], figures, clause)
        if found.worse:
            return combined([*outcomes, Checked(Rank.FAILS, _worse_in_words(found.worse))])
        outcomes.append(Checked(Rank.HOLDS, _excused_in_words(found)))
        outcomes += map(self._without_direction, found.risen)
        outcomes += map(self._inconclusive, found.inconclusive)
        outcomes.append(self.blocked_by_gaps(lambda gate: gate._regressions_at_worst(figures, clause, found)))
        outcomes += self._on_earlier_data(figures, clause, found)
        outcomes += self._by_unpaired_rows(figures, clause, found)
        return combined(outcomes)

    def _by_unpaired_rows(self, names: Collection[str], clause: NoRegression, as_now: Regressions) -> Iterator[Checked]:
        for name in names:
            sides = self.facts.sides(self.target, self.facts.result.definitions[name])
            if sides is None:
                continue
            tests = len(names) * self.facts.settings.regression_tests
            for loss in sides.losses(clause.margin, tests).beyond(as_now).suspects:
                yield self.unpaired_loss(sides, loss)
            for loss in sides.emptied_slices(clause.margin, tests).suspects:
                yield self.moved_rows(sides, loss.subject)
            yield from map(self.appended_loss, self.appended_losses(sides.metric, clause.margin, tests))

    def _on_earlier_data(self, names: Iterable[str], clause: NoRegression, as_now: Regressions) -> Iterator[Checked]:
        data = self.facts.earlier_data.get(self.target.name)
        if data is None:
            return
        metrics = [self.facts.result.definitions[name] for name in names if name in data.after]
        comparisons = list(comparisons_of(metrics, data.after, clause.margin, data.frames))
        found = find_regressions(comparisons, self.facts.settings.regression_tests)
        found = found.beyond(as_now)
        findings = [comparison.with_interval() for comparison in (*found.worse, *found.risen)]
        findings += [f"a large loss in `{comparison.subject}` is not ruled out" for comparison in found.inconclusive]
        if findings:
            yield self.helped_by_edits(_first_few(findings))

    def _figure_to_test(self, metric: Metric) -> Figure | Checked:
        figure = self.target.figures[metric.name]
        if obstacle := self.too_few_scored(metric, reads_change=True):
            return obstacle
        if midpoints := self._midpoints(metric):
            figure = replace(figure, by={name: replace(part) for name, part in figure.by.items()})
            attach_change(figure, metric.formula, self.target.frame, midpoints, metric.by)
        elif metric.needs_baseline and not self.facts.pair:
            return self._untested(metric, "it compares with the baseline, but is no judge's choice between two")
        elif obstacle := self.missing_change(metric):
            return obstacle
        if not metric.has_change_interval:
            with_values = [definition for definition in DEFINITIONS.values() if not definition.is_by_label]
            names = [definition.name for definition in with_values if definition.change is Interval.NONE]
            which = " or ".join(f"a `{name}`" for name in names)
            return self._untested(metric, f"the change of {which} has no interval")
        change = figure.change or Change()
        if change.value is not None or (metric.is_share and change.n):
            return figure
        if any(gaps.kind is Gap.NOT_RESCORED for gaps in self.evidence(metric).gaps):
            return self._not_rescored(metric)
        if not change.n:
            return self._without_pairs(metric)
        return self._untested(metric, change.note or "it has no change")

    def _without_pairs(self, metric: Metric) -> Checked:
        """Accepting this covers only these rows or this earlier run, or it would switch the gate off for good."""
        assert self.target.partner
        message = (
            f"`no_regression` cannot test `{metric.name}`: no row is scored both here and for {self.facts.other_side}"
        )
        hint = f"check its conditions, or {_LIST_OTHERS}"
        if set(self.target.frame.keys).isdisjoint(self.target.partner.frame.keys):
            hint = "no row has a partner; give the dataset a `key` that stays the same from run to run"
            if self.target.partner.kept:
                hint = "the runs took different parts of the data; run more rows, or make a new baseline"
        elif max(self.target.frame.repeats or [1]) > max(self.target.partner.frame.repeats or [1]):
            hint = "the earlier run has fewer `repeats`; accept this once, or make a baseline with as many"
        subject = hash_of_loss(metric.name, self.target.partner.extent_of(self.target.tally.scored_keys(metric)))
        return self.blocker("untested", message, hint, metric.name, subject)

    def _not_rescored(self, metric: Metric) -> Checked:
        """Accepting this covers one earlier run only, or it would switch the gate off for good."""
        pair = self.facts.pair
        assert pair and self.target.partner
        message = f"`{metric.name}` could not be computed again on any output of {pair.label}"
        health = self.target.partner.tally.health
        reasons = [trouble.reason for name in metric.columns if name in health for trouble in health[name].unscored]
        if reasons:
            message += f": {reasons[0]}"
        hint = "compare with a run of the earlier target under today's data and scores"
        subject = hash_of_loss(metric.name, pair.before.summary.run)
        return self.blocker(Gap.NOT_RESCORED, message, hint, metric.name, subject)

    def _midpoints(self, metric: Metric) -> Frame | None:
        """A frame with a tie on every row, from which a judge's choice of a target or the baseline is measured."""
        if not metric.needs_baseline or self.facts.pair:
            return None
        frame = self.target.frame
        for name in metric.columns:
            score = self.facts.result.definitions.get(name)
            if score and score.tie is not None:
                return replace(frame, columns=frame.columns | {name: [score.tie] * len(frame.keys)})
        return None

    def _regressions(
        self, metrics: Sequence[Metric], figures: Mapping[str, Figure], clause: NoRegression
    ) -> Regressions:
        assert self.target.partner
        frames = self.target.frame, self.target.partner.frame
        comparisons = list(comparisons_of(metrics, figures, clause.margin, frames))
        return find_regressions(comparisons, self.facts.settings.regression_tests)

    def _regressions_at_worst(
        self, figures: Mapping[str, Figure], clause: NoRegression, as_now: Regressions
    ) -> Iterator[Notice]:
        """The blockers of gaps that could hide a regression. A figure with no known direction is tried both ways."""
        metrics = [self.facts.result.definitions[name] for name in figures]
        for assumed in (1, -1):
            worst = dict(figures)
            blamed = {}
            for metric in metrics:
                if metric.sign and assumed == -1:
                    continue
                evidence = self.evidence(metric)
                sign = metric.sign or assumed
                if not evidence.open_gaps:
                    continue
                if metric.is_share and len(figures[metric.name].by) <= _MOST_WORST_CASES:
                    worst[metric.name] = _worst_shares(evidence, figures[metric.name], assumed)
                    blamed[metric.name] = evidence.open_gaps
                elif evidence.worst_values(sign) is None:
                    yield from self.beyond_tolerance(evidence)
                elif harmful := evidence.harmful_gaps(sign):
                    worst[metric.name] = evidence.worst_case(sign, self._midpoints(metric))
                    blamed[metric.name] = harmful
            if not blamed:
                continue
            found = self._regressions(metrics, worst, clause).beyond(as_now)
            suspects = [*found.worse, *found.inconclusive] if assumed == 1 else found.risen
            for comparison in [*suspects, *(moved for moved in found.risen if moved.metric.is_share)]:
                for gaps in blamed.get(comparison.metric.name, ()):
                    yield gap_notice(self.facts, self.target, gaps, "blocker", AT_WORST)

    def _untested(self, metric: Metric, why: str) -> Checked:
        hint = "list the figures to test, as in `no_regression([a, b])`, and give this one a requirement of its own"
        return self.blocker("untested", f"`no_regression` cannot test `{metric.name}`: {why}", hint, metric.name)

    def _without_direction(self, comparison: Comparison) -> Checked:
        name = comparison.metric.name
        message = f"{comparison.with_interval()}, and the spec does not say whether that is better"
        hint = f"add `higher_is_better: [{name}]` or `lower_is_better: [{name}]` to the eval"
        if not comparison.metric.is_share:
            return self.blocker("no-direction", message, hint, name)
        hint = f"require a minimum or a maximum of `{comparison.subject}` to give it a direction, or {_LIST_OTHERS}"
        subject = hash_of_loss(comparison.subject, comparison.change.direction)
        return self.blocker("no-direction", message, hint, name, subject)

    def _inconclusive(self, comparison: Comparison) -> Checked:
        loss = wording.number(comparison.large_loss)
        pairs = counted(comparison.change.n, "pair")
        hint = "use more rows or, to allow a larger loss, a `margin`"
        dataset = self.facts.result.dataset
        whole = self.target.figures[comparison.metric.name].change
        if whole and 2 * whole.n < self.target.result.rows:
            hint = f"only rows that both sides scored are pairs, so score more of them, or {_LIST_OTHERS}"
        elif dataset and dataset.cluster:
            pairs += f" in {counted(len(set(self.target.frame.clusters or ())), 'cluster')}"
            hint = (
                f"rows with the same `{dataset.cluster}` count as one, so add rows with other values there; if the "
                "rows are independent, make their key the `cluster`"
            )
        message = f"{pairs} cannot rule out a loss of {loss} in `{comparison.subject}`"
        return self.blocker("inconclusive", message, hint, comparison.metric.name)


def _worst_shares(evidence: Evidence, figure: Figure, assumed: int) -> Figure:
    """A share in which each label has its own worst case. `assumed` is the sign of those that have none."""
    worst = dict(figure.by)
    for name in figure.by:
        sign = evidence.metric.sign_of(name) or assumed
        of_label = replace(evidence, slice=name)
        if of_label.worst_values(sign) is not None:
            worst[name] = of_label.worst_case(sign).by.get(name, figure.by[name])
    return replace(figure, by=worst)


def _excusing_new_figure(checked: Checked) -> Checked:
    """A new figure does not keep the others from passing."""
    if checked.rank == Rank.NOT_CHECKED:
        return replace(checked, rank=Rank.HOLDS, reason=None)
    return checked


def _worse_in_words(worse: Sequence[Comparison]) -> str:
    reason = _first_few([comparison.with_interval() for comparison in worse])
    undirected = [comparison.metric.name for comparison in worse if not comparison.metric.sign_of(comparison.slice)]
    if undirected:
        names = listing(dict.fromkeys(undirected), most=_MOST_NAMED)
        reason += f"; a fall counts as worse unless `lower_is_better` lists {names}"
    return reason


def _excused_in_words(found: Regressions) -> str | None:
    if not found.excused:
        return None
    reason = _first_few([comparison.in_words() for comparison in found.excused]) + ", which is not clearly worse"
    margins = {comparison.margin for comparison in found.excused}
    if len(margins) > 1:
        reason += " by more than its margin"
    elif margins != {0}:
        reason += f" by more than {margins.pop():.3g}"
    if found.comparisons > 1:
        reason += f", allowing for {counted(found.comparisons, 'comparison')}"
    return reason


def _first_few(phrases: Sequence[str]) -> str:
    text = ", ".join(phrases[:_MOST_NAMED])
    if len(phrases) > _MOST_NAMED:
        text += f", and {len(phrases) - _MOST_NAMED:,} more"
    return text
