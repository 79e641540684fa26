"""Asking judges: each judge, sample and order side by side, re-asking where a reply cannot be read."""

from dataclasses import dataclass, replace

from evaldsl.backend import Reply
from evaldsl.compiler.spec import Cascade, Judge, Judgement, Model
from evaldsl.core.content import text_if_parts
from evaldsl.core.values import Sample, Scale, Unscored, Value, Verdict, preview
from evaldsl.functions.conversations import readable
from evaldsl.judging import (
    LIKELIHOOD,
    ReplyFormat,
    as_point,
    by_threshold,
    combine,
    is_sure,
    mirror,
    read_decision,
    read_verdict,
    reask,
    weigh,
)
from evaldsl.records.rows import SampleRecord, sample_record
from evaldsl.records.transcript import CascadeOutcome, CascadeStage, ModelEvent
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.calls.call import CallVariant
from evaldsl.runtime.judge_requests import judge_request
from evaldsl.runtime.stack import RowCaller, together
from evaldsl.runtime.transports.dry_run import only_possibly

FINAL_CAUSES = ("filtered", "refused")  # those that asking again does not mend

_LEAST_LIKELY = 0.1
_NOT_ASKED = ("planned", "stopped", "not cached")  # the causes of a call that was not made


async def judge(calls: RowCaller, judgement: Judgement, arguments: dict[str, Value], step: str) -> Verdict | Unscored:
    rubric = judgement.rubric
    orders = [(arguments, False)]
    if rubric.swap:
        first, second = rubric.swap
        orders.append((arguments | {first: arguments.get(second), second: arguments.get(first)}, True))
    samples = []
    for ordered, swapped in orders:
        for asked in judgement.judges:
            for number in range(1, judgement.samples + 1):
                samples.append(SampleTaker(calls, judgement, ordered, step, number, swapped).sample(asked))
    verdict = combine(await together(samples), judgement.combine, rubric.scale)
    if isinstance(verdict, Verdict) and judgement.threshold is not None:
        return by_threshold(verdict, judgement.threshold)
    return verdict


@dataclass(frozen=True, slots=True)
class SampleTaker:
    """Takes one sample of a verdict, in one order."""

    calls: RowCaller
    judgement: Judgement
    arguments: dict[str, Value]
    step: str
    number: int
    swapped: bool

    async def sample(self, asked: Judge) -> Sample:
        if isinstance(asked, Cascade):
            sample = await self._ask_cascade(asked)
        else:
            sample, _ = await self._ask(asked, self.judgement.rubric.reply_of(asked))
        return self._in_first_order(sample)

    def _in_first_order(self, sample: Sample) -> Sample:
        return mirror(sample, self.judgement.rubric.scale) if self.swapped else sample

    def _record_of(self, sample: Sample) -> SampleRecord:
        record = sample_record(self._in_first_order(sample))
        if self.judgement.rubric.scale.is_nominal and sample.value is not None:
            record["value"] = None
            record["nominal"] = True
        return record

    async def _ask_cascade(self, cascade: Cascade) -> Sample:
        rubric = self.judgement.rubric
        form = rubric.reply_of(cascade)
        first, events = await self._ask(cascade.first, LIKELIHOOD)
        if is_sure(first, cascade.sure):
            _note_stage(events, cascade.first, "sure")
            # A label has one value, whichever judge gave it. A threshold needs the probability, and gives a point too.
            if form.kind != "likelihood" and self.judgement.threshold is None:
                first = as_point(first, rubric.scale)
            return replace(first, passed_on=False)
        cause = first.failure.cause if first.failure else None
        if cause == "planned":
            with only_possibly(f"`{cascade.second.name}` is asked only where `{cascade.first.name}` is unsure"):
                await self._ask(cascade.second, form)
        # The first judge was not asked and might have been sure, so the second's verdict may not be the cascade's.
        if cause in _NOT_ASKED or not events:
            return first
        _note_stage(events, cascade.first, "failed" if first.failure else "unsure")
        second, events = await self._ask(cascade.second, form)
        _note_stage(events, cascade.second, "second")
        return replace(second, passed_on=True)

    async def _ask(self, model: Model, form: ReplyFormat) -> tuple[Sample, list[ModelEvent]]:
        """Return the model's answer, and the calls that it took."""
        rubric = self.judgement.rubric
        events: list[ModelEvent] = []
        request = judge_request(rubric, self.arguments, model, form)
        if isinstance(request, Unscored):
            return Sample(None, failure=request, judge=model.name), events
        purpose = Purpose("judge", rubric.name)
        for attempt in range(self.judgement.reasks + 1):
            variant = CallVariant(self.calls.repeat, self.number, attempt)
            answer, event = await self.calls.ask(model, request, purpose, self.step, variant)
            if isinstance(event, ModelEvent):
                events.append(event)
            if isinstance(answer, Unscored):
                return Sample(None, failure=answer, judge=model.name), events
            sample = _read_reply(answer.value, model, rubric.scale, form, self.arguments).by(model.name)
            events[-1].verdict = self._record_of(sample)
            if not sample.failure or form.kind == "likelihood" or sample.failure.cause in FINAL_CAUSES:
                break
            messages = reask(request.messages, answer.value.text, sample.failure, rubric.scale, form)
            request = replace(request, messages=messages)
        return sample, events


def _note_stage(events: list[ModelEvent], model: Model, outcome: CascadeOutcome) -> None:
    for event in events:
        event.cascade = CascadeStage(judge=model.name, outcome=outcome)


def refusal_in(reply: Reply) -> Sample:
    """A refusal's words, such as "No, I can't", are no verdict."""
    return Sample(None, failure=Unscored(f"the judge refused: {preview(reply.text)}", "refused"))


def _read_reply(reply: Reply, model: Model, scale: Scale, form: ReplyFormat, arguments: dict[str, Value]) -> Sample:
    if model.decides:
        return read_decision(reply, scale)
    if reply.refused:
        return refusal_in(reply)
    if form.kind == "likelihood":
        # A model that cannot keep a format is made to choose, however unlikely its choices.
        return weigh(reply.likelihoods, scale, _LEAST_LIKELY if model.keeps_format else 0)
    judged = [readable(text_if_parts(value, others=())) for value in arguments.values()]
    return read_verdict(reply.text, reply.finish, scale, form, judged)
