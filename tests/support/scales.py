from evaldsl.core.values import Point, Scale


def labelled(**values):
    """A scale of labels, where `_` in a name is a space and a value of None abstains."""
    numbers = [value for value in values.values() if value is not None]
    points = tuple(Point(label.replace("_", " "), value) for label, value in values.items())
    return Scale("labelled", "labels", min(numbers), max(numbers), points)


def whole(low, high):
    return Scale("whole", "whole", low, high, tuple(Point(str(value), value) for value in range(low, high + 1)))


def real(low, high):
    return Scale("real", "real", low, high, ())
