"""A target's `vary`: the combinations of its values, and their names."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from evaldsl.compiler.declarations.fields import part_of
from evaldsl.compiler.declarations.schemas import Written
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Varied, constant
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.spec import Chat, Model, Target, Variant, digest
from evaldsl.core.values import Value, to_json, to_text
from evaldsl.syntax import tree

MAX_VARIANTS = 100  # of one declaration, its models included

_EXAMPLE = 'write it like `vary: { k: [2, 4, 8], style: { terse: "Be brief.", warm: "Be kind." } }`'
_LABEL = re.compile(r"[\w.+/:-]([\w.+/: -]{0,22}[\w.+/:-])?")
_RESERVED = ("row", "reply", "replies", "tool_calls", "messages", "session", "model")


def combinations_of(field: Written | None, models: int) -> list[Varied]:
    """Each combination of the values of `vary`, with the last name changing fastest.

    After a mistake there is one combination, whose names fit everywhere.
    """
    if field is None:
        return [Varied()]
    context = Context(field.module, "`vary`")
    choices = {name: _choices(name, code, node, context) for name, code, node in _names(field.node, context)}
    count = math.prod(map(len, choices.values())) * models
    if count > MAX_VARIANTS:
        message = f"this creates {count:,} targets, and the limit is {MAX_VARIANTS}"
        field.error(message, "vary fewer names at a time, or give fewer values")
    if not 0 < count <= MAX_VARIANTS:
        return [Varied(dict.fromkeys(choices, BROKEN), used=set(choices))]
    used: set[str] = set()  # shared, since one combination that reads a name is enough
    combinations = []
    for chosen in product(*choices.values()):
        labels = dict(zip(choices, chosen, strict=True))
        codes = {name: choices[name][label] for name, label in labels.items()}
        combinations.append(Varied(codes, labels, used))
    return combinations


def _names(node: tree.Expression, context: Context) -> list[tuple[str, Code, tree.Expression]]:
    """Each varied name, with the code for its values and where they are written."""
    if isinstance(node, tree.RecordOf) and node.fields:  # each apart, so that a mistake in one leaves the others
        return [(field.name.text, _values(field.name.text, field.value, context), field.value) for field in node.fields]
    code = compile_expression(node, context)
    if isinstance(code.value, dict) and code.value:
        return [(name, constant(values, code.origins), node) for name, values in code.value.items()]
    if code is not BROKEN:
        context.error(node.span, "`vary` must be a record with a list of values for each name", _EXAMPLE)
    return []


def _values(name: str, node: tree.Expression, context: Context) -> Code:
    if name in context.module.compilation.overrides.constants:
        message = f"`--set {name}` has no effect on this target, which varies `{name}`"
        context.module.warning(node.span, message, "rename the constant or the varied name")
    if name == "model":
        hint = "list them in the `model` field: `model: [small, large]`"
        return context.error(node.span, "models cannot be listed in `vary`", hint)
    return compile_expression(node, context)


def _choices(name: str, code: Code, node: tree.Expression, context: Context) -> dict[str, Code]:
    """A name's values by their labels. Empty after a mistake."""
    values = code.value
    if code is BROKEN:
        return {}
    if name in _RESERVED or not name.isidentifier():
        hint = "choose a simple name that is not already in use"
        context.error(node.span, f"`{name}` cannot be used as a name in `vary`", hint)
        return {}
    if not (isinstance(values, list | dict) and values):
        context.error(node.span, f"`{name}` needs a list of values, or a record of named values", _EXAMPLE)
        return {}
    items = values if isinstance(values, dict) else dict(enumerate(values))  # by name or by position
    if len(set(map(to_json, items.values()))) < len(items):
        context.error(node.span, f"`{name}` has a value twice", "to run a target twice, set `repeats`")
        return {}
    choices = {}
    for label, (step, item) in zip(_labels(values), items.items(), strict=True):
        origins = compile_expression(part_of(node, step), context).origins
        choices[label] = constant(item, origins or code.origins)
    return choices


def _labels(values: list[Value] | dict[str, Value]) -> list[str]:
    """The label of each value. Where one is too long or too odd for a name, all of them go by their places."""
    labels = ["none" if value is None else to_text(value) for value in values]
    if all(map(_LABEL.fullmatch, labels)) and len(set(labels)) == len(labels):
        return labels
    return [f"#{place}" for place in range(1, len(labels) + 1)]


def as_variant(target: Target, model: Model | None, is_listed: bool, varied: Varied) -> Target:
    """The target with one of its models, under a name such as `rag.small.k=2,style=warm`."""
    if model:
        if isinstance(target.kind, Chat):
            target = replace(target, kind=replace(target.kind, model=model), summary=model.id)
        target = replace(target, fingerprint=digest(target.fingerprint, model.identity))
    prefix = target.name
    labels = dict(varied.labels)
    if model and is_listed:
        prefix += f".{model.name}"
        labels = {"model": model.name, **labels}
    if not labels:
        return target
    name = _variant_name(prefix, varied.labels)
    by_value = dict(varied.labels)
    for varied_name, label in varied.labels.items():
        if label.startswith("#"):
            by_value[varied_name] = f"#{digest(varied.codes[varied_name].value)}"
    identity = None
    if by_value != varied.labels:
        identity = _variant_name(prefix, by_value)
    return replace(target, name=name, variant=Variant(target.name, labels, identity))


def _variant_name(prefix: str, labels: Mapping[str, str]) -> str:
    if not labels:
        return prefix
    values = ",".join(f"{name}={label}" for name, label in labels.items())
    return f"{prefix}.{values}"


def report_unused(field: Written, varied: Varied) -> None:
    """Report each varied name that no field uses. Its variants would all be the same, and be paid for."""
    for name in varied.codes:
        if name not in varied.used:
            message = f"`{name}` is varied, but no field of the target uses it"
            hint = "use it in a prompt or in `args`; to vary a model's setting, list models that extend one another"
            field.module.error(part_of(field.node, name).span, message, hint)
