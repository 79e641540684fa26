"""Which entries of a frame count towards an aggregate. A state is one byte an entry, so a million cost little."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, repeat

from evaldsl.core.values import Missing, Unscored
from evaldsl.stats.algebra import TOTALS
from evaldsl.stats.formula import Aggregate, Cell, Frame

SCORED, SKIPPED, FAILED, EXCLUDED = 1, 2, 4, 8
TRIES = ("pass_any", "pass_all")

_FLOAT = 16  # scored if it is finite
_BY_TYPE: dict[type, int] = {float: _FLOAT, type(None): SKIPPED, Unscored: FAILED, Missing: FAILED}
# Which state wins where an entry needs all of several cells, and where any of them will do.
_NEEDS_ALL = (EXCLUDED, FAILED, SKIPPED, SCORED)
_NEEDS_ANY = (FAILED, SCORED, SKIPPED, EXCLUDED)


def states_of(aggregate: Aggregate, frame: Frame) -> bytes:
    return _by_whole_rows(aggregate, frame, _entry_states(aggregate, frame))


def paired_states(aggregate: Aggregate, frame: Frame, baseline: Frame) -> tuple[bytes, bytes]:
    """The states of two aligned frames, in which an entry is scored only if its partner is."""
    ours, theirs = _entry_states(aggregate, frame), _entry_states(aggregate, baseline)
    if aggregate.function not in TOTALS:
        both = _by_whole_rows(aggregate, frame, _merged(_NEEDS_ALL, [ours, theirs]))
        return both, both
    # A row that `where` leaves out adds a known zero to a total, so its partner still counts.
    as_zero = bytes.maketrans(bytes([EXCLUDED]), bytes([SCORED]))
    both = _by_whole_rows(aggregate, frame, _merged(_NEEDS_ALL, [ours.translate(as_zero), theirs.translate(as_zero)]))
    return _merged(_NEEDS_ALL, [ours, both]), _merged(_NEEDS_ALL, [theirs, both])


def count_rows(frame: Frame, states: Sequence[bytes]) -> tuple[int, int, int]:
    """How many rows are scored, failed and skipped, given the states under each part of a formula."""
    if not frame.repeats:
        merged = _merged(_NEEDS_ANY, states)
        return merged.count(SCORED), merged.count(FAILED), merged.count(SKIPPED)
    scored, failed, skipped = map(len, rows_by_state(frame, states))
    return scored, failed, skipped


def rows_by_state(frame: Frame, states: Sequence[bytes]) -> tuple[set[str], set[str], set[str]]:
    """The keys of the rows that `count_rows` counts."""
    merged = _merged(_NEEDS_ANY, states)
    failed, scored, skipped = (set(compress(frame.keys, mask(merged, state))) for state in (FAILED, SCORED, SKIPPED))
    return scored - failed, failed, skipped - scored - failed


def mask(states: bytes, state: int) -> bytes:
    return states.translate(bytes(state) + b"\1" + bytes(255 - state))


def tasks_of(frame: Frame) -> list[str]:
    """What each entry is a try at."""
    return frame.keys if frame.repeats else frame.clusters or frame.keys


def _entry_states(aggregate: Aggregate, frame: Frame) -> bytes:
    states = [_cell_states(frame.columns[column.name]) for column in aggregate.columns]
    if aggregate.function == "corrected":
        states[1] = states[1].replace(bytes([SKIPPED]), bytes([SCORED]))
    elif aggregate.function == "alpha":
        rated = bytes(SCORED if entry.count(SCORED) >= 2 else SKIPPED for entry in zip(*states, strict=True))
        states = [rated, _merged(_NEEDS_ANY, states)]
    if aggregate.where:
        tests = frame.columns[aggregate.where]
        states.append(bytes(FAILED if type(test) is Unscored else SCORED if test else EXCLUDED for test in tests))
    return _merged(_NEEDS_ALL, states or [bytes([SCORED]) * len(frame.keys)])


def _cell_states(cells: list[Cell]) -> bytes:
    states = bytes(map(_BY_TYPE.get, map(type, cells), repeat(SCORED)))
    if math.isfinite(sum(compress(cells, mask(states, _FLOAT)))):
        return states.replace(bytes([_FLOAT]), bytes([SCORED]))
    pairs = zip(cells, states, strict=True)
    return bytes(state if state != _FLOAT else SCORED if math.isfinite(cell) else FAILED for cell, state in pairs)


def _by_whole_rows(aggregate: Aggregate, frame: Frame, states: bytes) -> bytes:
    """A failed repeat fails its row: failures favour bad outputs, so the other repeats are no fair sample of it."""
    if frame.repeats and FAILED in states:
        failed = set(compress(frame.keys, mask(states, FAILED)))
        states = bytes(FAILED if key in failed else state for key, state in zip(frame.keys, states, strict=True))
    if aggregate.function in TRIES:
        tasks = tasks_of(frame)
        tries = Counter(compress(tasks, mask(states, SCORED)))
        enough = bytes(SCORED if tries[task] >= aggregate.options["k"] else SKIPPED for task in tasks)
        states = _merged(_NEEDS_ALL, [states, enough])
    return states


def _merged(precedence: tuple[int, ...], states: Iterable[bytes]) -> bytes:
    """For each entry, the first state in `precedence` that any of `states` gives it."""
    flags = size = 0
    for each in states:
        flags, size = flags | int.from_bytes(each), len(each)
    return flags.to_bytes(size).translate(_winners(precedence))


@cache
def _winners(precedence: tuple[int, ...]) -> bytes:
    return bytes(next((state for state in precedence if state & flags), 0) for flags in range(256))
