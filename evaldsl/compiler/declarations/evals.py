"""`eval` declarations: a dataset, its targets, and the statements over them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evaldsl.compiler.declarations.accepted import compile_accepted
from evaldsl.compiler.declarations.datasets import WrittenDataset
from evaldsl.compiler.declarations.directions import listed_directions, with_worst_values
from evaldsl.compiler.declarations.fields import read_fields
from evaldsl.compiler.declarations.metrics import MetricCompiler, column_of, metric_of, step_of
from evaldsl.compiler.declarations.requirements import RequirementCompiler, ranked_metric
from evaldsl.compiler.declarations.review import check_called_names, lets_of_checks, report_unread_checks
from evaldsl.compiler.declarations.schemas import EvalFields, Written
from evaldsl.compiler.declarations.targets import Recorded, given_target
from evaldsl.compiler.evaluation.cells import as_score
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.context import (
    BROKEN,
    Code,
    Context,
    Dependencies,
    Origin,
    output_variable,
    step_variable,
    variable,
)
from evaldsl.compiler.expressions.directions import declared_directions, with_directions
from evaldsl.compiler.expressions.effects import KEEP_SEED, find_models
from evaldsl.compiler.expressions.nodes import compile_expression, compile_number, named, record_of
from evaldsl.compiler.expressions.review import Review
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import OF_A_MODEL, OF_AN_EPISODE, Dataset, Eval, Step, Target, is_named
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.data import DataError, Row
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

UNTARGETED = "data"  # the target's name where the rows are scored as they are

# What a target gives for a row, beside `output`.
RESULTS = {
    "reply": types.ANY,
    "replies": types.list_of(types.ANY),
    "tool_calls": types.TOOL_CALLS,
    "latency": types.RESOURCE,
    "tokens": types.RESOURCE,
    "cost": types.RESOURCE,
    "transcript": types.list_of(types.ANY),
    "steps": types.AMOUNT,
    "ended": types.TEXT,
    "final_state": types.ANY,
    "thinking": types.TEXT,
    "refused": types.TRUTH,
}


def compile_eval(declared: Declared) -> Eval | None:
    module, compilation = declared.module, declared.module.compilation
    fields, _ = read_fields(declared, EvalFields)
    found = fields.dataset and module.find(fields.dataset.node, "dataset")
    dataset: WrittenDataset | None = found.compiled() if found else None
    judges = find_models(fields.judge.node, Context(module)) if fields.judge else ()
    if not fields.judge and "judge" in module.document.unparsed:
        judges = None
    outer = Context(module, calls=("models", "functions"), judges=judges)

    def over(columns: KnownColumns, directions: Mapping[str, int]) -> tuple[Eval | None, dict[str, int]]:
        compiler = _EvalCompiler(declared, fields, replace(outer, columns=columns, review=Review()), directions)
        return compiler.compile(dataset.over(columns) if dataset else None), compiler.directions

    # A dry pass comes first. The columns that the eval asks for tell a file's header from a title above it, and a
    # requirement gives its direction to a score that stands before it.
    with compilation.muted():
        _, directions = over(asked := KnownColumns(), {})
    return over(dataset.open(asked.wanted) if dataset else asked, directions)[0]


def names_in_evals(module: Module, field: str) -> list[str]:
    """What the evals of a file name as their `dataset`, or as their `targets`."""
    values = [it.value for eval_ in module.of_kind("eval") for it in eval_.block.fields if it.name.text == field]
    nodes = (node for value in values for node in (value.items if isinstance(value, tree.ListOf) else (value,)))
    return list(dict.fromkeys(node.span.text for node in nodes))


def _data_rows(dataset: Dataset | None, targets: list[Target], steps: Sequence[Step]) -> Iterator[tuple[Row, Scope]]:
    """The rows that some target gets, with these steps evaluated. A bad row is reported when the plan is made."""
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


class _EvalCompiler:
    def __init__(self, declared: Declared, fields: EvalFields, context: Context, directions: Mapping[str, int]) -> None:
        self.declared, self.fields, self.context = declared, fields, context
        self.directions = dict(directions)  # of the scores and metrics, as far as they are known
        self.names: dict[str, Code] = {}
        self.out_of_reach: dict[str, tuple[str, str]] = {}
        self.steps: list[Step] = []
        self.metrics: dict[str, Metric | None] = {}
        self.reads: set[str] = set()
        self.data_steps: list[Step] = []  # those that rest on the row alone
        self.check_names: dict[str, set[str]] = {}
        self.lets_of_checks = lets_of_checks(declared.block.statements)
        self.own_targets = True  # whether they are the ones that the spec lists, and all sound
        self.listed = listed_directions(declared.block.statements, fields, context)

    def compile(self, dataset: Dataset | None) -> Eval | None:
        fields, block = self.fields, self.declared.block
        untargeted = Target(UNTARGETED, Recorded(), record_of({}))
        targets = self._given_targets() or (self._targets(fields.targets) if fields.targets else [untargeted])
        self._define_statements()
        surveyed = dataset if self.context.module.compilation.reads_all_rows else None
        for statement in block.statements:
            if isinstance(statement, tree.Let | tree.Score):
                self._step(statement, partial(_data_rows, surveyed, targets, tuple(self.data_steps)))
        measuring = MetricCompiler(
            self._row_context("a metric's argument", calls=("functions",)),
            {step.name for step in self.steps if step.kind == "score"},
            fields.repeats,
            dataset is None or dataset.cluster is not None,
            len(targets) == 1 and targets[0].kind.is_recorded,
        )
        for statement in block.statements:
            if isinstance(statement, tree.Metric):
                self.metrics[statement.name.text] = measuring.compile(statement)
                self.reads |= measuring.rows.trace.reads
        hint = "make it a `score`, or declare a metric that aggregates it and require that metric"
        per_row = {
            name: (f"`{name}` has a value for each row, but a single figure for the whole run is needed here", hint)
            for name in self.names
        }
        figures = Context(self.context.module, "a requirement", out_of_reach=per_row)
        requiring = RequirementCompiler(
            figures, self.metrics, [it.name for it in targets] if self.own_targets else None, self.check_names
        )
        requirements = [requiring.compile(it) for it in block.statements if isinstance(it, tree.Require)]
        rank = ranked_metric(fields.rank.node, self.metrics, figures) if fields.rank else None
        metrics = self._with_directions(measuring, requiring, rank)
        accepted = compile_accepted(fields.accept)
        self._warn_of_unreported(targets)
        report_unread_checks(self.context)
        server_tools = check_called_names(self.context, targets) if self.own_targets else ()
        if not self.metrics and not self.context.module.document.unparsed:
            self.context.error(
                block.name.span, f"the eval `{block.name.text}` measures nothing", "add `score name = …`"
            )
        if dataset is None:
            return None
        return Eval(
            self.declared.name,
            block.span.comment_above(),
            dataset,
            tuple(targets),
            with_worst_values([*self.steps, *measuring.steps.values()], metrics),
            tuple(metrics),
            tuple(requirements),
            measuring.functions,
            fields.repeats,
            fields.tolerate,
            self.context.module.path.parent / fields.labels if fields.labels else None,
            frozenset(self.reads),
            untargeted not in targets,
            rank,
            accepted,
            server_tools,
        )

    def _with_directions(
        self, measuring: MetricCompiler, requiring: RequirementCompiler, rank: str | None
    ) -> list[Metric]:
        metrics = [metric for metric in self.metrics.values() if metric]
        inferred = dict(measuring.directions)
        stated = set(measuring.declared)
        for step in (step for step in self.steps if step.kind == "score"):
            code = self.names[step.name]
            inferred[step.name] = code.type.better
            if code.trace and code.trace.declares_direction:
                stated.add(step.name)
        declared = declared_directions(
            metrics, {name: inferred[name] for name in stated if inferred[name]}, self.listed
        )
        requiring.check_directions(declared)
        metrics = with_directions(metrics, declared, [(name, sign) for name, sign, _ in requiring.wanted], inferred)
        self.directions = {metric.name: metric.sign for metric in metrics}
        return [
            replace(metric, better="higher") if metric.name == rank and not metric.sign else metric
            for metric in metrics
        ]

    def _warn_of_unreported(self, targets: list[Target]) -> None:
        """A result that a target cannot report would leave all of its rows unscored."""
        places = self._places_of_names()
        if "expect" in places:  # the rows' checks read these
            places = dict.fromkeys(("latency", "cost"), places["expect"]) | places
        for target in targets:
            for name in sorted(self.reads & places.keys()):
                if reason := target.unreported(name):
                    field = {"cost": "cost", "tokens": "tokens", "final_state": "state", "ended": "simulated_user"}
                    given = f"give it `{field.get(name, 'conversation')}: …`"
                    remedy = "use `fallback`" if name in ("latency", *OF_A_MODEL) else given
                    hint = f"its rows will be unscored: {remedy}"
                    self.context.module.warning(places[name], reason, hint)

    def _given_targets(self) -> list[Target]:
        """Where a program passes a target that no eval lists, the ones that it passes take the place of all."""
        module = self.declared.module
        given = module.compilation.overrides.targets
        if not given or given.keys() <= set(names_in_evals(module, "targets")):
            return []
        targets = [given_target(name, module) for name in given]
        self.own_targets = False
        self._define_results(targets, types.ANY)
        return targets

    def _targets(self, field: Written) -> list[Target]:
        nodes = field.node.items if isinstance(field.node, tree.ListOf) else (field.node,)
        if not nodes:
            self.context.error(field.node.span, "`targets` is empty", "name a target, or leave the field out")
        targets: dict[str, Target] = {}
        outputs, sound = [], bool(nodes)
        for node in nodes:
            if not (made := self._made_by(node)):
                sound = False
                continue
            outputs.append(made[1])
            for target in made[0]:
                if target.name in targets:
                    self.context.error(node.span, f"`{target.name}` is listed twice", "to run it twice, set `repeats`")
                targets[target.name] = target
                for model in (it for it in target.kind.models if "seed" in it.settings and self.fields.repeats > 1):
                    message = f"`{model.name}` has a `seed`, so the {self.fields.repeats} repeats may all be the same"
                    self.context.error(node.span, message, f"remove `seed` or `repeats`; {KEEP_SEED}")
        self.own_targets = sound
        self._define_results(list(targets.values()), types.either(*outputs) if sound else types.ANY)
        return list(targets.values())

    def _made_by(self, node: tree.Expression) -> tuple[list[Target], types.Type] | None:
        module = self.context.module
        is_text = isinstance(node, tree.Literal) and isinstance(node.value, str)
        name = node.span.folded.strip("\"'")
        owner, dot, _ = name.partition(".")
        if (
            (is_text or isinstance(node, tree.Attribute))
            and dot
            and owner in module.declared.keys() & module.names("target")
        ):
            made, output = self._made_by(tree.Name(node.span, owner)) or ([], types.ANY)
            if named_ones := [target for target in made if is_named(target.name, name)]:
                return named_ones, output
            hint = suggest(name, (target.name for target in made), "generated targets")
            module.error(node.span, f"`{owner}` does not generate a target `{name}`", hint)
            return None
        declared = module.find(node, "target")
        return declared.compiled().over(self.context) if declared else None

    def _define_results(self, targets: list[Target], output: types.Type) -> None:
        for name, type_ in RESULTS.items():
            if not self._gives_way(name, targets):
                self.names[name] = variable(name, type_, Dependencies(reads={name}), Origin.TARGET)
        self.names["output"] = output_variable(output)
        baseline = types.Type(Kind.RECORD, fields={"output": output, **RESULTS})
        self.names["baseline"] = variable("baseline", baseline, Dependencies(reads={"baseline"}), Origin.TARGET)

    def _gives_way(self, result: str, targets: list[Target]) -> bool:
        """Whether a result's name means a column or a declaration here."""
        columns, module = self.context.columns, self.context.module
        if result not in OF_AN_EPISODE + OF_A_MODEL:
            # A recorded output has no latency or cost of its own, so a column of that name is what is meant.
            lacked = all(target.kind.is_recorded and result not in target.reports for target in targets)
            return bool(lacked and result != "reply" and columns and columns.table and columns.find(result))
        place = self._places_of_names().get(result)
        if not (place and columns):
            return result in module.declared
        taken = result in module.declared or columns.find(result) is not None
        is_own = any(target.kind.is_recorded for target in targets)
        if taken and columns.table and not is_own and any(it.is_agent and result in it.reports for it in targets):
            other = "declaration" if result in module.declared else "column"
            hint = (
                "to use the target's result, rename the other one"
                + "; a dataset's `columns` field renames a column" * (other == "column")
            )
            module.warning(place, f"`{result}` refers to the {other} here, not to the target's result", hint)
        return taken

    def _places_of_names(self) -> dict[str, SourceSpan]:
        """Where the statements first write each name."""
        names = (node for it in self.declared.block.statements for node in it.walk() if isinstance(node, tree.Name))
        return {name.text: name.span for name in reversed(list(names))}

    def _define_statements(self) -> None:
        """Name what an expression may not use yet, so that its message can say why."""
        for result in ("output", "baseline", *RESULTS):
            self.out_of_reach[result] = (
                f"there is no `{result}`, since this eval has no targets",
                "add `targets: […]`",
            )
        self.out_of_reach["labelled"] = ("this eval has no labels file", 'add `labels: "labels.jsonl"`')
        seen: dict[str, tree.Name] = {}
        for statement in self.declared.block.statements:
            if isinstance(statement, tree.Require):
                continue
            name = statement.name
            if name.text in seen:
                message = f"`{name.text}` is already defined on line {seen[name.text].span.line}"
                self.context.error(name.span, message, "rename one of them")
            seen[name.text] = name
            if isinstance(statement, tree.Metric):
                reason = (
                    f"the metric `{name.text}` cannot be used here",
                    "a later metric can use its overall value; only a requirement can use its slices and bounds",
                )
            else:
                reason = (
                    f"`{name.text}` is used before it is defined",
                    f"move line {name.span.line} above its first use",
                )
            self.out_of_reach[name.text] = reason

    def _row_context(self, place: str, calls: tuple[str, ...] = ("models", "functions")) -> Context:
        names = dict(self.names)
        if self.fields.labels:
            scores = {it.name.text: types.ANY for it in self.declared.block.statements if isinstance(it, tree.Score)}
            scores |= {step.name: self._label_type(step) for step in self.steps if step.kind == "score"}
            names["labelled"] = variable(
                "labelled", types.Type(Kind.RECORD, fields=scores), Dependencies(reads={"labelled"})
            )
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

    def _label_type(self, step: Step) -> types.Type:
        judged = types.of_verdict(step.scale, False, False) if step.scale else self.names[step.name].type
        return replace(judged, kind=Kind.NUMBER)

    def _step(self, statement: tree.Let | tree.Score, rows: Callable[[], Iterator[tuple[Row, Scope]]]) -> None:
        kind, name, node = type(statement).__name__.lower(), statement.name.text, statement.value
        context = replace(self._row_context(f"a {kind}"), step=name, rows=rows)
        context = replace(context, plain_text=name not in self.lets_of_checks)
        context.trace.written.append(repr(node))
        code = compile_number(node, context, "a score") if kind == "score" else compile_expression(node, context)
        type_, run = code.type, code.run
        if kind == "score":
            shown, type_ = named(node), type_ if types.is_numeric(type_) else types.Type(Kind.NUMBER)
            # Only a direction that the score's own expression has can be one that the spec states.
            context.trace.declares_direction = name in self.listed or (
                context.trace.declares_direction and type_.better != 0
            )
            type_ = replace(type_, better=self.listed.get(name) or self.directions.get(name) or type_.better)
            run = lambda scope: as_score(code.run(scope), shown)  # noqa: E731
            formula = Aggregate("mean", (column_of(name, type_),))
            self.metrics[name] = metric_of(name, node, formula, context.trace, is_score=True, scale=type_.scale)
        self.reads |= context.trace.reads
        self.check_names[name] = context.trace.check_names
        step = step_of(kind, name, node.span.folded, run, context.trace, type_.scale)
        operations = sum(isinstance(part, tree.Call | tree.Comprehension) for part in node.walk())
        self.steps.append(replace(step, computes=operations > len(step.sites) or step.has_checks))
        self.data_steps += [step] if code.source <= Origin.DATA and not step.sites else []
        self.names[name] = BROKEN if code is BROKEN else step_variable(name, type_, context.trace, code.source)
