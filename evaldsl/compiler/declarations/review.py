"""Checks of an eval as a whole, for mistakes that would make its figures measure something else."""

from collections.abc import Iterator, Sequence

from evaldsl.compiler.declarations.fields import part_of
from evaldsl.compiler.declarations.schemas import Written
from evaldsl.compiler.expressions.context import BROKEN, Context
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.spec import Chat, Target
from evaldsl.compiler.tool_names import CalledName, unoffered
from evaldsl.records.notices import is_acceptable
from evaldsl.syntax import tree

_ACCEPT_EXAMPLE = 'write it like `accept: { "rows-removed:9f3c": "The product line was retired." }`'


def report_unread_checks(context: Context) -> None:
    module = context.module
    review = context.review
    for name, (span, mistake) in review.unread_checks.items():
        if name not in review.read_checks:
            report = module.error if mistake.is_error else module.warning
            report(span, mistake.message, mistake.hint)


def check_called_names(context: Context, targets: Sequence[Target]) -> tuple[CalledName, ...]:
    """Report the tools that `called` names and no target offers. Return those that an MCP server may still offer."""
    kinds = [target.kind for target in targets if isinstance(target.kind, Chat)]
    if len(kinds) < len(targets) or any(kind.offered_names is None for kind in kinds):
        return ()
    offered = {name for kind in kinds for name in kind.tool_names}
    has_servers = any(kind.has_servers for kind in kinds)
    if not (offered or has_servers):
        return ()
    names: list[CalledName] = []
    for names_of in context.review.called:
        names.extend(called for called in names_of() if called.name not in offered)
    if has_servers:
        return tuple(names)
    for error in unoffered(names, offered):
        context.error(error.span, error.message, error.hint)
    return ()


def bare_names(node: tree.Node) -> Iterator[tree.Name]:
    """The names that stand for a value, and not for a field, an argument or what a statement defines."""
    labels = {id(getattr(part, field, None)) for part in node.walk() for field in ("name", "variable")}
    return (part for part in node.walk() if isinstance(part, tree.Name) and id(part) not in labels)


def lets_of_checks(statements: Sequence[tree.Node]) -> set[str]:
    """The names that reach an `expect`, which fills in the `{{ name }}` of their texts itself."""
    names: set[str] = set()
    for statement in reversed(statements):
        if isinstance(statement, tree.Let) and statement.name.text in names:
            names.update(name.text for name in bare_names(statement.value))
        for call in statement.walk():
            if isinstance(call, tree.Call) and call.callee.span.text == "expect":
                for argument in call.arguments[1:]:
                    names.update(name.text for name in bare_names(argument.value))
    return names


def compile_accepted(field: Written | None) -> dict[str, str]:
    """Check an eval's `accept`, and return the reason for each blocker that it lets pass."""
    if field is None:
        return {}
    context = Context(field.module, "`accept`")
    code = compile_expression(field.node, context)
    if not isinstance(code.value, dict):
        if code is not BROKEN:
            context.error(field.node.span, "`accept` must be a record of blockers' ids and reasons", _ACCEPT_EXAMPLE)
        return {}
    for notice_id, reason in code.value.items():
        span = part_of(field.node, notice_id).span
        if not is_acceptable(notice_id):
            hint = "copy the id from the line that the blocked run prints"
            context.error(span, f"`{notice_id}` is not the id of a blocker that can be accepted", hint)
        elif not (isinstance(reason, str) and reason.strip()):
            context.error(span, f"`{notice_id}` needs a reason, as text", _ACCEPT_EXAMPLE)
    return code.value
