"""A Python function as a target."""

import inspect
from collections.abc import Sequence
from functools import cached_property

from evaldsl.compiler.declarations.targets import PythonCall
from evaldsl.compiler.evaluation.operators import field_of
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import WHOLE_ROW
from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.signatures import REQUIRED
from evaldsl.core.values import Missing, Unscored, Value, plain_name
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.callees.traced_functions import TracedFunctionClient, watch_spans
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.answering import conversation_results
from evaldsl.runtime.targets.base import LEAVE_OUT, Outcome, TargetRunner


class Runner(TargetRunner[PythonCall]):
    # Whether each parameter is required, by its name. WHOLE_ROW stands for `**kwargs`.
    _parameters: dict[str, bool] | None = None

    @cached_property
    def callees(self) -> Sequence[FunctionClient]:
        if self.kind.is_traced:
            return [TracedFunctionClient(self.kind.function, self.target)]
        return [FunctionClient(self.kind.function, self.target)]

    def columns(self) -> frozenset[str]:
        return (
            frozenset(self._known_parameters()).difference(self.kind.varied)
            if self.kind.from_columns
            else self.target.columns
        )

    def check(self) -> None:
        if self.kind.is_traced:
            watch_spans()

    def load(self, columns: Sequence[str]) -> None:
        self._parameters = self._read_parameters()
        if not self.kind.from_columns:
            return
        if self.target.user and self._parameters.keys().isdisjoint(("messages", WHOLE_ROW)):
            message = f"`{self.kind.function.reference}` never receives the simulated user's messages"
            raise EvaldslError(message, "give it a parameter `messages`")
        known = {
            *map(plain_name, [*columns, *self.kind.varied]),
            *(("messages", "session") if self.target.user else ()),
        }
        for name, required in self._parameters.items():
            if required and plain_name(name) not in known:
                message = f"no column matches the parameter `{name}` of `{self.kind.function.reference}`"
                raise EvaldslError(message, suggest(name, columns, "columns"))

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
        if self.kind.from_columns:
            # A plan loads no function, and needs the arguments only to look in the cache.
            inputs = {
                "args": self._filled({**scope.row, **self.kind.varied, **scope.names})
                if self._parameters is not None or self.target.cache
                else {}
            }
        outcome = await self.call_once(client := self.callees[0], inputs, calls)
        if isinstance(outcome, dict) and isinstance(client, TracedFunctionClient):
            outcome |= client.results(outcome["reply"])
            outcome |= conversation_results(outcome.pop("conversation"))
        if isinstance(outcome, dict) and outcome["reply"] is None:
            return Unscored(f"`{self.kind.function.reference}` returned None", "empty", LEAVE_OUT)
        return outcome

    def _known_parameters(self) -> dict[str, bool]:
        """The function is imported for this only if its source does not show them."""
        if self._parameters is not None:
            return self._parameters
        if self.kind.parameters is not None:
            return {it.name: it.default is REQUIRED for it in self.kind.parameters}
        self._parameters = self._read_parameters()
        return self._parameters

    def _read_parameters(self) -> dict[str, bool]:
        function = self.callees[0].loaded
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:
            return {}
        named = (it for it in parameters if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL))
        rest = {WHOLE_ROW: False} if any(it.kind is it.VAR_KEYWORD for it in parameters) else {}
        return {it.name: it.default is it.empty for it in named} | rest

    def _filled(self, row: dict[str, Value]) -> dict[str, Value]:
        parameters = self._known_parameters()
        values = {plain_name(name): value for name, value in row.items()} if WHOLE_ROW in parameters else {}
        for name in (name for name in parameters if name != WHOLE_ROW):
            values.pop(plain_name(name), None)
            found = field_of(row, name, "the row")
            if parameters[name] or not isinstance(found, Missing):
                values[name] = found
        return values
