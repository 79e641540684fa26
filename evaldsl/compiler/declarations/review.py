"""Checks of an eval as a whole, for mistakes that would make its figures measure something else."""

from collections.abc import Iterator, Sequence

from evaldsl.compiler.expressions.context import Context
from evaldsl.compiler.spec import Chat, Target
from evaldsl.compiler.tool_names import CalledName, unoffered
from evaldsl.syntax import tree


def report_unread_checks(context: Context) -> None:
    module, review = context.module, context.review
    for name, (span, slip) in review.unread_checks.items():
        if name not in review.read_checks:
            (module.error if slip.is_error else module.warning)(span, slip.message, slip.hint)


def check_called_names(context: Context, targets: Sequence[Target]) -> tuple[CalledName, ...]:
    """Reports the names that no target offers. Returns those that have to wait for an MCP server's list."""
    kinds = [target.kind for target in targets if isinstance(target.kind, Chat)]
    if len(kinds) < len(targets) or any(kind.offered_names is None for kind in kinds):
        return ()
    offered = {name for kind in kinds for name in kind.tool_names}
    has_servers = any(kind.has_servers for kind in kinds)
    if not (offered or has_servers):
        return ()
    names = [called for names_of in context.review.called for called in names_of() if called.name not in offered]
    if has_servers:
        return tuple(names)
    for error in unoffered(names, offered):
        context.error(error.span, error.message, error.hint)
    return ()


def _bare_names(node: tree.Node) -> Iterator[tree.Name]:
    """The names that stand for a value, and not for a field, an argument or what a statement defines."""
    labels = {id(getattr(part, field, None)) for part in node.walk() for field in ("name", "variable")}
    return (part for part in node.walk() if isinstance(part, tree.Name) and id(part) not in labels)


def lets_of_checks(statements: Sequence[tree.Node]) -> set[str]:
    """The names that reach an `expect`, which fills in the `{{ name }}` of their texts itself."""
    names: set[str] = set()
    for statement in reversed(statements):
        if isinstance(statement, tree.Let) and statement.name.text in names:
            names.update(name.text for name in _bare_names(statement.value))
        for call in statement.walk():
            if isinstance(call, tree.Call) and call.callee.span.text == "expect":
                names.update(name.text for argument in call.arguments[1:] for name in _bare_names(argument.value))
    return names
