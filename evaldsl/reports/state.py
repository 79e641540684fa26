"""What an episode changed in its state, path by path."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from evaldsl.core.values import Value, to_json
from evaldsl.records.rows import RowRecord

_ABSENT = object()


class StateChange(NamedTuple):
    path: str  # as in `orders["7"].items[0]`
    before: str | None  # as JSON; None where there was no such path
    after: str | None


def state_changes(record: RowRecord) -> list[StateChange] | None:
    """None for a target without a state. An episode that failed has the changes up to then."""
    if "final_state" not in record:
        return None
    return list(_changes("", record.get("initial_state"), record["final_state"]))


def _changes(path: str, before: Value, after: Value) -> Iterator[StateChange]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = f"{path}.{name}".removeprefix(".") if name.isidentifier() else f"{path}[{to_json(name)}]"
            yield from _changes(inner, before.get(name, _ABSENT), after.get(name, _ABSENT))
    elif isinstance(before, list) and isinstance(after, list):
        # The items after an insertion or a removal have only moved.
        shortest, is_resized = min(len(before), len(after)), len(before) != len(after)
        moved = next((n for n in range(shortest) if before[~n] != after[~n]), shortest) if is_resized else 0
        pairs = zip_longest(before[: len(before) - moved], after[: len(after) - moved], fillvalue=_ABSENT)
        for at, (old, new) in enumerate(pairs):
            yield from _changes(f"{path}[{at}]", old, new)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield StateChange(path, _shown(before), _shown(after))


def _shown(value: Value) -> str | None:
    return None if value is _ABSENT else to_json(value)
