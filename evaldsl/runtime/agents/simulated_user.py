"""A model that plays the user. It sees what was said to it, and no system prompt, tool call, result or thinking."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import SimulatedUser, Target
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value, preview, to_text
from evaldsl.functions.conversations import text_in
from evaldsl.runtime.callees.thinking import split_thinking
from evaldsl.runtime.progress import Purpose
from evaldsl.runtime.stack import RowCaller

STOP = "###STOP###"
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


@dataclass(frozen=True)
class Customer:
    """The simulated user of one row."""

    user: SimulatedUser
    goal: str
    calls: RowCaller
    target: str

    @classmethod
    def of(cls, target: Target, inputs: dict[str, Value], calls: RowCaller) -> "Customer | Unscored | None":
        if target.user and not (goal := to_text(inputs["goal"])).strip():
            return Unscored("the simulated user's `goal` is blank", "missing")
        return cls(target.user, goal, calls, target.name) if target.user else None

    @property
    def max_turns(self) -> int:
        return self.user.max_turns

    async def next_message(self, conversation: Sequence[Message]) -> str | Unscored:
        request, purpose = Request("chat", self._view_of(conversation)), Purpose("simulated_user", self.target)
        answer, _ = await self.calls.ask(self.user.model, request, purpose, self.target)
        if isinstance(answer, Unscored):
            return Unscored(f"the simulated user failed: {answer.reason}", answer.cause)
        text, finish = split_thinking(answer.value).text or "", answer.value.finish
        if answer.value.refused:
            return Unscored(f"the simulated user's model refused: {preview(text)}", "simulated user")
        if text.strip() and finish == "stop":
            return text
        problem = {"length": "was cut off: raise its model's `max_tokens`", "filtered": "was filtered"}
        return Unscored(f"the simulated user's reply {problem.get(finish, 'is empty')}", "simulated user")

    def _view_of(self, conversation: Sequence[Message]) -> list[Message]:
        view = [
            {"role": "system", "content": _INSTRUCTIONS.replace("{goal}", self.goal)},
            {"role": "user", "content": _OPENING},
        ]
        for message in conversation:
            if (side := _SIDES.get(message["role"])) and (text := _spoken(message)):
                if view[-1]["role"] == side:
                    text = f"{view.pop()['content']}\n\n{text}"
                view.append({"role": side, "content": text})
        # Providers refuse an empty turn.
        return view if view[-1]["role"] == "user" else [*view, {"role": "user", "content": "(no answer)"}]


def _spoken(message: Message) -> str:
    """An application, or a row's `history`, may have left thinking in the assistant's text."""
    text = text_in(message)
    return ((split_thinking(Reply(text)).text or "") if message["role"] == "assistant" else text).strip()
