"""Each callee's stack of layers, and one row's way into them."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from evaldsl.backend import Request
from evaldsl.compiler.sandboxed import SandboxedFunction
from evaldsl.compiler.spec import LocalFunction, Model, UserFunction
from evaldsl.core.messages import Message
from evaldsl.core.values import Value
from evaldsl.records.transcript import Event
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.callees.applications import Application
from evaldsl.runtime.callees.attachments import has_parts, refusal
from evaldsl.runtime.callees.cache_upgrade import ReplyUpgrader
from evaldsl.runtime.callees.decisions import DecisionClient
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.callees.sandboxed import client_for
from evaldsl.runtime.calls.budget import Budget, BudgetLayer
from evaldsl.runtime.calls.cache import CacheLayer
from evaldsl.runtime.calls.call import Answer, Call, Callee, CallVariant, Handler, Transport
from evaldsl.runtime.calls.limits import AdaptiveRateLimiter, ConcurrencyLayer, RateLimitLayer, TurnLimiter
from evaldsl.runtime.calls.once import OnceLayer
from evaldsl.runtime.calls.record import RecordLayer
from evaldsl.runtime.calls.retry import RetryLayer, RetryPolicy
from evaldsl.runtime.calls.sending import StartLayer, TransportLayer
from evaldsl.runtime.calls.sharing import SharingLayer
from evaldsl.runtime.context import RunContext
from evaldsl.store import NO_RESULT

T = TypeVar("T")


class Caller:
    """A run's callees. All of them are added before it is opened."""

    def __init__(self, context: RunContext, transport: Transport) -> None:
        self.context = context
        self.transport = transport
        self.budget: Budget | None = None
        if context.options.budget is not None:
            self.budget = Budget(float(context.options.budget), context.stop)
        self.models: dict[Model, ModelClient] = {}
        self._functions: dict[LocalFunction, Application] = {}
        self._stacks: dict[Callee, Handler] = {}
        self._servers: dict[object, AdaptiveRateLimiter] = {}
        self._slots: dict[object, asyncio.Semaphore] = {}
        self._in_flight: dict[bytes, asyncio.Future[Answer]] = {}  # two models may be declared alike
        self._turns = TurnLimiter()

    @property
    def callees(self) -> list[Callee]:
        return list(self._stacks)

    def add(self, callee: Callee) -> None:
        if callee not in self._stacks:
            self._stacks[callee] = self._stack(callee)

    def model(self, model: Model) -> ModelClient:
        if model not in self.models:
            client: ModelClient
            if model.decides:
                client = DecisionClient(model, self.context.environment)
            else:
                client = ModelClient(model, self.context.environment, self.context.options.batch)
            self.models[model] = client
            self.context.redactor.add(client.backend.secrets)
            self.add(client)
        return self.models[model]

    def function(self, declared: LocalFunction) -> Application:
        if declared not in self._functions:
            self._functions[declared] = self._client_for(declared)
            self.add(self._functions[declared])
        return self._functions[declared]

    def _client_for(self, declared: LocalFunction) -> Application:
        if isinstance(declared, UserFunction):
            return FunctionClient(declared.function, declared)
        assert isinstance(declared, SandboxedFunction)
        return client_for(declared, self.context)

    def reaches(self, callee: Callee) -> bool:
        return self.transport.reaches(callee)

    async def send(self, callee: Callee, call: Call) -> Answer:
        with self.context.activity.working():
            return await self._stacks[callee].send(call)

    async def open(self) -> None:
        await self.transport.open(self.callees)

    async def close(self) -> list[str]:
        """Close every callee, and return what went wrong. That takes nothing from the results."""
        troubles = []
        try:
            for callee in self._stacks:
                try:
                    await callee.close()
                except Exception as error:
                    troubles.append(f"{callee.resource} did not close: {type(error).__name__}: {error}")
        finally:
            await self.transport.close()
        return [self.context.redactor.text(trouble) for trouble in dict.fromkeys(troubles)]

    def _stack(self, callee: Callee) -> Handler:
        """Build a callee's layers, from the transport outwards."""
        context = self.context
        is_real = self.transport.reaches(callee)
        stack: Handler = TransportLayer(self.transport, callee, context)
        if is_real:
            stack = self._with_limits(stack, callee)
            if isinstance(callee, DecisionClient):
                stack = SharingLayer(stack, callee.max_questions, context.activity)
        if context.has_store:
            stack = self._with_cache(stack, callee, writes=is_real)
        return RecordLayer(stack, callee)

    def _with_cache(self, stack: Handler, callee: Callee, writes: bool) -> Handler:
        upgrade = None
        if isinstance(callee, ModelClient):
            upgrade = ReplyUpgrader(callee, self.context.cache, writes).upgraded
        return CacheLayer(stack, callee, self.context, self._in_flight, self._turns, writes, upgrade)

    def _with_limits(self, stack: Handler, callee: Callee) -> Handler:
        """Add the layers of a real call. Each attempt is limited and paid for, so the retries are outside."""
        context = self.context
        policy = RetryPolicy(callee, context)
        is_paced = not callee.is_batched  # the provider paces a batch
        if callee.runs_once:
            stack = OnceLayer(stack, callee, context)
        stack = BudgetLayer(stack, callee, self.budget, context)
        if is_paced:
            server = self._servers.setdefault(callee.server or callee, AdaptiveRateLimiter(context.stop))
            stack = RateLimitLayer(stack, callee, context, server)
        stack = StartLayer(stack, self.transport, callee, context)
        # A call that a rate limit refuses keeps its place while it waits, so that fewer go at once.
        stack = RetryLayer(stack, policy, rate_limited=True)
        if is_paced:
            slots = self._slots.setdefault(callee.limit_group, asyncio.Semaphore(callee.limits.concurrency))
            stack = ConcurrencyLayer(stack, slots, context.activity)
        return RetryLayer(stack, policy, rate_limited=False)


@dataclass(slots=True)
class RowCaller:
    """Makes the calls of one row, target and repeat, and keeps their transcript."""

    caller: Caller
    row: Sequence[str] = ()  # the eval, the target and the row's key
    repeat: int = 1
    transcript: list[Event] = field(default_factory=list)
    conversation: list[Message] | None = None  # an agent's messages so far
    states: dict[str, Value] = field(default_factory=dict)  # its `initial_state` and `final_state`, even if it fails
    _made: dict[Callee, int] = field(default_factory=dict)
    cells: Mapping[str, Value] = field(default_factory=dict)  # the row's
    files: dict[str, str] = field(default_factory=dict)  # by path, the hash of each attached file and copied folder
    gated_target: str | None = None  # the target's name, if its results decide a gate or a comparison
    reply_id: str | None = None  # a hash of the target's calls that the cache may share with another row
    _attempt: str | None = None

    def attempt(self) -> str:
        """Name this attempt at the episode, for a program or a server that keeps the episode's state.

        That state does not outlast the run's process. So a resumed run replays an attempt only if it was finished.
        """
        if self._attempt is None:
            context = self.caller.context
            self._attempt = context.cache.get(self._attempt_key()) or context.process_name
        return self._attempt

    def finish_attempt(self) -> None:
        if self._attempt is not None and any(map(self.caller.reaches, self._made)):
            self.caller.context.cache.put(self._attempt_key(), NO_RESULT, self._attempt, private=True)

    def _attempt_key(self) -> bytes:
        return self.caller.context.cache.key(["finished", self.row, self.repeat], private=True)

    async def call(self, callee: Callee, request: Any, purpose: Purpose, step: str) -> Answer:
        """Call an application. It may keep a state, so the same call made again is another sample."""
        number = self._made.get(callee, 0) + 1
        self._made[callee] = number
        call = Call(request, purpose, step, CallVariant(self.repeat, number), self.row, self.transcript)
        call.is_fresh = self._must_be_fresh(callee, call)
        answer = await self.caller.send(callee, call)
        if callee.shares_cache:
            self._note_shared(call)
        return answer

    async def ask(
        self, model: Model, request: Request, purpose: Purpose, step: str, variant: CallVariant | None = None
    ) -> tuple[Answer, Event | None]:
        """Call a model, with its settings. The event is for a caller that has more to note in it."""
        client = self.caller.models[model]
        if has_parts(request.messages):
            allows_any_url = purpose.role == "target" and not self.caller.context.uses_untrusted
            row = None if allows_any_url else self.cells
            if refused := refusal(request, model, client.backend, row):
                return refused, None
        self._redact(request)
        request.settings = {} if request.kind == "embedding" else model.settings
        request.extra = model.extra
        # A decision model's call may serve several rubrics, so its usage is not listed by rubric.
        listed_as = Purpose(purpose.role, model.name) if model.decides else purpose
        account = self.caller.context.progress.accounts[model, listed_as]
        call = Call(request, purpose, step, variant or CallVariant(self.repeat), self.row, self.transcript, account)
        call.is_fresh = self._must_be_fresh(client, call)
        answer = await self.caller.send(client, call)
        self._note_shared(call)
        return answer, call.event

    def _redact(self, request: Request) -> None:
        context = self.caller.context
        texts = (request.messages, request.tools, request.text)
        request.messages, request.tools, request.text = context.redactor.value(texts, context.read_by_spec)
        questions = []
        for question in request.questions:
            wording = (question.instructions, question.choices)
            instructions, choices = context.redactor.value(wording, context.read_by_spec)
            questions.append(replace(question, instructions=instructions, choices=choices))
        request.questions = questions

    def _must_be_fresh(self, callee: Callee, call: Call) -> bool:
        is_gated = call.step == self.gated_target and call.purpose.role in ("target", "prompt")
        return is_gated and callee.may_change and not self.caller.context.options.offline

    def _note_shared(self, call: Call) -> None:
        if call.key and call.purpose.role == "target":
            so_far = int(self.reply_id or "0", 16)
            self.reply_id = f"{so_far ^ int.from_bytes(call.key[:8]):016x}"


async def together(calls: Sequence[Awaitable[T]]) -> list[T]:
    """Await them side by side. One alone needs no task of its own."""
    if len(calls) == 1:
        return [await calls[0]]
    return list(await asyncio.gather(*calls))
