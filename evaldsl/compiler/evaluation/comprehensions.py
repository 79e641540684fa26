"""What a comprehension does at run time: its loops, and the limits on what they build."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evaldsl.compiler.evaluation.bounds import Meter, OverLimit, allow
from evaldsl.compiler.evaluation.operators import PRESENT, absence
from evaldsl.compiler.evaluation.scope import Closure, Scope
from evaldsl.core.values import TargetList, Unscored, Value, items_of, listed, preview


@dataclass(frozen=True, slots=True)
class CompiledLoop:
    slot: str  # the key of its variable in the scope
    items: Closure
    passes: Closure
    name: str  # what a reason calls its list


def comprehension(item: Closure, loops: Sequence[CompiledLoop], name: str, timed: bool, of_target: bool) -> Closure:
    """`of_target` says that a target chose the items, so an empty result cannot excuse the row."""

    def run(scope: Scope) -> Value:
        values = loops[0].items(scope)
        outer, around, size = scope.turns, scope.meter, 0
        meter = scope.meter = around or Meter(timed)
        results: list[Value] = []
        gaps: list[Value] = []
        try:
            # A failure stops nothing, so that the calls of all items go out together.
            for gap in _turns(loops, values, scope, meter):
                value = item(scope) if gap is PRESENT else gap
                size = allow(size + meter.built(value))
                (results if gap is PRESENT and not isinstance(value, Unscored) else gaps).append(value)
        except OverLimit as over:
            if around:
                raise
            return over.failure(name)
        finally:
            scope.turns, scope.meter = outer, around
        if gaps:
            return absence(*gaps)
        return TargetList() if of_target and not results else results

    return run


def _turns(loops: Sequence[CompiledLoop], values: Value, scope: Scope, meter: Meter) -> Iterator[Value]:
    """Set the variables for each item in turn and yield PRESENT, or yield why a list or a test has no value."""
    loop, inner, outer = loops[0], loops[1:], scope.turns
    if not isinstance(values := listed(values), list):
        absent = absence(values)
        yield Unscored(f"{loop.name} is {preview(values)}, not a list", "wrong type") if absent is PRESENT else absent
        return
    for turn, value in enumerate(items_of(values, loop.name)):
        meter.turn()
        scope.names[loop.slot], scope.turns = value, (*outer, turn)
        passed = loop.passes(scope)
        if passed is True and inner:
            yield from _turns(inner, inner[0].items(scope), scope, meter)
        elif passed is not False:
            yield PRESENT if passed is True else passed
