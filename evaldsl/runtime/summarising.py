"""From an eval's tallies to its figures, changes, requirements and warnings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import Conversation, Judgement
from evaldsl.errors import counted
from evaldsl.results.changes import Earlier, changes_from_baseline, changes_from_run
from evaldsl.results.summary import EvalResult, TargetResult
from evaldsl.results.tally import Tally
from evaldsl.runtime.gates import Gate
from evaldsl.stats import estimate
from evaldsl.stats.metric import Metric

FEW_ROWS = 30


@dataclass(frozen=True, slots=True)
class Summarised:
    result: EvalResult
    complete: bool
    warnings: list[str]


def summarise(plan: EvalPlan, tallies: Mapping[str, Tally], earlier: Earlier | None) -> Summarised:
    eval_ = plan.eval
    functions = {reference: function.load() for reference, function in eval_.functions.items()}
    result = EvalResult(
        targets={
            target.name: TargetResult(
                rows=tally.rows,
                metrics={it.name: estimate(it.formula, tally.frame, it.by, functions) for it in eval_.metrics},
                description=target.summary,
                health=dict(tally.health),
            )
            for target, tally in zip(plan.targets, tallies.values(), strict=True)
        },
        description=eval_.doc,
        baseline=plan.targets[0].name if plan.has_baseline else None,
        repeats=eval_.repeats,
        clustered=eval_.dataset.cluster is not None,
        tolerate=eval_.tolerate,
        labels=str(eval_.labels) if eval_.labels else None,
        definitions={metric.name: metric for metric in eval_.metrics},
    )
    warnings = list(_warnings(plan, tallies))
    if earlier:
        warnings += changes_from_run(eval_.name, result, tallies, earlier, functions)
    else:
        changes_from_baseline(result, tallies, functions)
    complete = True
    for name, tally in tallies.items():
        other = earlier.tallies.get((eval_.name, name)) if earlier else tallies.get(result.baseline or "")
        untrusted = {}
        for metric in eval_.metrics:
            if doubt := _doubt(metric, tally, eval_.tolerate):
                untrusted[metric.name, False], complete = doubt, False
            if other and (doubt := _doubt(metric, other, eval_.tolerate)):
                untrusted[metric.name, True] = f"on the other side, {doubt}"
        for requirement in eval_.requirements:
            checked, undefined = Gate(result, name, untrusted).check(requirement)
            result.requirements.append(checked)
            complete = complete and not undefined
    return Summarised(result, complete, warnings)


def _doubt(metric: Metric, tally: Tally, tolerate: float) -> str | None:
    unscored, total = tally.unscored(metric), len(tally.frame.keys)
    if unscored <= tolerate * total + 1e-9:
        return None
    return f"`{metric.name}` has {total - unscored:,} of {total:,} scored, fewer than `tolerate` allows"


def _warnings(plan: EvalPlan, tallies: Mapping[str, Tally]) -> Iterator[str]:
    for name, tally in tallies.items():
        for expression, count in tally.missed.items():
            if count >= tally.outputs:
                yield f"`{expression}` is missing on every row of `{name}`"
    judges = {judge.id for site in plan.sites if isinstance(site.effect, Judgement) for judge in site.effect.judges}
    for target in plan.targets:
        if isinstance(target.subject, Conversation) and target.subject.model and target.subject.model.id in judges:
            yield f"{target.subject.model.id} judges its own outputs in `{target.name}`, and may favour them"
    frames = [tally.frame for tally in tallies.values()]
    units = min(
        len(set(frame.clusters)) if frame.clusters else tally.rows
        for frame, tally in zip(frames, tallies.values(), strict=True)
    )
    if units < FEW_ROWS:
        noun = "cluster" if plan.eval.dataset.cluster else "row"
        yield f"`{plan.eval.name}` has only {counted(units, noun)}, too few to say much"
