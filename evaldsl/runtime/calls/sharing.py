"""The layer that puts a row's questions about the same data to a decision model in one call.

It lies under the cache, so each question is cached alone, and above the retries, the limits and the budget, which
see the shared call.
"""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from evaldsl.backend import Fault
from evaldsl.core.values import Unscored, to_json
from evaldsl.runtime.account import Account
from evaldsl.runtime.calls.call import Answer, Call, Handler, Response
from evaldsl.runtime.context import Activity

_QUIET_TURNS = 8  # of the event loop. A row starts its calls together, but each through a few tasks of its own.
# Any one question may be the cause of these, and so may their number.
_SPLIT_AFTER = {fault.value for fault in (Fault.REJECTED, Fault.TOO_LONG, Fault.FILTERED)}


def subject_of(call: Call) -> Hashable:
    """What a row's questions must have in common to share a call."""
    return to_json(list(call.request.messages)), call.variant


@dataclass(slots=True)
class _Member:
    call: Call
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)


class SharingLayer:
    def __init__(self, inner: Handler, max_questions: int, activity: Activity) -> None:
        self._inner = inner
        self._max_questions = max_questions
        self._activity = activity
        self._open: dict[Hashable, list[_Member]] = {}

    async def send(self, call: Call) -> Answer:
        # Only one row's questions share a call. So they are cancelled together, and `plan` can count the calls.
        key = id(call.transcript), subject_of(call)
        member = _Member(call)
        group = self._open.get(key)
        if group and len(group) < self._max_questions:
            group.append(member)
            with self._activity.waiting():
                return await member.answer
        group = [member]
        try:
            await self._gather(key, group)
            await self._answer(group)
            return member.answer.result()
        finally:
            for other in group:
                other.answer.cancel()

    async def _gather(self, key: Hashable, group: list[_Member]) -> None:
        """Let others join the group, until no more come."""
        self._open[key] = group
        try:
            size = 0
            while size < len(group):
                size = len(group)
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
        finally:
            if self._open.get(key) is group:
                del self._open[key]

    async def _answer(self, group: list[_Member]) -> None:
        first = group[0].call
        if len(group) == 1:
            _give(group[0], await self._inner.send(first))
            return
        questions = [question for member in group for question in member.call.request.questions]
        shared = replace(first, request=replace(first.request, questions=questions), account=Account())
        answer = await self._inner.send(shared)
        is_split = isinstance(answer, Unscored) and answer.cause in _SPLIT_AFTER
        if is_split:  # no question has failed yet
            shared.account.retries += shared.account.failed
            shared.account.failed = 0
        first.account.add(shared.account)
        if is_split:
            middle = len(group) // 2
            with self._activity.waiting():
                await asyncio.gather(self._answer_half(group[:middle]), self._answer_half(group[middle:]))
            return
        for place, member in enumerate(group):
            member.call.first_sent = shared.first_sent
            _give(member, _part_of(answer, place, len(group)))

    async def _answer_half(self, half: list[_Member]) -> None:
        with self._activity.working():
            await self._answer(half)


def _give(member: _Member, answer: Answer) -> None:
    if not member.answer.cancelled():
        member.answer.set_result(answer)


def _part_of(answer: Answer, place: int, count: int) -> Answer:
    if isinstance(answer, Unscored):
        return answer
    reply = replace(answer.value, decisions=[answer.value.decisions[place]], shared_by=count)
    cost = None if answer.cost is None else answer.cost / count
    return Response(reply, answer.started, answer.seconds, cost)
