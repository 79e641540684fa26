"""`and` and `or`. Of truth values, none, missing and unscored, each gives one result in either order.

The second operand is evaluated only where the first does not settle the result, which spares its calls.
"""

from evaldsl.compiler.evaluation.gaps import mark_condition
from evaldsl.compiler.evaluation.operators import holds, is_none
from evaldsl.compiler.evaluation.scope import Closure, Pending, Scope
from evaldsl.core.values import Missing, Unscored, Value, Verdict


def conjunction(first: Closure, second: Closure, numeric: bool) -> Closure:
    """Make the closure for `and`. In its result false comes first, then a failure, then none."""

    def run(scope: Scope) -> Value:
        left = first(scope)
        if isinstance(left, Pending) or _is_false(left):
            return _as_truth(left)
        right = second(scope)
        if isinstance(right, Pending) or _is_false(right):
            return _as_truth(right)
        if isinstance(left, Unscored):
            return left
        if is_none(left) and not isinstance(right, Unscored):
            return left
        if numeric:
            return _as_truth(right)
        return right

    return run


def disjunction(first: Closure, second: Closure, default: bool) -> Closure:
    """Make the closure for `or`. In its result true comes first, then a failure, then false.

    A constant second operand is a `default`, and hides no failure.
    """

    def run(scope: Scope) -> Value:
        earlier_miss = scope.miss
        marks_before = len(scope.marks)
        left = first(scope)
        if isinstance(left, Pending) or (not isinstance(left, Unscored) and holds(left)):
            return left
        first_miss = scope.miss
        scope.miss = earlier_miss
        if default:
            mark_condition(scope, left, marks_before)
        right = second(scope)
        is_second_try = not default and (isinstance(left, Missing) or holds(right))
        if first_miss and not is_second_try:  # a second try makes up for the miss
            scope.miss = first_miss
        return right if _second_decides(left, right, default) else left

    return run


def _second_decides(left: Value, right: Value, default: bool) -> bool:
    """Whether `or` gives its second operand, where the first does not hold."""
    if isinstance(left, Unscored):
        return isinstance(right, Pending) or (_is_yes(right) and not default)
    if is_none(right):
        return left is not False and (default or is_none(left))
    if isinstance(right, Missing):
        return isinstance(left, str | list) or not _is_false(left)
    return True


def _is_false(value: Value) -> bool:
    return not (isinstance(value, Unscored) or is_none(value) or holds(value))


def _is_yes(value: Value) -> bool:
    if isinstance(value, Verdict):
        return value.value == value.scale.high == 1
    return bool(value == 1)


def _as_truth(value: Value) -> Value:
    if isinstance(value, Missing | str | list | dict):
        return holds(value)
    return value
