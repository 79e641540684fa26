"""The calls that an expression makes: to a judge, a prompt, an embedding model or a function on this machine."""

import asyncio

from evaldsl.backend import Request
from evaldsl.compiler.evaluation.scope import Scope, Site
from evaldsl.compiler.spec import Attach, Judgement, PromptCall, Similarity
from evaldsl.core.content import text_if_parts
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Missing, Unscored, Value, preview, to_text
from evaldsl.data.attachments import content_hash, read_attachment
from evaldsl.functions import cosine
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.agents.tool_calls import ToolSession
from evaldsl.runtime.calls.call import CallVariant
from evaldsl.runtime.joint_judging import joint_parameter, judge_jointly
from evaldsl.runtime.judges import judge
from evaldsl.runtime.local_functions import call_local_function
from evaldsl.runtime.stack import RowCaller, together
from evaldsl.runtime.targets.base import missing_input
from evaldsl.runtime.targets.chat import converse


async def perform(site: Site, arguments: dict[str, Value], calls: RowCaller) -> Value:
    match site.effect:
        case Judgement():
            if parameter := joint_parameter(arguments):
                return await judge_jointly(calls, site.effect, arguments, parameter, site.step)
            return await judge(calls, site.effect, arguments, site.step)
        case PromptCall():
            return await _prompt(calls, site.effect, arguments, site.step)
        case Attach():
            return await _attach(calls, site.effect, arguments["path"])
        case Similarity():
            texts = [to_text(text_if_parts(value)) for value in arguments.values()]
            return await _similarity(calls, site.effect, texts, site.step)
    return await call_local_function(calls, site.effect, arguments, site.step)


async def _prompt(calls: RowCaller, call: PromptCall, arguments: dict[str, Value], step: str) -> Value:
    prompt = call.prompt
    scope = Scope({}, prompt.signature.defaults | arguments)
    inputs = prompt.inputs(scope)
    if isinstance(inputs, Unscored):
        return inputs
    if failure := missing_input(inputs):
        return failure
    purpose = Purpose("prompt", prompt.signature.name)
    output = await converse(prompt.conversation, call.model, inputs, purpose, ToolSession(calls, step, {}))
    if isinstance(output, Unscored):
        return output
    if not prompt.extract:
        return output.reply
    scope.names |= {"reply": output.reply, "replies": output.replies, "tool_calls": output.tool_calls}
    return prompt.extract(scope)


async def _attach(calls: RowCaller, effect: Attach, path: Value) -> Value:
    try:
        with calls.caller.context.activity.working():
            part = await asyncio.to_thread(read_attachment, path, effect.paths)
    except EvaldslError as error:  # the file has changed since it was checked, or only a warning was given
        return Unscored(error.message, "attachment")
    found = content_hash(part)
    if calls.files.setdefault(path, found) != found:
        return Unscored(f"{preview(path, 200)} has been edited since this output was made", "attachment")
    return part


async def _similarity(calls: RowCaller, call: Similarity, texts: list[str], step: str) -> Value:
    if not all(text.strip() for text in texts):
        return Missing("an empty text has no embedding")
    purpose = Purpose("embedding", "similarity")
    once = CallVariant()  # a text has one embedding, whatever the repeat
    requests = [Request("embedding", text=text) for text in texts]
    answers = await together([calls.ask(call.model, request, purpose, step, once) for request in requests])
    vectors = []
    for answer, _ in answers:
        if isinstance(answer, Unscored):
            return answer
        vectors.append(answer.value.embedding)
    return cosine(*vectors)
