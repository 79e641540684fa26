"""The three ways to call a scoring function: waiting for it, awaiting it, and on many rows."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from evaldsl.compiler.spec import Called, LocalFunction, Spec
from evaldsl.core.environment import exported, exported_if_free, needs_exporting
from evaldsl.core.errors import EvaldslError, ScoringError, counted
from evaldsl.core.values import Unscored
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.options import Options
from evaldsl.runtime.progress import Progress
from evaldsl.scoring.process import SharedCaller, this_process

Job = TypeVar("Job")  # what is to be scored, as the language's values
Result = TypeVar("Result")
T = TypeVar("T")

log = logging.getLogger("evaldsl")


@dataclass(frozen=True)
class Variables:
    """A spec's environment, and the keys in it."""

    environment: Mapping[str, str] = field(repr=False)
    secrets: Collection[str] = field(repr=False)
    read: frozenset[str] = field(repr=False)  # the values that `env()` gave

    @classmethod
    def of_spec(cls, spec: Spec) -> "Variables":
        return cls(spec.environment, spec.secrets, spec.variables_read)


class ScoringFunction(ABC, Generic[Job, Result]):
    """A subclass turns its caller's arguments into a job, in the caller's thread, and scores it on the shared loop."""

    def __init__(
        self, name: str, called: Sequence[Called], variables: Variables, make_again: Callable[[], object]
    ) -> None:
        """Raises EvaldslError if a key or a package is missing, or the user's code cannot be imported."""
        self._name = name
        self._called = called
        self._variables = variables
        self._make_again = make_again
        self._caller = self._new_caller()
        reads_environment = any(callee.functions for callee in called)
        reads_environment |= any(model.reads_environment for model in self._caller.models)
        self._exports = needs_exporting(variables.environment, reads_environment)
        with self._caller.context.redactor.errors():
            for client in self._caller.models.values():
                client.check()
            for callee in called:
                if isinstance(callee, LocalFunction):
                    self._load(callee)

    def __repr__(self) -> str:
        return f"<evaldsl.{type(self).__name__} {self._name}>"

    def __reduce__(self) -> tuple[Callable[[], object], tuple[()]]:
        """Another process reads the files again."""
        return self._make_again, ()

    @abstractmethod
    async def _score(self, job: Job, caller: SharedCaller) -> Result | Unscored: ...

    def _call(self, job: Job | Unscored) -> Result:
        return self._checked(self._wait_for(self._outcome(job)))

    async def _acall(self, job: Job | Unscored) -> Result:
        return self._checked(await this_process().run(self._outcome(job)))

    def _map(self, jobs: Sequence[Job | Unscored]) -> list[Result | None]:
        if jobs and isinstance(jobs[0], Unscored) and all(isinstance(job, Unscored) for job in jobs):
            self._checked(jobs[0])  # the mistake is then the caller's, and not a row's
        outcomes = self._wait_for(self._all_outcomes(jobs))
        self._log_failures(outcomes)
        return [None if isinstance(outcome, Unscored) else outcome for outcome in outcomes]

    def _new_caller(self) -> SharedCaller:
        variables = self._variables
        context = RunContext(Options(), variables.environment, variables.secrets, None, Progress())
        context.read_by_spec = variables.read
        caller = SharedCaller(context)
        for callee in self._called:
            for model in callee.models:
                caller.model(model)
            if isinstance(callee, LocalFunction):
                caller.function(callee)
        return caller

    def _load(self, declared: LocalFunction) -> None:
        client = self._caller.function(declared)
        client.check()
        if not isinstance(client, FunctionClient) or client.function.module:
            return  # the program's own module may not have defined the function yet
        with exported_if_free(self._variables.environment):
            client.load()

    async def _outcome(self, job: Job | Unscored) -> Result | Unscored:
        if isinstance(job, Unscored):
            return job
        if self._caller.process is not this_process():
            self._caller = self._new_caller()
        if not self._exports:
            return await self._score(job, self._caller)
        async with exported(self._variables.environment):
            return await self._score(job, self._caller)

    async def _all_outcomes(self, jobs: Sequence[Job | Unscored]) -> list[Result | Unscored]:
        """Score a few jobs at a time. After a fault that would stop a run, the others fail without a call."""
        outcomes: dict[int, Result | Unscored] = {}
        numbered = enumerate(jobs)
        stop: Unscored | None = None

        async def work() -> None:
            nonlocal stop
            for number, job in numbered:
                outcome = stop or await self._outcome(job)
                outcomes[number] = outcome
                if isinstance(outcome, Unscored) and outcome.cause == "stopped":
                    stop = outcome
                await asyncio.sleep(0)  # a job without a call never waits, and other callers need their turn

        concurrency = sum(callee.limits.concurrency for callee in self._caller.callees)
        count = min(len(jobs), max(1, 2 * concurrency))  # some are to spare, for those that wait
        workers = [asyncio.create_task(work()) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return [outcomes[number] for number in range(len(jobs))]

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        process = this_process()
        if process.is_own_thread:
            work.close()
            raise EvaldslError(f"an async function of a scorer cannot wait for `{self._name}`", "await its `acall`")
        future = process.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, nothing more is sent

    def _checked(self, outcome: Result | Unscored) -> Result:
        if not isinstance(outcome, Unscored):
            return outcome
        failure = self._caller.context.redactor.failure(outcome)
        error = ScoringError(failure.reason)
        if failure.detail:
            error.add_note(failure.detail)
        raise error

    def _log_failures(self, outcomes: Sequence[Result | Unscored]) -> None:
        """Log how many rows failed. A row's own reason may quote its text, so it gives only its cause."""
        causes: Counter[str] = Counter()
        for outcome in outcomes:
            if isinstance(outcome, Unscored):
                causes[outcome.reason if outcome.cause == "stopped" else outcome.cause] += 1
        if causes:
            listed = "; ".join(f"{count:,} × {cause}" for cause, count in causes.most_common(3))
            rows = counted(len(outcomes), "row")
            log.warning("`%s` gave no result for %s of %s: %s", self._name, f"{causes.total():,}", rows, listed)
