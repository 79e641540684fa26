"""What calls are made for, and what they have used."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

N = TypeVar("N", int, float)


class Purpose(NamedTuple):
    role: str  # as in an event of the transcript
    name: str


@dataclass(slots=True)
class Account:
    """The usage of one model for one purpose."""

    calls: int = 0
    cached: int = 0
    retries: int = 0
    failed: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0

    def charge(self, input_tokens: int | None, output_tokens: int | None, cost: float | None) -> None:
        self.calls += 1
        self.input_tokens = _total(self.input_tokens, input_tokens)
        self.output_tokens = _total(self.output_tokens, output_tokens)
        self.cost = _total(self.cost, cost)

    def add(self, other: "Account") -> None:
        self.calls += other.calls
        self.cached += other.cached
        self.retries += other.retries
        self.failed += other.failed
        self.input_tokens = _total(self.input_tokens, other.input_tokens)
        self.output_tokens = _total(self.output_tokens, other.output_tokens)
        self.cost = _total(self.cost, other.cost)


def _total(one: N | None, other: N | None) -> N | None:
    if one is None or other is None:
        return None
    return one + other
