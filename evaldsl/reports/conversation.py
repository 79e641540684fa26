"""An agent's conversation as turns, with each tool call beside its result, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from evaldsl.core.content import Attachment
from evaldsl.core.errors import counted
from evaldsl.core.messages import Message, OtherPart, Part, Text, Thinking, ToolCall, parts_of, role_of
from evaldsl.functions.conversations import call_message, tool_calls_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import ApplicationEvent, Event, ModelEvent, conversation_of, events_of
from evaldsl.reports.indenting import indented

_ENDINGS = {
    "answer": "ended with an answer",
    "tool_call": "ended with a call of an offered tool",
    "max_steps": "ran out of steps",
    "user": "ended by the user",
    "max_turns": "ran out of turns",
}
_FOR_PAIRING = ("tool_call_id", "error")  # a message's fields that are not its content


@dataclass
class ToolUse:
    call: ToolCall
    result: "Turn | None" = None
    seconds: float | None = None
    traceback: str | None = None  # which the model did not see


@dataclass
class Turn:
    role: str
    parts: list[Part]  # all but the tool calls
    name: str | None = None
    error: bool = False
    uses: list[ToolUse] = field(default_factory=list)
    step: int | None = None  # the replies in a given history have none
    seconds: float | None = None

    @property
    def title(self) -> str:
        return f"{self.role} {self.name}" if self.name else self.role

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each part's kind and text. The kind is "text", "thinking" or "data"."""
        for part in self.parts:
            match part:
                case Text() if part.text:
                    yield ("data", indented(part.text)) if self.role == "tool" else ("text", part.text)
                case Thinking():
                    yield "thinking", part.text
                case Attachment():
                    yield "text", f"[{part.description}]"
                case OtherPart():
                    yield "data", indented(part.value)


def is_agents(record: RowRecord) -> bool:
    return "conversation" in record.get("transcript", ())


def turns_in(messages: Sequence[Message]) -> list[Turn]:
    """A result that answers no call stays a turn of its own."""
    turns = list(map(_turn, messages))
    answers = _pair(messages, turns)
    return [turn for at, turn in enumerate(turns) if at not in answers]


def turns_of(record: RowRecord) -> list[Turn]:
    """With their steps, times and thinking."""
    turns = turns_in(conversation_of(record) or [])
    replies, steps = [turn for turn in turns if turn.role == "assistant"], _steps(events_of(record))
    if "steps" in record:
        given = max(0, len(replies) - record["steps"])
    else:
        given = sum(role_of(message) == "assistant" for message in steps[0][0].messages) if steps else 0
    for number, turn in enumerate(replies[given:], 1):
        turn.step = number
    for turn, (request, tools) in zip(replies[given:], steps, strict=False):
        _add_events(turn, request, tools)
    return turns


def episode_in_words(record: RowRecord, turns: Sequence[Turn]) -> str:
    """As in "4 steps, 1 tool error, ran out of steps; called look_up (3), refund". The part that may be cut is last."""
    steps = [turn for turn in turns if turn.step]
    uses = [use for turn in steps for use in turn.uses]
    facts = [counted(len(steps), "step")]
    if errors := sum(bool(use.result and use.result.error) for use in uses):
        facts.append(counted(errors, "tool error"))
    if ended := record.get("ended"):
        facts.append(_ENDINGS.get(ended, ended))
    elif "failure" in record:
        facts.append("did not finish")
    names = [name if n == 1 else f"{name} ({n:,})" for name, n in Counter(use.call.name for use in uses).items()]
    return f"{', '.join(facts)}; called {', '.join(names) or 'no tool'}"


def _turn(message: Message) -> Turn:
    fields = {name: value for name, value in message.items() if name not in _FOR_PAIRING}
    name = fields.pop("name", None)
    parts = parts_of(fields)
    uses = [ToolUse(part) for part in parts if isinstance(part, ToolCall)]
    others: list[Part] = [part for part in parts if not isinstance(part, ToolCall)]
    return Turn(role_of(message), others, name and str(name), bool(message.get("error")), uses)


def _pair(messages: Sequence[Message], turns: Sequence[Turn]) -> set[int]:
    """Gives each call the result that the scores saw, and returns the positions of those results."""
    outline = [
        {
            "role": turn.role,
            "content": str(at),  # so that a call's `result` is the position of its message
            "tool_call_id": message.get("tool_call_id"),
            "tool_calls": [call_message(use.call.id, use.call.name, None) for use in turn.uses],
        }
        for at, (message, turn) in enumerate(zip(messages, turns, strict=True))
    ]
    answers = set()
    for use, call in zip((use for turn in turns for use in turn.uses), tool_calls_of(outline), strict=True):
        if "result" in call:
            answers.add(at := int(call["result"]))
            use.result = turns[at]
    return answers


def _steps(events: Sequence[Event]) -> list[tuple[ModelEvent, list[ApplicationEvent]]]:
    """Each request of the target, with the tools that were run for its reply."""
    steps: list[tuple[ModelEvent, list[ApplicationEvent]]] = []
    for event in events:
        if isinstance(event, ModelEvent) and event.role == "target":
            steps.append((event, []))
        elif isinstance(event, ApplicationEvent) and event.role == "tool" and steps:
            steps[-1][1].append(event)
    return steps


def _add_events(turn: Turn, request: ModelEvent, tools: Sequence[ApplicationEvent]) -> None:
    turn.seconds = request.seconds
    turn.parts[:0] = [part for part in parts_of(request.reply) if isinstance(part, Thinking)] if request.reply else []
    # A mocked or unknown tool has no event, and an event does not name its call. So they pair only if none is missing.
    for use, event in zip(turn.uses, tools, strict=True) if len(tools) == len(turn.uses) else ():
        use.seconds = event.seconds
        if use.result and use.result.error and isinstance(event.result, str) and event.result.startswith("Traceback"):
            use.traceback = event.result
