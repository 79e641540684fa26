"""The user's Python function as a callee."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

from evaldsl.compiler.spec import Target, Tool, UserFunction
from evaldsl.core.usercode import Function
from evaldsl.core.values import Unscored, Value, to_json, to_plain
from evaldsl.runtime.callees.applications import Application, Inputs
from evaldsl.runtime.callees.file_reads import FileHashes, noting_reads
from evaldsl.runtime.callees.function_calls import call_function
from evaldsl.runtime.calls.call import Call, Entry, Response


class FunctionClient(Application):
    """Its inputs are `args`, and perhaps `positional`, the names of those among them that are passed by position."""

    def __init__(self, function: Function, settings: Target | Tool | UserFunction) -> None:
        super().__init__(function.reference, function.reference, settings)
        self.function = function
        self._files = FileHashes(function.folder)

    @cached_property
    def _fingerprint(self) -> str:
        return self.function.fingerprint()

    @cached_property
    def loaded(self) -> Callable[..., Any]:
        with self._noting_reads():
            return self.function.load()

    def load(self) -> None:
        _ = self.loaded

    async def send(self, request: Inputs) -> Value:
        with self._noting_reads():
            return await call_function(self.loaded, self.name, self.arguments_of(request))

    def _noting_reads(self) -> AbstractContextManager[None]:
        if self.shares_cache:
            return noting_reads(self.function.folder)
        return nullcontext()

    def arguments_of(self, inputs: Inputs) -> tuple[list[Value], dict[str, Value]]:
        named = to_plain(inputs["args"]) or {}  # a copy, which the function may change
        return [named.pop(name) for name in inputs.get("positional", ())], named

    def timed_out(self) -> Unscored:
        return Unscored(f"{self.name} did not return in {self.limits.timeout:g} s: raise its `timeout`", "timed out")

    def identity(self, inputs: Inputs) -> list[Value]:
        return [str(self.function.folder), self.function.reference, "", to_json(inputs)]

    def to_cache(self, call: Call, response: Response) -> Entry | None:
        entry = super().to_cache(call, response)
        if entry is None or not self.shares_cache:
            return entry
        return entry | {"code": self._fingerprint, "files": self._files.of_files_read()}

    def from_cache(self, call: Call, entry: Entry) -> Response | None:
        """Return the result, unless the code or a file that it read has been edited since."""
        if self.shares_cache and entry.get("code") != self._fingerprint:
            return None
        if not self._files.are_unchanged(entry.get("files", {})):
            return None
        return super().from_cache(call, entry)

    def arguments(self, inputs: Inputs) -> Value:
        return inputs["args"]
