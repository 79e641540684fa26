"""Notes the names that a `called` expects among a target's calls, so that they can be checked against its tools."""

from collections.abc import Iterator
from contextlib import suppress

from evaldsl.compiler.expressions.context import Code, Context, Origin
from evaldsl.compiler.expressions.types import TOOL_CALLS
from evaldsl.compiler.tool_names import CalledName
from evaldsl.functions.tool_calls import names_of_calls
from evaldsl.syntax import tree


def note_expected_names(calls: Code, expected: Code, node: tree.Expression, context: Context) -> None:
    """Calls that the spec has rebuilt, perhaps under other names, are of another type and are left alone."""
    if calls.source is not Origin.TARGET or calls.type != TOOL_CALLS:
        return
    if expected.constant:
        context.review.called.append(lambda: [CalledName(name, node.span) for name in names_of_calls(expected.value)])
        return
    if expected.source > Origin.DATA or context.looped or not (rows := context.rows):
        return

    def in_rows() -> Iterator[CalledName]:
        seen = set()
        for row, scope in rows():
            with suppress(KeyError):  # a let that attaches a file has no value before the run
                for name in names_of_calls(expected.run(scope)):
                    if name not in seen:
                        seen.add(name)
                        yield CalledName(name, node.span, row.place)

    context.review.called.append(in_rows)
