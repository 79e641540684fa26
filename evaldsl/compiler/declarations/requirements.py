"""`require` statements: tests over the figures of one target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from evaldsl.compiler.clauses import Clause, NoRegression, Reference, Requirement
from evaldsl.compiler.declarations.figures import items_of, range_of
from evaldsl.compiler.declarations.references import (
    NO_REGRESSION,
    compile_reference,
    is_no_regression,
)
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Context
from evaldsl.compiler.expressions.directions import WORDS
from evaldsl.compiler.expressions.nodes import compile_expression, named
from evaldsl.compiler.spec import is_named
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.stats.catalog import definitions_in
from evaldsl.stats.metric import Metric
from evaldsl.stats.shares import label_part
from evaldsl.syntax import tree

_LESS, _MORE = (-1, 1), (1, -1)  # which way a comparison wants its left and its right side
_ORDERINGS = {"<": _LESS, "<=": _LESS, ">": _MORE, ">=": _MORE}
_FAR = 1e30  # stands for an end that a range lacks


@dataclass
class RequirementCompiler:
    context: Context
    metrics: Mapping[str, Metric | None]  # None for one with a mistake
    targets: Sequence[str] | None  # None where they are not the spec's own, or have a mistake
    check_names: Mapping[str, set[str]]  # by score, where the rows' checks are known
    wanted: list[tuple[str, int, tree.Expression]] = field(default_factory=list)  # which way a test wants a metric
    label_signs: dict[str, dict[str, int]] = field(default_factory=dict)  # the same for each label, by share

    def compile(self, node: tree.Require) -> Requirement:
        clauses = [self._no_regression(test) or self._clause(test) for test in _conjuncts(node.test)]
        text = node.test.span.folded
        if not node.targets:
            return Requirement(text, tuple(clauses))
        return Requirement(f"{text} for {node.targets.span.folded}", tuple(clauses), self._targets(node.targets))

    def check_directions(self, declared: Mapping[str, int]) -> None:
        """Report a test that wants a figure against its direction, unless another wants it the right way too."""
        agreeing = {name for name, sign, _ in self.wanted if declared.get(name) == sign}
        for name, sign, test in self.wanted:
            if name in declared and name not in agreeing:
                message = f"this asks for a {WORDS[sign]} `{name}`, but {WORDS[-sign]} is declared better"
                hint = f"reverse the comparison or, if it is right, list `{name}` in `{WORDS[sign]}_is_better`"
                self.context.error(test.span, message, hint)

    def _clause(self, test: tree.Expression) -> Clause:
        context = self.context
        references: dict[str, Reference] = {}
        inner = replace(
            context, special=partial(compile_reference, context=context, metrics=self.metrics, references=references)
        )
        code = compile_expression(test, inner)
        if code is not BROKEN and code.type.kind is not Kind.TRUTH:
            message = f"{named(test)} is not a true-or-false condition"
            context.error(test.span, message, f"compare it: `{test.span.text} >= 0.8`")
        elif code.constant:
            message = "this requirement does not use any score or metric"
            context.error(test.span, message, suggest("", self.metrics, "figures"))
        elif code is not BROKEN:
            self._refuse_if_sure(test, inner, references)
        for reference in references.values():
            self._check_slice(test, reference)
        if not (isinstance(test, tree.Binary) and test.operator in (*_ORDERINGS, "==")):
            return Clause(code.run, references, None)

        sides = compile_expression(test.left, inner).run, compile_expression(test.right, inner).run
        clause = Clause(code.run, references, sides, _is_bound(test, references))
        wanted = _wanted(test, references)
        if wanted is None:
            return clause
        reference, sign = wanted
        metric = self.metrics[reference.metric]
        if metric and metric.is_share:  # wanting less of one label says nothing of the others
            self._note_label(metric, reference.slice or "", sign)
        else:
            self.wanted.append((reference.metric, sign, test))
        if clause.is_bound:
            return replace(clause, sign=sign)
        return clause

    def _note_label(self, metric: Metric, name: str, sign: int) -> None:
        """A label that is wanted both ways has no direction."""
        label = label_part(name, bool(metric.by))
        signs = self.label_signs.setdefault(metric.name, {})
        if signs.setdefault(label, sign) != sign:
            signs[label] = 0

    def _check_slice(self, test: tree.Expression, reference: Reference) -> None:
        known = self.check_names.get(reference.metric)
        if known and reference.slice is not None and reference.slice not in known:
            hint = suggest(reference.slice, sorted(known), "names")
            message = f"no check of `{reference.metric}` is named `{reference.slice}`"
            metric = self.metrics.get(reference.metric)
            if metric and metric.checklist:
                message = f"no item of `{reference.metric}` with positive points has the tag `{reference.slice}`"
            self.context.error(test.span, message, hint)

    def _refuse_if_sure(self, test: tree.Expression, inner: Context, references: Mapping[str, Reference]) -> None:
        """Report a comparison that holds at every end of its figures' ranges, and so cannot fail."""
        if isinstance(test, tree.Binary) and test.operator == "or":
            for side in (test.left, test.right):
                self._refuse_if_sure(side, inner, references)
        if not (isinstance(test, tree.Binary) and test.operator in _ORDERINGS and len(references) <= 6):
            return
        if any(isinstance(part, tree.Call) and part.callee.span.text == "abs" for part in test.walk()):
            return  # `abs` is least between the ends of a range, so they prove nothing
        ranges = {text: self._range(reference) for text, reference in references.items() if text in test.span.folded}
        holds = compile_expression(test, inner).run
        corners = (dict(zip(ranges, ends, strict=True)) for ends in product(*ranges.values()))
        if ranges and all(holds(Scope({}, corner)) is True for corner in corners):
            text, (low, high) = next(iter(ranges.items()))
            span = _range_in_words(low, high)
            hint = "move the limit into that range"
            if high == 1:
                hint = "write a percentage as a fraction: 5% is 0.05"
            self.context.error(test.span, f"this requirement cannot fail: `{text}` is always {span}", hint)

    def _range(self, reference: Reference) -> tuple[float, float]:
        metric = self.metrics[reference.metric]
        type_ = range_of(metric.formula) if metric else types.NUMBER
        if reference.part in ("p", "p_adjusted"):
            type_ = types.FRACTION
        elif reference.part in ("n", "skipped", "unscored"):
            type_ = types.AMOUNT
        elif reference.change:
            type_ = types.calculated("-", type_, type_)
        low = -_FAR if type_.low is None else type_.low
        high = _FAR if type_.high is None else type_.high
        return low, high

    def _no_regression(self, test: tree.Expression) -> NoRegression | None:
        call = test
        if not isinstance(call, tree.Call):
            call = tree.Call(test.span, test, ())
        if not is_no_regression(call.callee, self.context, self.metrics):
            return None
        bound = bind(call, NO_REGRESSION, self.context)
        if bound is None:
            return NoRegression((), None)
        compile_node = partial(compile_expression, context=self.context)
        margin = compile_argument(
            bound.get("margin"), NO_REGRESSION.parameters[1], NO_REGRESSION.name, self.context, compile_node
        )
        names = []
        if "metrics" in bound:
            names = metrics_named(bound["metrics"], self.metrics, self.context)
        for name in names:
            metric = self.metrics[name]
            if metric and not metric.has_change_interval:
                message = f"the change of `{name}` has no interval, so it is never clearly worse"
                self.context.error(bound["metrics"].span, message, f"require `{name}.change` itself")
        if "margin" not in bound:
            return NoRegression(tuple(names), None)
        return NoRegression(tuple(names), float(margin.value or 0))

    def _targets(self, node: tree.Expression) -> tuple[str, ...]:
        """The targets that a `for` names. `bot` names each of `bot.a` and `bot.b`."""
        found: list[str] = []
        items = items_of(node)
        if not items:
            self.context.error(node.span, "this list names no target", "name one, or leave `for` out")
        for item in items:
            if isinstance(item, tree.Hole):
                continue
            name = item.span.text.strip("\"'")
            matching = [target for target in self.targets or () if is_named(target, name)]
            if not matching and self.targets is not None:
                hint = suggest(name, self.targets, "targets")
                self.context.error(item.span, f"this eval has no target `{name}`", hint)
            found += matching or [name]
        return tuple(dict.fromkeys(found))


def _range_in_words(low: float, high: float) -> str:
    if high == _FAR:
        return f"at least {low:g}"
    if low == -_FAR:
        return f"at most {high:g}"
    return f"from {low:g} to {high:g}"


def metrics_named(node: tree.Expression, metrics: Mapping[str, object], context: Context) -> list[str]:
    """The scores and metrics that a name, or a list of names, stands for."""
    items = items_of(node)
    if not items:
        context.error(node.span, "this list names no score or metric", suggest("", metrics, "figures"))
    names = {item.span.text.strip("\"'"): item for item in items if not isinstance(item, tree.Hole)}
    for name, item in names.items():
        if name in metrics:
            continue
        hint = suggest(name, metrics, "figures")
        if name.replace(".", "", 1).isdecimal():
            hint = f"a margin is given by name: `margin: {name}`"
        context.module.unknown(tree.Name(item.span, name), f"there is no score or metric `{name}`", hint)
    return [name for name in names if name in metrics]


def ranked_metric(node: tree.Expression, metrics: Mapping[str, Metric | None], context: Context) -> str | None:
    """The figure that `rank` names, if targets can be compared by it."""
    if isinstance(node, tree.ListOf):
        context.error(node.span, "`rank` names one score or metric", "to weigh several, declare a metric of them")
        return None
    names = metrics_named(node, metrics, context)
    metric = metrics[names[0]] if names else None
    if not metric:
        return None
    if metric.needs_baseline:
        message = f"the baseline has no value for `{metric.name}`, so it cannot be ranked"
        context.error(node.span, message, "rank by a score that judges each output alone")
    elif metric.is_share:
        message = f"`{metric.name}` has a share for each label, so it cannot be ranked"
        context.error(node.span, message, 'rank by a score for one label, such as `x == "label"`')
    elif not metric.has_change_interval or any(definition.is_by_name for definition in definitions_in(metric.formula)):
        message = f"targets cannot be ranked by `{metric.name}`, because its change has no interval"
        context.error(node.span, message, "rank by a mean or a percentile")
    return metric.name


def _wanted(test: tree.Binary, references: Mapping[str, Reference]) -> tuple[Reference, int] | None:
    """Which way a comparison wants its first figure: `accuracy >= floor` says nothing of the floor."""
    for side, sign in zip((test.left, test.right), _ORDERINGS.get(test.operator, ()), strict=False):
        reference = references.get(side.span.folded)
        if reference and reference.part in ("value", "low", "high"):
            return reference, sign
    return None


def _is_bound(test: tree.Expression, references: Mapping[str, Reference]) -> bool:
    if not (isinstance(test, tree.Binary) and test.operator in _ORDERINGS and len(references) == 1):
        return False
    uses = [node for node in test.walk() if node.span.folded in references]
    return len(uses) == 1 and (uses[0] is test.left or uses[0] is test.right)


def _conjuncts(test: tree.Expression) -> Iterator[tree.Expression]:
    if isinstance(test, tree.Binary) and test.operator == "and":
        yield from _conjuncts(test.left)
        yield from _conjuncts(test.right)
    else:
        yield test
