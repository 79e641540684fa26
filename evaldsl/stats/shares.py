"""`share`: the labels that get a figure, and the mean that gives each one's."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from evaldsl.core.values import to_text
from evaldsl.stats.aggregates.plain import MEAN
from evaldsl.stats.aggregates.share import MOST_LABELS
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Cell, Column, Formula, Frame
from evaldsl.stats.frames import natural_order, slice_key

NO_LABEL = ""  # a cell that counts as a row, but towards no label


def is_share(formula: Formula) -> bool:
    return isinstance(formula, Aggregate) and definition_of(formula).is_by_label


def known_labels(formula: Formula) -> list[str]:
    """The labels of a share that have a figure whether or not a row has them."""
    assert isinstance(formula, Aggregate)
    labels: list[str] = formula.options.get("labels", [])
    return labels


def with_labels(formula: Formula, *frames: Frame) -> Formula:
    """The formula with a share's labels settled, once for all slices and both sides of a comparison."""
    if not (isinstance(formula, Aggregate) and is_share(formula)):
        return formula
    return replace(formula, options={"labels": _labels_of(formula, _counts(formula, frames))})


def _labels_of(share: Aggregate, counts: Counter[Cell]) -> list[str]:
    """The known labels, and after them the most common of the others."""
    labels = {slice_key(label): label for label in known_labels(share)}
    found: dict[str, str] = {}
    for cell, _ in counts.most_common():
        label = to_text(cell)
        key = slice_key(label)
        if key not in labels and len(labels) + len(found) < MOST_LABELS:
            found.setdefault(key, label)
    return [*labels.values(), *sorted(found.values(), key=natural_order)]


def label_formulas(formula: Formula, *frames: Frame) -> dict[str, Formula]:
    """For each label of a share, the mean of whether a row has it. Any other formula has none."""
    if not (isinstance(formula, Aggregate) and is_share(formula)):
        return {}
    counts = _counts(formula, frames)
    spellings = defaultdict(list)
    for cell in counts:
        spellings[slice_key(to_text(cell))].append(cell)
    formulas: dict[str, Formula] = {}
    for label in _labels_of(formula, counts):
        column = Column(formula.columns[0].name, "truth", 0, 1, spellings=tuple(spellings[slice_key(label)]))
        formulas[label] = Aggregate(MEAN.name, (column,), where=formula.where)
    return formulas


def label_part(name: str, is_sliced: bool) -> str:
    """The label in the name of a part of a share, without the slice that `by` puts before it."""
    return name.rpartition(" / ")[2] if is_sliced else name


def label_in(name: str, labels: Iterable[str], is_sliced: bool) -> str | None:
    """The label that a part of a share is named after: `late`, or with `by` also `europe / late`."""
    key = slice_key(name)
    for label in sorted(labels, key=len, reverse=True):
        if key == slice_key(label) or (is_sliced and key.endswith(f" / {slice_key(label)}")):
            return label
    return None


def _counts(share: Aggregate, frames: Iterable[Frame]) -> Counter[Cell]:
    """How often each spelling is among the rows that the share counts."""
    counts = Counter[Cell]()
    for frame in frames:
        cells = frame.columns[share.columns[0].name]
        if share.where:
            cells = [cell for cell, holds in zip(cells, frame.columns[share.where], strict=True) if holds is True]
        counts.update(cell for cell in cells if isinstance(cell, str | int | float) and cell != NO_LABEL)
    return counts
