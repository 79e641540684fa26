"""Checks `a.b`, `a[0]` and `a[1:3]` once their parts are compiled, and makes their closures."""

from dataclasses import replace

from evaldsl.compiler.evaluation.operators import look_up, slice_of
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.calls import watched
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, source_of
from evaldsl.compiler.expressions.operations import Operand
from evaldsl.compiler.loading.counterparts import percentile_hint
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Missing, TargetList, Unscored, Value
from evaldsl.syntax import tree


def compile_look_up(node: tree.Attribute | tree.Index, base: Operand, key: Operand, context: Context) -> Code:
    type_ = _type_within(base, key, context)
    if type_ is None:
        return BROKEN
    evaluate_base, evaluate_key = base.code.run, key.code.run
    names = (base.name, key.name)
    parts = [base.code, key.code]
    source = source_of(parts)
    written = node.span.folded
    if source is Origin.TARGET and isinstance(key.code.value, str):
        context.trace.fields.add(key.code.value)

    def in_row(scope: Scope) -> Value:
        """Look in the row's own data. A field that its record lacks is a gap, like a blank cell."""
        container = evaluate_base(scope)
        found = look_up(container, evaluate_key(scope), names)
        if not isinstance(found, Missing) or found is container:
            return found
        scope.missed += (written,)
        if isinstance(container, dict):
            return None
        return replace(found, kind="unreadable")

    def arguments(scope: Scope) -> list[Value]:
        return [evaluate_base(scope), evaluate_key(scope), names]

    # Not in a loop: where one item of a list lacks a field, the list would silently stand for less than it should.
    if source is Origin.DATA and not (context.testing or context.looped):
        return context.build(node, in_row, type_, parts)
    blamed = Origin.OTHER if context.testing else source
    run = watched(node, arguments, look_up, context, blamed, extracts=source > Origin.DATA)
    return context.build(node, run, type_, parts)


def _type_within(base: Operand, key: Operand, context: Context) -> types.Type | None:
    """The type of a value's field or item. None after a mistake."""
    whole = base.type
    name = key.code.value
    if whole.is_nominal and isinstance(name, str):
        whole = types.Type(Kind.RECORD, fields={"label": whole, "reasoning": types.TEXT})
    if whole.kind in (Kind.NUMBER, Kind.TRUTH) or (isinstance(name, str) and whole.kind in (Kind.TEXT, Kind.LIST)):
        message = f"{base.name} is {whole}, which has no field {key.name}"
        context.error(key.node.span, message, _no_fields_hint(base, key))
        return None
    fields = _verdict_fields(whole) if whole.kind is Kind.VERDICT else whole.fields
    if fields is None or not key.code.constant:
        return whole.item or types.ANY
    if not isinstance(name, str) or name not in fields:
        context.error(key.node.span, f"{base.name} has no field {key.name}", suggest(str(name), fields, "fields"))
        return None
    return fields[name]


def _no_fields_hint(base: Operand, key: Operand) -> str | None:
    if base.type.kind is Kind.TEXT:
        return f"if it contains JSON, write `json({base.node.span.text})` first; a function is called as `lower(x)`"
    if base.type.kind is Kind.LIST:
        return "select an item first, as in `a[0].b`; a list's length is `len(a)`"
    return percentile_hint(key.node.span.text, base.node.span.folded)


def _verdict_fields(verdict: types.Type) -> dict[str, types.Type]:
    """The type of each of VERDICT_FIELDS."""
    value = replace(verdict, kind=Kind.NUMBER)
    unit = value
    if (verdict.low, verdict.high) != (0, 1):
        unit = replace(types.FRACTION, better=verdict.better)
    return {
        "value": value,
        "label": replace(types.TEXT, scale=verdict.scale, better=verdict.better),
        "reasoning": types.TEXT,
        "values": types.list_of(types.as_measured(verdict)),
        "unit": unit,
        "flipped": types.TRUTH,
    }


def compile_slice(node: tree.Slice, base: Operand, start: Code, stop: Code, context: Context) -> Code:
    if base.type.kind not in (Kind.LIST, Kind.TEXT, Kind.ANY, Kind.NONE):
        message = f"a slice needs a list or text, and {base.name} is {base.type}"
        return context.error(node.base.span, message, "to slice its text, write `text(x)[:3]`")
    if start.constant and stop.constant:
        trial = slice_of([], start.value, stop.value, base.name)
        if isinstance(trial, Unscored):
            return context.error(node.span, trial.reason, "write `xs[1:3]`")
    parts = [base.code, start, stop]
    source = source_of(parts)

    def arguments(scope: Scope) -> list[Value]:
        return [base.code.run(scope), start.run(scope), stop.run(scope), base.name]

    evaluate = watched(node, arguments, slice_of, context, source)

    def run(scope: Scope) -> Value:
        value = evaluate(scope)
        if source is Origin.TARGET and value == []:
            return TargetList()  # where a target chose the bounds, an empty list is the target's too
        return value

    type_ = types.TEXT if base.type.kind is Kind.TEXT else base.type
    return context.build(node, run, type_, parts)
