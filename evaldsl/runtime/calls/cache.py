"""The layer that answers from the cache, and lets equal calls in flight share one answer."""

import asyncio
from contextlib import suppress

from evaldsl.runtime.calls.call import Answer, Call, Callee, Handler, Response
from evaldsl.runtime.calls.limits import TurnLimiter
from evaldsl.runtime.context import RunContext


class CacheLayer:
    def __init__(
        self,
        inner: Handler,
        callee: Callee,
        context: RunContext,
        in_flight: dict[bytes, asyncio.Future[Answer]],
        turns: TurnLimiter,
        writes: bool,
    ) -> None:
        self._inner, self._callee, self._cache, self._writes = inner, callee, context.cache, writes
        self._in_flight, self._turns, self._activity = in_flight, turns, context.activity

    async def send(self, call: Call) -> Answer:
        identities = self._callee.cache_keys(call)
        keys = [self._cache.key(identity, private=not self._callee.shares_cache) for identity in identities]
        if not keys:
            return await self._inner.send(call)
        usual_key = keys[0]
        if call.is_fresh:  # the shared entry is still written, for `--offline` and for evals that gate nothing
            keys = [self._cache.key(identities[0], private=True)]
        call.key = keys[0]
        answer: Answer | None = self._look_up(call, keys)
        if answer is None and call.key not in self._in_flight:
            return await self._fetch(call, call.key, usual_key)
        if answer is None:
            with self._activity.waiting():
                answer = await asyncio.shield(self._in_flight[call.key])
        call.account.cached += isinstance(answer, Response)
        return answer

    def _look_up(self, call: Call, keys: list[bytes]) -> Response | None:
        for key in keys:
            if (entry := self._cache.get(key)) is None:
                continue
            with suppress(TypeError, KeyError, ValueError):  # a damaged entry is asked for again
                if response := self._callee.from_cache(call, entry):
                    if key != keys[0]:
                        self._keep(call, keys[0], response)
                    return response
        return None

    async def _fetch(self, call: Call, key: bytes, usual_key: bytes) -> Answer:
        shared = self._in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            answer = await self._inner.send(call)
            shared.set_result(answer)
        finally:
            self._in_flight.pop(key).cancel()
        if isinstance(answer, Response) and self._writes:
            self._keep(call, key, answer)
            if usual_key != key:
                self._keep(call, usual_key, answer, is_copy=True)
            await self._turns.wait()  # only now, so that Ctrl-C cannot lose a reply that waits here
        return answer

    def _keep(self, call: Call, key: bytes, response: Response, is_copy: bool = False) -> None:
        is_private = not self._callee.shares_cache or (call.is_fresh and not is_copy)
        if self._writes and (entry := self._callee.to_cache(call, response)):
            self._cache.put(key, self._callee.label, entry, private=is_private)
