"""`metric` statements: a formula over columns, and the steps that fill those columns for each row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from evaldsl.compiler.declarations.figures import column_of, items_of, metric_of, step_of
from evaldsl.compiler.evaluation.cells import (
    as_category,
    as_label,
    as_measure,
    as_name,
    as_named_label,
    as_slices,
    as_whole_value,
)
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind, check_kind, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, Origin
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test, named
from evaldsl.compiler.sandboxed import CommandFunction
from evaldsl.compiler.spec import Step, UserFunction, digest
from evaldsl.core.signatures import Kind, Parameter
from evaldsl.core.usercode import Function
from evaldsl.core.values import NO_ANSWER, Scale, Value
from evaldsl.functions import FUNCTIONS
from evaldsl.stats.aggregates.definition import AggregateDefinition
from evaldsl.stats.aggregates.share import MOST_LABELS, SHARE
from evaldsl.stats.algebra import is_constant
from evaldsl.stats.catalog import AGGREGATES, DEFINITIONS, definition_of
from evaldsl.stats.formula import Aggregate, Arithmetic, Column, Formula, parts_of
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import is_share
from evaldsl.syntax import tree

MAX_AGGREGATES = 200  # in one metric, with those of the metrics that it names


@dataclass(frozen=True)
class _RowArgument:
    """An aggregate's argument that has a value for each row, and so becomes a column."""

    node: tree.Expression
    kind: Kind  # that its parameter takes
    code: Code
    trace: Dependencies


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
        self.rows = replace(self.rows, trace=Dependencies(written=[repr((node.value, node.where))]))
        self._aggregates = 0
        formula = self._formula(node.value, _with_where((), node))
        by: tuple[str, ...] = ()
        if node.by:
            by = tuple(self._slice(part) for part in items_of(node.by))
        if isinstance(formula, float):
            self.rows.error(node.value.span, "this metric measures nothing", "use an aggregate, such as `mean(x)`")
        if node.by and isinstance(formula, Aggregate) and definition_of(formula).is_by_name:
            message = f"`{formula.function}` is already reported by name"
            self.rows.error(node.by.span, message, "remove `by`, or select rows with `where`")
        if isinstance(formula, Arithmetic) and any(map(is_share, parts_of(formula).values())):
            message = "`share` gives a value for each label, so it cannot be part of a calculation"
            self.rows.error(node.value.span, message, 'for one label\'s share, write `mean(x == "label")`')
            formula = None
        elif isinstance(formula, Arithmetic) and parts_of(formula) and is_constant(formula):
            hint = (
                "`where` and `by` also apply to each metric that this one names. For a share of all rows, write "
                "`mean(test)`; to compare slices, use `require`"
            )
            self.rows.error(node.value.span, "this metric has the same value whatever the results are", hint)
        if formula is None:
            self.written[node.name.text] = replace(node, value=tree.Hole(node.span))
            return None
        self.written[node.name.text] = node
        text = " ".join(node.span.text.partition("=")[2].split())
        return replace(metric_of(node.name.text, node.value, formula, self.rows.trace), text=text, by=by)

    def shares_of(self, score: tree.Name) -> Metric | None:
        """The figure of a score whose labels have no values."""
        self.rows = replace(self.rows, trace=Dependencies(written=[repr(score)]))
        formula = self._with_labels(SHARE, self._row_argument(score, Kind.ANY, SHARE.name))
        if formula is None:
            return None
        return replace(metric_of(score.text, score, formula, self.rows.trace), text=f"share({score.text})")

    def _formula(self, node: tree.Expression, tests: tuple[tree.Expression, ...]) -> Formula | None:
        match node:
            case tree.Binary(operator="+" | "-" | "*" | "/" as operator):
                left, right = self._formula(node.left, tests), self._formula(node.right, tests)
                if left is None or right is None:
                    return None
                return Arithmetic(operator, left, right)
            case tree.Unary(operator="-"):
                operand = self._formula(node.operand, tests)
                if operand is None:
                    return None
                return Arithmetic("-", 0.0, operand)
            case tree.Name(text=name) if name in self.written:
                if self._aggregates > MAX_AGGREGATES:
                    message = f"this metric contains more than {MAX_AGGREGATES} aggregates"
                    self.rows.error(node.span, message, "simplify it")
                    return None
                earlier = self.written[name]
                return self._formula(earlier.value, _with_where(tests, earlier))
            case tree.Call() if self._is_aggregate(node.callee):
                self._aggregates += 1
                aggregate = self._aggregate(node)
                if aggregate is None:
                    return None
                return replace(aggregate, where=self._mask(tests))
        return self._constant(node)

    def _is_aggregate(self, callee: tree.Expression) -> bool:
        name = callee.span.text
        return name not in FUNCTIONS or name in AGGREGATES or name in self.rows.module.names("function")

    def _constant(self, node: tree.Expression) -> float | None:
        if any(isinstance(part, tree.Call) and part.callee.span.text in AGGREGATES for part in node.walk()):
            message = "metrics combine only with `+`, `-`, `*` and `/`"
            self.rows.error(node.span, message, "to compare a figure with a limit, use `require`")
            return None
        code = compile_expression(node, self.rows)
        if isinstance(code.value, int | float):
            return float(code.value)
        if code is not BROKEN:
            problem = "is not a number" if code.constant else "has a value for each row"
            hint = f"a metric needs an aggregate, such as `mean({node.span.text})`"
            self.rows.error(node.span, f"{named(node)} {problem}", hint)
        return None

    def _aggregate(self, call: tree.Call) -> Aggregate | None:
        module = self.rows.module
        name = call.callee.span.text
        if name in DEFINITIONS and name not in module.names("function"):
            return self._built_in_aggregate(call, DEFINITIONS[name])
        declared = module.find(call.callee, "function", also=tuple(AGGREGATES))
        function = declared.compiled() if declared else None
        if isinstance(function, CommandFunction):
            hint = f"put an aggregate around it, as in `mean({call.span.folded}.ok)`"
            self.rows.error(call.span, f"`{name}` runs a command for each row, so it is no aggregate", hint)
        if not isinstance(function, UserFunction):
            return None
        return self._user_aggregate(call, function)

    def _built_in_aggregate(self, call: tree.Call, definition: AggregateDefinition) -> Aggregate | None:
        name = definition.name
        bound = bind(call, definition.signature, self.rows)
        if bound is None:
            return None
        compile_node = partial(compile_expression, context=self.rows)
        codes = {}
        for parameter in definition.signature.parameters:
            if parameter.option:
                node = bound.get(parameter.name)
                codes[parameter.name] = compile_argument(node, parameter, name, self.rows, compile_node)
        options = {option: code.value for option, code in codes.items()}

        is_nominal = definition.labels is not None and definition.labels.is_nominal(options)
        nodes = []
        for parameter in definition.signature.parameters:
            if not parameter.option and parameter.name in bound:
                nodes += self._columns_of(bound[parameter.name], parameter, is_nominal)
        arguments = [self._row_argument(node, kind, name) for node, kind in nodes]
        if BROKEN in (*codes.values(), *(argument.code for argument in arguments)):
            return None
        if definition.counting.has_tries and not self._check_tries(call, bound["k"], options["k"]):
            return None
        if "rank" in options and not self._check_rank(bound["rank"], options["rank"]):
            return None
        if definition.has_human_labels and not self._check_human_labels(arguments[1]):
            return None
        if definition.is_by_label:
            return self._with_labels(definition, arguments[0])
        return self._with_columns(definition, arguments, options)

    def _with_labels(self, definition: AggregateDefinition, argument: _RowArgument) -> Aggregate | None:
        """The aggregate with the labels that the spec writes, which have a share even if no row has them."""
        type_ = argument.code.type
        if type_.kind in (Kind.LIST, Kind.RECORD):
            message = f"`{definition.name}` needs one label for each row, not {type_}"
            self.rows.error(argument.node.span, message, 'for one label\'s share, write `mean("label" in x)`')
            return None
        labels = [text.strip() or NO_ANSWER for text in type_.constants]
        if type_.scale and type_.scale.kind != "real" and len(type_.scale.points) <= MOST_LABELS:
            labels = [point.label for point in type_.scale.points if point.value is not None]
        elif type_.kind is Kind.TRUTH:
            labels = ["true", "false"]
        column = Column(self._step("share of {}", argument, as_category), "label")
        return Aggregate(definition.name, (column,), {"labels": labels})

    def _with_columns(
        self, definition: AggregateDefinition, arguments: list[_RowArgument], options: dict[str, Value]
    ) -> Aggregate:
        """The aggregate with a column for each argument. A `positive` label is read as the columns' labels are."""
        # Text beside a verdict may be one of its labels; beside a number, it must be one.
        scale = next((argument.code.type.scale for argument in arguments if argument.code.type.scale), None)
        numeric = any(types.is_numeric(argument.code.type) for argument in arguments)
        positive = options.get("positive")
        if scale and scale.shares_values and definition.labels and definition.labels.by_name(options, scale):
            columns = [self._named_label_column(argument, scale) for argument in arguments]
            if positive is not None:
                options["positive"] = as_named_label(positive, "`positive`", scale)
        else:
            columns = [self._column(argument, definition, scale, numeric) for argument in arguments]
            if positive is not None:
                options["positive"] = as_label(positive, "`positive`", scale, False)
        return Aggregate(definition.name, tuple(columns), options)

    def _columns_of(
        self, node: tree.Expression, parameter: Parameter, is_nominal: bool
    ) -> list[tuple[tree.Expression, Kind]]:
        if parameter.kind is not Kind.LIST:
            return [(node, parameter.kind)]
        if isinstance(node, tree.ListOf) and len(node.items) > 1:
            kind = Kind.ANY if is_nominal else Kind.NUMBER
            return [(item, kind) for item in node.items]
        message = f"`{parameter.name}` must list two or more raters"
        self.rows.error(node.span, message, "list them directly: `[a, b, c]`")
        return [(tree.Hole(node.span), Kind.ANY)]

    def _row_argument(self, node: tree.Expression, kind: Kind, function: str) -> _RowArgument:
        context = replace(self.rows, trace=Dependencies())
        code = compile_expression(node, context, numeric=kind is not Kind.ANY)
        self.rows.trace.include(context.trace)
        if not check_kind(code, kind, node, context, f"`{function}`"):
            code = BROKEN
        return _RowArgument(node, kind, code, context.trace)

    def _check_tries(self, call: tree.Call, k_node: tree.Expression, k: int) -> bool:
        """Whether the eval has `k` tries of each task. If not, that is reported."""
        if self.repeats == 1 and not self.clustered:
            message = f"`{call.callee.span.text}` needs several tries of each row"
            self.rows.error(call.span, message, "set `repeats` in the eval, or `cluster` in the dataset")
            return False
        if 1 < self.repeats < k:
            self.rows.error(k_node.span, f"`k` is {k}, but each row has only {self.repeats} repeats", "raise `repeats`")
            return False
        return True

    def _check_rank(self, node: tree.Expression, rank: float) -> bool:
        """Whether a rank is a percentage. Other tools take a fraction, which here would be near the minimum."""
        if 0 < rank < 1:
            hint = f"write {100 * rank:g}; if you do mean {rank:g}%, write `-percentile(-x, {100 - rank:g})`"
            self.rows.error(node.span, f"`rank` is a percentage, but {rank:g} looks like a fraction", hint)
            return False
        return True

    def _check_human_labels(self, labels: _RowArgument) -> bool:
        """Whether an argument can hold the labels of this eval's outputs. If not, that is reported."""
        if "labelled" in labels.trace.reads or self.one_set_of_outputs:
            return True
        message = (
            "human labels for these outputs cannot come from a column, because each label belongs to one specific "
            "output"
        )
        self.rows.error(labels.node.span, message, "add labels with `evaldsl label`, and write `labelled.SCORE` here")
        return False

    def _column(
        self, argument: _RowArgument, definition: AggregateDefinition, scale: Scale | None, numeric: bool
    ) -> Column:
        if argument.kind is not Kind.ANY:
            return self._number_column(argument, scale)
        if definition.is_by_name:
            return Column(self._step("by {}", argument, as_name), "label")
        convert = partial(as_label, scale=scale, numeric=numeric)
        if scale:
            return Column(
                self._step(f"{{}} as a label of {scale.name}", argument, convert), "label", points=scale.values
            )
        if numeric:
            return Column(self._step("{} as a label or number", argument, convert), "label")
        return Column(self._step("{} as a label", argument, convert), "label")

    def _number_column(self, argument: _RowArgument, scale: Scale | None) -> Column:
        type_ = argument.code.type
        if isinstance(argument.node, tree.Name) and argument.node.text in self.scores:
            return column_of(argument.node.text, type_)
        template = "{}"
        if scale and not types.is_numeric(type_):
            template += f" on {scale.name}"
        return column_of(self._step(template, argument, partial(as_measure, scale=scale)), type_)

    def _named_label_column(self, argument: _RowArgument, scale: Scale) -> Column:
        name = self._step(f"{{}} by its label of {scale.name}", argument, partial(as_named_label, scale=scale))
        return Column(name, "label")

    def _user_aggregate(self, call: tree.Call, function: UserFunction) -> Aggregate | None:
        if function.checked and bind(call, function.signature, self.rows) is None:
            return None
        columns = []
        options = {}
        names = dict(enumerate(parameter.name for parameter in function.signature.parameters))
        for position, argument in enumerate(call.arguments):
            compiled = self._row_argument(argument.value, Kind.ANY, function.signature.name)
            keyword = argument.name.text if argument.name else names.get(position)
            if compiled.code.constant and keyword:
                options[keyword] = compiled.code.value
            elif options or keyword != names.get(position):
                self.rows.error(argument.span, "a function's columns come first, in order", "put constants after them")
            else:
                columns.append(Column(self._step("{} as it is", compiled, as_whole_value), "label"))
        self.functions[function.function.reference] = function.function
        return Aggregate(function.function.reference, tuple(columns), options)

    def _slice(self, node: tree.Expression) -> str:
        context = replace(self.rows, place="`by`", trace=Dependencies(), cells=Origin.OTHER)
        code = context.or_column(compile_expression(node, context))
        trace = context.trace
        if trace.written:
            self.rows.trace.written.append(digest(*trace.written, trace.rubrics, sorted(trace.judges)))
        return self._step("by {}", _RowArgument(node, Kind.ANY, code, trace), as_slices)

    def _mask(self, tests: tuple[tree.Expression, ...]) -> str | None:
        if not tests:
            return None
        context = replace(self.rows, place="`where`", trace=Dependencies(), cells=Origin.OTHER)
        codes = [compile_test(test, context) for test in tests]
        runs = [code.run for code in codes]
        self.rows.trace.include(context.trace)
        text = " and ".join(test.span.folded for test in tests)

        def run(scope: Value) -> Value:
            for test in runs:
                passed = test(scope)
                if passed is not True:
                    return passed
            return True

        name = f"where {text}"
        self.directions[name] = types.agreed(code.type.better for code in codes)
        self.steps.setdefault(name, step_of("measure", name, text, run, context.trace))
        return name

    def _step(self, template: str, argument: _RowArgument, convert: Callable[[Value, str], Value]) -> str:
        """Add the step that fills an argument's column, and give its name: the template with its text for `{}`."""
        text = argument.node.span.folded
        name = template.replace("{}", text)
        evaluate = argument.code.run
        shown = named(argument.node)
        step = step_of("measure", name, text, lambda scope: convert(evaluate(scope), shown), argument.trace)
        step = replace(step, node=argument.node)
        self.directions[name] = argument.code.type.better
        if argument.trace.declares_direction:
            self.declared.add(name)
        self.steps.setdefault(name, step)
        return name


def _with_where(tests: tuple[tree.Expression, ...], metric: tree.Metric) -> tuple[tree.Expression, ...]:
    if metric.where:
        return (*tests, metric.where)
    return tests
