"""What a compiled expression runs against.

Expressions are plain closures, even those that call a model. A call whose answer is not yet in the scope is
noted as wanted and gives PENDING, which spreads as a failure would. The runner then makes all the wanted
calls at once and evaluates again. So `and`, `or` and `if` spare calls, and all others run side by side.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from evaldsl.compiler.evaluation.bounds import Meter
from evaldsl.core.checklists import Checklist, JudgedItem
from evaldsl.core.values import CheckResult, Unscored, Value


class Pending(Unscored):
    """A value that is not known yet. It is no failure, so `fallback` does not replace it."""

    __slots__ = ()


class Placeholder(Pending):
    """A value that only a run can supply. A call that is given one gets its reason as the text."""

    __slots__ = ()


PENDING = Pending("waiting for a call", "pending")
OF_THE_TARGET = ""  # in `Scope.step_marks`, those of the target's own expressions


@dataclass(frozen=True, eq=False)
class Site:
    """A place in the spec that calls out: to a judge, a prompt, an embedder or the user's function."""

    effect: Any  # a spec.Effect
    step: str  # the let, score or target that it stands in
    conditional: bool  # `and`, `or` or `if` may spare it
    looped: bool  # it stands in a comprehension


# A site, with the turn of each `for` around it.
CallKey: TypeAlias = tuple[Site, tuple[int, ...]]


class Scope:
    __slots__ = (
        "answers", "checks", "fallbacks", "items", "marks", "meter", "miss", "missed", "misses", "names", "reasons",
        "row", "step_marks", "step_missed", "turns", "wanted",
    )  # fmt: skip

    def __init__(self, row: dict[str, Value], names: dict[str, Value]) -> None:
        self.row = row
        self.names = names
        self.answers: dict[CallKey, Value] = {}
        self.wanted: dict[CallKey, dict[str, Value]] = {}
        self.turns: tuple[int, ...] = ()
        self.meter: Meter | None = None  # of the outermost comprehension that is under way
        self.fallbacks = 0  # how often `fallback` replaced a value
        self.missed: tuple[str, ...] = ()  # the expressions that looked for something and did not find it
        self.step_missed: dict[str, tuple[str, ...]] = {}  # the same by step
        self.miss: str | None = None  # the extraction that found nothing for the step that is under way
        self.misses: dict[str, str] = {}  # the same for each finished step that has one
        self.marks: tuple[str, ...] = ()  # where a gap may have begun in the step that is under way; see gaps.py
        self.step_marks: dict[str, tuple[str, ...]] = {}  # the same for each finished step that has any
        self.checks: dict[str, dict[Hashable, list[CheckResult]]] = {}  # by step, what each `expect` found
        # By step, what each `checklist` found, on each turn of the loops around it.
        self.items: dict[str, dict[tuple[Checklist, tuple[int, ...]], list[JudgedItem]]] = {}
        self.reasons: dict[str, dict[CallKey, str]] = {}  # by step, the `reason` of each Grade that a function gave

    def ask(self, site: Site, arguments: dict[str, Value]) -> Value:
        """The answer of a call. If there is none yet, note the call as wanted and give PENDING."""
        key = (site, self.turns)
        answer = self.answers.get(key, PENDING)
        if answer is PENDING:
            self.wanted[key] = arguments
        return answer


Closure: TypeAlias = Callable[[Scope], Value]
