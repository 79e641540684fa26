"""What checking any clause of a requirement needs: its possible results, and the blockers that all clauses share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from evaldsl.analysis.evidence import LOSSES, Evidence, keys_of
from evaldsl.analysis.facts import EvalFacts, TargetFacts
from evaldsl.analysis.regressions import Comparison
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.analysis.rules.pairing import not_compared_notice
from evaldsl.analysis.unpaired import Sides
from evaldsl.compiler.clauses import Requirement
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import UNSCORED, Notice, hash_of_loss
from evaldsl.stats.metric import Metric

AT_WORST = "and a requirement fails if such rows get the worst value"


class Rank(IntEnum):
    """The result of checking a clause. Of several clauses, the highest decides."""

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
    notices = []
    for outcome in outcomes:
        notices += [notice for notice in outcome.notices if outcome.rank == rank or not notice.blocks]
    return Checked(rank, "; ".join(reasons) or None, notices)


@dataclass(frozen=True)
class Gate:
    """One requirement, for one target."""

    facts: EvalFacts
    target: TargetFacts
    requirement: Requirement
    known: Sequence[Notice]  # the rules' notices
    excused: frozenset[str] = frozenset()  # the ids of gaps to treat as accepted

    @property
    def is_baseline(self) -> bool:
        return self.target.name == self.facts.result.baseline

    def blocked_by(self, blockers: Iterable[Notice]) -> Checked:
        """The result of a clause that has these blockers. It holds if the spec accepts them all."""
        notices = list(dict.fromkeys(map(self.facts.settled, blockers)))
        messages = [notice.message for notice in notices if notice.blocks]
        if not messages:
            return Checked(Rank.HOLDS, None, notices)
        return Checked(Rank.NOT_SHOWN, "; ".join(messages), notices)

    def blocker(
        self, code: str, message: str, hint: str | None = None, metric: str | None = None, subject: str | None = None
    ) -> Checked:
        target = self.target.name
        blocker = self.facts.notice("blocker", code, message, hint, target=target, metric=metric, subject=subject)
        return self.blocked_by([blocker])

    def evidence(self, metric: Metric) -> Evidence:
        evidence = self.facts.evidence(self.target, metric)
        if self.excused.isdisjoint(gaps.id for gaps in evidence.gaps):
            return evidence
        return replace(evidence, accepted={*evidence.accepted, *self.excused})

    def blocked_by_gaps(self, blockers_of: Callable[[Self], Iterable[Notice]]) -> Checked:
        """Blame only the gaps that matter, so that nobody accepts a flaky row along with forty deleted ones."""
        blockers = list(blockers_of(self))
        blamed = dict.fromkeys(blocker.id for blocker in blockers)
        for gap_id in list(blamed):
            others = frozenset(blamed) - {gap_id}
            if others and not list(blockers_of(replace(self, excused=others))):
                del blamed[gap_id]
        return self.blocked_by(blocker for blocker in blockers if blocker.id in blamed)

    def helped_by_edits(self, finding: str) -> Checked:
        """The result of a clause that holds, but would not on the earlier run's data. `finding` says why not."""
        assert self.target.partner
        message = f"a requirement holds only on the edited data; on the data of {self.facts.other_side}, {finding}"
        hint = "check the edits to expected values, slices and clusters, and the rows that were added"
        subject = hash_of_loss(self.facts.name, self.target.partner.run)
        return self.blocker("data-edited", message, hint, subject=subject)

    def unpaired_loss(self, sides: Sides, loss: Comparison) -> Checked:
        assert self.target.partner
        message = (
            f"with the results that only `{self.target.name}` or only {self.facts.other_side} counts in it, "
            f"{loss.with_interval()}"
        )
        hint = "check those results, which its change leaves out; a condition, a slice or more `repeats` can cause them"
        subject = hash_of_loss(self.facts.name, loss.subject, self.target.partner.extent_of(sides.unpaired_keys))
        return self.blocker("unpaired-loss", message, hint, loss.metric.name, subject)

    def appended_losses(self, metric: Metric, margin: float | None, tests: int) -> list[Comparison]:
        """The losses on rows that were appended, as they are or else with their gaps at the worst value."""
        appended = self.facts.appended.get(self.target.name)
        if appended is None:
            return []
        losses = appended.losses(metric, self.target.frame, margin, tests)
        if not losses and (frame := self.evidence(metric).frame_at_worst(metric.sign or 1, appended.new)):
            return appended.losses(metric, frame, margin, tests)
        return losses

    def appended_loss(self, loss: Comparison) -> Checked:
        assert self.target.partner
        message = (
            f"the only new outputs since {self.facts.other_side} are those of added rows, and on those rows "
            f"{loss.with_interval()}"
        )
        hint = "either the system is worse or those rows are harder; to find out, record new outputs for the other rows"
        subject = hash_of_loss(self.facts.name, self.target.partner.run)
        return self.blocker("appended-loss", message, hint, loss.metric.name, subject)

    def moved_rows(self, sides: Sides, figure: str) -> Checked:
        assert self.target.partner
        message = f"`{figure}` passes only because rows are in other slices than for {self.facts.other_side}"
        hint = "the output decides each row's slice; check those rows, or slice by a column of the data"
        subject = hash_of_loss(self.facts.name, figure, self.target.partner.extent_of(sides.unpaired_keys))
        return self.blocker("rows-moved", message, hint, sides.metric.name, subject)

    def beyond_tolerance(self, evidence: Evidence) -> list[Notice]:
        """The blockers of a figure that has no worst value, if it has more gaps than `tolerate` allows."""
        rows = self.target.result.rows
        counted_gaps = []
        for gaps in evidence.open_gaps:
            is_small_loss = gaps.kind in LOSSES and evidence.lost.are_few(gaps)
            if not is_small_loss and gaps.kind is not Gap.MISSING_VALUE:
                counted_gaps.append(gaps)
        if len(keys_of(counted_gaps)) <= self.facts.result.tolerate * rows + 1e-9:
            # `tolerate` is a share of all rows, which may be more than all of the labelled ones.
            of_labels = [gaps for gaps in counted_gaps if gaps.kind in (Gap.DISPUTED, Gap.UNLABELLED)]
            effect = f"which may change `{evidence.metric.name}` by any amount"
            return [gap_notice(self.facts, self.target, gaps, "blocker", effect) for gaps in of_labels]
        effect = f"more than `tolerate` allows for `{evidence.metric.name}`, which has no worst value"
        return [gap_notice(self.facts, self.target, gaps, "blocker", effect) for gaps in counted_gaps]

    def too_few_scored(self, metric: Metric, reads_change: bool) -> Checked | None:
        """The result where too many rows are unscored, of this target or of the baseline."""
        if reason := self.target.incomplete.get(metric.name):
            return self._unscored(self.target.name, reason)
        baseline = self.facts.result.baseline
        if not (reads_change and baseline) or self.facts.pair:
            return None
        if reason := self.facts.targets[baseline].incomplete.get(metric.name):
            return self._unscored(baseline, f"in the baseline, {reason}")
        return None

    def _unscored(self, target: str, reason: str) -> Checked:
        """A rule has already given the blockers."""
        blockers = [notice for notice in self.known if notice.code == UNSCORED and notice.target == target]
        return Checked(Rank.UNSCORED, reason, blockers)

    def missing_change(self, metric: Metric) -> Checked | None:
        """The result where a figure has no change to test."""
        change = self.target.figures[metric.name].change
        reason = self.target.result.uncompared.get(metric.name)
        if self.facts.was_left_out(self.target) and not self.facts.settings.is_baseline:
            message = f"`{self.requirement.text}` cannot be checked: {reason}, because its flags left that out"
            return self.blocker("no-baseline", message, "compare with a run of all that this run has")
        if self.facts.is_new(self.target, metric) and (change is None or change.n == 0):
            return self._new_figure(metric, reason or f"the earlier outputs have no `{metric.name}`")
        if change:
            return None
        if reason and self.facts.pair and self.facts.name in self.facts.pair.evals:
            return self.blocked_by([not_compared_notice(self.facts, "blocker", self.target.name, metric.name, reason)])
        return self.without_comparison(reason or "there is nothing to compare with")

    def _new_figure(self, metric: Metric, reason: str) -> Checked:
        if not self.facts.settings.is_strict or self.facts.settings.is_baseline:
            return Checked(Rank.NOT_CHECKED, reason)
        message = f"the earlier run has no `{metric.name}` for `{self.target.name}`, so there is no change to test"
        checked = self.blocker("new-figure", message, "without `--strict`, this is only a note", metric.name)
        if checked.rank == Rank.NOT_SHOWN:
            return checked
        return replace(checked, rank=Rank.NOT_CHECKED, reason=reason)

    def without_comparison(self, reason: str) -> Checked:
        """The result where there is nothing to compare with. That is no news for a baseline, if another is checked."""
        others = [name for name in self.facts.targets if name != self.target.name]
        if self.is_baseline and any(map(self.requirement.covers, others)):
            return Checked(Rank.NOT_APPLICABLE, reason)
        if self.facts.settings.is_baseline:
            return Checked(Rank.NOT_CHECKED, "this run is a baseline, with nothing to compare with")
        hint = (
            "name an earlier run with `--against` or, if this run is the one to compare others with, add `--baseline`"
        )
        return self.blocker("no-baseline", f"`{self.requirement.text}` cannot be checked: {reason}", hint)
