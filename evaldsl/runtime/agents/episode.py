"""One conversation with a target, from the user's first message to its end."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value
from evaldsl.runtime.agents.simulated_user import STOP, Customer


@dataclass
class Episode:
    messages: list[Message]  # in the form of `functions/conversations.py`
    replies: list[Value] = field(default_factory=list)  # the answer to each turn
    steps: int = 0
    ended: str = "answer"  # or "tool_call", "max_steps", "user" or "max_turns"
    seconds: list[Value] = field(default_factory=list)  # of each step, and of the tools
    tokens: list[Value] = field(default_factory=list)  # of each step
    costs: list[Value] = field(default_factory=list)

    def results(self) -> dict[str, Value]:
        return {
            "reply": self.replies[-1],
            "replies": self.replies,
            "transcript": self.messages,
            "steps": self.steps,
            "ended": self.ended,
            "latency": _total(self.seconds),
            "tokens": _total(self.tokens),
            "cost": _total(self.costs),
        }


def _total(amounts: list[Value]) -> Value:
    """Unknown if any part of it is."""
    unknown = [amount for amount in amounts if not isinstance(amount, int | float)]
    return unknown[0] if unknown else sum(amounts)


async def play(
    episode: Episode,
    turns: Sequence[Message | None],
    customer: Customer | None,
    answer: Callable[[Message | None], Awaitable[Unscored | None]],
) -> Unscored | None:
    """The written turns, then the simulated user's. A turn that is None is already among the messages.

    `answer` adds the target's side of a turn to the episode. Gives the failure that broke the episode off, if any.
    """
    while True:
        turn: Message | None
        if (number := len(episode.replies)) < len(turns):
            turn = turns[number]
        elif customer is None:
            return None
        elif number >= customer.max_turns:
            episode.ended = "max_turns"
            return None
        elif isinstance(said := await customer.next_message(episode.messages), Unscored):
            return said
        else:
            turn = {"role": "user", "content": said}
            if STOP in said:
                episode.messages.append(turn)
                episode.ended = "user"
                return (
                    None
                    if number
                    else Unscored(
                        "the simulated user ended the conversation before its first message", "simulated user"
                    )
                )
        episode.messages += [turn] if turn else []
        if (failure := await answer(turn)) or episode.ended == "max_steps":
            return failure
