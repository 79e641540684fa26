"""What the runtime knows of a target, whatever its kind, and the two kinds that call nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar, cast

from evaldsl.compiler.declarations.targets import Recorded
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Stored, Target, TargetKind
from evaldsl.core.values import Unscored, Value, missing_in
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.calls.call import Callee
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.stack import Caller, RowCaller

KindT = TypeVar("KindT", bound=TargetKind)

LEAVE_OUT = "to leave such rows out, choose the rows with `where` in the dataset or the target"


class TargetRunner(ABC, Generic[KindT]):
    """Making one does nothing yet."""

    def __init__(self, target: Target, caller: Caller) -> None:
        self.target = target
        self.kind = cast(KindT, target.kind)
        self.caller = caller

    @property
    def callees(self) -> Sequence[Callee]:
        """All that it calls."""
        return ()

    @property
    def size_of_tools(self) -> int:
        """Roughly the characters that describe its declared tools, which go with each request."""
        return 0

    @property
    def tool_names(self) -> set[str] | None:
        """The tools that it runs, once it is prepared. None if it does not list them."""
        return None

    def columns(self) -> frozenset[str]:
        """The columns that it is given."""
        return self.target.columns

    def check(self) -> None:
        """Raise EvaldslError for what would fail on every row. It runs none of the user's code."""

    def load(self, columns: Sequence[str]) -> None:
        """Import the user's code, before any call. The dataset has these columns."""

    async def prepare(self) -> None:
        """Get what every row needs, such as a server's list of tools. A plan does this too."""

    @abstractmethod
    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored: ...

    async def call_once(self, callee: Callee, inputs: Inputs, calls: RowCaller) -> TargetOutput | Unscored:
        """Run a target whose reply is the result of one call."""
        answer = await calls.call(callee, inputs, Purpose("target", self.target.name), self.target.name)
        if isinstance(answer, Unscored):
            return answer
        return TargetOutput(reply=answer.value, latency=answer.seconds)


class RecordedRunner(TargetRunner[Recorded]):
    """Outputs that were recorded earlier, and are in the row."""

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput:
        return TargetOutput(reply=inputs.get("output"))


class StoredRunner(TargetRunner[Stored]):
    """A target whose results an earlier run has stored."""

    def __init__(self, target: Target, caller: Caller, stored: StoredResults) -> None:
        super().__init__(target, caller)
        self._stored = stored

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput:
        return self._stored.take(scope, self.target.original, calls)


def missing_input(inputs: dict[str, Value]) -> Unscored | None:
    for name, value in inputs.items():
        if missing := missing_in(value):
            return Unscored(f"`{name}` could not be sent: {missing.reason}", "missing")
    return None
