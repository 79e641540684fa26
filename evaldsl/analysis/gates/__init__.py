"""Checking requirements. Each must hold twice: on the figures as they are, and with every gap at its worst value."""

from collections.abc import Mapping, Sequence
from typing import Literal

from evaldsl.analysis.facts import EvalFacts
from evaldsl.analysis.gates.comparisons import ComparisonGate
from evaldsl.analysis.gates.gate import Checked, Rank, combined
from evaldsl.analysis.gates.no_regression import NoRegressionGate
from evaldsl.analysis.rules.scoring import incomplete_figures
from evaldsl.compiler.clauses import NoRegression, Requirement
from evaldsl.records.notices import UNSCORED, Notice
from evaldsl.records.summary import RequirementResult, Summary


def check_requirements(facts: EvalFacts, known: Sequence[Notice]) -> list[Notice]:
    """Add each requirement's results to the eval's, and give the notices that checking them leads to.

    `known` are the rules' notices, whose blockers keep a requirement from passing.
    """
    notices: list[Notice] = []
    requirements = facts.plan.eval.requirements
    for target in facts.tallies:
        incomplete = incomplete_figures(facts, target)
        for requirement in (each for each in requirements if each.covers(target)):
            outcome = _check(facts, target, requirement, incomplete, known)
            facts.result.requirements.append(_result(requirement, target, outcome))
            notices += outcome.notices
    for requirement in requirements:
        for target in (name for name in requirement.targets if name not in facts.tallies):
            outcome = Checked(Rank.NOT_CHECKED, f"`{target}` was not run")
            if facts.settings.is_strict:
                blocker = facts.notice(
                    "blocker", "not-run", f"`{target}` has a requirement, but was not run", subject=target
                )
                outcome = Checked(Rank.NOT_SHOWN, outcome.reason, [blocker])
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


def _check(
    facts: EvalFacts, target: str, requirement: Requirement, incomplete: Mapping[str, str], known: Sequence[Notice]
) -> Checked:
    comparisons = ComparisonGate(facts, target, requirement, incomplete, known)
    regressions = NoRegressionGate(facts, target, requirement, incomplete, known)
    outcomes = []
    for clause in requirement.clauses:
        outcomes.append(regressions.check(clause) if isinstance(clause, NoRegression) else comparisons.check(clause))
    if combined(outcomes).rank != Rank.NOT_APPLICABLE:
        names = requirement.figures(facts.result.definitions.values())
        blockers = [notice for notice in known if notice.blocks and notice.code != UNSCORED]
        outcomes.append(comparisons.blocked_by(notice for notice in blockers if notice.covers(target, names)))
    return combined(outcomes)


def _result(requirement: Requirement, target: str, outcome: Checked) -> RequirementResult:
    return RequirementResult(
        text=requirement.text,
        target=target,
        passed={Rank.HOLDS: True, Rank.FAILS: False}.get(outcome.rank),
        reason=outcome.reason,
        applies=outcome.rank != Rank.NOT_APPLICABLE,
        compares=requirement.compares,
        blockers=list(dict.fromkeys(notice.id for notice in outcome.notices if notice.blocks)),
    )
