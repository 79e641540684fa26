"""Checks an expression and turns it into a closure, in one walk."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from evaldsl.compiler.evaluation.comprehensions import CompiledLoop, comprehension
from evaldsl.compiler.evaluation.gaps import ABSENCE_TEST, mark_check, mark_condition
from evaldsl.compiler.evaluation.logic import conjunction, disjunction
from evaldsl.compiler.evaluation.operators import (
    OPERATIONS,
    VERDICT_FIELDS,
    holds,
    is_none,
    join,
    look_up,
    slice_of,
)
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import expect
from evaldsl.compiler.expressions.braces import check_braces, takes_braces
from evaldsl.compiler.expressions.calls import compile_call, watched
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, constant, source_of, variable
from evaldsl.compiler.expressions.directions import direction_of_comparison
from evaldsl.compiler.loading.counterparts import percentile_hint
from evaldsl.core.content import Parts
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Missing, TargetList, Unscored, Value, as_number, listed, read_number, read_truth
from evaldsl.syntax import tree

_ORDERINGS = ("<", "<=", ">", ">=")


def compile_expression(node: tree.Expression, context: Context, numeric: bool = False) -> Code:
    """`numeric` says that the result will be read as a number or a truth value, so `or` reads its operands so too."""
    if context.special and (code := context.special(node)):
        return code
    code = _compile(node, context, numeric)
    if code.type.attaches and isinstance(node, tree.ListOf | tree.Comprehension | tree.Binary):
        code = as_parts(code)
    if context.plain_text and code.constant:
        check_braces(node, code, context)
    return code


def _compile(node: tree.Expression, context: Context, numeric: bool) -> Code:
    match node:
        case tree.Literal():
            return constant(node.value, (node.span,) if isinstance(node.value, str) else ())
        case tree.Name():
            return context.resolve(node)
        case tree.ListOf():
            return build_list(node, [compile_expression(item, context) for item in node.items], context)
        case tree.RecordOf():
            return build_record(node, [compile_expression(field.value, context) for field in node.fields], context)
        case tree.Attribute() | tree.Index():
            return _look_up(node, context)
        case tree.Slice():
            return _slice(node, context)
        case tree.Call():
            within = replace(context, plain_text=False) if takes_braces(node) else context
            return compile_call(node, context, partial(compile_expression, context=within))
        case tree.Unary():
            return _unary(node, context)
        case tree.Binary(operator="and" | "or"):
            return _logical(node, context, numeric)
        case tree.Binary():
            return _binary(node, context)
        case tree.Conditional():
            return _conditional(node, context, numeric)
        case tree.Comprehension():
            return _comprehension(node, context)
        case tree.Range():
            return context.error(node.span, "only a rubric's `scale` can be a range", "write one value, or a list")
    return BROKEN


def as_parts(code: Code, applies: Callable[[list[Value]], bool] = lambda items: True) -> Code:
    """Marks a list as the parts of a message, so that it is sent as parts even on a row without an attachment."""
    if code is BROKEN:
        return code
    evaluate = code.run

    def run(scope: Scope) -> Value:
        value = evaluate(scope)
        return Parts(value) if type(value) is list and applies(value) else value

    return replace(code, run=run)


def compile_number(node: tree.Expression, context: Context, what: str) -> Code:
    code = compile_expression(node, context, numeric=True)
    return code if expect(code, Kind.NUMBER, node, context, what) else BROKEN


def compile_test(node: tree.Expression, context: Context) -> Code:
    """The test of an `if` or a `where`: True, False or Unscored. A cell that says "no" or "0" is false."""
    code = compile_expression(node, replace(context, testing=True))
    evaluate, found_text = code.run, code.type == types.TEXT

    def run(scope: Scope) -> Value:
        earlier_miss, marks = scope.miss, len(scope.marks)
        value = listed(evaluate(scope), or_text=True)
        if len(scope.marks) > marks:
            mark_condition(scope, value, marks)
        if isinstance(value, Missing):  # to ask whether something is there is not to miss it
            scope.miss = earlier_miss
        if isinstance(value, str) and not found_text:
            return read_truth(value) is not False and read_number(value) != 0 and bool(value)
        return value if isinstance(value, Unscored) else holds(value)

    return context.build(node, run, replace(types.TRUTH, better=code.type.better), [code])


def named(node: tree.Node) -> str:
    text = node.span.folded
    return f"`{text if len(text) <= 60 else text[:59] + '…'}`"


def build_list(node: tree.Node, items: list[Code], context: Context) -> Code:
    runs = [item.run for item in items]
    type_ = types.list_of(types.either(*(item.type for item in items)))
    return context.build(node, lambda scope: _whole([run(scope) for run in runs]), type_, items)


def build_record(node: tree.RecordOf, values: list[Code], context: Context) -> Code:
    names = [field.name.text for field in node.fields]
    seen: set[str] = set()
    for field in node.fields:
        if field.name.text in seen:
            context.error(field.name.span, f"this record has `{field.name.text}` twice", "delete one of them")
        seen.add(field.name.text)
    type_ = types.Type(Kind.RECORD, fields={name: value.type for name, value in zip(names, values, strict=True)})
    return context.build(node, record_of(dict(zip(names, values, strict=True))), type_, values)


def record_of(fields: dict[str, Code]) -> Closure:
    runs = [(name, code.run) for name, code in fields.items()]

    def run(scope: Scope) -> Value:
        record = {name: evaluate(scope) for name, evaluate in runs}
        return next((value for value in record.values() if isinstance(value, Unscored)), record)

    return run


def _whole(items: list[Value]) -> Value:
    """A list with a failure in it is a failure. Every item is evaluated first, so that their calls go out together."""
    return next((item for item in items if isinstance(item, Unscored)), items)


def _look_up(node: tree.Attribute | tree.Index, context: Context) -> Code:
    base_name = node.base.text if isinstance(node.base, tree.Name) and node.base.text not in context.names else None
    if base_name and context.module.is_qualified(node):
        declared = context.module.find(node, "constant")
        return context.constant_of(declared, node.span) if declared else BROKEN
    key_node = node.name if isinstance(node, tree.Attribute) else node.index
    key = constant(node.name.text) if isinstance(node, tree.Attribute) else compile_expression(node.index, context)
    if base_name == "row" and context.columns and isinstance(key.value, str):
        return context.column(tree.Name(key_node.span, key.value))
    base = compile_expression(node.base, context)
    type_ = _type_within(base.type, key, node.base, key_node, context)
    whole, part, names = base.run, key.run, (named(node.base), named(key_node))
    source = source_of((base, key))
    # Where one item of a list lacks a field, the list would silently stand for less than it should.
    of_row = source is Origin.DATA and not (context.testing or context.looped)

    def in_row(scope: Scope) -> Value:
        """A field that the row's own record lacks is a gap, like a blank cell."""
        container = whole(scope)
        found = look_up(container, part(scope), names)
        if not isinstance(found, Missing) or found is container:
            return found
        scope.missed += (node.span.folded,)
        return None if isinstance(container, dict) else replace(found, kind="unreadable")

    def arguments(scope: Scope) -> list[Value]:
        return [whole(scope), part(scope), names]

    blamed = Origin.OTHER if context.testing else source
    run = in_row if of_row else watched(node, arguments, look_up, context, blamed, extracts=source > Origin.DATA)
    return context.build(node, run, type_, [base, key]) if type_ else BROKEN


def _type_within(whole: types.Type, key: Code, base: tree.Node, at: tree.Node, context: Context) -> types.Type | None:
    fields = whole.fields
    if whole.kind is Kind.VERDICT:
        kinds = (
            replace(whole, kind=Kind.NUMBER),
            replace(types.TEXT, scale=whole.scale, better=whole.better),
            types.TEXT,
            types.list_of(types.as_measured(whole)),
        )
        unit = whole if (whole.low, whole.high) == (0, 1) else replace(types.FRACTION, better=whole.better)
        fields = dict(zip(VERDICT_FIELDS, (*kinds, replace(unit, kind=Kind.NUMBER), types.TRUTH), strict=True))
    if whole.kind in (Kind.NUMBER, Kind.TRUTH) or (isinstance(key.value, str) and whole.kind in (Kind.TEXT, Kind.LIST)):
        hints = {
            Kind.TEXT: f"if it contains JSON, write `json({base.span.text})` first; a function is called as `lower(x)`",
            Kind.LIST: "select an item first, as in `a[0].b`; a list's length is `len(a)`",
        }
        hint = hints.get(whole.kind) or percentile_hint(at.span.text, base.span.folded)
        context.error(at.span, f"{named(base)} is {whole}, which has no field {named(at)}", hint)
        return None
    if fields is None or not key.constant:
        return whole.item or types.ANY
    if not isinstance(key.value, str) or key.value not in fields:
        context.error(at.span, f"{named(base)} has no field {named(at)}", suggest(str(key.value), fields, "fields"))
        return None
    return fields[key.value]


def _slice(node: tree.Slice, context: Context) -> Code:
    base, name = compile_expression(node.base, context), named(node.base)
    start, stop = (
        compile_number(bound, context, "a slice") if bound else constant(default)
        for bound, default in ((node.start, 0), (node.stop, sys.maxsize))
    )
    if base.type.kind not in (Kind.LIST, Kind.TEXT, Kind.ANY, Kind.NONE):
        hint = "to slice its text, write `text(x)[:3]`"
        return context.error(node.base.span, f"a slice needs a list or text, and {name} is {base.type}", hint)
    if start.constant and stop.constant and isinstance(bad := slice_of([], start.value, stop.value, name), Unscored):
        return context.error(node.span, bad.reason, "write `xs[1:3]`")
    source = source_of(parts := [base, start, stop])
    cut = watched(node, lambda scope: [*(part.run(scope) for part in parts), name], slice_of, context, source)

    def run(scope: Scope) -> Value:
        """Where a target chose the bounds, an empty list is the target's too."""
        value = cut(scope)
        return TargetList() if source is Origin.TARGET and value == [] else value

    return context.build(node, run, types.TEXT if base.type.kind is Kind.TEXT else base.type, parts)


def _as_operand(code: Code, node: tree.Expression) -> Closure:
    """An operand of `and`, `or` or `not`. A cell must spell a truth value; other text is true if it is there."""
    if code.type.kind is not Kind.ANY and not code.type.cell:
        return code.run
    evaluate, name = code.run, named(node)
    return lambda scope: as_number(value, name) if isinstance(value := listed(evaluate(scope)), str) else value


def _unary(node: tree.Unary, context: Context) -> Code:
    if node.operator == "-":
        operand = compile_number(node.operand, context, "`-`")
        evaluate, subtract, names = operand.run, OPERATIONS["-"], ("0", named(node.operand))
        type_ = types.calculated("-", types.of_value(0), operand.type)
        return context.build(node, lambda scope: subtract(0, evaluate(scope), names), type_, [operand])
    operand = compile_expression(node.operand, context, numeric=True)
    test = _as_operand(operand, node.operand)

    def run(scope: Scope) -> Value:
        value = test(scope)
        return value if isinstance(value, Unscored) else None if is_none(value) else not holds(value)

    return context.build(node, run, replace(types.TRUTH, better=-operand.type.better), [operand])


def _logical(node: tree.Binary, context: Context, numeric: bool) -> Code:
    both = node.operator == "and"
    left = compile_expression(node.left, context, numeric or both)
    taken = left.value is both if isinstance(left.value, bool) else None
    right = compile_expression(node.right, context.branch(taken), numeric or both)
    of_truths = numeric or both or types.is_numeric(left.type) or types.is_numeric(right.type)
    first = _as_operand(left, node.left) if of_truths else left.run
    second = _as_operand(right, node.right) if of_truths else right.run
    run = conjunction(first, second, numeric) if both else disjunction(first, second, right.constant)
    type_ = types.either(replace(types.TRUTH, better=left.type.better) if both else left.type, right.type)
    better = types.agreed(code.type.better for code in (left, right) if not code.constant)
    return context.build(node, run, replace(type_, better=better), [left, right])


def _binary(node: tree.Binary, context: Context) -> Code:
    operator, names = node.operator, (named(node.left), named(node.right))
    left, right = compile_expression(node.left, context), compile_expression(node.right, context)
    first, second, operate, type_ = left.run, right.run, OPERATIONS[operator], types.TRUTH
    sides = ((left, node.left), (right, node.right))
    if operator in ("==", "!=") and any(isinstance(at, tree.Literal) and at.value is None for _, at in sides):
        return _none_test(node, right if left.constant and left.value is None else left, context)
    both_text = left.type.kind is right.type.kind is Kind.TEXT
    surely_text = any(_is_no_number(code, at) for code, at in sides)
    if (
        both_text
        and not surely_text
        and (operator in _ORDERINGS or (operator == "+" and (left.type.cell or right.type.cell)))
    ):
        joined = "; to join them, write `text(a) + text(b)`" if operator == "+" else ""
        hint = f"write `number({node.left.span.text}) {operator} number({node.right.span.text})`{joined}"
        return context.error(node.span, f"`{operator}` between two texts that may be numbers", hint)
    if operator == "+" and (both_text or (surely_text and not all(code.constant for code, _ in sides))):
        operate, type_ = join, types.TEXT
    elif operator == "+" and Kind.LIST in (left.type.kind, right.type.kind):
        type_ = types.either(left.type, right.type)
        if not all(expect(code, Kind.LIST, at, context, "`+` with a list") for code, at in sides):
            return BROKEN
    elif operator in ("+", "-", "*", "/"):
        numeric = operator != "+" or any(types.is_numeric(code.type) for code, _ in sides)
        type_ = types.calculated(operator, left.type, right.type) if numeric else types.ANY
        if not all(expect(code, Kind.NUMBER, at, context, f"`{operator}`") for code, at in sides):
            return BROKEN
    elif operator in ("in", "not in"):
        if types.is_numeric(right.type):
            return context.error(node.right.span, f"`{operator}` needs a list, a record or text, not {right.type}")
    elif not (_comparable(sides[0], right, operator, context) and _comparable(sides[1], left, operator, context)):
        return BROKEN
    else:
        type_ = replace(type_, better=direction_of_comparison(operator, left, right))
    if type_.kind is not Kind.TRUTH or source_of((left, right)) <= Origin.DATA:
        return context.build(node, lambda scope: operate(first(scope), second(scope), names), type_, [left, right])
    is_equality, measures_output = operator in ("==", "!="), _is_size_of_output(node.left)

    def check(scope: Scope) -> Value:
        operands = first(scope), second(scope)
        mark_check(scope, operands, is_equality)
        if is_equality and measures_output and operands == (0, 0):
            scope.marks += (ABSENCE_TEST,)
        return operate(*operands, names)

    return context.build(node, check, type_, [left, right])


def _is_size_of_output(node: tree.Expression) -> bool:
    match node:
        case tree.Call(callee=tree.Name(text="len" | "words"), arguments=[argument]):
            return isinstance(argument.value, tree.Name) and argument.value.text == "output"
    return False


def _is_no_number(code: Code, node: tree.Expression) -> bool:
    """Whether this is text that the spec wrote or joined, and so means as text."""
    if isinstance(code.value, str):
        return read_number(code.value) is None
    return code.type == types.TEXT and (isinstance(node, tree.Literal) or getattr(node, "operator", "") == "+")


def _comparable(side: tuple[Code, tree.Expression], other: Code, operator: str, context: Context) -> bool:
    code, node = side
    if (scale := other.type.scale) and isinstance(code.value, str):
        labels = [point.label for point in scale.points]
        # A verdict takes any spelling of a label, or a number. Its `.label` is text, which must match exactly.
        loosely = scale.point_named(code.value) or types.fits(code.type, Kind.NUMBER, code.value)
        if not (known := code.value in labels or bool(loosely and other.type.kind is not Kind.TEXT)):
            hint = suggest(code.value, labels, "labels")
            context.error(node.span, f"the scale `{scale.name}` has no label `{code.value}`", hint)
        return known
    if types.is_numeric(other.type) or (operator in _ORDERINGS and code.type.kind is not Kind.TEXT):
        return expect(code, Kind.NUMBER, node, context, f"`{operator}` with {other.type}")
    return True


def _none_test(node: tree.Binary, tested: Code, context: Context) -> Code:
    evaluate, wanted = tested.run, node.operator == "=="

    def run(scope: Scope) -> Value:
        earlier_miss, value = scope.miss, evaluate(scope)
        if isinstance(value, Missing):
            scope.miss = earlier_miss
            return wanted and value.kind == "null"
        return value if isinstance(value, Unscored) else is_none(value) == wanted

    return context.build(node, run, types.TRUTH, [tested])


def _conditional(node: tree.Conditional, context: Context, numeric: bool) -> Code:
    test = compile_test(node.test, context)
    branches = [
        compile_expression(branch, context.branch(test.value is passed if test.constant else None), numeric)
        for branch, passed in ((node.then, True), (node.otherwise, False))
    ]
    if test.constant:
        taken, other = branches if test.value else reversed(branches)
        if other.type.attaches and taken is not BROKEN:
            return replace(taken, type=replace(taken.type, attaches=True))
        return taken
    passes, then, otherwise = test.run, branches[0].run, branches[1].run

    def run(scope: Scope) -> Value:
        passed = passes(scope)
        return then(scope) if passed is True else otherwise(scope) if passed is False else passed

    return context.build(node, run, types.either(*(branch.type for branch in branches)), [test, *branches])


def _comprehension(node: tree.Comprehension, context: Context) -> Code:
    inner, loops, parts = context, [], []
    for loop in node.loops:
        source = compile_expression(loop.source, inner)
        if not expect(source, Kind.LIST, loop.source, inner, "`for`"):
            source = BROKEN
        slot = f"{loop.variable.text}@{loop.span.start}"
        each = variable(slot, source.type.item or types.ANY, source=source.source)
        inner = replace(inner, names={**inner.names, loop.variable.text: each}, looped=True)
        if loop is node.loops[-1]:  # before the test, since fingerprints hold constants in the order of compiling
            item = compile_expression(node.item, inner)
        test = compile_test(loop.test, inner) if loop.test else constant(True)
        loops.append(CompiledLoop(slot, source.run, test.run, named(loop.source)))
        parts += [source, test]
    run = comprehension(item.run, loops, named(node), bool(context.module.guarded), source_of(parts) is Origin.TARGET)
    # Away from any row, the variables are all that varies, so the whole is a constant if its first list is.
    rowless = not (context.columns or context.names or context.special) and BROKEN not in (item, *parts)
    return context.build(node, run, types.list_of(item.type), parts[:1] if rowless else [*parts, item])
