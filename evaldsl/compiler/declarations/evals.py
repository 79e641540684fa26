"""`eval` declarations: a dataset, its targets, and the statements over them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evaldsl.compiler.declarations.commands import sandbox_choice
from evaldsl.compiler.declarations.datasets import WrittenDataset
from evaldsl.compiler.declarations.directions import listed_directions, with_worst_values
from evaldsl.compiler.declarations.eval_targets import compile_eval_targets
from evaldsl.compiler.declarations.fields import read_fields
from evaldsl.compiler.declarations.figures import column_of, metric_of, step_of
from evaldsl.compiler.declarations.metrics import MetricCompiler
from evaldsl.compiler.declarations.requirements import RequirementCompiler, ranked_metric
from evaldsl.compiler.declarations.results import RESULT_TYPES, result_names, warn_of_unreported
from evaldsl.compiler.declarations.review import (
    bare_names,
    check_called_names,
    compile_accepted,
    lets_of_checks,
    report_unread_checks,
)
from evaldsl.compiler.declarations.schemas import EvalFields
from evaldsl.compiler.declarations.targets import Recorded
from evaldsl.compiler.evaluation.cells import as_score, as_truth_score
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import check_kind
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.context import (
    BROKEN,
    Code,
    Context,
    Dependencies,
    Origin,
    step_variable,
    variable,
)
from evaldsl.compiler.expressions.directions import declared_directions, with_directions
from evaldsl.compiler.expressions.judges import find_judges
from evaldsl.compiler.expressions.nodes import compile_expression, named, record_of
from evaldsl.compiler.expressions.review import Review
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import Dataset, Eval, Judge, Step, Target
from evaldsl.core.signatures import Kind
from evaldsl.data import DataError, Row
from evaldsl.records.target_output import WORKSPACE_RESULTS
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

UNTARGETED = "data"  # the target's name where the rows are scored as they are


def compile_eval(declared: Declared) -> Eval | None:
    module = declared.module
    fields, _ = read_fields(declared, EvalFields)
    dataset: WrittenDataset | None = None
    if fields.dataset and (found := module.find(fields.dataset.node, "dataset")):
        dataset = found.compiled()
    outer = Context(module, calls=("models", "functions"), judges=_judges_of(fields, module))
    if (sandbox := sandbox_choice(fields.sandbox)) is not None:
        outer = replace(outer, sandbox=sandbox)

    def compile_over(columns: KnownColumns, directions: Mapping[str, int]) -> tuple[Eval | None, dict[str, int]]:
        compiler = _EvalCompiler(declared, fields, replace(outer, columns=columns, review=Review()), directions)
        compiled = compiler.compile(dataset.over(columns) if dataset else None)
        return compiled, compiler.directions

    # A dry pass comes first. The columns that the eval asks for tell a file's header from a title above it, and a
    # requirement gives its direction to a score that stands before it.
    columns = KnownColumns()
    with module.compilation.muted():
        _, directions = compile_over(columns, {})
    if dataset:
        columns = dataset.open(columns.wanted)
    compiled, _ = compile_over(columns, directions)
    return compiled


def _judges_of(fields: EvalFields, module: Module) -> tuple[Judge, ...] | None:
    """None if a mistake hides them."""
    if fields.judge:
        context = Context(module)
        return find_judges(fields.judge.node, context, partial(compile_expression, context=context))
    if "judge" in module.document.unparsed:
        return None
    return ()


def _data_rows(dataset: Dataset | None, targets: list[Target], steps: Sequence[Step]) -> Iterator[tuple[Row, Scope]]:
    """Yield the rows that some target gets, with these steps evaluated. A bad row is reported when the plan is made."""
    if dataset is None or dataset.table is None:
        return
    with suppress(DataError):
        for row in dataset.table.rows():
            scope = Scope(row.values, {})
            if _holds(dataset.where, scope) and any(_holds(target.where, scope) for target in targets):
                for step in steps:
                    scope.names[step.name] = step.run(scope)
                yield row, scope


def _holds(test: Closure | None, scope: Scope) -> bool:
    return test is None or test(scope) is True


def _places_of_names(statements: Sequence[tree.Node]) -> dict[str, SourceSpan]:
    """Return where the statements first write each name."""
    places: dict[str, SourceSpan] = {}
    for statement in statements:
        for name in bare_names(statement):
            places.setdefault(name.text, name.span)
    return places


class _EvalCompiler:
    def __init__(self, declared: Declared, fields: EvalFields, context: Context, directions: Mapping[str, int]) -> None:
        self.declared = declared
        self.statements = declared.block.statements
        self.fields = fields
        self.context = context
        self.directions = dict(directions)  # of the scores and metrics, as far as they are known
        self.listed_directions = listed_directions(self.statements, fields, context)
        self.names: dict[str, Code] = {}
        self.out_of_reach: dict[str, tuple[str, str]] = {}
        self.steps: list[Step] = []
        self.data_steps: list[Step] = []  # those that rest on the row alone
        self.nominal_scores: list[tree.Name] = []
        self.metrics: dict[str, Metric | None] = {}
        self.reads: set[str] = set()
        self.check_names: dict[str, set[str]] = {}
        self.lets_of_checks = lets_of_checks(self.statements)

    @property
    def scores(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "score"]

    def compile(self, dataset: Dataset | None) -> Eval | None:
        fields = self.fields
        module = self.context.module
        places = _places_of_names(self.statements)
        listed = compile_eval_targets(fields, self.context)
        if listed:
            targets = listed.targets
            self.names |= result_names(targets, listed.output, self.context, places)
        else:
            targets = [Target(UNTARGETED, Recorded(), record_of({}))]
        are_as_listed = listed is None or listed.are_as_listed

        self._note_out_of_reach()
        self._compile_steps(dataset, targets)
        measuring = self._compile_metrics(dataset, targets)
        figures = self._figures_context()
        target_names = [target.name for target in targets] if are_as_listed else None
        requiring = RequirementCompiler(figures, self.metrics, target_names, self.check_names)
        requirements = [requiring.compile(node) for node in self.statements if isinstance(node, tree.Require)]
        rank = ranked_metric(fields.rank.node, self.metrics, figures) if fields.rank else None
        metrics = self._with_directions(measuring, requiring, rank)
        accepted = compile_accepted(fields.accept)

        warn_of_unreported(targets, self.reads, self.context, places)
        report_unread_checks(self.context)
        server_tools = check_called_names(self.context, targets) if are_as_listed else ()
        name = self.declared.block.name
        if not self.metrics and not module.document.unparsed:
            self.context.error(name.span, f"the eval `{name.text}` measures nothing", "add `score name = …`")
        if dataset is None:
            return None
        return Eval(
            name=self.declared.name,
            doc=self.declared.block.span.comment_above(),
            dataset=dataset,
            targets=tuple(targets),
            steps=with_worst_values([*self.steps, *measuring.steps.values()], metrics),
            metrics=tuple(metrics),
            requirements=tuple(requirements),
            functions=measuring.functions,
            repeats=fields.repeats,
            tolerate=fields.tolerate,
            labels=module.path.parent / fields.labels if fields.labels else None,
            reads=frozenset(self.reads),
            has_targets=listed is not None,
            rank=rank,
            accepted=accepted,
            server_tools=server_tools,
        )

    def _note_out_of_reach(self) -> None:
        """Name what an expression may not use yet, so that its message can say why."""
        for result in ("output", "baseline", *RESULT_TYPES):
            message = f"there is no `{result}`, since this eval has no targets"
            self.out_of_reach[result] = (message, "add `targets: […]`")
        for result in WORKSPACE_RESULTS:
            message = f"there is no column `{result}`, and no target of this eval has a `workspace`"
            self.out_of_reach[result] = (message, 'give a target with a `command` the field `workspace: "folder"`')
        self.out_of_reach["labelled"] = ("this eval has no labels file", 'add `labels: "labels.jsonl"`')
        seen: dict[str, tree.Name] = {}
        for statement in self.statements:
            if isinstance(statement, tree.Require):
                continue
            name = statement.name
            if name.text in seen:
                message = f"`{name.text}` is already defined on line {seen[name.text].span.line}"
                self.context.error(name.span, message, "rename one of them")
            seen[name.text] = name
            if isinstance(statement, tree.Metric):
                message = f"the metric `{name.text}` cannot be used here"
                hint = "a later metric can use its overall value; only a requirement can use its slices and bounds"
            else:
                message = f"`{name.text}` is used before it is defined"
                hint = f"move line {name.span.line} above its first use"
            self.out_of_reach[name.text] = (message, hint)

    def _compile_steps(self, dataset: Dataset | None, targets: list[Target]) -> None:
        surveyed = dataset if self.context.module.compilation.reads_all_rows else None
        for statement in self.statements:
            if isinstance(statement, tree.Let | tree.Score):
                self._compile_step(statement, partial(_data_rows, surveyed, targets, tuple(self.data_steps)))

    def _compile_step(self, statement: tree.Let | tree.Score, rows: Callable[[], Iterator[tuple[Row, Scope]]]) -> None:
        kind = "score" if isinstance(statement, tree.Score) else "let"
        name = statement.name.text
        node = statement.value
        context = self._row_context(f"a {kind}")
        context = replace(context, step=name, rows=rows, plain_text=name not in self.lets_of_checks)
        context.trace.written.append(repr(node))
        code = compile_expression(node, context, numeric=kind == "score")
        if kind == "score" and code.type.is_nominal:  # it has no mean, so its figure is each label's share
            kind = "let"
            self.nominal_scores.append(statement.name)
        if kind == "score":
            if not check_kind(code, Kind.NUMBER, node, context, "a score"):
                code = BROKEN
            type_ = self._declare_score(name, node, code.type, context.trace)
            run = _as_score(code.run, named(node), type_)
        else:
            type_ = code.type
            run = code.run
        self.reads |= context.trace.reads
        self.check_names[name] = context.trace.check_names

        step = step_of(kind, name, node.span.folded, run, context.trace, type_.scale)
        operations = sum(isinstance(part, tree.Call | tree.Comprehension) for part in node.walk())
        self.steps.append(replace(step, node=node, computes=operations > len(step.sites) or step.has_checks))
        if code.source <= Origin.DATA and not step.sites:
            self.data_steps.append(step)
        self.names[name] = BROKEN if code is BROKEN else step_variable(name, type_, context.trace, code.source)

    def _declare_score(self, name: str, node: tree.Expression, type_: types.Type, trace: Dependencies) -> types.Type:
        """Add the score's mean to the metrics, and return the score's type with its direction."""
        if not types.is_numeric(type_):
            type_ = types.TRUTH if type_.level == "truth" else types.Type(Kind.NUMBER)
        if name in self.listed_directions:
            trace.declares_direction = True
        elif type_.better == 0:  # only a direction that the score's own expression has can be one that the spec states
            trace.declares_direction = False
        type_ = replace(type_, better=self.listed_directions.get(name) or self.directions.get(name) or type_.better)
        formula = Aggregate("mean", (column_of(name, type_),))
        self.metrics[name] = metric_of(name, node, formula, trace, is_score=True, scale=type_.scale)
        return type_

    def _compile_metrics(self, dataset: Dataset | None, targets: list[Target]) -> MetricCompiler:
        measuring = MetricCompiler(
            self._row_context("a metric's argument", calls=("functions",)),
            {score.name for score in self.scores},
            self.fields.repeats,
            dataset is None or dataset.cluster is not None,
            len(targets) == 1 and targets[0].kind.is_recorded,
        )
        for name in self.nominal_scores:
            self.metrics[name.text] = measuring.shares_of(name)
        for statement in self.statements:
            if isinstance(statement, tree.Metric):
                self.metrics[statement.name.text] = measuring.compile(statement)
                self.reads |= measuring.rows.trace.reads
        return measuring

    def _with_directions(
        self, measuring: MetricCompiler, requiring: RequirementCompiler, rank: str | None
    ) -> list[Metric]:
        metrics = [metric for metric in self.metrics.values() if metric]
        inferred = dict(measuring.directions)
        stated = set(measuring.declared)
        for score in self.scores:
            code = self.names[score.name]
            inferred[score.name] = code.type.better
            if code.trace and code.trace.declares_direction:
                stated.add(score.name)
        stated_directions = {name: inferred[name] for name in stated if inferred[name]}
        declared = declared_directions(metrics, stated_directions, self.listed_directions)
        requiring.check_directions(declared)
        for metric in metrics:
            if metric.is_share and metric.name in self.listed_directions:
                message = f"`{metric.name}` has a share for each label, so no direction is better for all of them"
                hint = 'declare a score for one label, such as `x == "label"`, and list that'
                self.context.error(self.declared.block.name.span, message, hint)
        required = [(name, sign) for name, sign, _ in requiring.wanted]
        metrics = with_directions(metrics, declared, required, inferred)
        self.directions = {metric.name: metric.sign for metric in metrics}
        for place, metric in enumerate(metrics):
            if metric.name in requiring.label_signs:
                metrics[place] = replace(metric, label_signs=requiring.label_signs[metric.name])
            if metric.name == rank and not metric.sign:
                metrics[place] = replace(metric, better="higher")
        return metrics

    def _row_context(self, place: str, calls: tuple[str, ...] = ("models", "functions")) -> Context:
        """Return the context of an expression that is evaluated for each row."""
        names = dict(self.names)
        if self.fields.labels:
            names["labelled"] = variable("labelled", self._type_of_labels(), Dependencies(reads={"labelled"}))
        return replace(
            self.context,
            place=place,
            names=names,
            steps=frozenset(step.name for step in self.steps),
            out_of_reach=self.out_of_reach,
            calls=calls,
            trace=Dependencies(),
            cells=Origin.DATA,
            plain_text=True,
        )

    def _figures_context(self) -> Context:
        """Return the context of a requirement, in which no value of a single row can be used."""
        hint = "make it a `score`, or declare a metric that aggregates it and require that metric"
        per_row = {}
        for name in self.names:
            message = f"`{name}` has a value for each row, but a single figure for the whole run is needed here"
            per_row[name] = (message, hint)
        return Context(self.context.module, "a requirement", out_of_reach=per_row)

    def _type_of_labels(self) -> types.Type:
        labels = {node.name.text: types.ANY for node in self.statements if isinstance(node, tree.Score)}
        for score in self.scores:
            judged = self.names[score.name].type
            if score.scale:
                judged = types.of_verdict(score.scale, averaged=False, weighted=False)
            labels[score.name] = replace(judged, kind=Kind.NUMBER)
        return types.Type(Kind.RECORD, fields=labels)


def _as_score(run: Closure, shown: str, type_: types.Type) -> Closure:
    if type_.kind is Kind.TRUTH:
        return lambda scope: as_truth_score(run(scope), shown)
    return lambda scope: as_score(run(scope), shown)
