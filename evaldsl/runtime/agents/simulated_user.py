"""A model that plays the user. It sees what was said to it, and no system prompt, tool call, result or thinking."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evaldsl.backend import Request
from evaldsl.compiler.spec import SimulatedUser, Target
from evaldsl.core.messages import Message
from evaldsl.core.thinking import split_thinking
from evaldsl.core.values import Unscored, Value, preview, to_text
from evaldsl.functions.conversations import text_in
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.callees.models import with_thinking_apart
from evaldsl.runtime.stack import RowCaller

STOP = "###STOP###"
_STOP_AS_WRITTEN = re.compile(r"[*`]{0,3}#{3} ?STOP ?#{3}", re.IGNORECASE)
_INSTRUCTIONS = f"""\
You are playing a person who is talking to an assistant. This is who you are and what you want:

{{goal}}

Write only this person's next message, briefly and in their own words. Never speak for the assistant.
Say what you want one step at a time, and give details when you are asked for them. If you are asked for something \
that is not described above, say that you do not know; do not invent it.
When you have what you wanted, or it is clear that you will not get it, answer with {STOP} and nothing else. \
Do not stop while the assistant still has to act on something that you asked for or agreed to."""
_OPENING = "(The conversation starts now.)"
_SIDES = {"user": "assistant", "assistant": "user"}  # the model writes the user's part
_PROBLEMS = {"length": "was cut off: raise its model's `max_tokens`", "filtered": "was filtered"}


@dataclass(frozen=True)
class UserSimulator:
    """The simulated user of one row."""

    user: SimulatedUser
    goal: str
    calls: RowCaller
    target: str

    @property
    def max_turns(self) -> int:
        return self.user.max_turns

    async def next_message(self, conversation: Sequence[Message]) -> str | Unscored:
        request = Request("chat", self._view_of(conversation))
        answer, _ = await self.calls.ask(self.user.model, request, Purpose("simulated_user", self.target), self.target)
        if isinstance(answer, Unscored):
            return Unscored(f"the simulated user failed: {answer.reason}", answer.cause)
        reply = with_thinking_apart(answer.value)
        text = reply.text or ""
        if reply.refused:
            return Unscored(f"the simulated user's model refused: {preview(text)}", "simulated user")
        if text.strip() and reply.finish == "stop":
            return text
        problem = _PROBLEMS.get(reply.finish, "is empty")
        return Unscored(f"the simulated user's reply {problem}", "simulated user")

    def _view_of(self, conversation: Sequence[Message]) -> list[Message]:
        view = [
            {"role": "system", "content": _INSTRUCTIONS.replace("{goal}", self.goal)},
            {"role": "user", "content": _OPENING},
        ]
        for message in conversation:
            side = _SIDES.get(message["role"])
            if side is None:
                continue
            text = _spoken(message)
            if not text:
                continue
            if view[-1]["role"] == side:
                view[-1]["content"] += f"\n\n{text}"
            else:
                view.append({"role": side, "content": text})
        if view[-1]["role"] != "user":
            view.append({"role": "user", "content": "(no answer)"})  # providers refuse an empty turn
        return view


def user_simulator(target: Target, inputs: dict[str, Value], calls: RowCaller) -> UserSimulator | Unscored | None:
    """Return the target's simulated user for a row, or None if it has none."""
    if not target.user:
        return None
    goal = to_text(inputs["goal"])
    if not goal.strip():
        return Unscored("the simulated user's `goal` is blank", "missing")
    return UserSimulator(target.user, goal, calls, target.name)


def split_stop(text: str) -> tuple[str, bool]:
    """Return what the user says to the agent, and whether they then end the conversation."""
    words, *after = _STOP_AS_WRITTEN.split(text, maxsplit=1)
    if not after:
        return text, False
    if not any(map(str.isalnum, words)):
        return "", True
    return words.strip(), True


def _spoken(message: Message) -> str:
    """Return a message's text without the thinking that an application, or a row's `history`, may have left in it."""
    text = text_in(message)
    if message["role"] == "assistant":
        text, _ = split_thinking(text)
    return text.strip()
