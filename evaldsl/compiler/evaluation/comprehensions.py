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
    """Make the closure for a comprehension.

    `of_target` says that a target chose the items, so an empty result cannot excuse the row.
    """

    def run(scope: Scope) -> Value:
        values = loops[0].items(scope)
        outer_turns = scope.turns
        outer_meter = scope.meter
        meter = outer_meter or Meter(timed)
        scope.meter = meter
        size = 0
        results: list[Value] = []
        gaps: list[Value] = []
        try:
            # A failure stops nothing, so that the calls of all items go out together.
            for gap in _turns(loops, values, scope, meter):
                value = item(scope) if gap is PRESENT else gap
                size = allow(size + meter.built(value))
                if gap is PRESENT and not isinstance(value, Unscored):
                    results.append(value)
                else:
                    gaps.append(value)
        except OverLimit as over:
            if outer_meter:
                raise
            return over.failure(name)
        finally:
            scope.turns = outer_turns
            scope.meter = outer_meter
        if gaps:
            return absence(*gaps)
        if of_target and not results:
            return TargetList()
        return results

    return run


def _turns(loops: Sequence[CompiledLoop], values: Value, scope: Scope, meter: Meter) -> Iterator[Value]:
    """Set the variables for each item in turn and yield PRESENT, or yield why a list or a test has no value."""
    loop = loops[0]
    inner = loops[1:]
    outer_turns = scope.turns
    values = listed(values)
    if not isinstance(values, list):
        absent = absence(values)
        if absent is PRESENT:
            yield Unscored(f"{loop.name} is {preview(values)}, not a list", "wrong type")
        else:
            yield absent
        return
    for turn, value in enumerate(items_of(values, loop.name)):
        meter.turn()
        scope.names[loop.slot] = value
        scope.turns = (*outer_turns, turn)
        passed = loop.passes(scope)
        if passed is True and inner:
            yield from _turns(inner, inner[0].items(scope), scope, meter)
        elif passed is True:
            yield PRESENT
        elif passed is not False:
            yield passed
