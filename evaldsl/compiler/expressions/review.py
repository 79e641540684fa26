"""What an eval's expressions note for checks that can be made only once all of them are compiled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from evaldsl.assertions.mistakes import CheckMistake
from evaldsl.compiler.tool_names import CalledName
from evaldsl.syntax.source import SourceSpan


@dataclass
class Review:
    # By column, the checks that one `expect` does not read. Another may.
    unread_checks: dict[str, tuple[SourceSpan, CheckMistake]] = field(default_factory=dict)
    read_checks: set[str] = field(default_factory=set)
    # For each `called`, the way to its expected names. That may take a pass over the rows, so it waits until needed.
    called: list[Callable[[], Iterable[CalledName]]] = field(default_factory=list)
