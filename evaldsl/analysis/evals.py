"""The path from an eval's tallies to its figures, changes, notices, gates and ranking.

Each step reads what the steps before it made, and changes none of it.
"""

from collections.abc import Mapping

from evaldsl.analysis.appended import appended_rows
from evaldsl.analysis.changes import measure_changes
from evaldsl.analysis.earlier_data import on_earlier_data
from evaldsl.analysis.effects import effects_of
from evaldsl.analysis.facts import Edits, EvalFacts, GateSettings
from evaldsl.analysis.figures import loaded_functions, set_figures
from evaldsl.analysis.gates import check_requirements
from evaldsl.analysis.notes import figure_notes
from evaldsl.analysis.ranking import Ranking
from evaldsl.analysis.rules import EVAL_RULES
from evaldsl.analysis.rules.gaps import remaining_gaps
from evaldsl.analysis.tally import Tally
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.labels.lookup import LabelGaps, label_gaps
from evaldsl.records.notices import Notice
from evaldsl.records.run import Run
from evaldsl.stats.formula import Functions


def summarise(
    plan: EvalPlan,
    run: Run,
    tallies: Mapping[str, Tally],
    pair: RunPair | None,
    settings: GateSettings,
    edits: list[Edits],
) -> list[Notice]:
    """Fill in the eval's result, of which `run` has the outline and the records, and give its notices."""
    name = plan.eval.name
    result = run.summary.evals[name]
    if plan.has_baseline:
        result.baseline = plan.targets[0].name

    with loaded_functions(plan.eval.functions) as functions:
        # 1. Each target's figures, from its own tally.
        set_figures(result, tallies, functions)

        # 2. Their changes, from the baseline or the earlier run. Later steps know a target only by its facts.
        targets = measure_changes(name, run, tallies, pair, functions)
        labels = LabelGaps()
        if "labelled" in plan.eval.reads:
            labels = label_gaps(run, name)
        facts = EvalFacts(
            name=name,
            result=result,
            targets=targets,
            pair=pair,
            plan=plan,
            settings=settings,
            edits=edits,
            earlier_data=on_earlier_data(name, run, targets, pair, functions) if pair else {},
            appended=appended_rows(plan, run, tallies, pair) if pair else {},
            labels=labels,
        )

        # 3. The rules' notices.
        notices: list[Notice] = []
        for rule in EVAL_RULES:
            notices += map(facts.settled, rule(facts))

        # 4. The requirements, which the rules' blockers keep from passing; then the gaps that blocked none.
        notices += check_requirements(facts, notices)
        notices += remaining_gaps(facts, notices)

        # 5. The ranking, whose advice heeds the requirements.
        if plan.eval.rank:
            _rank(facts, plan.eval.rank, functions)

    return [*figure_notes(name, result, pair is not None), *_without_repeats(notices)]


def _rank(facts: EvalFacts, metric: str, functions: Functions) -> None:
    result = facts.result
    result.rank = metric
    ranking = Ranking(result, facts.targets, functions)
    result.ranking = ranking.entries()
    result.advice, result.recommended = ranking.advice(result.ranking)
    frames = {name: target.frame for name, target in facts.targets.items()}
    result.effects = list(effects_of(result, facts.plan.targets, frames))


def _without_repeats(notices: list[Notice]) -> list[Notice]:
    """Drop a rule's warning where a gate's blocker, or an accepted one, has the same id."""
    settled = {(notice.target, notice.id) for notice in notices if notice.blocks or notice.accepted}
    kept = []
    for notice in notices:
        if notice.blocks or notice.accepted or (notice.target, notice.id) not in settled:
            kept.append(notice)
    return kept
