"""The `local` backend: Hugging Face models in this process, served in batches by one thread."""

import asyncio
import contextlib
import os
import queue
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

from evaldsl.backend import BackendError, Endpoint, Fault, Reply, Request
from evaldsl.core.errors import EvaldslError, MissingExtra, listing

if TYPE_CHECKING:
    from .local_models import LocalModel, Task

SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "stop")
BATCH_TOKENS = 4096  # input tokens in one batch, padding included
GATHER_SECONDS = 0.005  # calls that are this close together share a batch


class LocalBackend:
    concurrency: ClassVar[int] = 32
    timeout: ClassVar[float] = 900  # an attempt includes its wait for earlier batches
    keeps_format: ClassVar[bool] = False
    free: ClassVar[bool] = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @property
    def address(self) -> str | None:
        return None

    @property
    def secrets(self) -> Sequence[str]:
        return ()

    def check(self) -> None:
        if self._endpoint.base_url:
            raise EvaldslError(
                f"the `local` backend runs `{self._endpoint.model}` in this process, so it takes no `base_url`",
                'for a server, set `backend: "direct"`',
            )
        if not (find_spec("torch") and find_spec("transformers")):
            raise MissingExtra("the `local` backend", "local")

    async def start(self) -> None:
        await _thread.submit(self._endpoint.model, None)

    async def send(self, request: Request) -> Reply:
        refused = [name for name in request.settings if name not in SETTINGS]
        refused += [name for name in ("tools", "schema", "extra") if getattr(request, name)]
        if refused:
            raise BackendError(Fault.UNSUPPORTED, f"the `local` backend does not support {listing(refused, 'or')}")
        reply: Reply = await _thread.submit(self._endpoint.model, request)
        return reply

    async def close(self) -> None:
        """The model stays loaded, for the next run in this process."""


@dataclass(eq=False, slots=True)
class _Job:
    model: "LocalModel"
    task: "Task"
    future: Future[Any]


class _Abandoned(BaseException):
    """Nobody waits for the batch any more."""


class _ModelThread:
    """The thread that loads and runs every local model. One is enough, since torch uses all the cores."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[tuple[str, Request | None, Future[Any]]] = queue.SimpleQueue()
        self._models: dict[str, LocalModel] = {}
        self._waiting: list[_Job] = []
        self._batch: list[_Job] = []
        # Not a daemon thread: Python would stop it at exit, which aborts the process if it is inside torch.
        self._executor = ThreadPoolExecutor(1, "evaldsl-local")

    def submit(self, model_id: str, request: Request | None) -> asyncio.Future[Any]:
        """Ask for a reply or, without a request, only for the model to be loaded."""
        future: Future[Any] = Future()
        self._inbox.put((model_id, request, future))
        self._executor.submit(self._serve)
        return asyncio.wrap_future(future)

    def _serve(self) -> None:
        """Run batches until no call is waiting. An idle executor does not delay the exit."""
        # torch's threads would spin while they wait, which is several times slower when the cores are shared.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        while self._waiting or not self._inbox.empty():
            with contextlib.suppress(queue.Empty):
                while True:
                    self._admit(*self._inbox.get(timeout=GATHER_SECONDS))
            self._waiting = [job for job in self._waiting if not job.future.done()]
            if self._waiting:
                self._run(_next_batch(self._waiting))

    def _admit(self, model_id: str, request: Request | None, future: Future[Any]) -> None:
        if future.cancelled():
            return
        try:
            if model_id not in self._models:
                from .local_models import load

                self._models[model_id] = load(model_id, self._checkpoint)
            model = self._models[model_id]
            if request is None:
                _settle(future, None)
            else:
                self._waiting.append(_Job(model, model.prepare(request), future))
        except Exception as error:
            fault = Fault.REJECTED if model_id in self._models else Fault.UNSUPPORTED
            _settle(future, _classified(error, fault))

    def _run(self, batch: list[_Job]) -> None:
        self._batch = batch
        try:
            replies = batch[0].model.run([job.task for job in batch])
        except _Abandoned:
            return
        except Exception as error:
            if len(batch) == 1:
                _settle(batch[0].future, _classified(error, Fault.REJECTED))
                return
            for job in batch:  # one row's failure, or a batch too large for the memory, must not fail the others
                self._run([job])
            return
        for job, reply in zip(batch, replies, strict=True):
            _settle(job.future, reply)

    def _checkpoint(self) -> None:
        if all(job.future.cancelled() for job in self._batch):
            raise _Abandoned


def _next_batch(waiting: Sequence[_Job]) -> list[_Job]:
    """Return the oldest job, so that none starves, and those like it that are nearest in length."""
    oldest = waiting[0]
    length = len(oldest.task.tokens)
    alike = [job for job in waiting if job.model is oldest.model and job.task.work == oldest.task.work]
    batch: list[_Job] = []
    longest = 0
    for job in sorted(alike, key=lambda job: abs(len(job.task.tokens) - length)):
        longest = max(longest, len(job.task.tokens))
        too_unlike = abs(len(job.task.tokens) - length) > max(32, length // 5)
        if batch and (too_unlike or longest * (len(batch) + 1) > BATCH_TOKENS):
            break
        batch.append(job)
    return batch


def _classified(error: Exception, fault: Fault) -> BackendError:
    if isinstance(error, BackendError):
        return error
    return BackendError(fault, f"the local model failed: {type(error).__name__}: {error}")


def _settle(future: Future[Any], outcome: Reply | BackendError | None) -> None:
    with contextlib.suppress(InvalidStateError):  # cancelled meanwhile
        if isinstance(outcome, BackendError):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


_thread = _ModelThread()
