"""`metric` statements: a formula over columns, and the steps that fill those columns for each row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from evaldsl.compiler.evaluation.cells import as_label, as_measure, as_name, as_named_label, as_slices, as_whole_value
from evaldsl.compiler.evaluation.scope import Closure
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind, compile_argument, expect
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, Origin
from evaldsl.compiler.expressions.directions import resource_of
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test, named
from evaldsl.compiler.spec import Step, UserFunction, digest
from evaldsl.core.signatures import Kind, Parameter
from evaldsl.core.usercode import Function
from evaldsl.core.values import Scale, Value
from evaldsl.functions import FUNCTIONS
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula
from evaldsl.stats.metric import Metric
from evaldsl.syntax import tree

MAX_AGGREGATES = 200  # in one metric, with those of the metrics that it names
_SHARES = ("pass_any", "pass_all", "precision", "recall", "f1", "auc")


def column_of(name: str, type_: types.Type) -> Column:
    return Column(name, type_.level, type_.low, type_.high, type_.scale.values if type_.scale else ())


def step_of(kind: str, name: str, text: str, run: Closure, trace: Dependencies, scale: Scale | None = None) -> Step:
    return Step(
        kind,
        name,
        text,
        run,
        tuple(trace.sites),
        scale,
        frozenset(trace.steps),
        frozenset(trace.columns),
        reads=frozenset(trace.reads),
        has_checks=trace.has_checks,
    )


def metric_of(
    name: str,
    node: tree.Expression,
    formula: Formula,
    trace: Dependencies,
    is_score: bool = False,
    scale: Scale | None = None,
) -> Metric:
    ends = range_of(formula)
    span = None if ends.low is None or ends.high is None else ends.high - ends.low
    return Metric(
        name,
        node.span.folded,
        formula,
        expression=digest(*trace.written),
        rubrics=dict(trace.rubrics),
        judges=tuple(sorted(trace.judges)),
        is_score=is_score,
        scale=scale,
        needs_baseline="baseline" in trace.reads,
        has_breakdown=trace.has_breakdown,
        reads_output="output" in trace.reads,
        resource=resource_of(node),
        span=span,
    )


def range_of(formula: Formula) -> types.Type:
    """The range that a formula's value lies in."""
    if isinstance(formula, Arithmetic):
        return types.calculated(formula.operator, range_of(formula.left), range_of(formula.right))
    if not isinstance(formula, Aggregate):
        return types.of_value(formula)
    if formula.function in ("mean", "median", "percentile", "min", "max", "corrected"):
        return replace(types.NUMBER, low=formula.columns[0].low, high=formula.columns[0].high)
    if formula.function in ("kappa", "alpha", "pearson", "spearman", "kendall"):
        return replace(types.NUMBER, low=-1, high=1)
    if formula.function in _SHARES:
        return types.FRACTION
    if formula.function in ("count", "stdev") or (formula.function == "sum" and formula.columns[0].low == 0):
        return types.AMOUNT
    return types.NUMBER


def _compares_names(function: str, options: dict[str, Value], scale: Scale) -> bool:
    """Whether an aggregate tells labels apart. Weights need values, and so does a positive class given as a value."""
    if function in ("precision", "recall", "f1"):
        return bool(
            options["average"] or (isinstance(options["positive"], str) and scale.point_named(options["positive"]))
        )
    return (function == "kappa" and not options["weights"]) or (function == "alpha" and options["level"] == "nominal")


@dataclass
class MetricCompiler:
    rows: Context  # where an aggregate's arguments stand
    scores: set[str]
    repeats: int
    clustered: bool
    one_set_of_outputs: bool  # so that a column of the dataset can hold their labels
    steps: dict[str, Step] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    written: dict[str, tree.Metric] = field(default_factory=dict)
    directions: dict[str, int] = field(default_factory=dict)  # of the steps, as `Type.better`
    declared: set[str] = field(default_factory=set)  # the steps whose direction the spec states
    _aggregates: int = 0

    def compile(self, node: tree.Metric) -> Metric | None:
        self.rows, self._aggregates = (
            replace(self.rows, trace=Dependencies(written=[repr((node.value, node.where))])),
            0,
        )
        formula = self._formula(node.value, (node.where,) if node.where else ())
        slices = (node.by.items if isinstance(node.by, tree.ListOf) else (node.by,)) if node.by else ()
        by = tuple(self._slice(part) for part in slices)
        if isinstance(formula, float):
            self.rows.error(node.value.span, "this metric measures nothing", "use an aggregate, such as `mean(x)`")
        if node.by and isinstance(formula, Aggregate) and formula.function == "strength":
            self.rows.error(
                node.by.span, "`strength` is already reported by name", "remove `by`, or select rows with `where`"
            )
        self.written[node.name.text] = node if formula is not None else replace(node, value=tree.Hole(node.span))
        if formula is None:
            return None
        text = " ".join(node.span.text.partition("=")[2].split())
        return replace(metric_of(node.name.text, node.value, formula, self.rows.trace), text=text, by=by)

    def _formula(self, node: tree.Expression, tests: tuple[tree.Expression, ...]) -> Formula | None:
        match node:
            case tree.Binary(operator="+" | "-" | "*" | "/" as operator):
                left, right = self._formula(node.left, tests), self._formula(node.right, tests)
                return None if left is None or right is None else Arithmetic(operator, left, right)
            case tree.Unary(operator="-"):
                return (
                    None if (operand := self._formula(node.operand, tests)) is None else Arithmetic("-", 0.0, operand)
                )
            case tree.Name(text=name) if earlier := self.written.get(name):
                if self._aggregates > MAX_AGGREGATES:
                    self.rows.error(
                        node.span, f"this metric contains more than {MAX_AGGREGATES} aggregates", "simplify it"
                    )
                    return None
                return self._formula(earlier.value, (*tests, earlier.where) if earlier.where else tests)
            case tree.Call() if self._is_aggregate(node.callee):
                self._aggregates += 1
                aggregate = self._aggregate(node)
                return replace(aggregate, where=self._mask(tests)) if aggregate else None
        return self._constant(node)

    def _is_aggregate(self, callee: tree.Expression) -> bool:
        return callee.span.text not in FUNCTIONS or callee.span.text in (
            *AGGREGATES,
            *self.rows.module.names("function"),
        )

    def _constant(self, node: tree.Expression) -> float | None:
        if any(isinstance(part, tree.Call) and part.callee.span.text in AGGREGATES for part in node.walk()):
            self.rows.error(
                node.span,
                "metrics combine only with `+`, `-`, `*` and `/`",
                "to compare a figure with a limit, use `require`",
            )
            return None
        code = compile_expression(node, self.rows)
        if isinstance(code.value, int | float):
            return float(code.value)
        if code is not BROKEN:
            message = f"{named(node)} is not a number" if code.constant else f"{named(node)} has a value for each row"
            self.rows.error(node.span, message, f"a metric needs an aggregate, such as `mean({node.span.text})`")
        return None

    def _aggregate(self, call: tree.Call) -> Aggregate | None:
        module, name = self.rows.module, call.callee.span.text
        if name not in AGGREGATES or name in module.names("function"):
            declared = module.find(call.callee, "function", also=tuple(AGGREGATES))
            function = declared.compiled() if declared else None
            return self._user_aggregate(call, function) if function else None
        signature = AGGREGATES[name]
        if (bound := bind(call, signature, self.rows)) is None:
            return None
        compile_node = partial(compile_expression, context=self.rows)
        options = {
            p.name: compile_argument(bound.get(p.name), p, name, self.rows, compile_node)
            for p in signature.parameters
            if p.option
        }
        nominal = "level" in options and options["level"].value == "nominal"
        arguments = [
            (part, kind)
            for p in signature.parameters
            if not p.option and p.name in bound
            for part, kind in self._columns_of(bound[p.name], p, nominal)
        ]
        compiled = [self._row_value(part, kind, name) for part, kind in arguments]
        if BROKEN in (*options.values(), *(code for code, _ in compiled)) or not self._suits(
            call, bound, options, compiled
        ):
            return None
        # Text beside a verdict may be one of its labels; beside a number, it must be one.
        scale = next((code.type.scale for code, _ in compiled if code.type.scale), None)
        numeric = name != "strength" and any(types.is_numeric(code.type) for code, _ in compiled)
        values = {option: code.value for option, code in options.items()}
        by_name = scale if scale and scale.shares_values and _compares_names(name, values, scale) else None
        columns = tuple(
            Column(
                self._step(
                    f"{{}} by its label of {by_name.name}", part, code, trace, partial(as_named_label, scale=by_name)
                ),
                "label",
            )
            if by_name
            else self._column(part, kind, code, trace, name, scale, numeric)
            for (part, kind), (code, trace) in zip(arguments, compiled, strict=True)
        )
        if (positive := values.get("positive")) is not None:
            what = "`positive`"
            values["positive"] = (
                as_named_label(positive, what, by_name) if by_name else as_label(positive, what, scale, False)
            )
        return Aggregate(name, columns, values)

    def _columns_of(
        self, node: tree.Expression, parameter: Parameter, nominal: bool
    ) -> list[tuple[tree.Expression, Kind]]:
        if parameter.kind is not Kind.LIST:
            return [(node, parameter.kind)]
        if isinstance(node, tree.ListOf) and len(node.items) > 1:
            return [(item, Kind.ANY if nominal else Kind.NUMBER) for item in node.items]
        self.rows.error(
            node.span, f"`{parameter.name}` must list two or more raters", "list them directly: `[a, b, c]`"
        )
        return [(tree.Hole(node.span), Kind.ANY)]

    def _row_value(self, node: tree.Expression, kind: Kind, function: str) -> tuple[Code, Dependencies]:
        context = replace(self.rows, trace=Dependencies())
        code = compile_expression(node, context, numeric=kind is not Kind.ANY)
        self.rows.trace.include(context.trace)
        return code if expect(code, kind, node, context, f"`{function}`") else BROKEN, context.trace

    def _suits(
        self,
        call: tree.Call,
        bound: dict[str, tree.Expression],
        options: dict[str, Code],
        compiled: list[tuple[Code, Dependencies]],
    ) -> bool:
        """Whether the eval gives this aggregate what it needs."""
        name, error = call.callee.span.text, self.rows.error
        if "k" in options and self.repeats == 1 and not self.clustered:
            error(
                call.span,
                f"`{name}` needs several tries of each row",
                "set `repeats` in the eval, or `cluster` in the dataset",
            )
        elif "k" in options and 1 < self.repeats < options["k"].value:
            error(
                bound["k"].span,
                f"`k` is {options['k'].value}, but each row has only {self.repeats} repeats",
                "raise `repeats`",
            )
        elif name == "corrected" and "labelled" not in compiled[1][1].reads and not self.one_set_of_outputs:
            message = (
                "human labels for these outputs cannot come from a column, because each label belongs to one specific "
                "output"
            )
            error(bound["human"].span, message, "add labels with `evaldsl label`, and write `labelled.SCORE` here")
        else:
            return True
        return False

    def _column(
        self,
        node: tree.Expression,
        kind: Kind,
        code: Code,
        trace: Dependencies,
        function: str,
        scale: Scale | None,
        numeric: bool,
    ) -> Column:
        if kind is not Kind.ANY:
            if isinstance(node, tree.Name) and node.text in self.scores:
                return column_of(node.text, code.type)
            on = f" on {scale.name}" if scale and not types.is_numeric(code.type) else ""
            return column_of(self._step(f"{{}}{on}", node, code, trace, partial(as_measure, scale=scale)), code.type)
        if function == "strength":
            return Column(self._step("by {}", node, code, trace, as_name), "label")
        how = f"{{}} as a label{f' of {scale.name}' if scale else ' or number' if numeric else ''}"
        name = self._step(how, node, code, trace, partial(as_label, scale=scale, numeric=numeric))
        return Column(name, "label", points=scale.values if scale else ())

    def _user_aggregate(self, call: tree.Call, function: UserFunction) -> Aggregate | None:
        if function.checked and bind(call, function.signature, self.rows) is None:
            return None
        columns, options = [], {}
        names = [parameter.name for parameter in function.signature.parameters]
        for position, argument in enumerate(call.arguments):
            code, trace = self._row_value(argument.value, Kind.ANY, function.signature.name)
            keyword = argument.name.text if argument.name else names[position] if position < len(names) else None
            if code.constant and keyword:
                options[keyword] = code.value
            elif options or (argument.name and names[position : position + 1] != [keyword]):
                self.rows.error(argument.span, "a function's columns come first, in order", "put constants after them")
            else:
                columns.append(Column(self._step("{} as it is", argument.value, code, trace, as_whole_value), "label"))
        self.functions[function.function.reference] = function.function
        return Aggregate(function.function.reference, tuple(columns), options)

    def _slice(self, node: tree.Expression) -> str:
        context = replace(self.rows, place="`by`", trace=Dependencies(), cells=Origin.OTHER)
        code, trace = context.or_column(compile_expression(node, context)), context.trace
        if trace.written:
            self.rows.trace.written.append(digest(*trace.written, trace.rubrics, sorted(trace.judges)))
        return self._step("by {}", node, code, trace, as_slices)

    def _mask(self, tests: tuple[tree.Expression, ...]) -> str | None:
        if not tests:
            return None
        context = replace(self.rows, place="`where`", trace=Dependencies(), cells=Origin.OTHER)
        codes = [compile_test(test, context) for test in tests]
        runs = [code.run for code in codes]
        self.rows.trace.include(context.trace)
        text = " and ".join(test.span.folded for test in tests)

        def run(scope: Value) -> Value:
            return next((passed for test in runs if (passed := test(scope)) is not True), True)

        self.directions[f"where {text}"] = types.agreed(code.type.better for code in codes)
        self.steps.setdefault(f"where {text}", step_of("measure", f"where {text}", text, run, context.trace))
        return f"where {text}"

    def _step(
        self, how: str, node: tree.Expression, code: Code, trace: Dependencies, convert: Callable[[Value, str], Value]
    ) -> str:
        text = node.span.folded
        name, evaluate, shown = how.replace("{}", text), code.run, named(node)
        step = step_of("measure", name, text, lambda scope: convert(evaluate(scope), shown), trace)
        self.directions[name] = code.type.better
        if trace.declares_direction:
            self.declared.add(name)
        self.steps.setdefault(name, step)
        return name
