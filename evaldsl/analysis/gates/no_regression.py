"""Checking `no_regression`. Its statistical tests are in `summary/regressions.py`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evaldsl.analysis import wording
from evaldsl.analysis.gates.gate import AT_WORST, Checked, Gate, Rank, combined
from evaldsl.analysis.regressions import Comparison, Regressions, comparisons_of, find_regressions
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.compiler.clauses import NoRegression
from evaldsl.core.errors import counted, listing
from evaldsl.records.notices import Notice
from evaldsl.stats import attach_change
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Frame
from evaldsl.stats.metric import Metric

_MOST_NAMED = 3


class NoRegressionGate(Gate):
    def check(self, clause: NoRegression) -> Checked:
        result = self.facts.result
        if self.target not in self.facts.partners:
            lacks = (self.lack_of_change(metric) for metric in clause.tested(result.definitions.values()))
            return combined([lack for lack in lacks if lack])
        outcomes, figures = [], {}
        for metric in clause.tested(result.definitions.values()):
            if metric.needs_baseline and self.target == result.baseline:
                continue
            figure = self._figure_to_test(metric)
            if isinstance(figure, Figure):
                figures[metric.name] = figure
            else:
                outcomes.append(figure)
        if not figures:
            return combined(outcomes or [self.without_comparison("the baseline has no figure to test")])
        # A new figure does not keep the others from passing.
        outcomes = [
            replace(each, rank=Rank.HOLDS, reason=None) if each.rank == Rank.NOT_CHECKED else each for each in outcomes
        ]
        found = self._regressions([result.definitions[name] for name in figures], figures, clause)
        if found.worse:
            return combined([*outcomes, Checked(Rank.FAILS, _worse_in_words(found.worse))])
        outcomes.append(Checked(Rank.HOLDS, _excused_in_words(found)))
        outcomes += map(self._without_direction, found.risen)
        outcomes += map(self._inconclusive, found.inconclusive)
        outcomes.append(self.blocked_by_gaps(lambda gate: gate._regressions_at_worst(figures, clause, found)))
        return combined(outcomes)

    def _figure_to_test(self, metric: Metric) -> Figure | Checked:
        figure = self.figures[metric.name]
        if obstacle := self.lack_of_rows(metric, reads_change=True):
            return obstacle
        if midpoints := self._midpoints(metric):
            figure = replace(figure, by={name: replace(part) for name, part in figure.by.items()})
            attach_change(figure, metric.formula, self.facts.tallies[self.target].frame, midpoints, metric.by)
        elif metric.needs_baseline and not self.facts.pair:
            return self._untested(metric, "it compares with the baseline, but is no judge's choice between two")
        elif obstacle := self.lack_of_change(metric):
            return obstacle
        if not metric.has_change_interval:
            return self._untested(metric, "the change of a `min` or a `max` has no interval")
        if not figure.change or figure.change.value is None:
            return self._untested(metric, (figure.change and figure.change.note) or "it has no change")
        return figure

    def _midpoints(self, metric: Metric) -> Frame | None:
        """A judge's choice between a target and the baseline is measured from a tie on every row."""
        if not metric.needs_baseline or self.facts.pair:
            return None
        frame, definitions = self.facts.tallies[self.target].frame, self.facts.result.definitions
        columns = dict(frame.columns)
        for name in metric.columns:
            if name in definitions and (tie := definitions[name].tie) is not None:
                columns[name] = [tie] * len(frame.keys)
                return replace(frame, columns=columns)
        return None

    def _regressions(
        self, metrics: Sequence[Metric], figures: Mapping[str, Figure], clause: NoRegression
    ) -> Regressions:
        frames = self.facts.tallies[self.target].frame, self.facts.partners[self.target].tally.frame
        comparisons = list(comparisons_of(metrics, figures, clause.margin, frames))
        return find_regressions(comparisons, self.facts.settings.regression_tests)

    def _regressions_at_worst(
        self, figures: Mapping[str, Figure], clause: NoRegression, as_now: Regressions
    ) -> Iterator[Notice]:
        """A figure with no known direction is tried with its gaps at each end."""
        metrics = [self.facts.result.definitions[name] for name in figures]
        unsettled = {comparison.subject for comparison in (*as_now.inconclusive, *as_now.risen)}
        for assumed in (1, -1):
            worst, blamed = dict(figures), {}
            for metric in (each for each in metrics if assumed == 1 or not each.sign):
                evidence, sign = self.evidence(metric), metric.sign or assumed
                if not evidence.open_gaps:
                    continue
                if evidence.worst_values(sign) is None:
                    yield from self.beyond_tolerance(evidence)
                elif harmful := evidence.harmful_gaps(sign):
                    worst[metric.name], blamed[metric.name] = (
                        evidence.worst_case(sign, self._midpoints(metric)),
                        harmful,
                    )
            if not blamed:
                continue
            found = self._regressions(metrics, worst, clause)
            suspects = [*found.worse, *found.inconclusive] if assumed == 1 else found.risen
            for comparison in suspects:
                if comparison.subject not in unsettled:
                    for gaps in blamed.get(comparison.metric.name, ()):
                        yield gap_notice(self.facts, self.target, gaps, "blocker", AT_WORST)

    def _untested(self, metric: Metric, why: str) -> Checked:
        hint = "list the figures to test, as in `no_regression([a, b])`, and give this one a requirement of its own"
        return self.blocker("untested", f"`no_regression` cannot test `{metric.name}`: {why}", hint, metric.name)

    def _without_direction(self, comparison: Comparison) -> Checked:
        name = comparison.metric.name
        message = f"{comparison.with_interval()}, and the spec does not say whether that is better"
        hint = f"add `higher_is_better: [{name}]` or `lower_is_better: [{name}]` to the eval"
        return self.blocker("no-direction", message, hint, name)

    def _inconclusive(self, comparison: Comparison) -> Checked:
        loss = wording.number(comparison.large_loss)
        message = f"{counted(comparison.change.n, 'pair')} cannot rule out a loss of {loss} in `{comparison.subject}`"
        hint = "use more rows or, to allow a larger loss, a `margin`"
        return self.blocker("inconclusive", message, hint, comparison.metric.name)


def _worse_in_words(worse: Sequence[Comparison]) -> str:
    reason = _first_few([comparison.with_interval() for comparison in worse])
    if undirected := [comparison.metric.name for comparison in worse if not comparison.metric.sign]:
        names = listing(dict.fromkeys(undirected), most=_MOST_NAMED)
        reason += f"; a fall counts as worse unless `lower_is_better` lists {names}"
    return reason


def _excused_in_words(found: Regressions) -> str | None:
    if not found.excused:
        return None
    reason = _first_few([comparison.in_words() for comparison in found.excused]) + ", which is not clearly worse"
    margins = {comparison.margin for comparison in found.excused}
    if margins != {0}:
        reason += f" by more than {margins.pop():.3g}" if len(margins) == 1 else " by more than its margin"
    if found.comparisons > 1:
        reason += f", allowing for {counted(found.comparisons, 'comparison')}"
    return reason


def _first_few(phrases: Sequence[str]) -> str:
    text = ", ".join(phrases[:_MOST_NAMED])
    return f"{text}, and {len(phrases) - _MOST_NAMED:,} more" if len(phrases) > _MOST_NAMED else text
