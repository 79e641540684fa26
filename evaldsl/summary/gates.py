"""Checking requirements. Each must hold twice: on the figures as they are, and with every gap at its worst value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice, product
from typing import Literal

from evaldsl.compiler.clauses import Clause, NoRegression, Reference, Requirement
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.errors import counted, listing, suggest
from evaldsl.results import wording
from evaldsl.results.gaps import Gap
from evaldsl.results.notices import UNSCORED, Notice
from evaldsl.results.summary import RequirementResult, Summary
from evaldsl.stats import attach_change
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Frame
from evaldsl.stats.frames import slice_named
from evaldsl.stats.metric import Metric
from evaldsl.summary.bounds import COUNTS, cause_of, rounded, shortfall, unlike_finding
from evaldsl.summary.evidence import LOSSES, Evidence, Gaps
from evaldsl.summary.facts import EvalFacts
from evaldsl.summary.regressions import Comparison, Regressions, comparisons_of, find_regressions
from evaldsl.summary.rules.gaps import gap_notice
from evaldsl.summary.rules.scoring import incomplete_figures, too_many_unscored

_MOST_NAMED = 3
_FEW_LOST = 0.02  # of the rows; so many, or one, may be lost from a figure that has no worst value
_MOST_CASES = 64  # of gaps at one end or the other, in a comparison of several figures
_AT_WORST = "and a requirement fails if such rows get the worst value"


class _Rank(IntEnum):
    """Of several clauses, the highest decides."""

    HOLDS = 0
    NOT_APPLICABLE = 1
    NOT_CHECKED = 2
    NOT_SHOWN = 3
    FAILS = 4
    UNSCORED = 5


@dataclass(frozen=True)
class _Outcome:
    rank: _Rank
    reason: str | None = None
    notices: Sequence[Notice] = ()


def check_requirements(facts: EvalFacts, known: Sequence[Notice]) -> list[Notice]:
    """Add each requirement's results to the eval's, and give the notices that checking them leads to.

    `known` are the rules' notices, whose blockers keep a requirement from passing.
    """
    notices: list[Notice] = []
    requirements = facts.plan.eval.requirements
    for target in facts.tallies:
        incomplete = incomplete_figures(facts, target)
        for requirement in (each for each in requirements if each.covers(target)):
            outcome = _Gate(facts, target, requirement, incomplete, known).check()
            facts.result.requirements.append(_result(requirement, target, outcome))
            notices += outcome.notices
    for requirement in requirements:
        for target in (name for name in requirement.targets if name not in facts.tallies):
            outcome = _Outcome(_Rank.NOT_CHECKED, f"`{target}` was not run")
            if facts.settings.is_strict:
                blocker = facts.notice(
                    "blocker", "not-run", f"`{target}` has a requirement, but was not run", subject=target
                )
                outcome = _Outcome(_Rank.NOT_SHOWN, outcome.reason, [blocker])
            facts.result.requirements.append(_result(requirement, target, outcome))
            notices += outcome.notices
    return notices


def status_of(summary: Summary) -> Literal["passed", "failed", "incomplete"]:
    """Of a run that has ended. A requirement that fails says more than another that is not shown."""
    if not summary.has_all_results:
        return "incomplete"
    if any(checked.passed is False for checked in summary.requirements):
        return "failed"
    return "incomplete" if any(notice.blocks for notice in summary.notices) else "passed"


def _result(requirement: Requirement, target: str, outcome: _Outcome) -> RequirementResult:
    return RequirementResult(
        text=requirement.text,
        target=target,
        passed={_Rank.HOLDS: True, _Rank.FAILS: False}.get(outcome.rank),
        reason=outcome.reason,
        applies=outcome.rank != _Rank.NOT_APPLICABLE,
        compares=requirement.compares,
        blockers=list(dict.fromkeys(notice.id for notice in outcome.notices if notice.blocks)),
    )


def _combined(outcomes: Sequence[_Outcome]) -> _Outcome:
    """The highest rank, with the reasons and blockers that have it."""
    rank = max(outcome.rank for outcome in outcomes)
    reasons = dict.fromkeys(outcome.reason for outcome in outcomes if outcome.rank == rank and outcome.reason)
    notices = [
        notice for outcome in outcomes for notice in outcome.notices if outcome.rank == rank or not notice.blocks
    ]
    return _Outcome(rank, "; ".join(reasons) or None, notices)


@dataclass(frozen=True)
class _Gate:
    """One requirement, for one target."""

    facts: EvalFacts
    target: str
    requirement: Requirement
    incomplete: Mapping[str, str]  # by metric, why too few of its rows are scored
    known: Sequence[Notice]

    def check(self) -> _Outcome:
        outcomes = []
        for clause in self.requirement.clauses:
            outcomes.append(self._no_regression(clause) if isinstance(clause, NoRegression) else self._clause(clause))
        if _combined(outcomes).rank != _Rank.NOT_APPLICABLE:
            names = self.requirement.figures(self.facts.result.definitions.values())
            blockers = [notice for notice in self.known if notice.blocks and notice.code != UNSCORED]
            outcomes.append(self._blocked_by(notice for notice in blockers if notice.covers(self.target, names)))
        return _combined(outcomes)

    @property
    def _figures(self) -> Mapping[str, Figure]:
        return self.facts.result.targets[self.target].metrics

    def _blocked_by(self, blockers: Iterable[Notice]) -> _Outcome:
        """It holds if the spec accepts them all."""
        notices = list(dict.fromkeys(map(self.facts.settled, blockers)))
        messages = [notice.message for notice in notices if notice.blocks]
        return _Outcome(_Rank.NOT_SHOWN if messages else _Rank.HOLDS, "; ".join(messages) or None, notices)

    def _blocker(self, code: str, message: str, hint: str | None = None, metric: str | None = None) -> _Outcome:
        return self._blocked_by([self.facts.notice("blocker", code, message, hint, target=self.target, metric=metric)])

    # A comparison, such as `accuracy.low >= 0.8`

    def _clause(self, clause: Clause) -> _Outcome:
        found = {text: self._part(text, reference) for text, reference in clause.references.items()}
        if obstacles := [part for part in found.values() if isinstance(part, _Outcome)]:
            return _combined(obstacles)
        parts = {text: part for text, part in found.items() if not isinstance(part, _Outcome)}
        values = rounded(clause, {text: getattr(part, clause.references[text].part) for text, part in parts.items()})
        passed = clause.test(Scope({}, values))
        if not isinstance(passed, bool):
            return self._blocker("undefined", getattr(passed, "reason", f"`{self.requirement.text}` is undefined"))
        if passed:
            return _combined(
                [_Outcome(_Rank.HOLDS, unlike_finding(clause, parts)), self._clause_at_worst(clause, values)]
            )
        reason = shortfall(clause, values, self.facts.result.definitions) + cause_of(clause, parts, values)
        return _Outcome(_Rank.FAILS, "; ".join(filter(None, [reason, unlike_finding(clause, parts)])))

    def _part(self, text: str, reference: Reference) -> Figure | Change | _Outcome:
        """What a reference reads, or why it cannot be read."""
        metric = self.facts.result.definitions[reference.metric]
        if metric.needs_baseline and self.target == self.facts.result.baseline:
            return self._without_comparison(f"the baseline has no value for `{metric.name}`")
        if reference.change and (obstacle := self._lack_of_change(metric)):
            return obstacle
        whole = self._figures[metric.name]
        figure = whole if reference.slice is None else slice_named(whole.by, reference.slice)
        if reference.part not in COUNTS and (obstacle := self._lack_of_rows(metric, reference.change)):
            return obstacle
        if figure is None:
            hint = suggest(reference.slice or "", whole.by, "slices") or "it has no slices"
            return self._blocker(
                "undefined", f"`{metric.name}` has no slice `{reference.slice}`; {hint}", None, metric.name
            )
        subject = f'{metric.name}["{reference.slice}"]'
        if reference.part not in COUNTS and (
            reason := too_many_unscored(subject, figure.n, figure.unscored, self.facts.result.tolerate)
        ):
            return self._blocker("undefined", reason, None, metric.name)
        part = (figure.change or Change()) if reference.change else figure
        if getattr(part, reference.part) is None:
            message = f"`{text}` is undefined: {part.note}" if part.note else f"`{text}` is undefined"
            return self._blocker("undefined", message, None, metric.name)
        return part

    def _clause_at_worst(self, clause: Clause, values: dict[str, float]) -> _Outcome:
        blockers: list[Notice] = []
        cases: dict[str, list[float | None]] = {}  # by reference, what it may be
        blamed: list[Gaps] = []
        for text, reference in clause.references.items():
            metric = self.facts.result.definitions[reference.metric]
            evidence = self.facts.evidence(self.target, metric)
            if reference.part in COUNTS or not evidence.open_gaps:
                continue
            # Where the test does not show which end it fears, both are tried.
            wanted = clause.sign or (metric.sign if reference.change else 0)
            for sign in [wanted] if wanted else [1, -1]:
                if evidence.worst_values(sign) is None:
                    blockers += self._beyond_tolerance(evidence)
                elif harmful := evidence.harmful_gaps(sign):
                    cases.setdefault(text, []).append(_value_of(reference, evidence.worst_case(sign)))
                    blamed += harmful
        for case in islice(product(*cases.values()), _MOST_CASES) if cases else ():
            moved = {text: value for text, value in zip(cases, case, strict=True) if value is not None}
            if len(moved) < len(case) or clause.test(Scope({}, rounded(clause, values | moved))) is not True:
                blockers += [gap_notice(self.facts, self.target, gaps, "blocker", _AT_WORST) for gaps in blamed]
                break
        return self._blocked_by(blockers)

    # What both kinds of clause need

    def _beyond_tolerance(self, evidence: Evidence) -> list[Notice]:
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

    def _lack_of_rows(self, metric: Metric, reads_change: bool) -> _Outcome | None:
        """Too many rows are unscored, of this target or of the baseline. A rule has already given the blocker."""
        owner, reason = self.target, self.incomplete.get(metric.name)
        baseline = self.facts.result.baseline
        if reason is None and reads_change and baseline and not self.facts.pair:
            owner, reason = baseline, incomplete_figures(self.facts, baseline).get(metric.name)
            reason = reason and f"in the baseline, {reason}"
        if reason is None:
            return None
        blockers = [notice for notice in self.known if notice.code == UNSCORED and notice.target == owner]
        return _Outcome(_Rank.UNSCORED, reason, blockers)

    def _lack_of_change(self, metric: Metric) -> _Outcome | None:
        """Why a figure has no change to test, if it has none."""
        change = self._figures[metric.name].change
        reason = self.facts.result.targets[self.target].uncompared.get(metric.name)
        if self.facts.is_new(self.target, metric) and (change is None or change.n == 0):
            return self._new_figure(metric, reason or f"the earlier outputs have no `{metric.name}`")
        if change:
            return None
        if reason and self.facts.pair and self.target in self.facts.partners:
            message = f"`{metric.name}` is not compared with {self.facts.pair.label}: {reason}"
            return self._blocker("not-compared", message, None, metric.name)
        return self._without_comparison(reason or "there is nothing to compare with")

    def _new_figure(self, metric: Metric, reason: str) -> _Outcome:
        if self.facts.settings.is_strict and not self.facts.settings.is_baseline:
            message = f"`{metric.name}` is new, so it has no change to test"
            outcome = self._blocker("new-figure", message, "without `--strict`, this is only a note", metric.name)
            return (
                outcome if outcome.rank == _Rank.NOT_SHOWN else replace(outcome, rank=_Rank.NOT_CHECKED, reason=reason)
            )
        return _Outcome(_Rank.NOT_CHECKED, reason)

    def _without_comparison(self, reason: str) -> _Outcome:
        """It is no news for a baseline, as long as some other target is checked."""
        result = self.facts.result
        others = [name for name in result.targets if name != self.target and self.requirement.covers(name)]
        if self.target == result.baseline and others:
            return _Outcome(_Rank.NOT_APPLICABLE, reason)
        if self.facts.settings.is_baseline:
            return _Outcome(_Rank.NOT_CHECKED, "this run is a baseline, with nothing to compare with")
        hint = (
            "name an earlier run with `--against` or, if this run is the one to compare others with, add `--baseline`"
        )
        return self._blocker("no-baseline", f"`{self.requirement.text}` cannot be checked: {reason}", hint)

    # `no_regression`

    def _no_regression(self, clause: NoRegression) -> _Outcome:
        result = self.facts.result
        if self.target not in self.facts.partners:
            lacks = (self._lack_of_change(metric) for metric in clause.tested(result.definitions.values()))
            return _combined([lack for lack in lacks if lack])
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
            return _combined(outcomes or [self._without_comparison("the baseline has no figure to test")])
        # A new figure does not keep the others from passing.
        outcomes = [
            replace(each, rank=_Rank.HOLDS, reason=None) if each.rank == _Rank.NOT_CHECKED else each
            for each in outcomes
        ]
        found = self._regressions([result.definitions[name] for name in figures], figures, clause)
        if found.worse:
            return _combined([*outcomes, _Outcome(_Rank.FAILS, _worse_in_words(found.worse))])
        outcomes.append(_Outcome(_Rank.HOLDS, _excused_in_words(found)))
        outcomes += map(self._without_direction, found.risen)
        outcomes += map(self._inconclusive, found.inconclusive)
        outcomes.append(self._blocked_by(self._regressions_at_worst(figures, clause, found)))
        return _combined(outcomes)

    def _figure_to_test(self, metric: Metric) -> Figure | _Outcome:
        figure = self._figures[metric.name]
        if obstacle := self._lack_of_rows(metric, reads_change=True):
            return obstacle
        if midpoints := self._midpoints(metric):
            figure = replace(figure, by={name: replace(part) for name, part in figure.by.items()})
            attach_change(figure, metric.formula, self.facts.tallies[self.target].frame, midpoints, metric.by)
        elif metric.needs_baseline and not self.facts.pair:
            return self._untested(metric, "it compares with the baseline, but is no judge's choice between two")
        elif obstacle := self._lack_of_change(metric):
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
                evidence, sign = self.facts.evidence(self.target, metric), metric.sign or assumed
                if not evidence.open_gaps:
                    continue
                if evidence.worst_values(sign) is None:
                    yield from self._beyond_tolerance(evidence)
                elif harmful := evidence.harmful_gaps(sign):
                    worst[metric.name], blamed[metric.name] = (
                        evidence.worst_case(sign, self._midpoints(metric)),
                        harmful,
                    )
            if not blamed:
                continue
            found = self._regressions(metrics, worst, clause)
            for comparison in [*found.worse, *found.inconclusive] if assumed == 1 else found.risen:
                if comparison.subject not in unsettled:
                    for gaps in blamed.get(comparison.metric.name, ()):
                        yield gap_notice(self.facts, self.target, gaps, "blocker", _AT_WORST)

    def _untested(self, metric: Metric, why: str) -> _Outcome:
        hint = "list the figures to test, as in `no_regression([a, b])`, and give this one a requirement of its own"
        return self._blocker("untested", f"`no_regression` cannot test `{metric.name}`: {why}", hint, metric.name)

    def _without_direction(self, comparison: Comparison) -> _Outcome:
        name = comparison.metric.name
        message = f"{comparison.with_interval()}, and the spec does not say whether that is better"
        hint = f"add `higher_is_better: [{name}]` or `lower_is_better: [{name}]` to the eval"
        return self._blocker("no-direction", message, hint, name)

    def _inconclusive(self, comparison: Comparison) -> _Outcome:
        loss = wording.number(comparison.large_loss)
        message = f"{counted(comparison.change.n, 'pair')} cannot rule out a loss of {loss} in `{comparison.subject}`"
        hint = "use more rows or, to allow a larger loss, a `margin`"
        return self._blocker("inconclusive", message, hint, comparison.metric.name)


def _value_of(reference: Reference, whole: Figure) -> float | None:
    figure = whole if reference.slice is None else slice_named(whole.by, reference.slice)
    part = figure and (figure.change if reference.change else figure)
    value: float | None = getattr(part, reference.part, None)
    return value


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
