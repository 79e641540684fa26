"""The counts that lead to rows. Each one is given with the rows that it counted, so the two cannot disagree."""

from collections.abc import Collection, Iterable
from itertools import pairwise
from urllib.parse import quote

from evaldsl.analysis.misses import missed_entries
from evaldsl.core.errors import counted
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.survey import PageTarget
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Formula, Frame
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import RowChanges, counted_rows, row_changes, sliced


class RowSets:
    """One eval's sets of rows, by the names that the page's address uses for them."""

    def __init__(self, listed: Iterable[str]) -> None:
        """`listed` are the keys of the rows that the page contains, in its order."""
        self._places = {key: place for place, key in enumerate(listed)}
        self._sets: dict[str, Data] = {}
        self._lists: dict[tuple[int, ...], int] = {}  # many sets have the same rows

    def count(
        self, text: str, number: int, keys: Collection[str], side: PageTarget, about: Iterable[str], title: str
    ) -> Data:
        """`text` says the `number`. Where that is of outputs or tasks, it is followed by the number of their rows."""
        if not keys:
            return {"text": text}
        target = quote(side.target, safe="=,#") + ":before" * side.earlier
        name = ":".join([target, *about])
        places = sorted(self._places[key] for key in keys if key in self._places)
        gaps = tuple(later - place for place, later in pairwise([0, *places]))
        rows = self._lists.setdefault(gaps, len(self._lists))
        self._sets[name] = {"title": title, "side": side.place, "size": len(keys), "rows": rows}
        return {"text": text + f" in {counted(len(keys), 'row')}" * (number != len(keys)), "set": name}

    def data(self) -> Data:
        """A list has the gaps between its rows' places, which are shorter than the places."""
        return {"named": self._sets, "lists": list(self._lists)}


class FigureCounts:
    """The counts of one target's figure and of its slices.

    A count leads nowhere unless the rows give the same number as the summary. That of an older version may differ.
    """

    def __init__(self, metric: Metric, side: PageTarget, sets: RowSets) -> None:
        self._metric, self._side, self._sets = metric, side, sets
        self._ours, self._theirs = self._parts(side), self._parts(side.reference) if side.reference else {}
        frame, missed = side.tally.frame, missed_entries(metric, side.tally)[0] if side.tally.misses else ()
        self._missed = {frame.keys[entry] for entry in missed}

    def of(self, figure: Figure, name: str | None) -> Data:
        """`name` is that of a slice."""
        scored, unscored, skipped = counted_rows(*self._ours[name]) if name in self._ours else [set[str]()] * 3
        kinds = {
            "scored": (figure.n, scored),
            "unscored": (figure.unscored, unscored),
            "missed": (figure.missed or 0, scored & self._missed),
            "skipped": (figure.skipped, skipped),
        }
        counts = [
            self._count(kind, name, number, keys if len(keys) == number else ()) | {"warned": kind == "unscored"}
            for kind, (number, keys) in kinds.items()
            if number or kind == "scored"
        ]
        return {"counts": counts, **(self._of_change(figure.change, figure, name) if figure.change else {})}

    def _of_change(self, change: Change, figure: Figure, name: str | None) -> Data:
        found = RowChanges(set(), {}, {})
        if name in self._ours and name in self._theirs:
            found = row_changes(*self._ours[name], self._theirs[name][1])
        moves = [
            self._count(kind, name, number, found.keys_of(units) if len(units := found.moved(sign)) == number else ())
            for kind, number, sign in (("rose", change.rose, 1), ("fell", change.fell, -1))
            if number is not None
        ]
        if change.n == figure.n:
            return {"moves": moves}
        pairs = self._count("paired", name, change.n, found.paired if len(found.paired) == change.n else ())
        return {"moves": moves, "pairs": pairs | {"text": counted(change.n, "pair")}}

    def _count(self, kind: str, name: str | None, number: int, keys: Collection[str]) -> Data:
        within = [] if name is None else [name]
        title = ", ".join([f"{kind} in {self._metric.name}", *within])
        return self._sets.count(
            f"{number:,} {kind}", number, keys, self._side, [self._metric.name, kind, *within], title
        )

    def _parts(self, side: PageTarget) -> dict[str | None, tuple[Formula, Frame]]:
        formula, frame = self._metric.formula, side.tally.frame
        return dict([(None, (formula, frame)), *sliced(formula, frame, self._metric.by).items()])
