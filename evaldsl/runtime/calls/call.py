"""A call, and the three things that it meets: what is called, the layers on the way, and the transport."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from evaldsl.backend import MAX_REPLY, Fault
from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Unscored
from evaldsl.records.notices import Notice
from evaldsl.records.transcript import Event
from evaldsl.runtime.account import Account, Purpose

TOO_LARGE = Unscored(f"the reply is larger than the limit of {MAX_REPLY // 10**6} MB", "too large")


class CallVariant(NamedTuple):
    """What tells equal requests apart. Those that differ in it are each made anew."""

    repeat: int = 1
    sample: int = 1
    reask: int = 0


@dataclass(slots=True)
class Call:
    request: Any  # a model's Request, or an application's inputs by name
    purpose: Purpose
    step: str
    variant: CallVariant = field(default_factory=CallVariant)
    row: Sequence[str] = ()  # the eval, the target and the row's key
    transcript: list[Event] = field(default_factory=list)
    account: Account = field(default_factory=Account)
    is_fresh: bool = False  # whether only this run's own answer will do
    # The layers fill in the rest.
    event: Event | None = None
    key: bytes | None = None  # in the cache
    attempt: int = 0
    first_sent: float = 0  # by the monotonic clock


@dataclass(slots=True)
class Response:
    """A call's result. One from the cache has the times and the cost that were first measured."""

    value: Any  # a model's Reply, or an application's result
    started: float | None
    seconds: float | None  # None for a reply from a batch
    cost: float | None = None


Answer: TypeAlias = Response | Unscored
Entry: TypeAlias = dict[str, Any]  # a response as the cache keeps it


@dataclass(frozen=True)
class Limits:
    concurrency: int
    timeout: float
    retries: int = 0
    rpm: float | None = None
    tpm: float | None = None


class Callee(ABC):
    """A model, a Python function, a service or a program. It holds all in which their calls differ."""

    name: str  # what messages and logs call it
    label: str  # what `cache info` lists its entries under
    limits: Limits
    server: str | None = None  # callees at one server often share its rate limit
    works_offline = True
    works_after_stop = False
    is_batched = False  # if True, its calls are neither paced nor timed
    shares_cache = True  # if False, its entries are kept only so that their own run can be resumed
    runs_once = False  # if True, a call that may have been made is never made again

    @property
    def may_change(self) -> bool:
        """Whether it can change in a way that its cache key does not show."""
        return False

    @property
    def needs_restart(self) -> bool:
        """Whether `start` must come again before the next call, once it has started."""
        return False

    @property
    def limit_group(self) -> object:
        """Callees in one group share their concurrency."""
        return self

    @property
    def resource(self) -> str:
        """What `start` takes and `close` releases, for a message."""
        return self.name

    async def start(self) -> None:  # noqa: B027 (most need nothing)
        """Comes before the first call that is sent from this process."""

    async def close(self) -> None:  # noqa: B027
        """Comes at the end of the run, even if it was never started."""

    @abstractmethod
    async def send(self, request: Any) -> Any:
        """One attempt in this process. It gives the value or Unscored, or raises BackendError."""

    @abstractmethod
    def timed_out(self) -> Unscored:
        """Return the result of an attempt that took too long, or raise BackendError to have it tried again."""

    def with_error_redacted(self, value: Any, redactor: Redactor) -> Any:
        """Redact an error that is part of a result, as any failure's message is."""
        return value

    @abstractmethod
    def size_of(self, value: Any) -> int: ...

    @abstractmethod
    def event(self, call: Call) -> Event:
        """The call's event, before it has an answer."""

    @abstractmethod
    def note_answer(self, event: Event, value: Any) -> None: ...

    @abstractmethod
    def cache_identity(self, call: Call) -> list[Any] | None:
        """Return what the call's key in the cache is made from, or None if it is never cached."""

    @abstractmethod
    def to_cache(self, call: Call, response: Response) -> Entry | None:
        """Return the entry, or None if there is nothing to keep."""

    def is_reusable(self, call: Call, response: Response) -> bool:
        """Whether a response may answer other calls. If not, it is kept only so that a resumed run scores it alike."""
        return True

    @abstractmethod
    def from_cache(self, call: Call, entry: Entry) -> Response | None:
        """Return an entry's response, or None if it no longer applies."""

    def expected_tokens(self, request: Any) -> float:
        return 0

    def used_tokens(self, value: Any) -> tuple[int | None, int | None]:
        """Return the input and the output tokens."""
        return None, None

    def worst_cost(self, request: Any) -> float:
        return 0

    def cost(self, value: Any) -> float | None:
        return 0

    def notices(self) -> Iterable[Notice]:
        """What the user should know of how it behaved, at the end of the run."""
        return ()

    def advice(self, fault: Fault) -> str | None:
        """What to do about a fault that stops the run, where this callee knows better than the usual advice."""
        return None


class Handler(Protocol):
    """A layer. It has the interface of the layer that it wraps, and those below the retries may raise BackendError."""

    async def send(self, call: Call) -> Answer: ...


class Transport(Protocol):
    """Where calls are made: in this process, on a cluster, or nowhere."""

    def reaches(self, callee: Callee) -> bool:
        """Whether the callee's calls are really made. If not, they are neither limited, paid for nor cached."""

    async def open(self, callees: Sequence[Callee]) -> None: ...

    async def start(self, callee: Callee) -> None: ...

    async def send(self, callee: Callee, call: Call) -> Answer:
        """One timed attempt. Raises TimeoutError past the callee's timeout."""

    async def close(self) -> None: ...
