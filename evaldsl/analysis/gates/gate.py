"""What checking any clause of a requirement needs: its possible results, and the blockers that all clauses share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from evaldsl.analysis.evidence import LOSSES, Evidence
from evaldsl.analysis.facts import EvalFacts
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.analysis.rules.pairing import not_compared_notice
from evaldsl.analysis.rules.scoring import incomplete_figures
from evaldsl.compiler.clauses import Requirement
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import UNSCORED, Notice
from evaldsl.stats.figures import Figure
from evaldsl.stats.metric import Metric

_FEW_LOST = 0.02  # of the rows; so many, or one, may be lost from a figure that has no worst value
AT_WORST = "and a requirement fails if such rows get the worst value"


class Rank(IntEnum):
    """Of several clauses, the highest decides."""

    HOLDS = 0
    NOT_APPLICABLE = 1
    NOT_CHECKED = 2
    NOT_SHOWN = 3
    FAILS = 4
    UNSCORED = 5


@dataclass(frozen=True)
class Checked:
    rank: Rank
    reason: str | None = None
    notices: Sequence[Notice] = ()


def combined(outcomes: Sequence[Checked]) -> Checked:
    """The highest rank, with the reasons and blockers that have it."""
    rank = max(outcome.rank for outcome in outcomes)
    reasons = dict.fromkeys(outcome.reason for outcome in outcomes if outcome.rank == rank and outcome.reason)
    notices = [
        notice for outcome in outcomes for notice in outcome.notices if outcome.rank == rank or not notice.blocks
    ]
    return Checked(rank, "; ".join(reasons) or None, notices)


@dataclass(frozen=True)
class Gate:
    """One requirement, for one target."""

    facts: EvalFacts
    target: str
    requirement: Requirement
    incomplete: Mapping[str, str]  # by metric, why too few of its rows are scored
    known: Sequence[Notice]
    excused: frozenset[str] = frozenset()  # the ids of gaps to treat as accepted

    @property
    def figures(self) -> Mapping[str, Figure]:
        return self.facts.result.targets[self.target].metrics

    def blocked_by(self, blockers: Iterable[Notice]) -> Checked:
        """It holds if the spec accepts them all."""
        notices = list(dict.fromkeys(map(self.facts.settled, blockers)))
        messages = [notice.message for notice in notices if notice.blocks]
        return Checked(Rank.NOT_SHOWN if messages else Rank.HOLDS, "; ".join(messages) or None, notices)

    def blocker(self, code: str, message: str, hint: str | None = None, metric: str | None = None) -> Checked:
        return self.blocked_by([self.facts.notice("blocker", code, message, hint, target=self.target, metric=metric)])

    def evidence(self, metric: Metric) -> Evidence:
        evidence = self.facts.evidence(self.target, metric)
        if self.excused.isdisjoint(gaps.id for gaps in evidence.gaps):
            return evidence
        return replace(evidence, accepted={*evidence.accepted, *self.excused})

    def blocked_by_gaps(self, blockers_of: Callable[[Self], Iterable[Notice]]) -> Checked:
        """Blames only the gaps that matter, so that nobody accepts a flaky row along with forty deleted ones."""
        blockers = list(blockers_of(self))
        blamed = dict.fromkeys(blocker.id for blocker in blockers)
        for gap_id in list(blamed):
            others = frozenset(blamed) - {gap_id}
            if others and not list(blockers_of(replace(self, excused=others))):
                del blamed[gap_id]
        return self.blocked_by(blocker for blocker in blockers if blocker.id in blamed)

    def beyond_tolerance(self, evidence: Evidence) -> list[Notice]:
        """Where a figure has no worst value, its gaps must be within `tolerate`."""
        rows, counted_gaps = evidence.tally.rows, []
        for gaps in evidence.open_gaps:
            is_small_loss = gaps.kind in LOSSES and len(gaps.keys) <= max(1, _FEW_LOST * rows)
            if not is_small_loss and gaps.kind is not Gap.MISSING_VALUE:
                counted_gaps.append(gaps)
        keys = {key for gaps in counted_gaps for key in gaps.keys}
        if len(keys) <= self.facts.result.tolerate * rows + 1e-9:
            return []
        effect = f"more than `tolerate` allows for `{evidence.metric.name}`, which has no worst value"
        return [gap_notice(self.facts, self.target, gaps, "blocker", effect) for gaps in counted_gaps]

    def lack_of_rows(self, metric: Metric, reads_change: bool) -> Checked | None:
        """Too many rows are unscored, of this target or of the baseline. A rule has already given the blocker."""
        owner, reason = self.target, self.incomplete.get(metric.name)
        baseline = self.facts.result.baseline
        if reason is None and reads_change and baseline and not self.facts.pair:
            owner, reason = baseline, incomplete_figures(self.facts, baseline).get(metric.name)
            reason = reason and f"in the baseline, {reason}"
        if reason is None:
            return None
        blockers = [notice for notice in self.known if notice.code == UNSCORED and notice.target == owner]
        return Checked(Rank.UNSCORED, reason, blockers)

    def lack_of_change(self, metric: Metric) -> Checked | None:
        """Why a figure has no change to test, if it has none."""
        change = self.figures[metric.name].change
        reason = self.facts.result.targets[self.target].uncompared.get(metric.name)
        if self.facts.is_new(self.target, metric) and (change is None or change.n == 0):
            return self._new_figure(metric, reason or f"the earlier outputs have no `{metric.name}`")
        if change:
            return None
        if reason and self.facts.pair and self.target in self.facts.partners:
            blocker = not_compared_notice(self.facts, self.facts.pair, "blocker", self.target, metric.name, reason)
            return self.blocked_by([blocker])
        return self.without_comparison(reason or "there is nothing to compare with")

    def _new_figure(self, metric: Metric, reason: str) -> Checked:
        if self.facts.settings.is_strict and not self.facts.settings.is_baseline:
            message = f"the earlier run has no `{metric.name}` for `{self.target}`, so there is no change to test"
            outcome = self.blocker("new-figure", message, "without `--strict`, this is only a note", metric.name)
            return outcome if outcome.rank == Rank.NOT_SHOWN else replace(outcome, rank=Rank.NOT_CHECKED, reason=reason)
        return Checked(Rank.NOT_CHECKED, reason)

    def without_comparison(self, reason: str) -> Checked:
        """It is no news for a baseline, as long as some other target is checked."""
        result = self.facts.result
        others = [name for name in result.targets if name != self.target and self.requirement.covers(name)]
        if self.target == result.baseline and others:
            return Checked(Rank.NOT_APPLICABLE, reason)
        if self.facts.settings.is_baseline:
            return Checked(Rank.NOT_CHECKED, "this run is a baseline, with nothing to compare with")
        hint = (
            "name an earlier run with `--against` or, if this run is the one to compare others with, add `--baseline`"
        )
        return self.blocker("no-baseline", f"`{self.requirement.text}` cannot be checked: {reason}", hint)
