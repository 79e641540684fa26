"""The counts that lead to rows. Each one is given with the rows that it counted, so the two cannot disagree."""

from collections.abc import Collection, Iterable
from itertools import pairwise
from urllib.parse import quote

from evaldsl.analysis.misses import missed_entries
from evaldsl.core.errors import counted
from evaldsl.reports.model.listing.parts import (
    LineCounts,
    RowChangeCounts,
    RowCount,
    RowSet,
    RowSetsData,
    UnscoredCause,
    UnscoredRows,
)
from evaldsl.reports.model.listing.survey import EvalSurvey, SurveySide
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Formula, Frame
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import RowChanges, counted_rows, row_changes, row_values, sliced

_ROW_CHANGES = {
    "lost": "became unscored",
    "recovered": "recovered",
    "reworded": "changed text at the same score",
}


class RowSets:
    """One eval's sets of rows, by the names that a page's address uses for them."""

    def __init__(self, listed: Iterable[str]) -> None:
        """`listed` are the keys of the rows that are listed, in their order."""
        self._places = {key: place for place, key in enumerate(listed)}
        self._sets: dict[str, RowSet] = {}
        self._lists: dict[tuple[int, ...], int] = {}  # many sets have the same rows

    def count(
        self, text: str, number: int, keys: Collection[str], side: SurveySide, about: Iterable[str], title: str
    ) -> RowCount:
        """Keep a set of rows, and return the count that leads to it.

        `text` says the `number`. Where that is of outputs or tasks, it is followed by the number of their rows.
        """
        if not keys:
            return {"text": text}
        target = quote(side.target, safe="=,#")
        if side.earlier:
            target += ":before"
        name = ":".join([target, *about])
        places = sorted(self._places[key] for key in keys if key in self._places)
        gaps = tuple(later - place for place, later in pairwise([0, *places]))
        rows = self._lists.setdefault(gaps, len(self._lists))
        self._sets[name] = {"title": title, "side": side.place, "size": len(keys), "rows": rows}
        if number != len(keys):
            text += f" in {counted(len(keys), 'row')}"
        return {"text": text, "set": name}

    def data(self) -> RowSetsData:
        return {"named": self._sets, "lists": list(self._lists)}


class FigureCounts:
    """The counts of one target's figure and of its slices.

    A count leads nowhere unless the rows give the same number as the summary. That of an older version may differ.
    """

    def __init__(self, metric: Metric, side: SurveySide, sets: RowSets) -> None:
        self._metric = metric
        self._side = side
        self._sets = sets
        self._ours = self._frames_by_slice(side)
        self._theirs = self._frames_by_slice(side.reference) if side.reference else {}
        self._missed: set[str] = set()
        if side.tally.misses:
            entries, _ = missed_entries(metric, side.tally)
            self._missed = {side.tally.frame.keys[entry] for entry in entries}

    def of(self, figure: Figure, slice_name: str | None) -> LineCounts:
        scored = unscored = skipped = set[str]()
        if slice_name in self._ours:
            scored, unscored, skipped = counted_rows(*self._ours[slice_name])
        kinds = {
            "scored": (figure.n, scored),
            "unscored": (figure.unscored, unscored),
            "missed": (figure.missed or 0, scored & self._missed),
            "skipped": (figure.skipped, skipped),
        }
        counts = LineCounts(counts=[])
        for kind, (number, keys) in kinds.items():
            if number or kind == "scored":
                count = self._count(kind, slice_name, number, keys, is_confirmed=len(keys) == number)
                count["warned"] = kind == "unscored"
                counts["counts"].append(count)
        if self._metric.is_share and figure.value and slice_name in self._ours:
            labelled = {key for key, value in row_values(*self._ours[slice_name]).items() if value}
            count = self._count("with this label", slice_name, len(labelled), labelled, is_confirmed=True)
            counts["counts"].insert(0, count)
        if figure.change:
            self._add_change(counts, figure.change, figure, slice_name)
        return counts

    def _add_change(self, counts: LineCounts, change: Change, figure: Figure, slice_name: str | None) -> None:
        rows = RowChanges(set(), {}, {})
        if slice_name in self._ours and slice_name in self._theirs:
            formula, our_frame = self._ours[slice_name]
            _, their_frame = self._theirs[slice_name]
            rows = row_changes(formula, our_frame, their_frame)
        counts["moves"] = []
        for kind, number, sign in (("rose", change.rose, 1), ("fell", change.fell, -1)):
            if number is not None:
                units = rows.moved(sign)
                count = self._count(kind, slice_name, number, rows.keys_of(units), is_confirmed=len(units) == number)
                if number and self._metric.better_of(slice_name) == "lower":  # where a fall is good news
                    count["text"] += " (worse)" if sign > 0 else " (better)"
                counts["moves"].append(count)
        if change.n != figure.n:
            pairs = self._count("paired", slice_name, change.n, rows.paired, is_confirmed=len(rows.paired) == change.n)
            pairs["text"] = counted(change.n, "pair")
            counts["pairs"] = pairs

    def _count(self, kind: str, slice_name: str | None, number: int, keys: set[str], is_confirmed: bool) -> RowCount:
        text = f"{number:,} {kind}"
        if not is_confirmed:
            return {"text": text}
        about = [self._metric.name, kind]
        title = f"{kind} in {self._metric.name}"
        if slice_name is not None:
            about.append(slice_name)
            title += f", {slice_name}"
        return self._sets.count(text, number, keys, self._side, about, title)

    def _frames_by_slice(self, side: SurveySide) -> dict[str | None, tuple[Formula, Frame]]:
        """The whole is under None."""
        compared = [each.tally.frame for each in (self._side, self._side.reference) if each]
        formula = self._metric.formula
        frames: dict[str | None, tuple[Formula, Frame]] = {None: (formula, side.tally.frame)}
        frames.update(sliced(formula, side.tally.frame, self._metric.by, compared))
        return frames


def row_change_counts(survey: EvalSurvey, sets: RowSets) -> list[RowChangeCounts]:
    """For each target that is compared with an earlier run, count the rows whose change no figure shows."""
    changes = []
    for side in survey.sides.values():
        if not side.earlier_side:
            continue
        counts = []
        for kind, keys in _changed_rows(survey, side).items():
            if keys:
                words = _ROW_CHANGES[kind]
                counts.append(sets.count(f"{len(keys):,} {words}", len(keys), keys, side, [kind], words))
        if counts:
            changes.append(RowChangeCounts(target=side.target, counts=counts))
    return changes


def _changed_rows(survey: EvalSurvey, side: SurveySide) -> dict[str, set[str]]:
    keys: dict[str, set[str]] = {kind: set() for kind in _ROW_CHANGES}
    for key, row in survey.rows.items():
        for kind in side.status_changes(row.place).values():
            keys[kind].add(key)
        if side.is_reworded(row.place):
            keys["reworded"].add(key)
    return keys


def unscored_rows(survey: EvalSurvey, side: SurveySide, sets: RowSets) -> UnscoredRows:
    """Count a side's unscored rows by cause.

    A row with several causes is counted once, under all of them together, so the counts add up to the total.
    """
    keys_of: dict[tuple[str, ...], list[str]] = {}
    for key, failures in side.failures.items():
        keys_of.setdefault(tuple(sorted(failures)), []).append(key)

    def count(keys: Collection[str], about: list[str]) -> RowCount:
        return sets.count(counted(len(keys), "row"), len(keys), keys, side, about, ": ".join(about))

    lines = []
    for causes, keys in sorted(keys_of.items(), key=lambda group: -len(group[1])):
        cause = " and ".join(causes)
        first_failures = side.failures[keys[0]]
        line = UnscoredCause(
            cause=cause,
            count=count(keys, ["unscored", cause]),
            scores=_unscored_names(survey, side, keys),
            key=keys[0],
            reasons=[first_failures[name].reason for name in causes],
        )
        lines.append(line)
    return {"target": side.target, "total": count(side.failures, ["unscored"]), "causes": lines}


def _unscored_names(survey: EvalSurvey, side: SurveySide, keys: Iterable[str]) -> list[str]:
    """Name the scores that these rows lack. What only a metric reads is named where no score is affected."""
    names: set[str] = set()
    for key in keys:
        for failure in side.failures[key].values():
            names |= failure.names
    return [name for name in survey.scores if name in names] or sorted(names)
