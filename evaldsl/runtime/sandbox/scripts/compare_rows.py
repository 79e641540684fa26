"""Runs two queries on a SQLite database, and prints whether they give the same rows.

Standard input has a JSON record of `mark`, `query`, `expected`, and `database` or `script`. Each line that starts with
the mark says "passed", "failed" or "broken" and why, or whose query is running: "started" or "expected".
"""

import json
import re
import sqlite3
import sys
from bisect import bisect_left
from collections import Counter

MAX_ROWS = 1_000_000
_DIGITS = 12  # of a real number. Sums that add in another order differ after about fifteen.
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_OFFSET = re.compile(r"LIMIT\s+(?:(\d+)\s*,\s*\d+|-?\d+(?:\s+OFFSET\s+(\d+))?)[\s;]*\Z", re.IGNORECASE)

Rows = list[tuple[object, ...]]


class NoQuery(Exception):
    pass


def main() -> None:
    job = json.load(sys.stdin)

    def say(status: str, reason: str = "") -> None:
        sys.stdout.write(f"\n{job['mark']} {status} {' '.join(reason.split())}\n")
        sys.stdout.flush()

    say("expected")
    try:
        connection = connect(job.get("database"), job.get("script"))
    except (sqlite3.Error, ValueError) as error:
        say("broken", f"the database cannot be read: {error}")
        return
    try:
        width, expected = rows_of(connection, job["expected"], MAX_ROWS)
        if len(expected) > MAX_ROWS:
            raise NoQuery(f"it gives more than the limit of {MAX_ROWS:,} rows")
        places = places_in_order(connection, job["expected"], width, expected)
    except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError, NoQuery) as error:
        say("broken", f"the expected query fails: {error}")
        return
    say("started")
    try:
        problem = difference(*rows_of(connection, job["query"], len(expected)), width, expected, places)
    except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError, NoQuery) as error:
        problem = f"the query fails: {error}"
    say("failed" if problem else "passed", problem)


def connect(database: str | None, script: str | None) -> sqlite3.Connection:
    connection = sqlite3.connect(f"file:{database}?mode=ro" if database else ":memory:", uri=True, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="backslashreplace")
    connection.set_authorizer(refuse_attaching)
    if script:
        connection.executescript(script)
    connection.execute("SELECT count(*) FROM sqlite_master")
    connection.execute("PRAGMA query_only = ON")
    return connection


def refuse_attaching(action: int, *_: object) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def rows_of(connection: sqlite3.Connection, query: str, most: int) -> tuple[int, Rows]:
    """Return the number of columns, and the rows up to one more than `most`."""
    cursor = connection.execute(query)
    if cursor.description is None:
        raise NoQuery("it is not a statement that gives rows")
    return len(cursor.description), [tuple(map(rounded, row)) for row in cursor.fetchmany(most + 1)]


def rounded(cell: object) -> object:
    if isinstance(cell, float) and not cell.is_integer():
        return float(f"{cell:.{_DIGITS}g}")
    return cell


def outermost(query: str) -> str:
    """Blank out a query's comments, and all that is in quotes or parentheses. Each character keeps its place."""
    characters = []
    depth = 0
    for character in _QUOTED_OR_COMMENT.sub(lambda found: " " * len(found[0]), query):
        depth += (character == "(") - (character == ")")
        characters.append(" " if depth else character)
    return "".join(characters)


def places_in_order(
    connection: sqlite3.Connection, query: str, width: int, rows: Rows
) -> list[Counter[tuple[object, ...]]] | None:
    """Return, for each place in the result, the rows that may stand there. None if the query does not order.

    Rows that tie in the `ORDER BY` may come in any order, and any of them may be the last before a `LIMIT`.
    """
    outer = outermost(query)
    if not re.search(r"\bORDER\s+BY\b", outer, re.IGNORECASE):
        return None
    end = re.search(r"\bLIMIT\b|;|\Z", outer, re.IGNORECASE)
    assert end
    limit = _OFFSET.match(outer, end.start())
    if end[0].upper() == "LIMIT" and not limit:
        return [Counter([row]) for row in rows]
    offset = int(limit[1] or limit[2] or 0) if limit else 0
    # Breaking ties both ways reverses each group of tied rows, and leaves the groups where they are.
    orders = []
    for direction in ("ASC", "DESC"):
        tie_breakers = "".join(f", {column} COLLATE BINARY {direction}" for column in range(1, width + 1))
        orders.append(connection.execute(f"{query[: end.start()]}\n{tie_breakers}"))
    return tied_groups(orders[0], orders[1], offset + len(rows))[offset:]


def tied_groups(rising: sqlite3.Cursor, falling: sqlite3.Cursor, count: int) -> list[Counter[tuple[object, ...]]]:
    """Return the group of each of the first `count` places. A group ends where both orders have given the same rows."""
    places: list[Counter[tuple[object, ...]]] = []
    group: Counter[tuple[object, ...]] = Counter()
    unmatched: dict[tuple[object, ...], int] = {}
    for rising_row, falling_row in zip(rising, falling):
        row = tuple(map(rounded, rising_row))
        group[row] += 1
        places.append(group)
        for each, step in ((row, 1), (tuple(map(rounded, falling_row)), -1)):
            unmatched[each] = unmatched.get(each, 0) + step
            if not unmatched[each]:
                del unmatched[each]
        if not unmatched:
            if len(places) >= count:
                break
            group = Counter()
    return places[:count]


def difference(
    width: int, rows: Rows, expected_width: int, expected: Rows, places: list[Counter[tuple[object, ...]]] | None
) -> str:
    """Say how a result differs from the expected one, if it does."""
    if width != expected_width:
        return f"the number of columns is {width}, not {expected_width}"
    if len(rows) > len(expected):
        return f"the number of rows is more than {len(expected):,}"
    if len(rows) < len(expected):
        return f"the number of rows is {len(rows):,}, not {len(expected):,}"
    rows = with_expected_reals(rows, expected)
    if rows == expected or (places is not None and are_in_places(rows, places)):
        return ""
    if surplus := Counter(rows) - Counter(expected):
        lacking = Counter(expected) - Counter(rows)
        return f"it gives the row {shown(next(iter(surplus)))}, and lacks {shown(next(iter(lacking)))}"
    if places is not None:
        return "the rows are in another order"
    return ""


def with_expected_reals(rows: Rows, expected: Rows) -> Rows:
    """Two numbers that are all but equal can still be rounded apart, so give each the expected one next to it."""
    reals = sorted({cell for row in expected for cell in row if isinstance(cell, float) and not cell.is_integer()})

    def matched(cell: object) -> object:
        if not isinstance(cell, float) or cell.is_integer():
            return cell
        place = bisect_left(reals, cell)
        nearest = min(reals[max(0, place - 1) : place + 1], key=lambda real: abs(real - cell))
        return nearest if abs(nearest - cell) <= abs(cell) * 10 ** (1 - _DIGITS) else cell

    return [tuple(map(matched, row)) for row in rows] if reals else rows


def are_in_places(rows: Rows, places: list[Counter[tuple[object, ...]]]) -> bool:
    if len(places) != len(rows):
        return False
    for row, group in zip(rows, places):
        if not group[row]:
            return False
        group[row] -= 1
    return True


def shown(row: tuple[object, ...]) -> str:
    return repr(list(row))[:200]


if __name__ == "__main__":
    main()
