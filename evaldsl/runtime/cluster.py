"""`--workers` and `--cluster`: only backend calls and the user's functions leave this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from evaldsl.backend import Backend, BackendError, Endpoint, Fault, Reply, Request
from evaldsl.runtime.desk import Connection, Job
from evaldsl.runtime.host import Host
from evaldsl.runtime.progress import Brake
from evaldsl.runtime.workers import NoWorkers, WorkerLost, Workers
from evaldsl.usercode import Function
from evaldsl.values import Unscored, Value

_MOST_LOSSES = 3  # of workers with one call in hand; by then the call itself is the likely cause
_ADVICE = "resume when it has workers again"


class ClusterHost(Host):
    def __init__(self, workers: Workers, brake: Brake) -> None:
        super().__init__()
        self._workers, self._brake = workers, brake
        self._backends: list[_RemoteBackend] = []
        self._positions: dict[Function, int] = {}

    async def open(self) -> None:
        """Every backend is made and every function is loaded by now, so each worker is told of them once."""
        self._positions = {function: index for index, function in enumerate(self._loaded, len(self._backends))}
        tools = [*(backend.connection() for backend in self._backends), *self._positions]
        await self._workers.open(tools, [Job("prepare", position) for position in self._positions.values()])

    async def close(self) -> None:
        await self._workers.close()

    def backend(self, name: str, endpoint: Endpoint) -> Backend:
        self._backends.append(_RemoteBackend(name, endpoint, super().backend, self._workers, len(self._backends)))
        return cast(Backend, self._backends[-1])

    async def call(
        self, function: Function, positional: Sequence[Value], named: Mapping[str, Value], timeout: float
    ) -> tuple[Value, float]:
        job = Job("use", self._positions[function], (positional, named, timeout))
        for _ in range(_MOST_LOSSES):
            try:
                return cast(tuple[Value, float], await self._workers.do(job))
            except WorkerLost:
                continue
            except NoWorkers as error:
                return self._brake.pull(str(error), _ADVICE), 0
        return Unscored(f"{_MOST_LOSSES} workers ended while they ran `{function.reference}`", "crashed"), 0


class _RemoteBackend:
    """It answers for itself from a twin in this process, which is never started."""

    def __init__(
        self, name: str, endpoint: Endpoint, make: Callable[[str, Endpoint], Backend], workers: Workers, position: int
    ) -> None:
        self._name, self._endpoint, self._workers, self._position = name, endpoint, workers, position
        self._environment = _Noted(endpoint.environment)
        self._twin = make(name, replace(endpoint, environment=self._environment))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._twin, name)

    def connection(self) -> Connection:
        return Connection(self._name, replace(self._endpoint, environment=self._environment.read))

    async def start(self) -> None:
        await self._workers.prepare(Job("prepare", self._position))

    async def send(self, request: Request) -> Reply:
        try:
            return cast(Reply, await self._workers.do(Job("use", self._position, (request,))))
        except WorkerLost:  # like a call that timed out, it may have been made and billed
            raise BackendError(Fault.TIMEOUT, "its worker ended before the reply came") from None
        except NoWorkers as error:
            raise BackendError(Fault.UNREACHABLE, str(error)) from None

    async def close(self) -> None:
        """Each desk closes its own."""


class _Noted(Mapping[str, str]):
    """An environment that notes what is read of it, so that no other variable is sent to the workers."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self.read: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        self.read[name] = self._variables.get(name, "")  # one that is unset here must be unset there
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)
