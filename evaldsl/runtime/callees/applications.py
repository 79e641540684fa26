"""What the user's own functions, services and programs have in common as callees."""

from abc import abstractmethod
from typing import Any, Protocol, TypeAlias

from evaldsl.backend import MAX_REPLY
from evaldsl.compiler.spec import LocalFunction, Target, Tool
from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Unscored, Value, size_of, to_json, to_plain
from evaldsl.data import parse_json
from evaldsl.records.transcript import ApplicationEvent, Event
from evaldsl.runtime.calls.call import Call, Callee, Entry, Limits, Response

Inputs: TypeAlias = dict[str, Value]


class Application(Callee):
    """A callee that takes plain values and returns one. A failed call may have had an effect, so retries are off."""

    def __init__(self, name: str, label: str, settings: Target | Tool | LocalFunction) -> None:
        self.name = f"`{name}`"
        self.label = label
        self.limits = Limits(settings.concurrency, settings.timeout)
        self._is_scorer = isinstance(settings, LocalFunction)
        self.shares_cache = not isinstance(settings, LocalFunction) and settings.cache
        self._is_tool = isinstance(settings, Tool)
        self.works_after_stop = self._is_scorer  # the rows that have their outputs are still scored
        self._variant = settings.variant if isinstance(settings, Target) else None

    @property
    def limit_group(self) -> object:
        if self._variant:
            return self._variant.declaration, self.limits.concurrency
        return self

    def check(self) -> None:
        """Raise EvaldslError for what would fail on every call. It runs none of the user's code."""

    def load(self) -> None:
        """Import the user's code, before any call."""

    @abstractmethod
    def identity(self, inputs: Inputs) -> list[Value]:
        """All that the result depends on, for the cache."""

    def arguments(self, inputs: Inputs) -> Value:
        """What the transcript shows of the inputs."""
        return inputs

    def timed_out(self) -> Unscored:
        return Unscored(f"{self.name} did not reply in {self.limits.timeout:g} s: raise its `timeout`", "timed out")

    def with_error_redacted(self, value: Value, redactor: Redactor) -> Value:
        if not self._is_error(value):
            return value
        return value | {name: redactor.text(text) for name, text in value.items() if isinstance(text, str)}

    def is_reusable(self, call: Call, response: Response) -> bool:
        return not (self.shares_cache and self._is_error(response.value))

    def _is_error(self, value: Value) -> bool:
        """A tool's error is a result, since the agent is told of it and goes on."""
        return self._is_tool and bool(value.get("error"))

    def size_of(self, value: Value) -> int:
        return size_of(value)

    def event(self, call: Call) -> Event:
        role = call.purpose.role
        arguments = to_plain(self.arguments(call.request))
        tool = call.purpose.name if role == "tool" else None
        return ApplicationEvent(step=call.step, role=role, name=self.label, tool=tool, arguments=arguments)

    def note_answer(self, event: Event, value: Value) -> None:
        assert isinstance(event, ApplicationEvent)
        event.result = to_plain(value)

    def cache_identity(self, call: Call) -> list[Any] | None:
        if self._is_scorer:
            return None
        row = None if self.shares_cache else call.row
        identity = [self.identity(call.request), call.variant.repeat, row]
        if call.variant.sample > 1:
            identity.append(call.variant.sample)
        return identity

    def to_cache(self, call: Call, response: Response) -> Entry | None:
        if response.value is None:
            return None
        return {"reply": to_json(response.value), "started": response.started, "latency": response.seconds}

    def from_cache(self, call: Call, entry: Entry) -> Response | None:
        return Response(parse_json(entry["reply"]), entry.get("started"), entry["latency"])


class _Readable(Protocol):
    async def read(self, n: int) -> bytes: ...


async def read_reply(stream: _Readable) -> bytes | None:
    """Read a whole reply, or return None as soon as it is larger than the limit."""
    data = bytearray()
    while chunk := await stream.read(1 << 16):
        data += chunk
        if len(data) > MAX_REPLY:
            return None
    return bytes(data)
