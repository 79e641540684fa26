"""How an eval reads its dataset, and which of the columns are inputs, recorded results and expected values."""

from collections.abc import Mapping, Sequence

from evaldsl.compiler.declarations.targets import PythonCall
from evaldsl.compiler.spec import WHOLE_ROW, Eval, Spec, Step
from evaldsl.core.values import plain_name
from evaldsl.records.summary import DatasetForm
from evaldsl.records.target_output import RECORDABLE
from evaldsl.stats.formula import parts_of
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree


def dataset_form(spec: Spec, eval_: Eval) -> DatasetForm | None:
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
        if form.outputs:
            compared = _compared_headers(eval_, form.expected)
            form.tested = sorted(set().union(*form.expected.values()) - compared)
            form.expected = _expected_columns(eval_, [header for header in others if header in compared])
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


def _compared_headers(eval_: Eval, expected: Mapping[str, list[str]]) -> set[str]:
    """Those of the headers that are read together with a result, and not only in a test of their own."""
    earlier: dict[str, Step] = {}
    compared: dict[str, set[str]] = {}  # by step
    for step in eval_.steps:
        compared[step.name] = _compared_columns(step, earlier, compared)
        earlier[step.name] = step
    headers: set[str] = set()
    for name, read in expected.items():
        names = set(map(plain_name, compared[name]))
        headers.update(header for header in read if plain_name(header) in names)
    return headers


def _compared_columns(step: Step, earlier: Mapping[str, Step], compared: Mapping[str, set[str]]) -> set[str]:
    """The step's columns, without one that stands as `status` does in `output == answer and status == "ok"`."""
    if not (step.node and step.reads):
        return set(step.columns)
    columns: set[str] = set()
    results: set[str] = set()
    for test in _tests_in(step.node):
        names = {node.text for node in test.walk() if isinstance(node, tree.Name)}
        used = [earlier[name] for name in names & step.needs & earlier.keys()]
        reads = (names & step.reads).union(*(other.reads for other in used))
        results |= reads
        if reads and used and isinstance(test, tree.Name):
            columns |= compared[test.text]
        elif reads:
            columns |= names.union(*(other.columns for other in used))
    is_all_named = results >= step.reads and WHOLE_ROW not in step.columns and not step.has_checks
    return columns if is_all_named else set(step.columns)


def _tests_in(node: tree.Expression) -> list[tree.Expression]:
    """The parts of an expression that `and`, `or`, `not` and `if` join."""
    match node:
        case tree.Binary(operator="and" | "or"):
            return _tests_in(node.left) + _tests_in(node.right)
        case tree.Unary(operator="not"):
            return _tests_in(node.operand)
        case tree.Conditional():
            return _tests_in(node.then) + _tests_in(node.test) + _tests_in(node.otherwise)
    return [node]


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


def _measured_by(metric: Metric, steps: Mapping[str, Step]) -> set[str]:
    """The steps that a figure measures, if each has one column of the dataset and none reads a target's result."""
    names: set[str] = set()
    for part in parts_of(metric.formula).values():
        if len(part.columns) == 1:
            names.add(part.columns[0].name)
        elif not part.columns:  # it counts the rows that meet its condition, or that are in each slice
            names.update(filter(None, [part.where, *metric.by]))
    if any(steps[name].reads for name in names):
        return set()
    return {name for name in names if len(steps[name].columns) == 1}


def measured_steps(eval_: Eval, is_only_use: bool = False) -> set[Step]:
    """The scores and measures of one column alone, as that of a logged latency is.

    With `is_only_use`, those that some figure also takes together with a target's results are left out.
    """
    steps = {step.name: step for step in eval_.steps if step.kind != "let"}
    measured: set[str] = set()
    others: set[str] = set()
    for metric in eval_.metrics:
        names = _measured_by(metric, steps)
        measured |= names
        others |= set(metric.by) - names
        if is_only_use:
            others |= set(metric.columns) - names
    return {steps[name] for name in measured - others}


def measured_columns(eval_: Eval) -> set[str]:
    """The columns that are measured alone, and that no output is checked by."""
    measured = measured_steps(eval_)
    columns: set[str] = set()
    others: set[str] = {WHOLE_ROW}
    for step in eval_.steps:
        if step in measured:
            columns |= step.columns
        elif step.kind != "let":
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
