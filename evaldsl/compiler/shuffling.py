"""An eval's rows in a seeded random order, for a run that may stop before the last of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from evaldsl.compiler.plan import EvalPlan
from evaldsl.data import Row
from evaldsl.data.keys import seeded_hash

# A file is read from its start, so each pass over it gathers a part of the order. Most runs need only the first.
_FIRST_PASS = 2_000
_LARGEST_PASS = 128_000


class ShuffledRows:
    """The rows, shuffled by unit. The order of the file plays no part.

    A unit is a cluster or, without clusters, all the rows with one key.
    """

    def __init__(self, plan: EvalPlan, seed: int) -> None:
        self._plan = plan
        self._seed = seed
        self._units: dict[str, str] = {}  # by key
        for row, _ in plan.rows():
            self._units.setdefault(row.key, plan.eval.dataset.cluster_of(row) or row.key)
        self._sizes = Counter(self._units.values())
        self.largest_cluster = max(self._sizes.values(), default=1)

    def unit_of(self, row: Row) -> str:
        return self._units[row.key]

    def __iter__(self) -> Iterator[tuple[Row, list[int]]]:
        pass_size = _FIRST_PASS
        chosen: list[str] = []
        size = 0
        for unit in sorted(self._sizes, key=partial(seeded_hash, self._seed)):
            chosen.append(unit)
            size += self._sizes[unit]
            if size >= pass_size:
                yield from self._rows_of(chosen)
                pass_size = min(4 * pass_size, _LARGEST_PASS)
                chosen = []
                size = 0
        if chosen:
            yield from self._rows_of(chosen)

    def _rows_of(self, units: list[str]) -> Iterator[tuple[Row, list[int]]]:
        """Read the file once, and yield the rows of these units in this order."""
        wanted = set(units)
        found = defaultdict(list)
        for row, indexes in self._plan.rows():
            unit = self._units.get(row.key)
            if unit in wanted:
                found[unit].append((row, indexes))
        for unit in units:
            yield from found.pop(unit, ())
