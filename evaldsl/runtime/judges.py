"""Asking judges: each judge, sample and order side by side, re-asking where a reply cannot be read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import Judgement, Model, Rubric
from evaldsl.core.content import Placeholders, text_if_parts, without_gaps
from evaldsl.core.messages import Message
from evaldsl.core.values import Sample, Scale, Unscored, Value, Verdict, failure_in, preview
from evaldsl.functions.conversations import readable
from evaldsl.judging import (
    PromptFrame,
    ReplyFormat,
    choices,
    combine,
    mirror,
    prompt_frame,
    read_verdict,
    reask,
    reply_schema,
    weigh,
)
from evaldsl.records.rows import sample_record
from evaldsl.records.transcript import ModelEvent
from evaldsl.runtime.calls.call import CallVariant
from evaldsl.runtime.progress import Purpose
from evaldsl.runtime.stack import RowCaller, together

_LEAST_LIKELY = 0.1


def judge_prompt(rubric: Rubric, arguments: Mapping[str, Value], reply: ReplyFormat) -> list[Message] | Unscored:
    """Write the messages that a judge is sent. Parameters that are not given take their defaults."""
    defaults = rubric.signature.defaults
    values = {}
    for parameter in rubric.signature.parameters:
        values[parameter.name] = without_gaps(arguments.get(parameter.name, defaults.get(parameter.name)))
    placeholders = Placeholders()
    placeholders.insert([example.arguments for example in rubric.examples])
    messages = _written_prompt(rubric, placeholders.insert_each(values), reply)
    if isinstance(messages, Unscored):
        return messages
    return [message | {"content": placeholders.expand(message["content"])} for message in messages]


def _written_prompt(rubric: Rubric, values: Mapping[str, Value], reply: ReplyFormat) -> list[Message] | Unscored:
    if rubric.criteria is None:
        roles = (("system", rubric.system), ("user", rubric.user))
        messages = [{"role": role, "content": template.render(values)} for role, template in roles if template]
        return failure_in(messages) or messages
    texts = [template.render(values) for template in (rubric.criteria, *rubric.meanings)]
    if failure := failure_in(texts):
        return failure
    used = rubric.interpolated
    shown = {name: value for name, value in values.items() if name not in used and value is not None}
    return _frame(rubric, reply, *texts).around(_as_material(shown))


def _as_material(arguments: Mapping[str, Value]) -> dict[str, Value]:
    """Parts that hold tool calls or thinking stay whole, so that the judge sees those too."""
    return {name: text_if_parts(value, others=()) for name, value in arguments.items()}


@lru_cache(maxsize=128)
def _frame(rubric: Rubric, reply: ReplyFormat, criteria: str, *meanings: str) -> PromptFrame:
    scale = rubric.scale
    if any(template.compiled for template in rubric.meanings):
        points = zip(scale.points, meanings, strict=True)
        scale = replace(scale, points=tuple(replace(point, meaning=meaning) for point, meaning in points))
    examples = []
    for example in rubric.examples:
        arguments = Placeholders().insert_each(example.arguments)
        examples.append(replace(example, arguments=_as_material(arguments)))
    return prompt_frame(criteria, scale, examples, reply)


async def judge(calls: RowCaller, judgement: Judgement, arguments: dict[str, Value], step: str) -> Verdict | Unscored:
    rubric = judgement.rubric
    orders = [(arguments, False)]
    if rubric.swap:
        first, second = rubric.swap
        orders.append((arguments | {first: arguments.get(second), second: arguments.get(first)}, True))
    samples = []
    for ordered, swapped in orders:
        for model in judgement.judges:
            for number in range(1, judgement.samples + 1):
                samples.append(_sample(calls, judgement, model, ordered, step, number, swapped))
    return combine(await together(samples), judgement.combine, rubric.scale)


async def _sample(
    calls: RowCaller,
    judgement: Judgement,
    model: Model,
    arguments: dict[str, Value],
    step: str,
    number: int,
    swapped: bool,
) -> Sample:
    rubric = judgement.rubric
    form = rubric.reply_of(model)
    messages = judge_prompt(rubric, arguments, form)
    if isinstance(messages, Unscored):
        return Sample(None, failure=messages, judge=model.name, swapped=swapped)
    purpose = Purpose("judge", rubric.name)
    for attempt in range(judgement.reasks + 1):
        request = _request(messages, rubric.scale, form)
        answer, event = await calls.ask(model, request, purpose, step, CallVariant(calls.repeat, number, attempt))
        if isinstance(answer, Unscored):
            return Sample(None, failure=answer, judge=model.name, swapped=swapped)
        sample = _read_reply(answer.value, model, rubric.scale, form, arguments)
        if swapped:
            sample = mirror(sample, rubric.scale)
        sample = sample.by(model.name)
        assert isinstance(event, ModelEvent)
        event.verdict = sample_record(sample)
        if not sample.failure or form.kind == "likelihood" or sample.failure.cause in ("filtered", "refused"):
            break
        messages = reask(messages, answer.value.text, sample.failure, rubric.scale, form)
    return sample


def _request(messages: list[Message], scale: Scale, form: ReplyFormat) -> Request:
    if form.kind == "likelihood":
        return Request("likelihood", messages, choices=choices(scale))
    if form.kind == "structured":
        return Request("chat", messages, schema=reply_schema(scale, form))
    return Request("chat", messages)


def _read_reply(reply: Reply, model: Model, scale: Scale, form: ReplyFormat, arguments: dict[str, Value]) -> Sample:
    if reply.refused:  # its words, such as "No, I can't", are no verdict
        return Sample(None, failure=Unscored(f"the judge refused: {preview(reply.text)}", "refused"))
    if form.kind == "likelihood":
        # A model that cannot keep a format is made to choose, however unlikely its choices.
        return weigh(reply.likelihoods, scale, _LEAST_LIKELY if model.keeps_format else 0)
    judged = [readable(text_if_parts(value, others=())) for value in arguments.values()]
    return read_verdict(reply.text, reply.finish, scale, form, judged)
