"""A target whose results an earlier run has stored."""

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Stored
from evaldsl.runtime.calls.applications import Inputs
from evaldsl.runtime.calls.stack import RowCaller
from evaldsl.runtime.targets.base import Outcome, TargetRunner
from evaldsl.values import Unscored


class Runner(TargetRunner[Stored]):
    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
        assert self.stored
        return self.stored.take(scope, self.target.original, calls)
