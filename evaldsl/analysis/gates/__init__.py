"""Checking requirements. Each must hold twice: on the figures as they are, and with every gap at its worst value."""

from collections.abc import Sequence
from typing import Literal

from evaldsl.analysis.facts import EvalFacts, TargetFacts
from evaldsl.analysis.gates.comparisons import ComparisonGate
from evaldsl.analysis.gates.gate import Checked, Rank, combined
from evaldsl.analysis.gates.no_regression import NoRegressionGate
from evaldsl.compiler.clauses import NoRegression, Requirement
from evaldsl.records.notices import UNSCORED, Notice
from evaldsl.records.summary import RequirementResult, Summary


def check_requirements(facts: EvalFacts, known: Sequence[Notice]) -> list[Notice]:
    """Add each requirement's results to the eval's, and give the notices that checking them leads to.

    `known` are the rules' notices, whose blockers keep a requirement from passing.
    """
    notices: list[Notice] = []
    requirements = facts.plan.eval.requirements
    for target in facts.targets.values():
        for requirement in requirements:
            if requirement.covers(target.name):
                checked = _check(facts, target, requirement, known)
                facts.result.requirements.append(_result(requirement, target.name, checked))
                notices += checked.notices
    for requirement in requirements:
        for name in requirement.targets:
            if name not in facts.targets:
                checked = _not_run(facts, name)
                facts.result.requirements.append(_result(requirement, name, checked))
                notices += checked.notices
    return notices


def status_of(summary: Summary) -> Literal["passed", "failed", "incomplete"]:
    """The status of a run that has ended. A requirement that fails says more than another that is not shown."""
    if not summary.has_all_results:
        return "incomplete"
    if any(checked.passed is False for checked in summary.requirements):
        return "failed"
    if any(notice.blocks for notice in summary.notices):
        return "incomplete"
    return "passed"


def _check(facts: EvalFacts, target: TargetFacts, requirement: Requirement, known: Sequence[Notice]) -> Checked:
    comparisons = ComparisonGate(facts, target, requirement, known)
    regressions = NoRegressionGate(facts, target, requirement, known)
    outcomes = []
    for clause in requirement.clauses:
        if isinstance(clause, NoRegression):
            outcomes.append(regressions.check(clause))
        else:
            outcomes.append(comparisons.check(clause))
    if combined(outcomes).rank != Rank.NOT_APPLICABLE:
        names = requirement.figures(facts.result.definitions.values())
        blockers = [notice for notice in known if notice.blocks and notice.code != UNSCORED]
        outcomes.append(comparisons.blocked_by(notice for notice in blockers if notice.covers(target.name, names)))
    return combined(outcomes)


def _not_run(facts: EvalFacts, target: str) -> Checked:
    reason = f"`{target}` was not run"
    if not facts.settings.is_strict:
        return Checked(Rank.NOT_CHECKED, reason)
    blocker = facts.notice("blocker", "not-run", f"`{target}` has a requirement, but was not run", subject=target)
    return Checked(Rank.NOT_SHOWN, reason, [blocker])


def _result(requirement: Requirement, target: str, checked: Checked) -> RequirementResult:
    passed = None
    if checked.rank in (Rank.HOLDS, Rank.FAILS):
        passed = checked.rank == Rank.HOLDS
    return RequirementResult(
        text=requirement.text,
        target=target,
        passed=passed,
        reason=checked.reason,
        applies=checked.rank != Rank.NOT_APPLICABLE,
        compares=requirement.compares,
        blockers=list(dict.fromkeys(notice.id for notice in checked.notices if notice.blocks)),
    )
