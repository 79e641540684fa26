"""An agent's conversation as turns, with each tool call beside its result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evaldsl.analysis import wording
from evaldsl.core.content import Attachment
from evaldsl.core.errors import counted
from evaldsl.core.messages import Message, OtherPart, Part, Text, Thinking, ToolCall, parts_of, role_of
from evaldsl.functions.conversations import call_message, tool_calls_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import ApplicationEvent, Event, ModelEvent, conversation_of, events_of
from evaldsl.reports.model.indenting import indented

_ENDINGS = {
    "answer": "ended with an answer",
    "tool_call": "ended with a call of an offered tool",
    "max_steps": "ran out of steps",
    "user": "ended by the user",
    "max_turns": "ran out of turns",
}
_FOR_PAIRING = ("tool_call_id", "error")  # a message's fields that are not its content


@dataclass
class ShownToolCall:
    call: ToolCall
    result: "Turn | None" = None
    took: str | None = None
    traceback: str | None = None  # which the model did not see


@dataclass
class Turn:
    role: str
    parts: list[Part]  # all but the tool calls
    name: str | None = None
    error: bool = False
    uses: list[ShownToolCall] = field(default_factory=list)
    step: int | None = None  # the replies in a given history have none
    took: str | None = None

    @property
    def title(self) -> str:
        return f"{self.role} {self.name}" if self.name else self.role

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    def texts(self) -> Iterator[tuple[Literal["text", "thinking", "data"], str]]:
        """Give each part's kind and text."""
        for part in self.parts:
            match part:
                case Text() if part.text and self.role == "tool":
                    yield "data", indented(part.text)
                case Text() if part.text:
                    yield "text", part.text
                case Thinking():
                    yield "thinking", part.text
                case Attachment():
                    yield "text", f"[{part.description}]"
                case OtherPart():
                    yield "data", indented(part.value)


def is_agents(record: RowRecord) -> bool:
    return "conversation" in record.get("transcript", ())


def seconds_in_words(seconds: float | None) -> str | None:
    return None if seconds is None else f"{wording.number(seconds)} s"


def turns_in(messages: Sequence[Message]) -> list[Turn]:
    """Make a turn of each message. A tool's result joins its call, and stays a turn only if it answers none."""
    turns = list(map(_turn, messages))
    results = _pair_results(messages, turns)
    return [turn for place, turn in enumerate(turns) if place not in results]


def turns_of(record: RowRecord) -> list[Turn]:
    """Return an episode's turns, with their steps, times and thinking."""
    turns = turns_in(conversation_of(record) or [])
    replies = [turn for turn in turns if turn.role == "assistant"]
    steps = _steps(events_of(record))
    given = 0  # the replies that were in the history that the episode began with
    if "steps" in record:
        given = max(0, len(replies) - record["steps"])
    elif steps:
        first_request, _ = steps[0]
        given = sum(role_of(message) == "assistant" for message in first_request.messages)
    for number, turn in enumerate(replies[given:], 1):
        turn.step = number
    for turn, (request, tools) in zip(replies[given:], steps, strict=False):
        _add_events(turn, request, tools)
    return turns


def episode_in_words(record: RowRecord, turns: Sequence[Turn]) -> str:
    """Sum up an episode, as in "4 steps, 1 tool error, ran out of steps; called look_up (3), refund".

    The part that may be cut is last.
    """
    steps = [turn for turn in turns if turn.step]
    uses = [use for turn in steps for use in turn.uses]
    facts = [counted(len(steps), "step")]
    if errors := sum(1 for use in uses if use.result and use.result.error):
        facts.append(counted(errors, "tool error"))
    if ended := record.get("ended"):
        facts.append(_ENDINGS.get(ended, ended))
    elif "failure" in record:
        facts.append("did not finish")
    tools = []
    for name, count in Counter(use.call.name for use in uses).items():
        tools.append(name if count == 1 else f"{name} ({count:,})")
    return f"{', '.join(facts)}; called {', '.join(tools) or 'no tool'}"


def _turn(message: Message) -> Turn:
    fields = {name: value for name, value in message.items() if name not in _FOR_PAIRING}
    name = fields.pop("name", None)
    turn = Turn(role_of(message), [], error=bool(message.get("error")))
    if name:
        turn.name = str(name)
    for part in parts_of(fields):
        if isinstance(part, ToolCall):
            turn.uses.append(ShownToolCall(part))
        else:
            turn.parts.append(part)
    return turn


def _pair_results(messages: Sequence[Message], turns: Sequence[Turn]) -> set[int]:
    """Give each call the result that the scores saw, and return the positions of those results."""
    outline = [
        {
            "role": turn.role,
            "content": str(place),  # so that a call's `result` is the position of its message
            "tool_call_id": message.get("tool_call_id"),
            "tool_calls": [call_message(use.call.id, use.call.name, None) for use in turn.uses],
        }
        for place, (message, turn) in enumerate(zip(messages, turns, strict=True))
    ]
    uses = [use for turn in turns for use in turn.uses]
    results = set()
    for use, call in zip(uses, tool_calls_of(outline), strict=True):
        if "result" in call:
            place = int(call["result"])
            results.add(place)
            use.result = turns[place]
    return results


def _steps(events: Sequence[Event]) -> list[tuple[ModelEvent, list[ApplicationEvent]]]:
    """List each request of the target, with the tools that were run for its reply."""
    steps: list[tuple[ModelEvent, list[ApplicationEvent]]] = []
    for event in events:
        if isinstance(event, ModelEvent) and event.role == "target":
            steps.append((event, []))
        elif isinstance(event, ApplicationEvent) and event.role == "tool" and steps:
            steps[-1][1].append(event)
    return steps


def _add_events(turn: Turn, request: ModelEvent, tools: Sequence[ApplicationEvent]) -> None:
    turn.took = seconds_in_words(request.seconds)
    if request.reply:
        thinking = [part for part in parts_of(request.reply) if isinstance(part, Thinking)]
        turn.parts = [*thinking, *turn.parts]
    for use, event in _paired_with_events(turn.uses, tools):
        use.took = seconds_in_words(event.seconds)
        if use.result and use.result.error and isinstance(event.result, str) and event.result.startswith("Traceback"):
            use.traceback = event.result


def _paired_with_events(
    uses: Sequence[ShownToolCall], events: Sequence[ApplicationEvent]
) -> Iterator[tuple[ShownToolCall, ApplicationEvent]]:
    """Pair a step's calls with their events. A mock has none, nor has an unknown tool or a malformed call."""
    if len(events) == len(uses):  # which also pairs the events that do not name their tool
        yield from zip(uses, events, strict=True)
        return
    remaining = list(events)
    for use in uses:
        if remaining and remaining[0].tool == use.call.name and _has_object_arguments(use.call):
            yield use, remaining.pop(0)


def _has_object_arguments(call: ToolCall) -> bool:
    (parsed,) = tool_calls_of([{"role": "assistant", "tool_calls": [call_message(call.id, call.name, call.arguments)]}])
    return isinstance(parsed["arguments"], dict)
