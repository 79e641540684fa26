"""A target whose results an earlier run has stored."""

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Stored
from evaldsl.core.values import Unscored
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import Outcome, TargetRunner


class Runner(TargetRunner[Stored]):
    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
        assert self.stored
        return self.stored.take(scope, self.target.original, calls)
