"""One pass over a table before any call is made: how many rows there are, and what is wrong with them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from evaldsl.core.values import preview
from evaldsl.data.keys import Sightings
from evaldsl.data.source import DataError
from evaldsl.data.table import Row, Table

MAX_PROBLEMS = 20


@dataclass
class Survey:
    rows: int = 0  # those in any group
    counts: Counter[int] = field(default_factory=Counter)  # the rows in each group
    problems: list[DataError] = field(default_factory=list)


def survey(table: Table, groups: Callable[[Row], Iterable[int]] | None = None) -> Survey:
    """Count a table's rows and find their faults. The pass ends early once it has found `MAX_PROBLEMS`.

    `groups` gives the targets that a row belongs to, or none. A key need be unique only within each.
    Without `groups`, all rows are in group 0.
    """
    found = Survey()
    keys = None
    if table.key_column is not None:
        keys = _KeyCheck(table)
    memberships: Counter[tuple[int, ...]] = Counter()
    try:
        for row in table.scan():
            problem = None
            if isinstance(row, DataError):
                problem = row
            else:
                membership = tuple(groups(row)) if groups else (0,)
                memberships[membership] += 1
                if keys and membership:
                    problem = keys.problem(row, membership)
            if problem:
                found.problems.append(problem)
                if len(found.problems) == MAX_PROBLEMS:
                    break
    except DataError as error:  # one that reading cannot go on from
        found.problems.append(error)
    for membership, count in memberships.items():
        if membership:
            found.rows += count
        found.counts.update(dict.fromkeys(membership, count))
    if not found.rows and not found.problems:
        path = table.files[0] if len(table.files) == 1 else None
        if left_out := memberships[()]:
            found.problems.append(DataError(f"`where` excludes all {left_out:,} rows of the dataset", path=path))
        else:
            found.problems.append(DataError("the dataset has no rows", path=path, field="from"))
    return found


class _KeyCheck:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._sightings = Sightings()
        self._numbers: dict[tuple[int, ...], int] = {}
        self._memberships: list[frozenset[int]] = []

    def problem(self, row: Row, membership: tuple[int, ...]) -> DataError | None:
        column = self._table.key_column
        if not row.key:
            hint = "fill in the key, or remove `key` to identify rows by their content"
            return row.origin.fault(row.line, f"the key `{column}` is blank", hint, "key")
        if membership not in self._numbers:
            self._numbers[membership] = len(self._memberships)
            self._memberships.append(frozenset(membership))
        for groups, part, line in self._sightings.add(row.key, self._numbers[membership], row.origin.number, row.line):
            if not self._memberships[groups].isdisjoint(membership):
                first = self._table.origins[part].place(line)
                message = f"the key `{column}` is {preview(row.key)} both here and at {first}"
                hint = "make the keys unique, or remove `key` to identify rows by their content"
                if part != row.origin.number:
                    hint = f"if the files contain different columns of the same rows, use `join`; if not, {hint}"
                return row.origin.fault(row.line, message, hint, "key")
        return None
