"""Checking requirements against a target's figures, and saying why one does not hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from evaldsl.compiler.clauses import Clause, NoRegression, Reference, Requirement
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.errors import counted, listing, suggest
from evaldsl.results import wording
from evaldsl.results.regressions import find_regressions
from evaldsl.results.summary import EvalResult, RequirementResult
from evaldsl.results.tally import Tally
from evaldsl.stats.comparison import disagreement
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.frames import slice_named
from evaldsl.stats.metric import Metric

_COUNTS = ("n", "skipped", "unscored")
_P_VALUES = ("p", "p_adjusted")


class _Rank(IntEnum):
    """Of several clauses, the highest decides."""

    HOLDS = 0
    NOT_APPLICABLE = 1
    NOT_CHECKED = 2
    FAILS = 3
    UNDEFINED = 4


@dataclass(frozen=True)
class _Outcome:
    rank: _Rank
    reason: str | None = None


def _assumed_better(metrics: list[Metric], figures: Mapping[str, Figure]) -> str | None:
    """A clear rise passes `no_regression`, though the spec may not say that higher is better."""
    changes = {it.name: figures[it.name].change for it in metrics if it.better is None}
    names = [name for name, change in changes.items() if change and change.direction == "higher"]
    said = f"{listing(names, most=3)} rose, which counts as better unless listed in `lower_is_better`"
    return said if names else None


def too_many_unscored(name: str, scored: int, unscored: int, tolerate: float) -> str | None:
    """Why a figure cannot be relied on. The rows are counted as they are beside the figure."""
    if unscored <= tolerate * (scored + unscored) + 1e-9:
        return None
    said = f"`{name}` has {scored:,} of {scored + unscored:,} scored"
    return f"{said}, fewer than `tolerate` allows" if tolerate else said


@dataclass(frozen=True)
class Gate:
    result: EvalResult
    target: str
    requirement: Requirement
    incomplete_reasons: Mapping[str, str]  # by metric
    other: Tally | None  # what the target's changes are measured from

    def check(self) -> tuple[RequirementResult, bool]:
        """The result, and whether it leaves the run incomplete."""
        outcomes = [
            self._no_regression(clause) if isinstance(clause, NoRegression) else self._clause(clause)
            for clause in self.requirement.clauses
        ]
        rank = max(outcome.rank for outcome in outcomes)
        reasons = dict.fromkeys(it.reason for it in outcomes if it.rank == rank and it.reason)
        result = RequirementResult(
            text=self.requirement.text,
            target=self.target,
            passed={_Rank.HOLDS: True, _Rank.FAILS: False}.get(rank),
            reason="; ".join(reasons) or None,
            applies=rank != _Rank.NOT_APPLICABLE,
        )
        return result, rank == _Rank.UNDEFINED

    def _clause(self, clause: Clause) -> _Outcome:
        found = {text: self._part(text, reference) for text, reference in clause.references.items()}
        if obstacles := [it for it in found.values() if isinstance(it, _Outcome)]:
            return max(obstacles, key=lambda outcome: outcome.rank)
        parts = {text: it for text, it in found.items() if not isinstance(it, _Outcome)}
        values = _steadied(clause, {text: getattr(it, clause.references[text].part) for text, it in parts.items()})
        passed = clause.test(Scope({}, values))
        if not isinstance(passed, bool):
            return _Outcome(_Rank.UNDEFINED, getattr(passed, "reason", "it is undefined"))
        if passed:
            return _Outcome(_Rank.HOLDS, _unlike_finding(clause, parts))
        said = self._shortfall(clause, values) + _cause(clause, parts, values)
        return _Outcome(_Rank.FAILS, "; ".join(filter(None, [said, _unlike_finding(clause, parts)])))

    def _no_regression(self, clause: NoRegression) -> _Outcome:
        definitions, figures = self.result.definitions, self.result.targets[self.target].metrics
        metrics = [definitions[name] for name in clause.metrics] or list(definitions.values())
        # A score that is itself a comparison with the baseline has no change from it.
        untested = [
            it.name
            for it in metrics
            if not it.has_change_interval or (it.needs_baseline and not (figures[it.name].change or clause.metrics))
        ]
        metrics = [it for it in metrics if it.name not in untested]
        found = [self._part(f"{it.name}.change", Reference(it.name, change=True)) for it in metrics]
        obstacles = [it for it in found if isinstance(it, _Outcome)]
        if not metrics:
            obstacles.append(self._without_comparison("no figure has a change that can be tested"))
        targets = sum(
            self.requirement.covers(name) and any(figure.change for figure in part.metrics.values())
            for name, part in self.result.targets.items()
        )
        tested = [metric for metric, part in zip(metrics, found, strict=True) if isinstance(part, Change)]
        regressions = find_regressions(tested, figures, clause.margin, targets)
        if regressions.clear:
            obstacles.append(_Outcome(_Rank.FAILS, regressions.in_words()))
        elif regressions.untestable:
            obstacles.append(_Outcome(_Rank.NOT_CHECKED, regressions.in_words()))
        left_out = f"{listing(untested)} cannot be tested in this way" if untested else None
        holds = _Outcome(
            _Rank.HOLDS,
            "; ".join(filter(None, [regressions.in_words(), left_out, _assumed_better(tested, figures)])) or None,
        )
        return max([holds, *obstacles], key=lambda outcome: outcome.rank)

    def _part(self, text: str, reference: Reference) -> Figure | Change | _Outcome:
        name, own = reference.metric, self.result.targets[self.target]
        is_baseline = self.target == self.result.baseline
        if is_baseline and self.result.definitions[name].needs_baseline:
            return self._without_comparison(f"the baseline has no value for `{name}`")
        whole = figure = own.metrics[name]
        if reference.change and whole.change is None:
            if name in own.uncompared:
                return _Outcome(_Rank.NOT_CHECKED, own.uncompared[name])
            return self._without_comparison("there is nothing to compare with")
        if reference.slice is not None:
            if (part_of_whole := slice_named(whole.by, reference.slice)) is None:
                hint = suggest(reference.slice, whole.by, "slices") or "it has no slices"
                return _Outcome(_Rank.UNDEFINED, f"`{name}` has no slice `{reference.slice}`; {hint}")
            figure = part_of_whole
        if reference.part not in _COUNTS and (reason := self._incomplete_reason(reference, figure)):
            return _Outcome(_Rank.UNDEFINED, reason)
        part = (figure.change or Change()) if reference.change else figure
        if getattr(part, reference.part) is None:
            return _Outcome(_Rank.UNDEFINED, f"`{text}` is undefined" + (f": {part.note}" if part.note else ""))
        return part

    def _without_comparison(self, reason: str) -> _Outcome:
        """It is no news for a baseline, as long as some other target is checked."""
        others = [name for name in self.result.targets if name != self.target and self.requirement.covers(name)]
        for_others = self.target == self.result.baseline and others
        return _Outcome(_Rank.NOT_APPLICABLE if for_others else _Rank.NOT_CHECKED, reason)

    def _incomplete_reason(self, reference: Reference, figure: Figure) -> str | None:
        name, tolerate = reference.metric, self.result.tolerate
        reason = self.incomplete_reasons.get(name) or too_many_unscored(
            f'{name}["{reference.slice}"]', figure.n, figure.unscored, tolerate
        )
        if reason or not (reference.change and self.other):
            return reason
        theirs = too_many_unscored(name, *self.other.counts(self.result.definitions[name]), tolerate)
        return theirs and f"in the baseline or the earlier run, {theirs}"

    def _shortfall(self, clause: Clause, values: dict[str, float]) -> str:
        wholes = {
            text: it.part in _COUNTS
            or (it.part not in _P_VALUES and wording.is_whole(self.result.definitions[it.metric]))
            for text, it in clause.references.items()
        }
        said = ", ".join(f"{text} is {wording.number(value, whole=wholes[text])}" for text, value in values.items())
        left, right = _sides(clause, values)
        if left is None or right is None or left == right:
            return said
        return f"{said}, which misses the limit by {wording.number(abs(left - right), whole=all(wholes.values()))}"


def _unlike_finding(clause: Clause, parts: Mapping[str, Figure | Change]) -> str | None:
    """Why the report finds no clear change where this test, by its interval or its p, does."""
    read = (part for text, part in parts.items() if clause.references[text].part in ("low", "high", "p"))
    why = next(filter(None, (disagreement(part) for part in read if isinstance(part, Change))), None)
    return why and f"the change is not reported as clear: {why}"


def _sides(clause: Clause, values: dict[str, float]) -> list[float | None]:
    sides = [side(Scope({}, values)) for side in clause.sides] if clause.sides else [None, None]
    return [side if isinstance(side, int | float) else None for side in sides]


def _steadied(clause: Clause, values: dict[str, float]) -> dict[str, float]:
    """A mean of 0.1s may come out as 0.10000000000000002, which must not fail `<= 0.1`."""
    left, right = _sides(clause, values)
    if left is not None and left == right:
        return values
    return {text: float(f"{value:.12g}") if value != int(value) else value for text, value in values.items()}


def _cause(clause: Clause, parts: Mapping[str, Figure | Change], values: dict[str, float]) -> str:
    """Whether a worse result or too few rows is to blame: would the test hold at the estimate, or in its interval?"""

    def holds_with(moved: dict[str, float]) -> bool:
        return clause.test(Scope({}, values | moved)) is True

    def holds_at(end: str) -> bool:
        return holds_with({text: found for text, part in parts.items() if (found := getattr(part, end)) is not None})

    read = {reference.part for reference in clause.references.values()}
    if read & set(_COUNTS):
        return ": too few rows" if read == {"n"} and holds_with(dict.fromkeys(values, 10**12)) else ""
    if read & set(_P_VALUES):
        if not holds_with({text: 0 for text, it in clause.references.items() if it.part in _P_VALUES}):
            return ": the difference is clear"
        changed = any(part.value for part in parts.values())
        return (
            ": there are too few rows to show that this difference is not due to chance"
            if changed
            else ": there is no difference"
        )
    if holds_at("value"):
        return ": the estimate itself passes, so the cause is too few rows"
    if holds_at("low") or holds_at("high"):
        rows = counted(min(part.n for part in parts.values()), "row")
        return f": the result is worse than required, though with {rows} that may be due to chance"
    return ": the result is worse than required"
