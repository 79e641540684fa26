"""Whether each entry of a frame is scored. A state is one byte an entry, so a million cost little.

In a metric with several aggregates, a row that failed in any of them is unscored in all, and a skipped one is left
out of that aggregate alone. The scored, unscored and skipped rows add up to those that `where` does not exclude.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, repeat

from evaldsl.core.values import Missing, Unscored
from evaldsl.stats.formula import Cell, Frame

SCORED, SKIPPED, FAILED, EXCLUDED = 1, 2, 4, 8

# Which state wins where an entry needs all of several cells, and where any of them will do.
NEEDS_ALL = (EXCLUDED, FAILED, SKIPPED, SCORED)
NEEDS_ANY = (FAILED, SCORED, SKIPPED, EXCLUDED)

_FLOAT = 16  # scored if it is finite
_BY_TYPE: dict[type, int] = {float: _FLOAT, type(None): SKIPPED, Unscored: FAILED, Missing: FAILED}


def cell_states(cells: list[Cell]) -> bytes:
    states = bytes(map(_BY_TYPE.get, map(type, cells), repeat(SCORED)))
    if math.isfinite(sum(compress(cells, mask(states, _FLOAT)))):
        return replaced(states, _FLOAT, SCORED)
    settled = bytearray(states)
    for entry, state in enumerate(states):
        if state == _FLOAT:
            settled[entry] = SCORED if math.isfinite(cells[entry]) else FAILED
    return bytes(settled)


def where_states(tests: list[Cell]) -> bytes:
    """The states that the column of a `where` gives."""
    states = bytearray()
    for test in tests:
        if type(test) is Unscored:
            states.append(FAILED)
        elif test:
            states.append(SCORED)
        else:
            states.append(EXCLUDED)
    return bytes(states)


def count_rows(frame: Frame, states: Sequence[bytes]) -> tuple[int, int, int]:
    """How many rows are scored, failed and skipped, given the states under each part of a formula."""
    if frame.repeats:
        scored, failed, skipped = rows_by_state(frame, states)
        return len(scored), len(failed), len(skipped)
    overall = merged(NEEDS_ANY, states)
    return overall.count(SCORED), overall.count(FAILED), overall.count(SKIPPED)


def rows_by_state(frame: Frame, states: Sequence[bytes]) -> tuple[set[str], set[str], set[str]]:
    """The keys of the rows that `count_rows` counts."""
    overall = merged(NEEDS_ANY, states)
    failed = keys_in_state(frame, overall, FAILED)
    scored = keys_in_state(frame, overall, SCORED)
    skipped = keys_in_state(frame, overall, SKIPPED)
    return scored - failed, failed, skipped - scored - failed


def keys_in_state(frame: Frame, states: bytes, state: int) -> set[str]:
    return set(compress(frame.keys, mask(states, state)))


def mask(states: bytes, state: int) -> bytes:
    """1 for each entry that is in this state, and 0 for the others."""
    return states.translate(bytes(state) + b"\1" + bytes(255 - state))


def replaced(states: bytes, old: int, new: int) -> bytes:
    return states.replace(bytes([old]), bytes([new]))


def merged(precedence: tuple[int, ...], states: Iterable[bytes]) -> bytes:
    """For each entry, the first state in `precedence` that any of `states` gives it."""
    flags = size = 0
    for each in states:
        flags |= int.from_bytes(each)
        size = len(each)
    return flags.to_bytes(size).translate(_winners(precedence))


@cache
def _winners(precedence: tuple[int, ...]) -> bytes:
    """For each combination of states, the one that wins."""
    winners = bytearray(256)
    for flags in range(256):
        winners[flags] = next((state for state in precedence if state & flags), 0)
    return bytes(winners)
