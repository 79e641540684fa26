"""`scale` declarations."""

from dataclasses import dataclass

from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.core.values import YES_NO, Point, Scale, plain_name, to_text
from evaldsl.syntax import tree

MAX_POINTS = 1001


@dataclass(frozen=True)
class WrittenScale:
    """A scale, with each point's meaning as it was written: a template that each rubric checks for itself."""

    scale: Scale
    meanings: dict[str, tree.Literal]  # by label
    module: Module | None = None


BUILT_IN = {"yes_no": WrittenScale(YES_NO, {})}


def compile_scale(declared: Declared) -> WrittenScale | None:
    node = declared.node
    module = declared.module
    assert isinstance(node, tree.ScaleBlock)
    points: dict[str, Point] = {}
    meanings: dict[str, tree.Literal] = {}
    for place, written in enumerate(node.points):
        point = _point(written, place, node, module)
        if point is None:
            continue
        key = plain_name(point.label).replace("_", "-")  # a negative number keeps its sign
        if key in points:
            module.error(written.span, f"this scale has `{point.label}` twice", "keep one of them")
        points[key] = point
        if written.meaning:
            meanings[point.label] = written.meaning
    if node.range:
        scale = _ranged(declared.name, node.range, points, module)
    else:
        scale = _labelled(declared, points)
    if scale is None:
        return None
    return WrittenScale(scale, meanings, module)


def inline_scale(ends: tree.Range, module: Module) -> WrittenScale | None:
    """Compile `scale: 1..5` in a rubric. The range is also its name."""
    scale = _ranged(f"{ends.low.value}..{ends.high.value}", ends, {}, module)
    if scale is None:
        return None
    return WrittenScale(scale, {})


def _number(literal: tree.Literal) -> float:
    assert isinstance(literal.value, int | float)
    return literal.value


def _is_whole(ends: tree.Range) -> bool:
    return isinstance(ends.low.value, int) and isinstance(ends.high.value, int)


def _point(written: tree.ScalePoint, place: int, node: tree.ScaleBlock, module: Module) -> Point | None:
    """One point of a scale. None after a mistake."""
    meaning = to_text(written.meaning.value) if written.meaning else ""
    if written.label is None:
        assert written.value
        return _numbered_point(written.value, meaning, node, module)
    if node.range:
        hint = 'write `1 "meaning"`, or remove the range'
        module.error(written.span, "a scale with a range has numbers, not labels", hint)
        return None
    if not written.label.text.strip():
        module.error(written.label.span, "a label cannot be empty", "give it a name")
        return None
    label = written.label.text
    if written.value is None and _has_numbers(node):
        hint = f"give it one, as in `{written.label.span.text} = 0`, or remove the values of all labels"
        module.error(written.span, f"`{label}` has no value, but other labels of this scale do", hint)
        return None
    if written.value is None:
        return Point(label, place, meaning)
    if written.value.value is None:
        return Point(label, None, meaning)
    return Point(label, _number(written.value), meaning)


def _has_numbers(node: tree.ScaleBlock) -> bool:
    return any(point.value and point.value.value is not None for point in node.points)


def _numbered_point(number: tree.Literal, meaning: str, node: tree.ScaleBlock, module: Module) -> Point | None:
    if node.range is None:
        hint = f"write `scale {node.name.text} 1..5 {{ … }}`"
        module.error(node.name.span, "a scale of numbers needs its range", hint)
        return None
    value = _number(number)
    if not _number(node.range.low) <= value <= _number(node.range.high):
        module.error(number.span, f"{value} is outside the range {node.range.span.text}", "widen the range")
        return None
    if _is_whole(node.range) and not isinstance(value, int):
        hint = "write the range with decimal points, as in 1.0..5.0"
        module.error(number.span, f"{value} is not a whole number", hint)
        return None
    return Point(to_text(value), value, meaning)


def _ranged(name: str, ends: tree.Range, points: dict[str, Point], module: Module) -> Scale | None:
    low, high = _number(ends.low), _number(ends.high)
    if low >= high:
        module.error(ends.span, "a range must go from a lower number to a higher one", "write it like 1..5")
        return None
    if not _is_whole(ends):
        return Scale(name, "real", low, high, tuple(sorted(points.values(), key=lambda point: point.value or 0)))
    if high - low >= MAX_POINTS:
        hint = f"write {low}.0..{high}.0 for real numbers"
        module.error(ends.span, f"this scale has more than {MAX_POINTS:,} points", hint)
        return None
    numbers = range(int(low), int(high) + 1)
    every_point = tuple(points.get(str(number)) or Point(str(number), number) for number in numbers)
    return Scale(name, "whole", low, high, every_point)


def _labelled(declared: Declared, points: dict[str, Point]) -> Scale | None:
    node = declared.node
    assert isinstance(node, tree.ScaleBlock)
    values = {point.value for point in points.values() if point.value is not None}
    is_nominal = not _has_numbers(node)
    if len(values) >= 2:
        return Scale(declared.name, "labels", min(values), max(values), tuple(points.values()), is_nominal)
    if len(points) == len(node.points) and not declared.module.document.unparsed:
        message = "a scale needs at least two labels"
        if not is_nominal:
            message += " with different values"
        declared.module.error(node.name.span, message, "write it like `{ good = 1, bad = 0 }`")
    return None
