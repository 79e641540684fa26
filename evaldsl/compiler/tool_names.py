"""The names that `called` expects, against the tools that the targets offer.

A name that no target offers makes `called` false on every row, and so `not called` true whatever the agent does.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from evaldsl.core.errors import listing, suggest
from evaldsl.syntax.diagnostics import Diagnostic
from evaldsl.syntax.source import SourceSpan

MAX_REPORTED = 10


@dataclass(frozen=True)
class CalledName:
    name: str
    span: SourceSpan  # of the argument of `called`
    place: str | None = None  # the first row that has it, if it depends on the row


def unoffered(names: Iterable[CalledName], offered: Collection[str]) -> list[Diagnostic]:
    """An error for each name that is not among the tools."""
    errors = []
    for called in names:
        if called.name in offered:
            continue
        message = f"no target of this eval offers a tool `{called.name}`"
        if called.place:
            message = f"{called.place}: {message}"
        nearest = suggest(called.name, offered) or f"the tools are {listing(sorted(offered))}."
        invented = f'`"{called.name}" in [call.name for call in tool_calls]`'
        hint = f"{nearest} To look for a tool that the model invents, write {invented}"
        errors.append(Diagnostic(called.span, message, hint))
    return errors[:MAX_REPORTED]
