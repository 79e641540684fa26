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
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.callees.traced_functions import TracedFunctionClient, watch_spans
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.answering import add_conversation
from evaldsl.runtime.targets.base import LEAVE_OUT, TargetRunner


class PythonRunner(TargetRunner[PythonCall]):
    # Whether each parameter is required, by its name. WHOLE_ROW stands for `**kwargs`.
    _parameters: dict[str, bool] | None = None

    @cached_property
    def callees(self) -> Sequence[FunctionClient]:
        if self.kind.is_traced:
            return [TracedFunctionClient(self.kind.function, self.target)]
        return [FunctionClient(self.kind.function, self.target)]

    def columns(self) -> frozenset[str]:
        if not self.kind.from_columns:
            return self.target.columns
        return frozenset(self._known_parameters()).difference(self.kind.varied)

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
        known = {plain_name(name) for name in [*columns, *self.kind.varied]}
        if self.target.user:
            known |= {"messages", "session"}
        for name, required in self._parameters.items():
            if required and plain_name(name) not in known:
                message = f"no column matches the parameter `{name}` of `{self.kind.function.reference}`"
                raise EvaldslError(message, suggest(name, columns, "columns"))

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        if self.kind.from_columns:
            inputs = {"args": self._arguments_from_columns(scope)}
        client = self.callees[0]
        output = await self.call_once(client, inputs, calls)
        if isinstance(output, Unscored):
            return output
        if isinstance(client, TracedFunctionClient):
            traced = client.results(output.reply)
            output.reply = traced.reply
            output.tokens = traced.tokens
            output.cost = traced.cost
            add_conversation(output, traced.conversation)
        if output.reply is None:
            return Unscored(f"`{self.kind.function.reference}` returned None", "empty", LEAVE_OUT)
        return output

    def _known_parameters(self) -> dict[str, bool]:
        """The function is imported for this only if its source does not show them."""
        if self._parameters is not None:
            return self._parameters
        if self.kind.parameters is not None:
            return {parameter.name: parameter.default is REQUIRED for parameter in self.kind.parameters}
        self._parameters = self._read_parameters()
        return self._parameters

    def _read_parameters(self) -> dict[str, bool]:
        function = self.callees[0].loaded
        try:
            signature = inspect.signature(function)
        except ValueError:
            return {}
        parameters = {}
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                parameters[WHOLE_ROW] = False
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                parameters[parameter.name] = parameter.default is parameter.empty
        return parameters

    def _arguments_from_columns(self, scope: Scope) -> dict[str, Value]:
        if self._parameters is None and not self.target.cache:
            return {}  # a plan loads no function, and needs the arguments only to look in the cache
        row = {**scope.row, **self.kind.varied, **scope.names}
        parameters = self._known_parameters()
        arguments = {}
        if WHOLE_ROW in parameters:
            arguments = {plain_name(name): value for name, value in row.items()}
        for name, is_required in parameters.items():
            if name == WHOLE_ROW:
                continue
            arguments.pop(plain_name(name), None)
            value = field_of(row, name, "the row")
            if is_required or not isinstance(value, Missing):
                arguments[name] = value
        return arguments
