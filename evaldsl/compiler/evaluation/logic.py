"""`and` and `or`. Of truth values, none, missing and unscored, each gives one result in either order.

The second operand is evaluated only where the first does not settle the result, which spares its calls.
"""

from evaldsl.compiler.evaluation.gaps import mark_condition
from evaldsl.compiler.evaluation.operators import holds, is_none
from evaldsl.compiler.evaluation.scope import Closure, Pending, Scope
from evaldsl.core.values import Missing, Unscored, Value, Verdict


def conjunction(first: Closure, second: Closure, numeric: bool) -> Closure:
    """False comes first, then a failure, then none."""

    def run(scope: Scope) -> Value:
        left = first(scope)
        if isinstance(left, Pending) or _is_false(left):
            return _as_truth(left)
        right = second(scope)
        if isinstance(right, Pending) or _is_false(right):
            return _as_truth(right)
        if isinstance(left, Unscored) or (is_none(left) and not isinstance(right, Unscored)):
            return left
        return _as_truth(right) if numeric else right

    return run


def disjunction(first: Closure, second: Closure, default: bool) -> Closure:
    """True comes first, then a failure, then false. A constant second operand is a `default`, and hides no failure."""

    def run(scope: Scope) -> Value:
        earlier_miss, marks = scope.miss, len(scope.marks)
        left = first(scope)
        if isinstance(left, Pending) or (not isinstance(left, Unscored) and holds(left)):
            return left
        miss, scope.miss = scope.miss, earlier_miss
        if default:
            mark_condition(scope, left, marks)
        right = second(scope)
        if default or not (isinstance(left, Missing) or holds(right)):  # else a second try has made up for the miss
            scope.miss = miss or scope.miss
        if isinstance(left, Unscored):
            return right if isinstance(right, Pending) or (_is_yes(right) and not default) else left
        if left is False and (is_none(right) or isinstance(right, Missing)):
            return left
        if is_none(right) and not (default or is_none(left)):
            return left
        return left if isinstance(right, Missing) and _is_false(left) and not isinstance(left, str | list) else right

    return run


def _is_false(value: Value) -> bool:
    return not (isinstance(value, Unscored) or is_none(value) or holds(value))


def _is_yes(value: Value) -> bool:
    return value.value == value.scale.high == 1 if isinstance(value, Verdict) else bool(value == 1)


def _as_truth(value: Value) -> Value:
    return holds(value) if isinstance(value, Missing | str | list | dict) else value
