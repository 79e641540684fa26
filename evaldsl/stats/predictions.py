"""The worst and the best prediction for a row, where a figure measures how well two columns agree."""

from collections import Counter
from collections.abc import Callable, Sequence

from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate, Cell, Column, Frame
from evaldsl.stats.measures.labels import read_label


def extreme_prediction(
    aggregate: Aggregate, predicted: Column, truth: Column, frames: Sequence[Frame], is_wrong: bool
) -> Callable[[Cell], Cell] | None:
    """A function from a row's true value to that prediction. None if the values do not allow for one."""
    predictions, truths = _counted(predicted, frames), _counted(truth, frames)
    reading = definition_of(aggregate).labels
    if not (reading and reading.is_nominal(aggregate.options)):
        return _extreme_number(predicted, predictions, truths, is_wrong)
    if is_wrong:
        return _wrong_label(aggregate.options.get("positive"), predictions + truths)
    return lambda cell: cell


def _wrong_label(positive: Cell, seen: Counter[Cell]) -> Callable[[Cell], Cell]:
    """The wrong label that does the most harm: the positive one, or else a common one."""
    labels = [label for label, _ in seen.most_common()]
    if positive is not None:
        labels.insert(0, positive)
    # In case only one label was seen.
    if any(isinstance(read_label(label), str) for label in labels):
        labels.append("")
    else:
        labels += [True, False]
    return lambda cell: next(label for label in labels if read_label(label) != read_label(cell))


def _extreme_number(
    predicted: Column, predictions: Counter[Cell], truths: Counter[Cell], is_wrong: bool
) -> Callable[[Cell], Cell] | None:
    """The end of the predictions' range that is opposite to the truth, or on its side."""
    ends = [end for end in (predicted.low, predicted.high) if end is not None]
    possible = _numbers([*predictions, *ends])
    true_values = _numbers(list(truths))
    if not (possible and true_values):
        return None
    middle = (min(true_values) + max(true_values)) / 2
    lowest, highest = min(possible), max(possible)

    def extreme(cell: Cell) -> Cell:
        is_high = float(read_label(cell)) >= middle
        return lowest if is_high == is_wrong else highest

    return extreme


def _numbers(cells: Sequence[Cell]) -> list[float]:
    """The cells as numbers, or none of them if any is not one."""
    numbers = [label for label in map(read_label, cells) if isinstance(label, float)]
    if len(numbers) < len(cells):
        return []
    return numbers


def _counted(column: Column, frames: Sequence[Frame]) -> Counter[Cell]:
    counts: Counter[Cell] = Counter()
    for frame in frames:
        counts.update(cell for cell in frame.columns[column.name] if isinstance(cell, str | int | float))
    return counts
