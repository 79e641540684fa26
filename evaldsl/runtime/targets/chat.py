"""A prompt as a target. A `prompt` declaration is run in the same way."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from evaldsl.compiler.declarations.tools import offered_tool, offered_tool_problem
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Chat, Model
from evaldsl.core.content import message_content, without_gaps
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value, listed, preview, size_of, to_plain, to_text
from evaldsl.data import parse_json, structured
from evaldsl.functions.conversations import NoConversation, read_conversation, tool_calls_of
from evaldsl.runtime.agents.episode import Episode, play
from evaldsl.runtime.agents.simulated_user import Customer
from evaldsl.runtime.agents.tool_calls import ToolSession
from evaldsl.runtime.agents.tool_loop import ToolLoop
from evaldsl.runtime.agents.toolbox import Toolbox
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.calls.call import Callee
from evaldsl.runtime.progress import Purpose
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import LEAVE_OUT, Outcome, TargetRunner


class Runner(TargetRunner[Chat]):
    @cached_property
    def _toolbox(self) -> Toolbox:
        return Toolbox(self.kind.tools, self.caller)

    @property
    def callees(self) -> Sequence[Callee]:
        tools = (source.callee for source in self._toolbox.sources if source.callee)
        return [*map(self.caller.model, self.kind.models), *tools]

    @property
    def size_of_tools(self) -> int:
        return size_of(self._toolbox.described)

    @property
    def tool_names(self) -> set[str]:
        return {tool["function"]["name"] for tool in self._toolbox.described}

    def check(self) -> None:
        for source in self._toolbox.sources:
            source.check()

    async def prepare(self) -> None:
        await self._toolbox.prepare(self.target.has_state)

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
        name, state = self.target.name, inputs.get("state")
        if isinstance(customer := Customer.of(self.target, inputs, calls), Unscored):
            return customer
        state = structured(state) if isinstance(state, str) else to_plain(state)
        if self.target.has_state and not isinstance(state, dict | list):
            return Unscored(f"`state` is {preview(state)}, not a record or a list", "wrong type")
        session, toolbox = ToolSession(calls, name, scope.row, state), self._toolbox if self.kind.tools else None
        outcome = await converse(
            self.kind, self.kind.models[0], inputs, Purpose("target", name), session, toolbox, customer
        )
        if self.target.has_state:
            calls.states = {"initial_state": state, "final_state": session.state}
        return outcome if isinstance(outcome, Unscored) else outcome | calls.states


async def converse(
    conversation: Chat,
    model: Model,
    inputs: Inputs,
    purpose: Purpose,
    session: ToolSession,
    toolbox: Toolbox | None = None,
    customer: Customer | None = None,
) -> Outcome | Unscored:
    if isinstance(opening := _opening(inputs), Unscored):
        return opening
    if isinstance(offered := _offered(inputs), Unscored):
        return offered
    if isinstance(turns := _turns(inputs, opening, customer is not None), Unscored):
        return turns
    episode = Episode(_in_one_form(opening))
    begins_at = len(episode.messages)
    if purpose.role == "target":
        session.calls.conversation = episode.messages
    loop = ToolLoop(conversation, model, purpose, episode, session, opening, toolbox, offered)
    if failure := await play(episode, turns, customer, loop.answer):
        return failure
    episode.seconds.append(session.seconds)
    return episode.results() | {
        "tool_calls": tool_calls_of(episode.messages[begins_at:]),
        "thinking": "\n\n".join(loop.thoughts),
        "refused": loop.refused,
        "finish_reason": loop.finish_reason,
        "offered_tools": loop.tools,
    }


def _opening(inputs: Inputs) -> list[Message] | Unscored:
    messages: list[Message] = (
        [{"role": "system", "content": text}] if (text := message_content(inputs.get("system"))) else []
    )
    for field in ("history", "messages"):
        if isinstance(listed := _list_of(inputs.get(field), field), Unscored):
            return listed
        if odd := [message for message in listed if not (isinstance(message, dict) and message.get("role"))]:
            return Unscored(f"`{field}` contains {preview(odd[0])}, which is not a message with a `role`", "wrong type")
        if field == "messages" and field in inputs and not listed:
            return Unscored(f"`messages` is empty; {LEAVE_OUT}", "missing")
        for message in listed:
            content = {"content": without_gaps(message["content"])} if "content" in message else {}
            messages.append(to_plain(message | content))
    return messages


def _turns(inputs: Inputs, opening: list[Message], is_simulated: bool) -> list[Message | None] | Unscored:
    """The user's written turns. None stands for one that the opening messages end with."""
    if not inputs.keys() & {"user", "turns"}:
        awaits_answer = bool(opening) and opening[-1]["role"] in ("user", "tool")
        if awaits_answer or ("messages" in inputs and not is_simulated):
            return [None]
        return (
            [] if is_simulated else Unscored("`history` does not end with the user's message: give `user`", "missing")
        )
    turns = _list_of(inputs["turns"], "turns") if "turns" in inputs else [inputs["user"]]
    if isinstance(turns, Unscored) or not turns:
        return turns if isinstance(turns, Unscored) else Unscored("`turns` is empty", "wrong type")
    if not all(to_text(without_gaps(turn)).strip() for turn in turns):
        return Unscored(f"the user's message is blank; {LEAVE_OUT}", "missing")
    return [{"role": "user", "content": message_content(turn)} for turn in turns]


def _offered(inputs: Inputs) -> list[dict[str, Value]] | Unscored:
    """A row's schemas go to the provider unchecked, since public datasets have dialects of their own."""
    if isinstance(tools := _list_of(inputs.get("tools"), "tools"), Unscored):
        return tools
    tools = [structured(tool) if isinstance(tool, str) else tool for tool in tools]
    if odd := [tool for tool in tools if offered_tool_problem(tool, checks_schema=False)]:
        return Unscored(f"`tools` contains {preview(odd[0])}, which is not a tool with a `name`", "wrong type")
    return list(map(offered_tool, tools))


def _in_one_form(messages: list[Message]) -> list[Message]:
    """Messages that a provider may know, but that we do not, stay as they are."""
    with suppress(NoConversation):
        return read_conversation(messages)
    return list(messages)


def _list_of(value: Value, field: str) -> list[Value] | Unscored:
    """A list, which a table's cell holds as text."""
    value = listed(value, or_text=True)
    with suppress(ValueError):
        value = parse_json(value) if isinstance(value, str) else value
    if isinstance(value, list) or not to_text(value):
        return value if isinstance(value, list) else []
    return Unscored(f"`{field}` is {preview(value)}, not a list", "wrong type")
