"""A row's value as a score, or as a cell of a metric's column. What is missing becomes a failure here."""

from dataclasses import replace

from evaldsl.compiler.evaluation.operators import is_none, no_single_label
from evaldsl.core.errors import listing
from evaldsl.core.values import (
    NO_ANSWER,
    Missing,
    NominalVerdict,
    Scale,
    Unscored,
    Value,
    Verdict,
    as_number,
    listed,
    to_plain,
    to_text,
)


def _missing_as_failure(value: Value) -> Value:
    if isinstance(value, Missing):
        return Unscored(value.reason, "missing")
    return value


def as_score(value: Value, name: str) -> Value:
    if isinstance(value, int | float | Verdict):
        return value
    return _missing_as_failure(as_number(value, name))


def as_truth_score(value: Value, name: str) -> Value:
    """A score whose interval relies on its being true or false, which a function's `-> bool` only promises."""
    if isinstance(value, bool):
        return value
    score = as_score(value, name)
    if isinstance(score, int | float) and score not in (0, 1):
        return Unscored(f"{name} is {score:g}, but is declared to be true or false", "not a truth value")
    return score


def as_measure(value: Value, name: str, scale: Scale | None = None) -> Value:
    """A number. Beside a verdict, text may be a label of its scale."""
    if scale and isinstance(value, str):
        point = scale.point_named(value)
        if point:
            return point.value
    return _missing_as_failure(as_number(value, name))


def as_label(value: Value, name: str, scale: Scale | None, numeric: bool) -> Value:
    """A category: a number where it can be read as one, else text. A verdict weighted by likelihood is its label."""
    if isinstance(value, Verdict):
        if value.flipped and value.value is not None:
            return value.scale.tie_near(value.value)
        if value.label is not None:
            scale = value.scale
            value = value.label
    measure = as_measure(value, name, scale)
    if isinstance(measure, Unscored) and not numeric and isinstance(value, str | list | dict):
        return to_text(value).strip()
    return measure


def as_named_label(value: Value, name: str, scale: Scale) -> Value:
    """A category on a scale whose labels share values, where a number cannot stand for the label."""
    if isinstance(value, Verdict) and value.flipped and value.value is not None:
        tie = scale.tie_near(value.value)
        if tie not in scale.values:
            return tie
        value = replace(value, value=tie, label=scale.only_label_of(tie))
    if isinstance(value, Verdict) and value.value is not None and value.label is None:
        if value.value in scale.values:
            return no_single_label(name)
        return as_label(value, name, scale, numeric=True)
    text = value.label if isinstance(value, Verdict) else value
    if isinstance(text, str):
        point = scale.point_named(text)
        if point and point.value is None:
            return None
        if point:
            return _qualified(point.label, scale)
    return _label_of_number(as_measure(value, name, scale), name, scale)


def _label_of_number(number: Value, name: str, scale: Scale) -> Value:
    """The one label that has this value. Any value that no label has stays as it is."""
    if not isinstance(number, int | float):
        return number
    labels = scale.labels_of(number)
    if not labels:
        return number
    if len(labels) > 1:
        return Unscored(f"{name} is {number:g}, which may be {listing(labels, 'or')}: give the label", "bad data")
    return _qualified(labels[0], scale)


def _qualified(label: str, scale: Scale) -> str:
    """A label with its scale's name, so that labels such as "yes" and "pass" are not read as one truth value."""
    return f"{scale.name}.{label}"


def as_slices(value: Value, name: str) -> Value:
    """The name of a row's slice or, for a list, a name for each item."""
    items = listed(value, or_text=True)
    if not isinstance(items, list):
        return as_name(value, name)
    slices = [as_name(item, name) for item in items]
    return [slice_name for slice_name in slices if slice_name is not None]


def as_name(value: Value, _: str) -> Value:
    """A value as text, or None if that is blank."""
    if isinstance(value, Verdict):
        value = value.label or value.value
    if isinstance(value, Unscored):
        return value
    return to_text(value).strip() or None


def as_category(value: Value, name: str) -> Value:
    """A value as the label that `share` counts. A judge that abstained gave none."""
    if is_none(value):
        return None
    return as_name(_missing_as_failure(value), name) or NO_ANSWER


def as_nominal(answer: Value) -> Value:
    """What a rubric gives on a scale without values."""
    if not isinstance(answer, Verdict):
        return answer
    if answer.value is None:
        return None
    verdict = NominalVerdict(answer.label)
    verdict.reasoning = answer.reasoning
    return verdict


def as_whole_value(value: Value, _: str) -> Value:
    if isinstance(value, Missing | Unscored):
        return _missing_as_failure(value)
    return to_plain(value)
