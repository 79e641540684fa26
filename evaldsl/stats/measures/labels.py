"""Telling labels apart and putting them in order.

Two labels of a scale that share a value remain distinct, and a bare number that could mean either leaves the row
unscored. The exceptions are weighted `kappa`, and `f1` without a named label, which use the values.
"""

from collections.abc import Sequence

import numpy as np

from evaldsl.core.values import Unscored, as_number, preview, to_text
from evaldsl.stats.formula import Cell
from evaldsl.stats.inference.intervals import Undefined
from evaldsl.stats.inference.measure import Array

GAP = -1


def read_label(cell: Cell) -> float | str:
    """A cell as a label. Text that spells a number or a truth value is that number, so "Pass", true and 1 are one."""
    number = as_number(cell, "a label")
    if isinstance(number, Unscored):
        return to_text(cell)
    return float(number)


def coded(columns: Sequence[list[Cell]], points: Sequence[float] = ()) -> tuple[list[float | str], list[Array]]:
    """The labels in order, numbers first and `points` among them, and each cell's place there; GAP for a blank."""
    try:
        readings = [_labels_by_cell(cells) for cells in columns]
    except TypeError:
        raise Undefined("a label must be text, a number or a truth value, not a list or a record") from None
    found = [set(reading.values()) for reading in readings]
    _require_comparable(found)
    labels = sorted(set(points).union(*found), key=lambda label: (isinstance(label, str), label))
    places = {label: place for place, label in enumerate(labels)}
    codes = []
    for cells, reading in zip(columns, readings, strict=True):
        place_of = {cell: places[label] for cell, label in reading.items()} | {None: GAP}
        codes.append(np.fromiter(map(place_of.__getitem__, cells), np.int64, len(cells)))
    return labels, codes


def _labels_by_cell(cells: list[Cell]) -> dict[Cell, float | str]:
    return {cell: read_label(cell) for cell in set(cells) - {None}}


def _require_comparable(columns: list[set[float | str]]) -> None:
    """Raise if one column has only text and another only numbers."""
    text = None
    has_numbers = False
    for labels in columns:
        kinds = set(map(type, labels))
        if kinds == {str}:
            text = min(labels, key=str)
        elif kinds == {float}:
            has_numbers = True
    if text is not None and has_numbers:
        raise Undefined(f"one side has labels such as {preview(text)} and another has numbers, so they can never agree")


def require_order(labels: Sequence[float | str], option: str) -> None:
    if isinstance(labels[-1], str):
        raise Undefined(f"`{option}` needs numbers, and {preview(labels[-1])} is not one")


def with_phantoms(first: Array, second: Array, labels: int) -> tuple[Array, Array, list[float]]:
    """Adds an agreement and a disagreement for each label, two rows' weight in all: Jeffreys' prior, for two labels."""
    each = np.arange(labels) if labels <= 100 else np.linspace(0, labels - 1, 100).astype(int)
    weights = [1 / len(each)] * (2 * len(each))
    return np.concatenate([first, each, each]), np.concatenate([second, each, np.roll(each, 1)]), weights
