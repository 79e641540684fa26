"""Short ways to write formulas and frames."""

import math

from evaldsl.core.signatures import REQUIRED, Kind
from evaldsl.core.values import Unscored
from evaldsl.stats import estimate
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.formula import Aggregate, Column, Frame

FAILED = Unscored("the judge's reply was unreadable", "unreadable")
STARS = Column("x", "number", 1, 5, (1, 2, 3, 4, 5))


def of(function, *columns, where=None, **options):
    parameters = AGGREGATES[function].parameters if function in AGGREGATES else ()
    defaults = {each.name: each.default for each in parameters if each.option and each.default is not REQUIRED}
    columns = tuple(Column(column) if isinstance(column, str) else column for column in columns)
    return Aggregate(function, columns, defaults | options, where)


def required_options(name):
    """A value within its bounds for each option that has no default."""
    options = {}
    for parameter in AGGREGATES[name].parameters:
        if parameter.option and parameter.default is REQUIRED:
            low, high = parameter.bounds
            options[parameter.name] = low if high == math.inf else low + 0.4 * (high - low)
    return options


def called(name):
    """The aggregate with the columns a, b and c as its row arguments."""
    arguments = sum(3 if each.kind is Kind.LIST else 1 for each in AGGREGATES[name].parameters if not each.option)
    return of(name, *"abc"[:arguments], **required_options(name))


def frame(keys=None, repeats=None, clusters=None, **columns):
    """With `repeats`, each run of that many cells is one row."""
    columns = {name: cells.tolist() if hasattr(cells, "tolist") else list(cells) for name, cells in columns.items()}
    entries = range(len(next(iter(columns.values()))))
    return Frame(
        list(keys) if keys else [str(entry // (repeats or 1)) for entry in entries],
        repeats and [entry % repeats + 1 for entry in entries],
        None if clusters is None else [*map(str, clusters)],
        columns,
    )


def figure(function, *columns, **options):
    named = {f"c{place}": cells for place, cells in enumerate(columns)}
    return estimate(of(function, *named, **options), frame(**named))


def span(found):
    return found.low, found.high


def counts(found):
    return found.n, found.unscored, found.skipped
