"""Checks an operator's compiled operands, and makes its closure."""

from dataclasses import dataclass, replace

from evaldsl.compiler.evaluation.gaps import ABSENCE_TEST, mark_check
from evaldsl.compiler.evaluation.logic import conjunction, disjunction
from evaldsl.compiler.evaluation.operators import OPERATIONS, Operation, holds, is_none, join, merge
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import check_kind
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, source_of
from evaldsl.compiler.expressions.directions import direction_of_comparison
from evaldsl.compiler.loading.modules import Inherited
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Missing, Unscored, Value, as_number, listed, read_number
from evaldsl.syntax import tree

_ORDERINGS = ("<", "<=", ">", ">=")
_EQUALITIES = ("==", "!=")
_ARITHMETIC = ("+", "-", "*", "/")


@dataclass(frozen=True)
class Operand:
    """A compiled part of an expression, with where it is written."""

    code: Code
    node: tree.Expression
    name: str  # what a message or a reason calls it

    @property
    def type(self) -> types.Type:
        return self.code.type


def compile_negation(node: tree.Unary, operand: Operand, context: Context) -> Code:
    if not check_kind(operand.code, Kind.NUMBER, operand.node, context, "`-`"):
        return BROKEN
    evaluate = operand.code.run
    subtract = OPERATIONS["-"]
    names = ("0", operand.name)
    type_ = types.calculated("-", types.of_value(0), operand.type)
    return context.build(node, lambda scope: subtract(0, evaluate(scope), names), type_, [operand.code])


def compile_not(node: tree.Unary, operand: Operand, context: Context) -> Code:
    evaluate = _as_truth(operand)

    def run(scope: Scope) -> Value:
        value = evaluate(scope)
        if isinstance(value, Unscored):
            return value
        if is_none(value):
            return None
        return not holds(value)

    return context.build(node, run, replace(types.TRUTH, better=-operand.type.better), [operand.code])


def compile_logical(node: tree.Binary, left: Operand, right: Operand, context: Context, numeric: bool) -> Code:
    """Compile `and` or `or`. `numeric` says that the result will be read as a number or a truth value."""
    if node.operator == "and":
        run = conjunction(_as_truth(left), _as_truth(right), numeric)
        type_ = types.either(replace(types.TRUTH, better=left.type.better), right.type)
    elif numeric or types.is_numeric(left.type) or types.is_numeric(right.type):
        run = disjunction(_as_truth(left), _as_truth(right), default=right.code.constant)
        type_ = types.either(left.type, right.type)
    else:
        run = disjunction(left.code.run, right.code.run, default=right.code.constant)
        type_ = types.either(left.type, right.type)
    parts = [left.code, right.code]
    better = types.agreed(part.type.better for part in parts if not part.constant)
    return context.build(node, run, replace(type_, better=better), parts)


def _as_truth(operand: Operand) -> Closure:
    """Read an operand of `and`, `or` or `not`. A cell must spell a truth value; other text is true if it is there."""
    evaluate = operand.code.run
    if operand.type.kind is not Kind.ANY and not operand.type.cell:
        return evaluate

    def run(scope: Scope) -> Value:
        value = listed(evaluate(scope))
        if isinstance(value, str):
            return as_number(value, operand.name)
        return value

    return run


def compile_binary(node: tree.Binary, left: Operand, right: Operand, context: Context) -> Code:
    """Compile any operator between two operands but `and` and `or`."""
    operator = node.operator
    if operator in _EQUALITIES and (_is_none_literal(left) or _is_none_literal(right)):
        if left.code.constant and left.code.value is None:
            return _none_test(node, right.code, context)
        return _none_test(node, left.code, context)
    for side, other in ((left, right), (right, left)):
        # An empty cell is `none`, so it would never equal an empty text.
        if operator in _EQUALITIES and context.is_data(side.code) and other.code.value == "":
            return _none_test(node, context.empty_as_none(side.code), context)
    if _may_be_numbers(operator, left, right):
        hint = f"write `number({left.node.span.text}) {operator} number({right.node.span.text})`"
        if operator == "+":
            hint += "; to join them, write `text(a) + text(b)`"
        return context.error(node.span, f"`{operator}` between two texts that may be numbers", hint)
    if operator == "+" and _joins_text(left, right):
        if not (context.conditional or context.looped):
            context.trace.joins[id(node)] = (left.code, right.code)
        return _applied(node, join, left, right, types.TEXT, context)
    if operator in ("in", "not in") and right.code.source > Origin.DATA:
        left = replace(left, code=context.empty_as_none(left.code))
    kinds = (left.type.kind, right.type.kind)
    if operator == "+" and Kind.RECORD in kinds and Kind.LIST not in kinds:
        return _merged(node, left, right, context)
    type_ = _result_type(operator, left, right, context)
    if type_ is None:
        return BROKEN
    if type_.kind is Kind.TRUTH and source_of((left.code, right.code)) > Origin.DATA:
        return _check_of_result(node, left, right, type_, context)
    return _applied(node, OPERATIONS[operator], left, right, type_, context)


def _merged(node: tree.Binary, left: Operand, right: Operand, context: Context) -> Code:
    for side in (left, right):
        if not (side.type.cell or check_kind(side.code, Kind.RECORD, side.node, context, "`+` with a record")):
            return BROKEN
    return _applied(node, merge, left, right, types.of_kind(Kind.RECORD), context)


def _is_none_literal(operand: Operand) -> bool:
    return isinstance(operand.node, tree.Literal) and operand.node.value is None


def _is_surely_text(operand: Operand) -> bool:
    """Whether this is text that the spec wrote or joined, and so means as text."""
    if isinstance(operand.code.value, str):
        return read_number(operand.code.value) is None
    node = operand.node
    while isinstance(node, Inherited):
        node = node.value
    is_joined = isinstance(node, tree.Binary) and node.operator == "+"
    return operand.type == types.TEXT and (is_joined or isinstance(node, tree.Literal))


def _may_be_numbers(operator: str, left: Operand, right: Operand) -> bool:
    """Whether an operator has two texts, which the author may have meant as numbers."""
    if not (left.type.kind is Kind.TEXT and right.type.kind is Kind.TEXT):
        return False
    if _is_surely_text(left) or _is_surely_text(right):
        return False
    if operator == "+":
        return left.type.cell or right.type.cell
    return operator in _ORDERINGS


def _joins_text(left: Operand, right: Operand) -> bool:
    """Whether a `+` joins its operands as text."""
    if left.type.kind is Kind.TEXT and right.type.kind is Kind.TEXT:
        return True
    if left.code.constant and right.code.constant:
        return False
    return _is_surely_text(left) or _is_surely_text(right)


def _result_type(operator: str, left: Operand, right: Operand, context: Context) -> types.Type | None:
    """Check the operands, and give the type of the result. None after a mistake."""

    def both_are(kind: Kind, what: str) -> bool:
        return all(check_kind(side.code, kind, side.node, context, what) for side in (left, right))

    if operator == "+" and Kind.LIST in (left.type.kind, right.type.kind):
        if not both_are(Kind.LIST, "`+` with a list"):
            return None
        return types.either(left.type, right.type)
    if operator in _ARITHMETIC:
        if not both_are(Kind.NUMBER, f"`{operator}`"):
            return None
        if operator == "+" and not (types.is_numeric(left.type) or types.is_numeric(right.type)):
            return types.ANY
        return types.calculated(operator, left.type, right.type)
    if operator in ("in", "not in"):
        if types.is_numeric(right.type):
            context.error(right.node.span, f"`{operator}` needs a list, a record or text, not {right.type}")
            return None
        if isinstance(right.code.value, list) and not _are_choices(right.code.value, right, left.type, context):
            return None
        return types.TRUTH
    for side, other in ((left, right), (right, left)):
        if not _is_comparable(side, other.type, operator, context):
            return None
    return replace(types.TRUTH, better=direction_of_comparison(operator, left.code, right.code))


def _are_choices(values: list[Value], operand: Operand, other: types.Type, context: Context) -> bool:
    """Whether a text of the other type can be each of these. A test for a misspelt one would always give one answer."""
    choices = other.choices
    if other.scale and other.kind is Kind.TEXT:
        choices = tuple(point.label for point in other.scale.points)
    for value in values:
        if choices and isinstance(value, str) and value not in choices:
            message = f"the value that this is compared with is never `{value}`"
            if other.scale:
                message = f"the scale `{other.scale.name}` has no label `{value}`"
            context.error(operand.node.span, message, suggest(value, choices, "labels" if other.scale else "values"))
            return False
    return True


def _is_comparable(operand: Operand, other: types.Type, operator: str, context: Context) -> bool:
    """Whether an operand can be compared with a value of the other type. If not, it reports why."""
    code = operand.code
    if isinstance(code.value, str) and not _are_choices([code.value], operand, other, context):
        return False
    scale = other.scale
    if scale and isinstance(code.value, str):
        labels = [point.label for point in scale.points]
        # A verdict takes any spelling of a label, or a number. Its `.label` is text, which was checked above.
        if scale.point_named(code.value) or types.fits(code.type, Kind.NUMBER, code.value):
            return True
        hint = suggest(code.value, labels, "labels")
        context.error(operand.node.span, f"the scale `{scale.name}` has no label `{code.value}`", hint)
        return False
    if types.is_numeric(other) or (operator in _ORDERINGS and code.type.kind is not Kind.TEXT):
        return check_kind(code, Kind.NUMBER, operand.node, context, f"`{operator}` with {other}")
    return True


def _applied(
    node: tree.Binary, operate: Operation, left: Operand, right: Operand, type_: types.Type, context: Context
) -> Code:
    first, second = left.code.run, right.code.run
    names = (left.name, right.name)

    def run(scope: Scope) -> Value:
        return operate(first(scope), second(scope), names)

    return context.build(node, run, type_, [left.code, right.code])


def _check_of_result(node: tree.Binary, left: Operand, right: Operand, type_: types.Type, context: Context) -> Code:
    """A test of what a target, a model or a function gave. It marks the gaps that it meets."""
    first, second = left.code.run, right.code.run
    names = (left.name, right.name)
    operate = OPERATIONS[node.operator]
    is_equality = node.operator in _EQUALITIES
    tests_output_size = is_equality and _is_size_of_output(node.left)

    def run(scope: Scope) -> Value:
        operands = first(scope), second(scope)
        mark_check(scope, operands, is_equality)
        if tests_output_size and operands == (0, 0):
            scope.marks += (ABSENCE_TEST,)
        return operate(operands[0], operands[1], names)

    return context.build(node, run, type_, [left.code, right.code])


def _is_size_of_output(node: tree.Expression) -> bool:
    match node:
        case tree.Call(callee=tree.Name(text="len" | "words"), arguments=[argument]):
            return isinstance(argument.value, tree.Name) and argument.value.text == "output"
    return False


def _none_test(node: tree.Binary, tested: Code, context: Context) -> Code:
    """Compile `x == none` or `x != none`."""
    evaluate = tested.run
    wants_none = node.operator == "=="

    def run(scope: Scope) -> Value:
        earlier_miss = scope.miss
        value = evaluate(scope)
        if isinstance(value, Missing):
            scope.miss = earlier_miss
            return wants_none and value.kind == "null"
        if isinstance(value, Unscored):
            return value
        return is_none(value) == wants_none

    return context.build(node, run, types.TRUTH, [tested])
