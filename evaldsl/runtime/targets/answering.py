"""A target's output for one row, whatever its kind: with a simulated user, and with what it reports of itself."""

from itertools import dropwhile
from typing import Any

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Target, digest
from evaldsl.core.content import message_content
from evaldsl.core.messages import ANSWER_UNKNOWN, Message
from evaldsl.core.values import Missing, Unscored, Value, as_number, from_target, preview, to_text
from evaldsl.data.conversations.answers import TELL_THE_ANSWER
from evaldsl.functions.conversations import (
    NoConversation,
    count_steps,
    final_answer,
    own_replies,
    read_conversation,
    tool_calls_of,
)
from evaldsl.records.target_output import Reported, TargetOutput
from evaldsl.runtime.agents.episode import Episode, play
from evaldsl.runtime.agents.simulated_user import user_simulator
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import LEAVE_OUT, TargetRunner, missing_input


async def answer_row(
    runner: TargetRunner[Any], inputs: Inputs, scope: Scope, calls: RowCaller
) -> TargetOutput | Unscored:
    target = runner.target
    if target.user and not target.kind.holds_turns:
        return _finished(await _ApplicationEpisode(runner, scope.row, calls).run(inputs), calls)
    output = _finished(await runner.run(inputs, scope, calls), calls)
    if isinstance(output, Unscored) or not target.reported:
        return output
    _add_reported(output, target, scope.row)
    if target.kind.is_recorded and "output" not in inputs:
        return _with_last_answer(output)
    return output


def _finished(output: TargetOutput | Unscored, calls: RowCaller) -> TargetOutput | Unscored:
    if isinstance(output, TargetOutput):
        calls.finish_attempt()
    return output


class _ApplicationEpisode:
    """A simulated user's episode with an application, which is called once for each turn."""

    def __init__(self, runner: TargetRunner[Any], row: dict[str, Value], calls: RowCaller) -> None:
        self._runner = runner
        self._target = runner.target
        self._row = row
        self._calls = calls
        self._episode = Episode([])
        # A service may remember its sessions, so each attempt at an episode has its own.
        self._session = f"{calls.caller.context.progress.run}-{digest(*calls.row, calls.repeat, calls.attempt())}"
        self._traced: list[tuple[Message, Value]] = []  # each of the user's messages, and what its turn's spans hold
        self._reported: list[Reported[list[Message]]] = []  # the `conversation` of each turn

    async def run(self, inputs: Inputs) -> TargetOutput | Unscored:
        self._calls.conversation = self._episode.messages
        user = user_simulator(self._target, inputs, self._calls)
        if isinstance(user, Unscored):
            return user
        opening: list[Message] = []
        if "user" in inputs:
            content = message_content(inputs["user"])
            if not to_text(content).strip():
                return Unscored(f"the user's message is blank; {LEAVE_OUT}", "missing")
            opening.append({"role": "user", "content": content})
        if failure := await play(self._episode, opening, user, self._answer):
            return failure

        output = self._episode.output()
        if "conversation" in self._target.reported:
            _set_conversation(output, self._reported_conversation())
        elif self._traced:
            _set_conversation(output, self._traced_conversation())
        if isinstance(output.transcript, Unscored):
            self._calls.conversation = None  # a later run would take it to say that no tool was called
        return output

    async def _answer(self, question: Message | None) -> Unscored | None:
        turn = await self._call()
        if isinstance(turn, Unscored):
            return turn
        answer = self._answer_in(turn)
        if isinstance(answer, Unscored):
            return answer
        if self._target.kind.is_traced and question:
            self._traced.append((question, turn.transcript))
        _add_reported(turn, self._target, self._row)
        self._reported.append(turn.transcript)
        self._episode.messages.append({"role": "assistant", "content": answer})
        self._episode.replies.append(turn.reply)
        self._episode.add_step(turn.latency, turn.tokens, turn.cost)
        return None

    async def _call(self) -> TargetOutput | Unscored:
        assert self._target.user and self._target.user.turn_inputs
        scope = Scope(self._row, {"messages": list(self._episode.messages), "session": self._session})
        inputs = self._target.user.turn_inputs(scope)
        if isinstance(inputs, Unscored):
            return inputs
        if failure := missing_input(inputs):
            return failure
        return await self._runner.run(inputs, scope, self._calls)

    def _answer_in(self, turn: TargetOutput) -> str | Unscored:
        answer = from_target(turn.reply)
        if self._target.extract:
            answer = self._target.extract(Scope(self._row, {"reply": answer}))
        if answer is None or isinstance(answer, Missing | Unscored):
            number = self._episode.steps + 1
            return Unscored(f"`{self._target.name}` has no answer to turn {number}: {_why_absent(answer)}", "empty")
        return to_text(answer)

    def _traced_conversation(self) -> list[Message] | Unscored:
        """Join the turns. An application may or may not send its model the earlier ones, so only new messages count."""
        messages: list[Message] = []
        for question, transcript in self._traced:
            if isinstance(transcript, Unscored):
                return transcript
            messages.append(question)
            messages.extend(dropwhile(lambda message: not own_replies([message]), transcript))
        return _read_messages(messages)

    def _reported_conversation(self) -> list[Message] | Unscored:
        """Join what each turn's `conversation` adds. The last alone may lack the calls of earlier turns.

        An application that keeps no state returns the `messages` that it was given, and those have only what was said.
        """
        joined: list[Message] = []
        previous: list[Message] = []
        for number, messages in enumerate(self._reported, 1):
            assert messages is not None
            if isinstance(messages, Unscored):
                return messages
            questions = [place for place, message in enumerate(messages) if message["role"] == "user"]
            if len(questions) < number:
                found = f"{len(questions)} of the user's {number} messages"
                return Unscored(f"`conversation` has {found}: return all of them on every turn", "not reported")
            start = len(previous)
            if _outline(messages[:start]) != _outline(previous):
                start = questions[number - 1]
            joined += messages[start:]
            previous = messages
        return joined


def _outline(messages: list[Message]) -> list[tuple[str, int]]:
    return [(message["role"], len(message.get("tool_calls") or ())) for message in messages]


def _add_reported(output: TargetOutput, target: Target, row: dict[str, Value]) -> None:
    """Add the results that the target's own fields give, such as `cost`."""
    for name, expression in target.reported.items():
        value = expression(Scope(row, {"reply": from_target(output.reply)}))
        if value is None or isinstance(value, Missing):
            value = Unscored(f"`{name}` of `{target.name}` has no value: {_why_absent(value)}", "empty")
        if name == "conversation":
            add_conversation(output, value)
        else:
            setattr(output, name, _amount(value, name))


def _why_absent(value: Missing | Unscored | None) -> str:
    return "it is null" if value is None else value.reason


def add_conversation(output: TargetOutput, conversation: Value) -> None:
    """Set the results that a conversation gives, in whichever form it is written."""
    _set_conversation(output, _read_messages(conversation))


def _read_messages(conversation: Value) -> list[Message] | Unscored:
    if isinstance(conversation, Unscored):
        return conversation
    try:
        return read_conversation(conversation)
    except NoConversation as error:
        return Unscored(f"`conversation` cannot be read: {error}", "wrong type")


def _set_conversation(output: TargetOutput, messages: list[Message] | Unscored) -> None:
    output.transcript = messages
    if isinstance(messages, Unscored):
        output.tool_calls = messages
        output.steps = messages
    else:
        output.tool_calls = tool_calls_of(messages)
        output.steps = count_steps(messages)


def _amount(value: Value, name: str) -> Value:
    amount = as_number(value, f"`{name}`")
    if isinstance(amount, Unscored):
        return amount
    if isinstance(amount, int | float) and not isinstance(amount, bool) and amount >= 0:
        return amount
    return Unscored(f"`{name}` is {preview(value)}, not an amount", "wrong type")


def _with_last_answer(output: TargetOutput) -> TargetOutput | Unscored:
    """Give a target that is only a conversation its last answer as the reply."""
    messages = output.transcript
    if isinstance(messages, Unscored):
        if messages.cause == "empty":
            return Unscored(f"{messages.reason}; {LEAVE_OUT}", "empty")
        return messages
    if messages and (doubt := messages[-1].get(ANSWER_UNKNOWN)):
        unknown = Unscored(f"the answer that the user got is unknown: {doubt}; {TELL_THE_ANSWER}", "no answer")
        if messages[-1]["role"] != "tool":
            return unknown
        output.reply = unknown  # all its calls are the agent's own, so they can still be scored
        return output
    if not (messages and own_replies(messages)):
        return Unscored(f"the conversation has no assistant message; {LEAVE_OUT}", "empty")
    output.reply = final_answer(messages) or ""
    return output
