"""An eval's result before it has any figure: all that the spec and the plan say of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaldsl.analysis.dataset_form import dataset_form
from evaldsl.comparison.pair import LaterRow, RunPair
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.spec import Eval, Spec, Step, Target
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary, TargetResult, TotalUsage
from evaldsl.stats.metric import Metric


def outline_of(spec: Spec, eval_: Eval, targets: Sequence[Target]) -> EvalResult:
    return EvalResult(
        targets={target.name: _target_outline(eval_, target.original) for target in targets},
        description=eval_.doc,
        repeats=eval_.repeats,
        clustered=eval_.dataset.cluster is not None,
        tolerate=eval_.tolerate,
        labels=str(eval_.labels) if eval_.labels else None,
        dataset=dataset_form(spec, eval_),
        definitions=_definitions(eval_),
        lets={step.name: _sources_of(step, eval_) for step in eval_.steps if step.kind == "let"},
    )


def unstored_run(spec: Spec, plan: EvalPlan, records: Sequence[RowRecord] = ()) -> Run:
    """A run of one eval, with these records and no figures yet, for a command that keeps no run."""
    result = outline_of(spec, plan.eval, plan.targets)
    return Run(Summary(run="unstored", usage=TotalUsage(), evals={plan.eval.name: result}), lambda: iter(records))


def _definitions(eval_: Eval) -> dict[str, Metric]:
    """The eval's metrics. Each score lists its steps, so that a stored run tells which calls were made for it."""
    definitions = {}
    for metric in eval_.metrics:
        definitions[metric.name] = metric
        if metric.is_score:
            steps = sorted(step.name for step in eval_.steps_for([metric.name]))
            definitions[metric.name] = replace(metric, steps=tuple(steps))
    return definitions


def _sources_of(let: Step, eval_: Eval) -> list[str]:
    names = sorted(step.name for step in eval_.steps_for([let.name]))
    if let.reads - {"labelled"}:
        names.append("output")
    return names


def pair_with_plan(before: Run, plan: Plan) -> RunPair:
    """An earlier run, lined up with the whole spec: what this run's flags leave out is not gone."""
    spec = plan.spec

    def rows(name: str) -> Iterator[LaterRow]:
        eval_ = spec.evals[name]
        if eval_.dataset.table is None:
            return
        for row, indexes in EvalPlan(eval_, eval_.dataset.table, eval_.targets).rows():
            yield LaterRow(row.key, row.values, [eval_.targets[index].name for index in indexes])

    outlines = {name: outline_of(spec, eval_, eval_.targets) for name, eval_ in spec.evals.items()}
    return RunPair(before, outlines, rows)


def _target_outline(eval_: Eval, target: Target) -> TargetResult:
    gated = []
    for requirement in eval_.requirements:
        if requirement.covers(target.name):
            gated += requirement.figures(eval_.metrics)
    return TargetResult(
        rows=0,
        metrics={},
        description=target.summary,
        gated=list(dict.fromkeys(gated)),
        fingerprint=target.fingerprint,
        code="".join(fingerprint for _, fingerprint in target.kind.code_fingerprints()),
        identity=target.variant.identity if target.variant else None,
    )
