"""Selecting the entries of a frame that count towards an aggregate, and making observations of them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

from evaldsl.stats.aggregates.counting import ScoredEntries
from evaldsl.stats.aggregates.tries import tasks_of, tries_needed
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Formula, Frame, Functions, Stopping, parts_of
from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.observations import Observations, ObservationsByPart
from evaldsl.stats.states import (
    EXCLUDED,
    FAILED,
    NEEDS_ALL,
    NEEDS_ANY,
    SCORED,
    SKIPPED,
    cell_states,
    keys_in_state,
    mask,
    merged,
    replaced,
    where_states,
)


def states_of(aggregate: Aggregate, frame: Frame) -> bytes:
    return _by_whole_rows(aggregate, frame, _entry_states(aggregate, frame))


def states_of_parts(formula: Formula, frame: Frame) -> list[bytes]:
    """A row that failed in one part fails in all. Otherwise `sum(x) / count()` would take it for a zero."""
    states = [states_of(part, frame) for part in parts_of(formula).values()]
    if len(states) < 2:
        return states
    overall = merged(NEEDS_ANY, states)
    failures = replaced(replaced(overall, SKIPPED, SCORED), EXCLUDED, SCORED)
    return [merged(NEEDS_ALL, [of_part, failures]) for of_part in states]


def partly_skipped(formulas: Iterable[Formula], frame: Frame) -> set[int]:
    """The entries that one of the formulas' totals counts and another skips, and so takes for zeros."""
    totals: dict[str, Aggregate] = {}
    for formula in formulas:
        totals |= {key: part for key, part in parts_of(formula).items() if definition_of(part).is_total}
    if len(totals) < 2:
        return set()
    by_entry = zip(*(_entry_states(part, frame) for part in totals.values()), strict=True)
    return {entry for entry, states in enumerate(by_entry) if SKIPPED in states and SCORED in states}


class PairedSelection:
    """The entries of two aligned frames that count towards the change in a formula."""

    def __init__(self, formula: Formula, frame: Frame, baseline: Frame) -> None:
        self._frame = frame
        self._baseline = baseline
        self._parts = parts_of(formula)
        self._our_states: dict[str, bytes] = {}
        self._their_states: dict[str, bytes] = {}
        ours = {key: _entry_states(part, frame) for key, part in self._parts.items()}
        theirs = {key: _entry_states(part, baseline) for key, part in self._parts.items()}
        if len(self._parts) > 1:  # an entry that one part cannot pair must leave the others too
            unpaired = merged(NEEDS_ALL, map(_unpaired_states, ours.values(), theirs.values()))
            for side in (ours, theirs):
                side.update({key: merged(NEEDS_ALL, [states, unpaired]) for key, states in side.items()})
        for key, part in self._parts.items():
            self._our_states[key], self._their_states[key] = _paired_states(part, frame, ours[key], theirs[key])

    @property
    def states(self) -> list[bytes]:
        """The states under each part, on both sides."""
        return [*self._our_states.values(), *self._their_states.values()]

    def observations(self, functions: Functions | None = None) -> tuple[ObservationsByPart, ObservationsByPart]:
        parts = self._parts.items()
        ours = {key: select(part, self._frame, self._our_states[key], functions) for key, part in parts}
        theirs = {key: select(part, self._baseline, self._their_states[key], functions) for key, part in parts}
        return ours, theirs


def _unpaired_states(ours: bytes, theirs: bytes) -> bytes:
    """FAILED where either side failed, SKIPPED where one has a value that the other lacks, and otherwise SCORED."""
    if ours == theirs and FAILED not in ours:
        return bytes([SCORED]) * len(ours)
    states = bytearray()
    for pair in zip(ours, theirs, strict=True):
        if FAILED in pair:
            states.append(FAILED)
        elif SKIPPED in pair and SCORED in pair:
            states.append(SKIPPED)
        else:
            states.append(SCORED)
    return bytes(states)


def _paired_states(aggregate: Aggregate, frame: Frame, ours: bytes, theirs: bytes) -> tuple[bytes, bytes]:
    """The states of two aligned frames, in which an entry is scored only if its partner is."""
    if not definition_of(aggregate).is_total:
        both = _by_whole_rows(aggregate, frame, merged(NEEDS_ALL, [ours, theirs]))
        return both, both
    # A row that `where` leaves out adds a known zero to a total, so its partner still counts.
    with_zeros = [replaced(side, EXCLUDED, SCORED) for side in (ours, theirs)]
    both = _by_whole_rows(aggregate, frame, merged(NEEDS_ALL, with_zeros))
    return merged(NEEDS_ALL, [ours, both]), merged(NEEDS_ALL, [theirs, both])


def select(aggregate: Aggregate, frame: Frame, states: bytes, functions: Functions | None = None) -> Observations:
    """The scored entries as observations."""
    _refuse_if_empty(aggregate, states)
    counting = definition_of(aggregate).counting
    observations = counting.observations(ScoredEntries(aggregate, frame, states))
    stopping = frame.stopping
    if stopping and counting.has_tries and not frame.repeats:  # a cluster is then one task
        stopping = Stopping(stopping.early)
    function = functions.get(aggregate.function) if functions else None
    all_units = 0
    if aggregate.where and definition_of(aggregate).is_total:
        is_known = mask(replaced(states, EXCLUDED, SCORED), SCORED)
        all_units = len(set(compress(frame.clusters or frame.keys, is_known)))
    return replace(observations, stopping=stopping, function=function, all_units=all_units)


def _entry_states(aggregate: Aggregate, frame: Frame) -> bytes:
    by_column = [cell_states(frame.columns[column.name]) for column in aggregate.columns]
    states = definition_of(aggregate).counting.needs(by_column)
    if aggregate.where:
        states.append(where_states(frame.columns[aggregate.where]))
    if not states:
        return bytes([SCORED]) * len(frame.keys)
    return merged(NEEDS_ALL, states)


def _by_whole_rows(aggregate: Aggregate, frame: Frame, states: bytes) -> bytes:
    """Fail each row that has a failed repeat, and skip each task that has too few tries.

    Failures favour bad outputs, so a row's other repeats are no fair sample of it.
    """
    if frame.repeats and FAILED in states:
        failed = keys_in_state(frame, states, FAILED)
        states = bytes(FAILED if key in failed else state for key, state in zip(frame.keys, states, strict=True))
    if definition_of(aggregate).counting.has_tries:
        tasks = tasks_of(frame)
        needed = tries_needed(aggregate)
        tries = Counter(compress(tasks, mask(states, SCORED)))
        enough = bytes(SCORED if tries[task] >= needed else SKIPPED for task in tasks)
        states = merged(NEEDS_ALL, [states, enough])
    return states


def _refuse_if_empty(aggregate: Aggregate, states: bytes) -> None:
    """Raise if no entry is scored. A total over no rows is zero, but one over rows of unknown values is not."""
    if SCORED in states:
        return
    definition = definition_of(aggregate)
    if definition.is_total and states.count(EXCLUDED) == len(states):
        return
    if definition.counting.has_tries and FAILED not in states:
        raise Undefined(f"no task has {tries_needed(aggregate):g} scored tries")
    raise Undefined("no row is scored")
