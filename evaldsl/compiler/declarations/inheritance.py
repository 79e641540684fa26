"""`inherited`: putting the parent's expression in its place, and finding who wrote each part of the result."""

import dataclasses
from dataclasses import replace
from typing import Any

from evaldsl.compiler.declarations.schemas import Written
from evaldsl.compiler.expressions.context import Context, Varied
from evaldsl.compiler.expressions.nodes import chosen_branch, trial_of
from evaldsl.compiler.loading.modules import INHERITED, Inherited, inherited_parts
from evaldsl.core.values import Value, to_json
from evaldsl.syntax import tree

MAX_COPIES = 100  # of inherited values in one field. Each `extends` could otherwise double them.

_NOT_VALUES = ("name", "variable", "callee")  # the attributes of a node in which a name stands for no value


def with_inherited(field: Written, context: Context) -> Written:
    """The field with the parent's expression in place of `inherited`, unless that name means something else here."""
    uses = _uses_in(field.node)
    if not uses or context.of(field.author).has_name(INHERITED):
        return field
    if field.parent is None:
        may_be_a_column = bool(context.columns and not context.columns.table)
        _report_no_value(field, uses[0], may_be_a_column)
        if may_be_a_column:
            return field
        return replace(field, node=tree.Hole(field.node.span))
    parent = with_inherited(field.parent, context)
    if field.node is uses[0]:
        return parent
    copies = len(uses) * (1 + parent.copies)
    if copies > MAX_COPIES:
        field.error(f"this field repeats inherited values more than {MAX_COPIES} times", "use `inherited` less often")
        return replace(field, node=tree.Hole(field.node.span))
    node = _substituted(field.node, set(map(id, uses)), field, parent)
    return Written(field.name, node, field.author, copies=copies)


def _uses_in(node: tree.Node) -> list[tree.Name]:
    """Each `inherited` that stands for a value, and is not the variable of a comprehension."""
    if isinstance(node, tree.Name):
        return [node] if node.text == INHERITED else []
    if isinstance(node, tree.Comprehension) and any(loop.variable.text == INHERITED for loop in node.loops):
        return _uses_in(node.loops[0].source)
    uses = []
    for attribute, child in node.children():
        if attribute not in _NOT_VALUES:
            uses += _uses_in(child)
    return uses


def _report_no_value(field: Written, use: tree.Name, may_be_a_column: bool) -> None:
    author = field.author
    module = author.module
    name = author.node.name.text
    reason = f"`{name}` extends nothing"
    hint = f"write `{author.kind} {name} extends PARENT {{ … }}`, or give the whole value"
    if parent := author.block.parent:
        if not module.find(parent, author.kind) or field.name.text in module.document.unparsed:
            return  # that mistake has a message of its own
        reason = f"`{parent.span.text}` has no `{field.name.text}`"
        hint = "give the whole value, without `inherited`"
    if may_be_a_column:
        module.warning(use.span, f"`inherited` can only be a column here, because {reason}", hint)
    else:
        module.unknown(use, f"`inherited` has no value here, because {reason}", hint)


def _substituted(node: Any, uses: set[int], field: Written, parent: Written) -> Any:
    """A node or a tuple of them, with the parent's expression in place of each name whose id is in `uses`."""
    if isinstance(node, tuple):
        return tuple(_substituted(item, uses, field, parent) for item in node)
    if not isinstance(node, tree.Node) or uses.isdisjoint(map(id, node.walk())):
        return node
    if id(node) in uses:
        return Inherited(node.span, parent.node, parent.author)
    parts = {}
    for attribute in dataclasses.fields(node):
        parts[attribute.name] = _substituted(getattr(node, attribute.name), uses, field, parent)
    return _simplified(replace(node, **parts), field)


def _simplified(node: tree.Node, field: Written) -> tree.Node:
    """Keep lists and records written out, because some fields are read item by item and not as one value."""
    match node:
        case tree.Binary(operator="+"):
            return _joined_list(node, field) or _merged_record(node) or node
        case tree.Attribute(name=tree.Name(text=name)) | tree.Index(index=tree.Literal(value=str(name))):
            values = {entry.name.text: entry.value for entry in _fields_of(node.base) or ()}
            return values.get(name, node)
    return node


def _joined_list(node: tree.Binary, field: Written) -> tree.ListOf | None:
    if not any(isinstance(field.part(side).node, tree.ListOf) for side in (node.left, node.right)):
        return None
    left = _items_of(node.left, field)
    right = _items_of(node.right, field)
    if left is None or right is None:
        return None
    return tree.ListOf(node.span, (*left, *right))


def _items_of(node: tree.Expression, field: Written) -> list[tree.Expression] | None:
    """The items of a list that is written out, here or in a parent. Some fields take one item in place of a list."""
    if isinstance(node, tree.ListOf):
        return list(node.items)
    if isinstance(node, Inherited):
        items = _items_of(node.value, replace(field, author=node.author))
        if items is None:
            return None
        return [Inherited(item.span, item, node.author) for item in items]
    if field.name.text in ("model", "tools") and node.span.text in field.module.names("model", "tool"):
        return [node]
    if field.name.text in ("from", "traces", "files", "stop") and isinstance(node, tree.Literal):
        return [node]
    return None


def _merged_record(node: tree.Binary) -> tree.RecordOf | None:
    left = _fields_of(node.left)
    right = _fields_of(node.right)
    if left is None or right is None:
        return None
    replacements = {field.name.text: field for field in right}
    fields = [replacements.get(field.name.text, field) for field in left]
    names = {field.name.text for field in left}
    fields += [field for field in right if field.name.text not in names]
    return tree.RecordOf(node.span, tuple(fields))


def _fields_of(node: tree.Expression) -> list[tree.Field] | None:
    """The fields of a record that is written out, here or in a parent."""
    if isinstance(node, tree.RecordOf):
        return list(node.fields)
    if not isinstance(node, Inherited):
        return None
    fields = _fields_of(node.value)
    if fields is None:
        return None
    return [replace(field, value=Inherited(field.value.span, field.value, node.author)) for field in fields]


def earliest_part(field: Written, varied: Varied | None = None) -> Written:
    """The expression of the earliest declaration that a value is made from. A path is relative to that one's file."""
    field = field.part(field.node)
    parts = inherited_parts(field.node)
    if not parts:
        return field
    if isinstance(field.node, tree.Conditional):
        context = Context(field.module, varied=varied or Varied())
        return earliest_part(field.part(chosen_branch(field.node, context)), varied)
    return earliest_part(field.part(max(parts, key=_generations)), varied)


def _generations(node: Inherited) -> int:
    return 1 + max(map(_generations, inherited_parts(node.value)), default=0)


def items_written(field: Written, values: list[Value]) -> list[Written]:
    """Where each item of a constant list is written, as nearly as the expression shows it."""
    field = field.part(field.node)
    node = field.node
    if isinstance(node, tree.ListOf):
        return [field.part(item) for item in node.items]
    parts = inherited_parts(node)
    if not parts:
        return [field] * len(values)
    context = Context(field.module)
    if isinstance(node, tree.Conditional):
        return items_written(field.part(chosen_branch(node, context)), values)
    if isinstance(node, tree.Binary) and node.operator == "+":
        left = trial_of(node.left, context).value
        if isinstance(left, list):
            right = values[len(left) :]
            return items_written(field.part(node.left), left) + items_written(field.part(node.right), right)
    # A slice or a comprehension may pass some of the parent's items on unchanged.
    places = {}
    inherited = trial_of(parts[0], context).value
    if isinstance(inherited, list):
        places = dict(zip(map(to_json, inherited), items_written(field.part(parts[0]), inherited), strict=True))
    return [places.get(to_json(value), field) for value in values]
