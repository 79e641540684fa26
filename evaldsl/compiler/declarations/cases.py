"""A rubric's `examples` and `tests`."""

from collections.abc import Collection
from dataclasses import dataclass

from evaldsl.compiler.declarations.fields import part_of
from evaldsl.compiler.declarations.inheritance import earliest_part, items_written
from evaldsl.compiler.declarations.schemas import Written
from evaldsl.compiler.expressions.context import Context
from evaldsl.core.errors import listing, suggest
from evaldsl.core.signatures import REQUIRED, Signature
from evaldsl.core.values import Scale, Value, preview, read_number, to_text
from evaldsl.judging import Example
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

_Cases = list[dict[str, Value]] | None


@dataclass(frozen=True)
class CaseReader:
    """Reads one rubric's cases, without those that have a mistake. A parent's lack the parameters that were added."""

    signature: Signature
    scale: Scale
    context: Context

    def examples(self, cases: _Cases, field: Written | None) -> tuple[Example, ...]:
        if not (cases and field):
            return ()
        examples = map(self._case, cases, items_written(field, cases))
        return tuple(filter(None, examples))

    def tests(self, cases: _Cases, field: Written | None, in_templates: Collection[str]) -> tuple[Example, ...]:
        """The tests that can be run. One cannot if it lacks a parameter that is written into the prompt's text."""
        if field is None:
            return ()
        tests = []
        for test in self.examples(cases, field):
            absent = [name for name in self._required(in_templates) if name not in test.arguments]
            if not absent:
                tests.append(test)
            elif absent[0] in self.context.of(field.author).names:  # its author knew of the parameter
                message = f"the inherited tests cannot be run, because they lack `{absent[0]}`, which the prompt needs"
                hint = f"give it a default, or write `[test + {{ {absent[0]}: … }} for test in inherited]`"
                field.error(message, hint)
        return tuple(tests)

    def _required(self, among: Collection[str]) -> list[str]:
        required = (parameter.name for parameter in self.signature.parameters if parameter.default is REQUIRED)
        return [name for name in required if name in among]

    def _case(self, case: dict[str, Value], written: Written) -> Example | None:
        signature = self.signature
        scale = self.scale
        node = written.node
        names = [parameter.name for parameter in signature.parameters]
        known = [*names, "verdict", "because"]
        for name in case:
            if name not in known:
                hint = suggest(name, known, "fields of a case")
                written.module.error(_span_of_key(node, name), f"`{signature.name}` has no parameter `{name}`", hint)
                return None
        needed = [*self._required(self.context.of(earliest_part(written).author).names), "verdict"]
        if absent := [name for name in needed if name not in case]:
            written.error(f"this case needs {listing(absent)}", f"give {listing(needed)}")
            return None
        verdict = _on_scale(case["verdict"], scale)
        if verdict is None:
            hint = f"the scale goes from {scale.low} to {scale.high}"
            if scale.kind == "labels":
                hint = suggest(to_text(case["verdict"]), [point.label for point in scale.points], "labels")
            message = f"{preview(case['verdict'])} is not on the scale `{scale.name}`"
            written.module.error(part_of(node, "verdict").span, message, hint)
            return None
        arguments = {name: case[name] for name in names if name in case}
        return Example(arguments, verdict, to_text(case.get("because")))


def _span_of_key(node: tree.Expression, name: str) -> SourceSpan:
    """Where a record's field is named or, if the expression does not show that, the whole of it."""
    if isinstance(node, tree.RecordOf):
        for field in node.fields:
            if field.name.text == name:
                return field.name.span
    return node.span


def _on_scale(verdict: Value, scale: Scale) -> str | float | None:
    """A case's verdict as a label or, on a scale of numbers, as a number. None if it is not on the scale."""
    if scale.kind == "labels":
        return _label_of(verdict, scale)
    number = read_number(to_text(verdict))
    if number is None or not scale.low <= number <= scale.high:
        return None
    if scale.kind == "whole" and number != int(number):
        return None
    return number


def _label_of(verdict: Value, scale: Scale) -> str | None:
    if isinstance(verdict, int | float) and not scale.is_nominal:
        return scale.label_of(verdict)
    if not isinstance(verdict, str):
        return None
    point = scale.point_named(verdict)
    return point.label if point else None
