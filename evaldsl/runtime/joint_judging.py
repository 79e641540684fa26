"""`together: true`: a row's items are judged one by one as ever, but their questions to a chat model share a call."""

import asyncio
from dataclasses import dataclass

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import Judge, Judgement, Model
from evaldsl.core.checklists import JointCriteria
from evaldsl.core.content import text_if_parts
from evaldsl.core.values import Sample, Unscored, Value, Verdict
from evaldsl.functions.conversations import readable
from evaldsl.judging import ReplyFormat, combine
from evaldsl.judging.together import EACH_CRITERION, joint_format, joint_prompt, joint_reask, read_verdicts, with_ids
from evaldsl.records.rows import sample_record
from evaldsl.records.transcript import ModelEvent
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.calls.call import CallVariant
from evaldsl.runtime.judge_requests import judge_prompt
from evaldsl.runtime.judges import FINAL_CAUSES, SampleTaker, refusal_in
from evaldsl.runtime.stack import RowCaller, together


def joint_parameter(arguments: dict[str, Value]) -> str | None:
    """The parameter that was given several criteria, if one was."""
    return next((name for name, value in arguments.items() if isinstance(value, JointCriteria)), None)


async def judge_jointly(
    calls: RowCaller, judgement: Judgement, arguments: dict[str, Value], parameter: str, step: str
) -> list[Verdict | Unscored]:
    """Return a verdict for each of the parameter's criteria."""
    rounds = []
    for asked in judgement.judges:
        for number in range(1, judgement.samples + 1):
            rounds.append(_JointSampler(calls, judgement, arguments, parameter, step, number).samples(asked))
    by_criterion = zip(*await together(rounds), strict=True)
    return [combine(samples, judgement.combine, judgement.rubric.scale) for samples in by_criterion]


class _JointSampler:
    """Takes one sample for each criterion. The call is made once each has either joined it or done without it."""

    def __init__(
        self,
        calls: RowCaller,
        judgement: Judgement,
        arguments: dict[str, Value],
        parameter: str,
        step: str,
        number: int,
    ) -> None:
        self._calls = calls
        self._judgement = judgement
        self._arguments = arguments
        self._parameter = parameter
        self._step = step
        self._number = number
        self._criteria: JointCriteria = arguments[parameter]
        self._awaited = set(self._criteria)
        self._joined: set[str] = set()
        self._none_awaited = asyncio.Event()
        self._asking = asyncio.Lock()
        self._samples: dict[str, Sample] = {}  # by criterion
        self._events: list[ModelEvent] = []

    async def samples(self, asked: Judge) -> list[Sample]:
        return await together([self._sample(criterion, asked) for criterion in self._criteria])

    async def _sample(self, criterion: str, asked: Judge) -> Sample:
        arguments = self._arguments | {self._parameter: criterion}
        sampler = _ItemSampler(
            self._calls, self._judgement, arguments, self._step, self._number, False, self, criterion
        )
        try:
            return await sampler.sample(asked)
        finally:
            self._stop_awaiting(criterion)

    def _stop_awaiting(self, criterion: str) -> None:
        self._awaited.discard(criterion)
        if not self._awaited:
            self._none_awaited.set()

    async def join(self, criterion: str, model: Model, form: ReplyFormat) -> tuple[Sample, list[ModelEvent]]:
        self._joined.add(criterion)
        self._stop_awaiting(criterion)
        await self._none_awaited.wait()
        async with self._asking:
            if not self._samples:
                self._samples = await self._ask(model, joint_format(form))
        return self._samples[criterion].by(model.name), self._events

    async def _ask(self, model: Model, form: ReplyFormat) -> dict[str, Sample]:
        rubric = self._judgement.rubric
        criteria = [criterion for criterion in self._criteria if criterion in self._joined]
        material = [value for name, value in self._arguments.items() if name != self._parameter]
        judged = [*(readable(text_if_parts(value, others=())) for value in material), *criteria]
        messages = judge_prompt(rubric, self._arguments | {self._parameter: EACH_CRITERION}, form)
        if isinstance(messages, Unscored):
            return dict.fromkeys(criteria, Sample(None, failure=messages))
        unread = with_ids(criteria, judged)
        messages = joint_prompt(messages, unread)
        purpose = Purpose("judge", rubric.name)
        samples: dict[str, Sample] = {}
        for attempt in range(self._judgement.reasks + 1):
            variant = CallVariant(self._calls.repeat, self._number, attempt)
            answer, event = await self._calls.ask(model, Request("chat", messages), purpose, self._step, variant)
            if isinstance(event, ModelEvent):
                self._events.append(event)
            if isinstance(answer, Unscored):
                return samples | dict.fromkeys(unread.values(), Sample(None, failure=answer))
            read = self._read(answer.value, list(unread), form, judged)
            samples |= {unread[id_]: sample for id_, sample in read.items()}
            failed = {id_: sample for id_, sample in read.items() if sample.failure}
            if not failed:
                break
            first = next(iter(failed.values()))
            self._events[-1].verdict = sample_record(first.by(model.name))  # so that the call counts as failed
            if first.failure and first.failure.cause in FINAL_CAUSES:
                break
            unread = {id_: unread[id_] for id_ in failed}
            messages = joint_reask(messages, answer.value.text, unread)
        return samples

    def _read(self, reply: Reply, ids: list[str], form: ReplyFormat, judged: list[str]) -> dict[str, Sample]:
        if reply.refused:
            return dict.fromkeys(ids, refusal_in(reply))
        return read_verdicts(reply.text, reply.finish, ids, self._judgement.rubric.scale, form, judged)


@dataclass(frozen=True, slots=True)
class _ItemSampler(SampleTaker):
    joint: _JointSampler
    criterion: str

    async def _ask(self, model: Model, form: ReplyFormat) -> tuple[Sample, list[ModelEvent]]:
        if form.kind == "likelihood":  # which has one answer. A decision model shares its calls by itself.
            return await SampleTaker._ask(self, model, form)
        return await self.joint.join(self.criterion, model, form)
