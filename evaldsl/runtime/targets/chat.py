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
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.agents.episode import Episode, play
from evaldsl.runtime.agents.simulated_user import UserSimulator, user_simulator
from evaldsl.runtime.agents.tool_calls import ToolSession
from evaldsl.runtime.agents.tool_loop import ToolLoop
from evaldsl.runtime.agents.toolbox import Toolbox
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.calls.call import Callee
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import LEAVE_OUT, TargetRunner


class ChatRunner(TargetRunner[Chat]):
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

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        user = user_simulator(self.target, inputs, calls)
        if isinstance(user, Unscored):
            return user
        state = inputs.get("state")
        state = structured(state) if isinstance(state, str) else to_plain(state)
        if self.target.has_state and not isinstance(state, dict | list):
            return Unscored(f"`state` is {preview(state)}, not a record or a list", "wrong type")

        session = ToolSession(calls, self.target.name, scope.row, state)
        toolbox = self._toolbox if self.kind.tools else None
        purpose = Purpose("target", self.target.name)
        output = await converse(self.kind, self.kind.models[0], inputs, purpose, session, toolbox, user)
        if self.target.has_state:
            calls.states = {"initial_state": state, "final_state": session.state}
            if isinstance(output, TargetOutput):
                output.initial_state = state
                output.final_state = session.state
        return output


async def converse(
    chat: Chat,
    model: Model,
    inputs: Inputs,
    purpose: Purpose,
    session: ToolSession,
    toolbox: Toolbox | None = None,
    user: UserSimulator | None = None,
) -> TargetOutput | Unscored:
    """Hold one conversation with a model, from its opening messages to its last answer."""
    opening = _opening(inputs)
    if isinstance(opening, Unscored):
        return opening
    offered = _offered_tools(inputs)
    if isinstance(offered, Unscored):
        return offered
    turns = _turns(inputs, opening, is_simulated=user is not None)
    if isinstance(turns, Unscored):
        return turns

    episode = Episode(_in_one_form(opening))
    begins_at = len(episode.messages)
    if purpose.role == "target":
        session.calls.conversation = episode.messages
    loop = ToolLoop(chat, model, purpose, episode, session, opening, toolbox, offered)
    if failure := await play(episode, turns, user, loop.answer):
        return failure

    episode.seconds.append(session.seconds)
    output = episode.output()
    output.tool_calls = tool_calls_of(episode.messages[begins_at:])
    output.thinking = "\n\n".join(loop.thoughts)
    output.refused = loop.refused
    output.finish_reason = loop.finish_reason
    output.offered_tools = loop.tools
    return output


def _opening(inputs: Inputs) -> list[Message] | Unscored:
    """Return the messages that come before the first turn."""
    messages: list[Message] = []
    if system := message_content(inputs.get("system")):
        messages.append({"role": "system", "content": system})
    for field in ("history", "messages"):
        if field not in inputs:
            continue
        given = _list_of(inputs[field], field)
        if isinstance(given, Unscored):
            return given
        if field == "messages" and not given:
            return Unscored(f"`messages` is empty; {LEAVE_OUT}", "missing")
        for message in given:
            if not (isinstance(message, dict) and message.get("role")):
                reason = f"`{field}` contains {preview(message)}, which is not a message with a `role`"
                return Unscored(reason, "wrong type")
            if "content" in message:
                message = message | {"content": without_gaps(message["content"])}
            messages.append(to_plain(message))
    return messages


def _turns(inputs: Inputs, opening: list[Message], is_simulated: bool) -> list[Message | None] | Unscored:
    """Return the user's written turns. None stands for one that the opening messages end with."""
    if "turns" in inputs:
        turns = _list_of(inputs["turns"], "turns")
    elif "user" in inputs:
        turns = [inputs["user"]]
    elif opening and opening[-1]["role"] in ("user", "tool"):
        return [None]
    elif is_simulated:
        return []
    elif "messages" in inputs:
        return [None]
    else:
        return Unscored("`history` does not end with the user's message: give `user`", "missing")

    if isinstance(turns, Unscored):
        return turns
    if not turns:
        return Unscored("`turns` is empty", "wrong type")
    if not all(to_text(without_gaps(turn)).strip() for turn in turns):
        return Unscored(f"the user's message is blank; {LEAVE_OUT}", "missing")
    return [{"role": "user", "content": message_content(turn)} for turn in turns]


def _offered_tools(inputs: Inputs) -> list[dict[str, Value]] | Unscored:
    """A row's schemas go to the provider unchecked, since public datasets have dialects of their own."""
    if "tools" not in inputs:
        return []
    given = _list_of(inputs["tools"], "tools")
    if isinstance(given, Unscored):
        return given
    tools = []
    for tool in given:
        if isinstance(tool, str):
            tool = structured(tool)
        if offered_tool_problem(tool, checks_schema=False):
            return Unscored(f"`tools` contains {preview(tool)}, which is not a tool with a `name`", "wrong type")
        tools.append(offered_tool(tool))
    return tools


def _in_one_form(messages: list[Message]) -> list[Message]:
    """Messages that a provider may know, but that we do not, stay as they are."""
    if not messages:
        return []
    with suppress(NoConversation):
        return read_conversation(messages)
    return list(messages)


def _list_of(value: Value, field: str) -> list[Value] | Unscored:
    """Read a list, which a table's cell holds as text. A blank is an empty list."""
    value = listed(value, or_text=True)
    if isinstance(value, str):
        with suppress(ValueError):
            value = parse_json(value)
    if isinstance(value, list):
        return value
    if not to_text(value):
        return []
    return Unscored(f"`{field}` is {preview(value)}, not a list", "wrong type")
