"""Reading a declaration's fields: inherited, evaluated and validated, with each mistake in plain words."""

from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from evaldsl.compiler.declarations.inheritance import with_inherited
from evaldsl.compiler.declarations.schemas import ExpressionField, Fields, ModelFields, TargetFields, Written
from evaldsl.compiler.expressions.context import Context, Varied
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared, Inherited, with_article
from evaldsl.core.errors import listing, suggest
from evaldsl.core.values import preview
from evaldsl.syntax import tree

F = TypeVar("F", bound=Fields)

_EXTENSIBLE = ("model", "dataset", "target", "rubric")
_WANTED = {
    "float": "a number",
    "finite": "a number",
    "value": "a number",
    "int": "a whole number",
    "string": "text",
    "bool": "`true` or `false`",
    "list": "a list",
    "dict": "a record",
    "model": "a record",
}
_LIMITS = {"ge": "{:g} or more", "gt": "more than {:g}", "le": "{:g} or less"}
_PROBLEMS = {"missing": "is not given", "extra_forbidden": "is not known", "string_too_short": "is empty"}


def field_infos(schema: type[Fields]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in schema.model_fields.items()}


def ancestry(declared: Declared) -> list[Declared]:
    """A declaration, then the one that it extends, and so on."""
    chain = [declared]
    while parent := chain[-1].block.parent:
        module = chain[-1].module
        if declared.kind not in _EXTENSIBLE:
            message = f"{with_article(declared.kind)} cannot extend another"
            module.error(parent.span, message, f"only {listing(_EXTENSIBLE)} can")
            break
        found = module.find(parent, declared.kind)
        if not found or not module.compilation.may_need(chain, found, parent.span):
            break
        chain.append(found)
    return chain


def read_fields(declared: Declared, schema: type[F], context: Context | None = None) -> tuple[F, dict[str, Written]]:
    """The sound fields, with defaults for the rest, and how each given field was written.

    `context` is where the fields that are not constants stand.
    """
    written = written_fields(declared, schema)
    if declared.kind in _EXTENSIBLE:
        written = each_with_inherited(written, schema, context or Context(declared.module))
    return validated(written, schema), written


def each_with_inherited(written: dict[str, Written], schema: type[Fields], context: Context) -> dict[str, Written]:
    """The fields with their parents' expressions in place. A constant sees neither columns nor parameters."""
    infos = field_infos(schema)
    of_constants = Context(context.module, varied=context.varied)
    fields = {}
    for name, field in written.items():
        is_constant = infos[name].annotation != ExpressionField
        fields[name] = with_inherited(field, of_constants if is_constant else context)
    return fields


def written_fields(declared: Declared, schema: type[Fields]) -> dict[str, Written]:
    """A declaration's own fields, and those that it inherits. The name `inherited` still stands in them."""
    chain = ancestry(declared)
    written: dict[str, Written] = {}
    for ancestor in reversed(chain):
        own = {name: replace(field, parent=written.get(name)) for name, field in _own_fields(ancestor, schema).items()}
        # A field replaces the inherited ones that it excludes, and those that go with them.
        replaced = set()
        for name in own:
            replaced.update(_excluded_by(name, schema))
        replaced |= _going_with(replaced, schema)
        for name in replaced | _going_with(replaced, schema):
            written.pop(name, None)
        written |= own
    if not chain[-1].block.parent:
        _check_presence(declared, schema, written, chain)
    return written


def _going_with(names: set[str], schema: type[Fields]) -> set[str]:
    """The fields that mean nothing once these are gone."""
    return {name for name, companions in schema.goes_with.items() if names.issuperset(companions)}


def _excluded_by(name: str, schema: type[Fields]) -> list[str]:
    """The fields that cannot be given together with this one."""
    excluded = []
    for group in schema.exclusive:
        if name in group:
            excluded += [other for other in group if other != name]
    return excluded


def validated(written: dict[str, Written], schema: type[F], varied: Varied | None = None) -> F:
    """Evaluate and validate the fields that are constants. One with a mistake is reported, and left at its default."""
    infos = field_infos(schema)
    varied = varied or Varied()
    values = {}
    for name, field in written.items():
        if infos[name].annotation == ExpressionField:
            values[name] = field
            continue
        code = compile_expression(field.node, Context(field.module, f"`{name}`", varied=varied))
        if code.constant:
            values[name] = code.value
    try:
        return schema.model_validate(values)
    except ValidationError as invalid:
        # Of the errors for the members of one union, the one that got furthest says most.
        errors: dict[str, Any] = {}
        for error in sorted(invalid.errors(), key=lambda error: -len(error["loc"])):
            errors.setdefault(str(error["loc"][0]), error)
        for name, error in errors.items():
            _report(written[name], error, infos[name])
        return schema.model_validate({name: value for name, value in values.items() if name not in errors})


def _own_fields(declared: Declared, schema: type[Fields]) -> dict[str, Written]:
    module = declared.module
    noun = with_article(declared.kind)
    if declared.block.parameters and declared.kind not in ("rubric", "prompt", "function"):
        hint = "only a rubric, a prompt or a function can have parameters; delete them"
        module.error(declared.block.parameters[0].span, f"{noun} has no parameters", hint)
    known = field_infos(schema)
    own: dict[str, Written] = {}
    for field in declared.block.fields:
        name, span = field.name.text, field.name.span
        conflicting = [other for other in _excluded_by(name, schema) if other in own]
        if name not in known:
            module.error(span, f"{noun} has no field `{name}`", _fix_for(name, schema))
        elif name in own:
            module.error(span, f"`{name}` is already set on line {own[name].name.span.line}", "keep one of them")
        elif conflicting:
            module.error(span, f"{noun} cannot have both `{conflicting[0]}` and `{name}`", "keep one of them")
        else:
            own[name] = Written(field.name, field.value, declared)
    return own


def _fix_for(name: str, schema: type[Fields]) -> str | None:
    known = field_infos(schema)
    if hint := schema.elsewhere.get(name) or suggest(name, known):
        return hint
    if schema is ModelFields:
        return f"a field for the provider goes in `extra: {{ {name}: … }}`"
    return suggest(name, known, "fields")


def _check_presence(
    declared: Declared, schema: type[Fields], written: dict[str, Written], chain: list[Declared]
) -> None:
    """Report each required field that is absent, or else each field that lacks the one that it goes with."""
    present = written.keys() | _attempted_fields(chain, schema, written) | declared.module.document.unparsed
    required = list(schema.required)
    speaks_first = "model" in written and present.isdisjoint(("messages", "history", "simulated_user"))
    if schema is TargetFields and speaks_first:
        required.append(("user", "turns"))
    absent = [group for group in required if present.isdisjoint(group)]
    for group in absent:
        message = f"the {declared.kind} `{declared.node.name.text}` needs {listing(group, 'or')}"
        hint = f"add `{group[0]}: …`. {field_infos(schema)[group[0]].description}".rstrip(".")
        declared.module.error(declared.node.name.span, message, hint)
    if absent:
        return
    for name, companions in schema.goes_with.items():
        opens_for_a_user = name == "user" and "simulated_user" in present
        if name in written and present.isdisjoint(companions) and not opens_for_a_user:
            message = f"`{name}` has no effect without {listing(companions, 'or')}"
            written[name].module.error(written[name].name.span, message, "delete it")


def _attempted_fields(chain: list[Declared], schema: type[Fields], written: dict[str, Written]) -> set[str]:
    """The fields that were given but not kept, and those that their hints name. Each has a message of its own."""
    attempted = set()
    for link in chain:
        for field in link.block.fields:
            name = field.name.text
            if name in written:
                continue
            attempted.add(name)
            hint = _fix_for(name, schema)
            if hint and "`" in hint:
                attempted.add(hint.split("`")[1])
    return attempted


def _report(field: Written, error: Any, info: FieldInfo) -> None:
    """Report one of pydantic's errors in plain words, at the part of the field that it is about."""
    node = field.node
    name = f"`{field.name.text}`"
    for step in error["loc"][1:]:
        if isinstance(step, int):
            name = f"an item of {name}"
        elif isinstance(node, tree.RecordOf) or error["type"] in ("missing", "extra_forbidden"):
            name = f"`{step}` in {name}"
        node = part_of(node, step)
    description = (info.description or "").rstrip(".")
    field.module.error(node.span, f"{name} {_problem_of(error)}", description[0].lower() + description[1:])


def _problem_of(error: Any) -> str:
    kind = error["type"]
    if kind in _PROBLEMS:
        return _PROBLEMS[kind]
    found = preview(error["input"]).replace("null", "none")
    for key, bound in error.get("ctx", {}).items():
        if key in _LIMITS:
            return f"must be {_LIMITS[key].format(bound)}, not {found}"
    wanted = _WANTED.get(kind.split("_")[0], "something else")
    return f"must be {wanted}, not {found}"


def part_of(node: tree.Expression, step: str | int) -> tree.Expression:
    """Where an item or a field of a value is written: as near as the expression shows it."""
    if isinstance(node, Inherited):
        return part_of(node.value, step)
    if isinstance(node, tree.ListOf) and isinstance(step, int):
        return node.items[step]
    if isinstance(node, tree.RecordOf):
        for field in node.fields:
            if field.name.text == step:
                return field.value
    return node
