"""An eval's result before it has any figure: all that the spec and the plan say of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaldsl.comparison.pair import LaterRow, RunPair
from evaldsl.compiler.declarations.targets import PythonCall
from evaldsl.compiler.plan import EvalPlan, Plan
from evaldsl.compiler.spec import WHOLE_ROW, Eval, Spec, Step, Target
from evaldsl.core.values import plain_name
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import DatasetForm, EvalResult, Summary, TargetResult, TotalUsage
from evaldsl.records.target_output import RECORDABLE
from evaldsl.stats.formula import parts_of
from evaldsl.stats.metric import Metric


def outline_of(spec: Spec, eval_: Eval, targets: Sequence[Target]) -> EvalResult:
    return EvalResult(
        targets={target.name: _target_outline(eval_, target.original) for target in targets},
        description=eval_.doc,
        repeats=eval_.repeats,
        clustered=eval_.dataset.cluster is not None,
        tolerate=eval_.tolerate,
        labels=str(eval_.labels) if eval_.labels else None,
        dataset=_dataset_form(spec, eval_),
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


def _dataset_form(spec: Spec, eval_: Eval) -> DatasetForm | None:
    table = eval_.dataset.table
    if table is None:
        return None
    source = table.source
    form = DatasetForm(
        name=eval_.dataset.name,
        key=table.key_column,
        columns=dict(source.rename),
        delimiter=source.delimiter,
        encoding=source.encoding,
        decimal=source.decimal,
        cluster=eval_.dataset.cluster,
        shaped_by=[name for name in ("header", "sheet", "each", "join", "split") if getattr(source, name)],
    )
    form.inputs, form.outputs = _inputs_and_outputs(spec, eval_, table.columns)
    if form.key is not None:
        form.inputs = _known_inputs(eval_, table.columns, source.content == "prose")
    if eval_.has_targets:
        others = [header for header in table.columns if header not in (*form.inputs, *form.outputs)]
        form.expected = _expected_columns(eval_, others)
    return form


def _expected_columns(eval_: Eval, headers: Sequence[str]) -> dict[str, list[str]]:
    """By score or measure, those of these headers that it reads, if it is part of a figure of a target's results."""
    steps = {step.name: step for step in eval_.steps if step.kind != "let"}
    expected = {}
    for metric in eval_.metrics:
        if not any(steps[name].reads for name in metric.columns):
            continue
        for name in metric.columns:
            read = set(map(plain_name, steps[name].columns))
            if own := [header for header in headers if plain_name(header) in read]:
                expected[name] = own
    return expected


def _known_inputs(eval_: Eval, headers: Sequence[str], is_prose: bool) -> list[str]:
    """The headers of all that a row asks, or none where that cannot be told."""
    names = {"text"} if is_prose else set()
    for target in eval_.targets:
        kind = target.kind
        if kind.is_recorded:
            continue
        is_unknown = isinstance(kind, PythonCall) and kind.from_columns and kind.parameters is None
        if is_unknown or WHOLE_ROW in target.columns:
            return []
        names.update(map(plain_name, target.columns))
    return [header for header in headers if plain_name(header) in names]


def measured_columns(eval_: Eval) -> set[str]:
    """The columns that are measured alone, as a logged latency is, and that no output is checked by."""
    steps = {step.name: step for step in eval_.steps if step.kind != "let"}
    measured: set[str] = set()
    slicing: set[str] = set()
    for metric in eval_.metrics:
        names: list[str] = []
        for part in parts_of(metric.formula).values():
            if len(part.columns) == 1:
                names.append(part.columns[0].name)
            elif not part.columns:  # it counts the rows that meet its condition, or that are in each slice
                names += filter(None, [part.where, *metric.by])
        if not any(steps[name].reads for name in names):
            measured.update(names)
        slicing.update(set(metric.by).difference(names))
    measured -= slicing
    columns: set[str] = set()
    others: set[str] = {WHOLE_ROW}
    for name, step in steps.items():
        if name in measured and len(step.columns) == 1:
            columns |= step.columns
        else:
            others |= step.columns
    return columns - others


def _inputs_and_outputs(spec: Spec, eval_: Eval, headers: Sequence[str]) -> tuple[list[str], list[str]]:
    """The headers of a row's inputs and of its recorded results.

    Where no target is called, the inputs are taken to be the columns that nothing reads.
    """
    outputs: set[str] = set()
    scored: set[str] = set()
    for other in spec.evals.values():
        if other.dataset.name != eval_.dataset.name:
            continue
        recorded = [target.columns for target in other.targets if target.kind.is_recorded]
        if other.has_targets and recorded:
            outputs.update(*recorded, RECORDABLE, measured_columns(other))
        for step in other.steps:
            scored.update(step.columns)
    inputs: set[str] = set()
    for target in eval_.targets:
        if not target.kind.is_recorded:
            inputs.update(target.columns)
    if not inputs and WHOLE_ROW not in scored:
        inputs = set(headers) - scored

    def headers_among(columns: set[str]) -> list[str]:
        names = set(map(plain_name, columns))
        return [header for header in headers if plain_name(header) in names]

    return headers_among(inputs - outputs), headers_among(outputs)
