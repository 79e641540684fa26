"""The worst and the best prediction for a row, where a figure measures how well two columns agree."""

from collections import Counter
from collections.abc import Callable, Sequence

from evaldsl.stats.formula import Aggregate, Cell, Column, Frame
from evaldsl.stats.labels import read_label

_CLASSIFIERS = ("precision", "recall", "f1")


def extreme_prediction(
    aggregate: Aggregate, predicted: Column, truth: Column, frames: Sequence[Frame], is_wrong: bool
) -> Callable[[Cell], Cell] | None:
    """A function from a row's true value to that prediction. None if the values do not allow for one."""
    predictions, truths = _counted(predicted, frames), _counted(truth, frames)
    is_nominal = aggregate.function in _CLASSIFIERS or (
        aggregate.function == "kappa" and not aggregate.options.get("weights")
    )
    if not is_nominal:
        return _extreme_number(predicted, predictions, truths, is_wrong)
    if not is_wrong:
        return lambda cell: cell
    # A wrong prediction does the most harm if it is the positive label, or else a common one.
    labels = [label for label, _ in (predictions + truths).most_common()]
    if aggregate.options.get("positive") is not None:
        labels.insert(0, aggregate.options["positive"])
    labels += [""] if any(isinstance(read_label(label), str) for label in labels) else [True, False]
    return lambda cell: next(label for label in labels if read_label(label) != read_label(cell))


def _extreme_number(
    predicted: Column, predictions: Counter[Cell], truths: Counter[Cell], is_wrong: bool
) -> Callable[[Cell], Cell] | None:
    """The end of the predictions' range that is opposite to the truth, or on its side."""
    own = _numbers([*predictions, *(end for end in (predicted.low, predicted.high) if end is not None)])
    true_values = _numbers(list(truths))
    if not (own and true_values):
        return None
    middle = (min(true_values) + max(true_values)) / 2
    lowest, highest = min(own), max(own)
    return lambda cell: lowest if (float(read_label(cell)) >= middle) == is_wrong else highest


def _numbers(cells: Sequence[Cell]) -> list[float]:
    """Empty unless every cell is a number."""
    numbers = [label for label in map(read_label, cells) if isinstance(label, float)]
    return numbers if len(numbers) == len(cells) else []


def _counted(column: Column, frames: Sequence[Frame]) -> Counter[Cell]:
    cells = (cell for frame in frames for cell in frame.columns[column.name])
    return Counter(cell for cell in cells if isinstance(cell, str | int | float))
