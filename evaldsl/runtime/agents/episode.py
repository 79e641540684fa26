"""One conversation with a target, from the user's first message to its end."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value
from evaldsl.records.target_output import Ending, Reported, TargetOutput, total_of
from evaldsl.runtime.agents.simulated_user import STOP, UserSimulator, split_stop


@dataclass
class Episode:
    messages: list[Message]  # in the form of `functions/conversations.py`
    replies: list[Value] = field(default_factory=list)  # the answer to each turn
    steps: int = 0
    ended: Ending = "answer"
    seconds: list[Value] = field(default_factory=list)  # of each step, and of the tools
    tokens: list[Value] = field(default_factory=list)  # of each step
    costs: list[Value] = field(default_factory=list)

    def add_step(self, seconds: Reported[float], tokens: Reported[int], cost: Reported[float]) -> None:
        self.steps += 1
        self.seconds.append(seconds)
        self.tokens.append(tokens)
        self.costs.append(cost)

    def output(self) -> TargetOutput:
        return TargetOutput(
            reply=self.replies[-1],
            replies=self.replies,
            transcript=self.messages,
            steps=self.steps,
            ended=self.ended,
            latency=total_of(self.seconds),
            tokens=total_of(self.tokens),
            cost=total_of(self.costs),
        )


async def play(
    episode: Episode,
    turns: Sequence[Message | None],
    user: UserSimulator | None,
    answer: Callable[[Message | None], Awaitable[Unscored | None]],
) -> Unscored | None:
    """Play the written turns, then the simulated user's. Return the failure that broke the episode off, if any.

    A turn that is None is already among the messages. `answer` adds the target's side of a turn to the episode.
    """
    for turn in turns:
        if turn:
            episode.messages.append(turn)
        failure = await answer(turn)
        if failure or episode.ended == "max_steps":
            return failure
    if user is None:
        return None

    while len(episode.replies) < user.max_turns:
        text = await user.next_message(episode.messages)
        if isinstance(text, Unscored):
            return text
        words, stops = split_stop(text)
        if words:
            turn = {"role": "user", "content": words}
            episode.messages.append(turn)
            failure = await answer(turn)
            if failure or episode.ended == "max_steps":
                return failure
        if stops:
            episode.messages.append({"role": "user", "content": STOP})
            episode.ended = "user"
            if not episode.replies:
                return Unscored("the simulated user ended the conversation before its first message", "simulated user")
            return None
    episode.ended = "max_turns"
    return None
