"""Outputs that were recorded earlier, and are in the row."""

from evaldsl.compiler.declarations.targets import Recorded
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.core.values import Unscored
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import Outcome, TargetRunner


class Runner(TargetRunner[Recorded]):
    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
        return {"reply": inputs.get("output")}
