"""What all kinds of tool are given, and give back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from evaldsl.core.values import Unscored, Value
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.calls.call import Answer, Callee
from evaldsl.runtime.stack import RowCaller


@dataclass(frozen=True)
class ToolResult:
    text: str  # as the model reads it
    error: bool = False
    attachments: Sequence[Value] = ()  # content parts

    @classmethod
    def failed(cls, problem: str, attachments: Sequence[Value] = ()) -> Self:
        if not problem.startswith("Error"):
            problem = f"Error: {problem}"
        return cls(problem, error=True, attachments=attachments)


@dataclass
class ToolSession:
    """What the tool calls of one episode share."""

    calls: RowCaller
    step: str
    row: dict[str, Value]
    state: Value = None
    seconds: float = 0

    async def call(self, callee: Callee, name: str, inputs: dict[str, Value]) -> Answer:
        answer = await self.calls.call(callee, inputs, Purpose("tool", name), self.step)
        if not isinstance(answer, Unscored):
            self.seconds += answer.seconds or 0
        return answer


def described(name: str, description: str | None, parameters: Mapping[str, Value] | None) -> dict[str, Value]:
    """A tool in OpenAI's shape."""
    function = {
        "name": name,
        "description": description,
        "parameters": parameters or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": {key: value for key, value in function.items() if value}}
