"""Checking requirements against a target's figures, and saying why one does not hold."""

from collections.abc import Mapping
from dataclasses import dataclass

from evaldsl.compiler.scope import Scope
from evaldsl.compiler.spec import Clause, Reference, Requirement
from evaldsl.errors import suggest
from evaldsl.results import wording
from evaldsl.results.summary import EvalResult, RequirementResult
from evaldsl.stats.figures import Change, Figure

_COUNTS = ("n", "skipped", "unscored")


@dataclass(frozen=True, slots=True)
class _Outcome:
    rank: int  # of several clauses, the highest decides
    reason: str | None = None


_HOLDS, _NOT_CHECKED, _FAILS, _UNDEFINED = range(4)


@dataclass(frozen=True, slots=True)
class Gate:
    result: EvalResult
    target: str
    untrusted: Mapping[tuple[str, bool], str]  # why a metric, or its change, cannot be relied on

    def check(self, requirement: Requirement) -> tuple[RequirementResult, bool]:
        """The result, and whether it leaves the run incomplete."""
        outcomes = [self._clause(clause) for clause in requirement.clauses]
        worst = max(outcomes, key=lambda outcome: outcome.rank)
        passed = {_HOLDS: True, _FAILS: False}.get(worst.rank)
        result = RequirementResult(text=requirement.text, target=self.target, passed=passed, reason=worst.reason)
        return result, worst.rank == _UNDEFINED

    def _clause(self, clause: Clause) -> _Outcome:
        parts = {}
        for text, reference in clause.references.items():
            if isinstance(part := self._part(text, reference), _Outcome):
                return part
            parts[text] = part
        values = {text: getattr(part, clause.references[text].part) for text, part in parts.items()}
        passed = clause.test(Scope({}, values))
        if not isinstance(passed, bool):
            return _Outcome(_UNDEFINED, getattr(passed, "reason", "it is undefined"))
        return (
            _Outcome(_HOLDS) if passed else _Outcome(_FAILS, _shortfall(clause, values) + _cause(clause, parts, values))
        )

    def _part(self, text: str, reference: Reference) -> Figure | Change | _Outcome:
        whole = figure = self.result.targets[self.target].metrics[reference.metric]
        if self.result.definitions[reference.metric].needs_baseline and self.target == self.result.baseline:
            return _Outcome(_NOT_CHECKED, f"the baseline has no `{reference.metric}` of its own")
        if reference.slice is not None:
            if reference.slice not in whole.by:
                hint = suggest(reference.slice, whole.by, "slices")
                return _Outcome(_UNDEFINED, f"`{reference.metric}` has no slice `{reference.slice}`; {hint}")
            figure = whole.by[reference.slice]
        part = figure.change if reference.change else figure
        if part is None:
            uncompared = self.result.targets[self.target].uncompared.get(reference.metric)
            return _Outcome(_NOT_CHECKED, uncompared or "there is nothing to compare with")
        doubt = self.untrusted.get((reference.metric, False)) or self.untrusted.get(
            (reference.metric, reference.change)
        )
        if doubt and reference.part not in _COUNTS:
            return _Outcome(_UNDEFINED, doubt)
        if getattr(part, reference.part) is None:
            return _Outcome(_UNDEFINED, f"`{text}` is undefined" + (f": {part.note}" if part.note else ""))
        return part


def _shown(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else wording.number(value)


def _shortfall(clause: Clause, values: dict[str, float]) -> str:
    said = ", ".join(f"{text} is {_shown(value)}" for text, value in values.items())
    left, right = (side(Scope({}, values)) for side in clause.sides) if clause.sides else (None, None)
    if not (isinstance(left, int | float) and isinstance(right, int | float)) or left == right:
        return said
    return f"{said}, which misses by {_shown(abs(left - right))}"


def _cause(clause: Clause, parts: Mapping[str, Figure | Change], values: dict[str, float]) -> str:
    """Whether a worse result or too few rows is to blame: would the test hold at the estimate, or in its interval?"""
    read = {reference.part for reference in clause.references.values()}
    if "n" in read:
        return ": too few rows"
    if read & {"p", "p_adjusted"}:
        changed = any(part.value for part in parts.values())
        return ": too few rows to tell this difference from chance" if changed else ": there is no difference"
    if read & set(_COUNTS):
        return ""

    def holds_at(end: str) -> bool:
        moved = {text: found for text, part in parts.items() if (found := getattr(part, end)) is not None}
        return clause.test(Scope({}, values | moved)) is True

    if holds_at("value"):
        return ": the estimate itself passes, so the cause is too few rows"
    if holds_at("low") or holds_at("high"):
        return ": the result is worse than required, though with so few rows that may be chance"
    return ": the result is worse than required"
