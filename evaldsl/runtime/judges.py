"""Asking judges: each judge, sample and order side by side, re-asking where a reply cannot be read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from evaldsl.backend import Request
from evaldsl.compiler.spec import Judgement, Model, Rubric
from evaldsl.core.content import Placeholders, text_if_parts, without_gaps
from evaldsl.core.messages import Message
from evaldsl.core.values import Sample, Unscored, Value, Verdict, failure_in, preview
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
    """The messages that a judge is sent. Parameters that are not given take their defaults."""
    defaults, placeholders = rubric.signature.defaults, Placeholders()
    values = {it.name: arguments.get(it.name, defaults.get(it.name)) for it in rubric.signature.parameters}
    values = {name: without_gaps(value) for name, value in values.items()}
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
    examples = [replace(it, arguments=_as_material(Placeholders().insert_each(it.arguments))) for it in rubric.examples]
    return prompt_frame(criteria, scale, examples, reply)


async def judge(calls: RowCaller, judgement: Judgement, arguments: dict[str, Value], step: str) -> Verdict | Unscored:
    rubric, orders = judgement.rubric, [arguments]
    if rubric.swap:
        first, second = rubric.swap
        orders.append(arguments | {first: arguments.get(second), second: arguments.get(first)})
    samples = await together(
        [
            _sample(calls, judgement, model, order, step, number, swapped=bool(index))
            for index, order in enumerate(orders)
            for model in judgement.judges
            for number in range(1, judgement.samples + 1)
        ]
    )
    return combine(samples, judgement.combine, rubric.scale)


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
    scale, form = rubric.scale, rubric.reply_of(model)
    messages = judge_prompt(rubric, arguments, form)
    if isinstance(messages, Unscored):
        return Sample(None, failure=messages, judge=model.name, swapped=swapped)
    judged = [readable(text_if_parts(value, others=())) for value in arguments.values()]
    for attempt in range(judgement.reasks + 1):
        if form.kind == "likelihood":
            request = Request("likelihood", messages, choices=choices(scale))
        else:
            request = Request("chat", messages, schema=reply_schema(scale, form) if form.kind == "structured" else None)
        variant = CallVariant(calls.repeat, number, attempt)
        answer, event = await calls.ask(model, request, Purpose("judge", rubric.name), step, variant)
        if isinstance(answer, Unscored):
            return Sample(None, failure=answer, judge=model.name, swapped=swapped)
        reply = answer.value
        if reply.refused:  # its words, such as "No, I can't", are no verdict
            sample = Sample(None, failure=Unscored(f"the judge refused: {preview(reply.text)}", "refused"))
        elif form.kind == "likelihood":
            # A model that cannot keep a format is made to choose, however unlikely its choices.
            sample = weigh(reply.likelihoods, scale, _LEAST_LIKELY if model.keeps_format else 0)
        else:
            sample = read_verdict(reply.text, reply.finish, scale, form, judged)
        sample = (mirror(sample, scale) if swapped else sample).by(model.name)
        assert isinstance(event, ModelEvent)
        event.verdict = sample_record(sample)
        if not sample.failure or form.kind == "likelihood" or sample.failure.cause in ("filtered", "refused"):
            break
        messages = reask(messages, reply.text, sample.failure, scale, form)
    return sample
