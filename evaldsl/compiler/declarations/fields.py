"""Reading a declaration's fields: inherited, evaluated and validated, with each mistake in plain words."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from evaldsl.compiler.declarations.schemas import Expression, Fields, ModelFields, TargetFields, Written
from evaldsl.compiler.expressions.context import Context, Varied
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared, with_article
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


def field_infos(schema: type[Fields]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in schema.model_fields.items()}


def ancestry(declared: Declared) -> list[Declared]:
    """A declaration, then the one that it extends, and so on."""
    chain = [declared]
    while parent := chain[-1].block.parent:
        module = chain[-1].module
        if declared.kind not in _EXTENSIBLE:
            module.error(
                parent.span, f"{with_article(declared.kind)} cannot extend another", f"only {listing(_EXTENSIBLE)} can"
            )
            break
        found = module.find(parent, declared.kind)
        if not found or not module.compilation.may_need(chain, found, parent.span):
            break
        chain.append(found)
    return chain


def read_fields(declared: Declared, schema: type[F]) -> tuple[F, dict[str, Written]]:
    """The sound fields, with defaults for the rest, and how each given field was written."""
    written = written_fields(declared, schema)
    return validated(written, schema), written


def written_fields(declared: Declared, schema: type[Fields]) -> dict[str, Written]:
    chain = ancestry(declared)
    written: dict[str, Written] = {}
    for ancestor in reversed(chain):
        own = _own_fields(ancestor, schema)
        replaced = {other for group in schema.exclusive if own.keys() & group for other in group} - own.keys()
        written = {name: it for name, it in written.items() if replaced.isdisjoint((name, schema.goes_with.get(name)))}
        written |= own
    if not chain[-1].block.parent:
        _check_presence(declared, schema, written, chain)
    return written


def validated(written: dict[str, Written], schema: type[F], varied: Varied | None = None) -> F:
    values, infos, varied = {}, field_infos(schema), varied or Varied()
    for name, field in written.items():
        if infos[name].annotation == Expression:
            values[name] = field
        elif (code := compile_expression(field.node, Context(field.module, f"`{name}`", varied=varied))).constant:
            values[name] = code.value
    try:
        return schema.model_validate(values)
    except ValidationError as invalid:
        # Of the errors for the members of one union, the one that got furthest says most.
        worst: dict[str, Any] = {}
        for error in sorted(invalid.errors(), key=lambda error: -len(error["loc"])):
            worst.setdefault(str(error["loc"][0]), error)
        for name, error in worst.items():
            _report(written[name], error, infos[name])
        return schema.model_validate({name: value for name, value in values.items() if name not in worst})


def _own_fields(declared: Declared, schema: type[Fields]) -> dict[str, Written]:
    module, known = declared.module, field_infos(schema)
    own: dict[str, Written] = {}
    if declared.block.parameters and declared.kind not in ("rubric", "prompt"):
        message = f"{with_article(declared.kind)} has no parameters"
        module.error(
            declared.block.parameters[0].span, message, "only a rubric or a prompt can have parameters; delete them"
        )
    for field in declared.block.fields:
        name = field.name.text
        rivals = [other for group in schema.exclusive if name in group for other in group if other in own]
        if name not in known:
            module.error(
                field.name.span, f"{with_article(declared.kind)} has no field `{name}`", _fix_for(name, schema)
            )
        elif name in own:
            module.error(
                field.name.span, f"`{name}` is already set on line {own[name].name.span.line}", "keep one of them"
            )
        elif rivals:
            message = f"{with_article(declared.kind)} cannot have both `{rivals[0]}` and `{name}`"
            module.error(field.name.span, message, "keep one of them")
        else:
            own[name] = Written(field.name, field.value, module)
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
    # A field that is misspelt, or that did not parse, has its own message.
    attempted = {field.name.text for link in chain for field in link.block.fields} - written.keys()
    excused = {word for name in attempted for word in (_fix_for(name, schema) or "").split("`")[1:2]}
    present = written.keys() | attempted | excused | declared.module.document.unparsed
    speaks_first = "model" in written and present.isdisjoint(("messages", "history", "simulated_user"))
    groups = [*schema.required, *([("user", "turns")] if speaks_first and schema is TargetFields else [])]
    lacking = [group for group in dict.fromkeys(groups) if present.isdisjoint(group)]
    for group in lacking:
        message = f"the {declared.kind} `{declared.node.name.text}` needs {listing(group, 'or')}"
        hint = f"add `{group[0]}: …`. {field_infos(schema)[group[0]].description}".rstrip(".")
        declared.module.error(declared.node.name.span, message, hint)
    for name, companion in schema.goes_with.items():
        opens_for_a_user = name == "user" and "simulated_user" in present
        if name in written and companion not in present and not (lacking or opens_for_a_user):
            message = f"`{name}` has no effect without `{companion}`"
            written[name].module.error(written[name].name.span, message, "delete it")


def _report(field: Written, error: Any, info: FieldInfo) -> None:
    node, name = field.node, f"`{field.name.text}`"
    for step in error["loc"][1:]:
        if isinstance(step, int):
            name = f"an item of {name}"
        elif isinstance(node, tree.RecordOf) or error["type"] in ("missing", "extra_forbidden"):
            name = f"`{step}` in {name}"
        node = part_of(node, step)
    kind, found = error["type"], preview(error["input"]).replace("null", "none")
    limit = next((_LIMITS[key].format(bound) for key, bound in error.get("ctx", {}).items() if key in _LIMITS), None)
    special = {"missing": "is not given", "extra_forbidden": "is not known", "string_too_short": "is empty"}
    problem = special.get(kind) or f"must be {limit or _WANTED.get(kind.split('_')[0], 'something else')}, not {found}"
    description = (info.description or "").rstrip(".")
    field.module.error(node.span, f"{name} {problem}", description[0].lower() + description[1:])


def part_of(node: tree.Expression, step: str | int) -> tree.Expression:
    """Where an item or a field of a value is written: as near as the expression shows it."""
    if isinstance(node, tree.ListOf) and isinstance(step, int):
        return node.items[step]
    fields = node.fields if isinstance(node, tree.RecordOf) else ()
    return next((field.value for field in fields if field.name.text == step), node)
