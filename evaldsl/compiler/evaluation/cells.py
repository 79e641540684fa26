"""A row's value as a score, or as a cell of a metric's column. What is missing becomes a failure here."""

from dataclasses import replace

from evaldsl.compiler.evaluation.operators import no_single_label
from evaldsl.core.errors import listing
from evaldsl.core.values import Missing, Point, Scale, Unscored, Value, Verdict, as_number, listed, to_plain, to_text


def _found(value: Value) -> Value:
    return Unscored(value.reason, "missing") if isinstance(value, Missing) else value


def as_score(value: Value, name: str) -> Value:
    return value if isinstance(value, Verdict | int | float) else _found(as_number(value, name))


def as_measure(value: Value, name: str, scale: Scale | None = None) -> Value:
    """A number. Beside a verdict, text may be a label of its scale."""
    if scale and isinstance(value, str) and (point := scale.point_named(value)):
        return point.value
    return _found(as_number(value, name))


def as_label(value: Value, name: str, scale: Scale | None, numeric: bool) -> Value:
    """A category: a number where it can be read as one, else text. A verdict weighted by likelihood is its label."""
    if isinstance(value, Verdict) and value.flipped and value.value is not None:
        return value.scale.tie_near(value.value)
    if isinstance(value, Verdict) and value.label is not None:
        value, scale = value.label, value.scale
    measure = as_measure(value, name, scale)
    if isinstance(measure, Unscored) and not numeric and isinstance(value, str | list | dict):
        return to_text(value).strip()
    return measure


def as_named_label(value: Value, name: str, scale: Scale) -> Value:
    """A category on a scale whose labels share values, where a number cannot stand for the label."""
    if isinstance(value, Verdict) and value.flipped and value.value is not None:
        if (tie := scale.tie_near(value.value)) not in scale.values:
            return tie
        value = replace(value, value=tie, label=scale.only_label_of(tie))
    if isinstance(value, Verdict) and value.value is not None and value.label is None:
        return no_single_label(name) if value.value in scale.values else as_label(value, name, scale, True)
    text = value.label if isinstance(value, Verdict) else value
    if not (isinstance(text, str) and (point := scale.point_named(text))):
        number = as_measure(value, name, scale)
        if not (isinstance(number, int | float) and (labels := scale.labels_of(number))):
            return number
        if len(labels) > 1:
            return Unscored(f"{name} is {number:g}, which may be {listing(labels, 'or')}: give the label", "bad data")
        point = Point(labels[0], number)
    # With the scale's name, labels such as "yes" and "pass" are not read as one truth value.
    return None if point.value is None else f"{scale.name}.{point.label}"


def as_slices(value: Value, name: str) -> Value:
    """The name of a row's slice or, for a list, a name for each item."""
    items = listed(value, or_text=True)
    if not isinstance(items, list):
        return as_name(value, name)
    names = [as_name(item, name) for item in items]
    return [each for each in names if each is not None]


def as_name(value: Value, _: str) -> Value:
    if isinstance(value, Verdict):
        value = value.label or value.value
    return value if isinstance(value, Unscored) else to_text(value).strip() or None


def as_whole_value(value: Value, _: str) -> Value:
    return _found(value) if isinstance(value, Missing | Unscored) else to_plain(value)
