"""One conversation from the calls of a trace, each of which repeats the messages that came before it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from evaldsl.core.messages import Message
from evaldsl.core.values import Value, to_text
from evaldsl.data.convert import structured
from evaldsl.data.traces.messages import tool_call
from evaldsl.data.traces.operations import ModelCall, ToolRun


@dataclass(slots=True, eq=False)
class _ToolCall:
    id: str | None
    name: str
    arguments: Value  # parsed
    result: Message | None = None  # as a model was given it
    run: ToolRun | None = None


@dataclass(slots=True, eq=False)
class _Turn:
    message: Message
    is_reply: bool  # whether this trace made it, and did not only send it as history
    calls: list[_ToolCall] = field(default_factory=list)


class TraceConversation:
    """A message is added when it is first seen. The result of a tool stands right after its call."""

    def __init__(self, calls: Sequence[ModelCall], runs: Sequence[ToolRun]) -> None:
        self._turns: list[_Turn] = []
        self._index: defaultdict[Hashable, list[_Turn]] = defaultdict(list)
        self._awaiting_run: list[_ToolCall] = []
        self.ends_apart = False  # whether the last reply answers none of the messages of the calls before it
        operations: list[ModelCall | ToolRun] = [*calls, *runs]
        for operation in sorted(operations, key=lambda it: it.span.start):
            if isinstance(operation, ToolRun):
                self._add_run(operation)
                continue
            had_reply = any(turn.is_reply for turn in reversed(self._turns))
            continues = self._add_sent(operation.sent)
            if operation.reply:
                self.ends_apart = had_reply and not continues
            for message in operation.reply:
                if message["role"] == "tool":  # of a tool that the provider runs
                    self._add_result(message, None)
                else:
                    self._awaiting_run += self._add(message, is_reply=True).calls

    def messages(self) -> list[Message]:
        """A reply that an earlier trace made has `earlier: true`."""
        return [message for turn in self._turns for message in _written(turn)]

    def _add(self, message: Message, is_reply: bool) -> _Turn:
        turn = _Turn(message, is_reply, _calls_in(message))
        self._turns.append(turn)
        for key in _keys(message, turn.calls):
            self._index[key].append(turn)
        return turn

    def _add_sent(self, messages: list[Message]) -> bool:
        """Whether they go on from what is known. A known turn stands for only one of them, so repeats are kept."""
        matched: set[_Turn] = set()
        turn, continues = None, False
        for message in messages:
            if message["role"] == "tool":
                continues |= self._add_result(message, turn) and not (turn and turn.calls)
                continue
            keys = _keys(message, _calls_in(message))
            turn = next((known for key in keys for known in self._index.get(key, ()) if known not in matched), None)
            continues |= turn is not None and message["role"] in ("user", "assistant")
            matched.add(turn := turn or self._add(message, is_reply=False))
        return continues

    def _add_result(self, result: Message, asking: _Turn | None) -> bool:
        """Whether its call was found. A provider that keeps the history is sent a result without its call."""
        wanted = result["tool_call_id"]
        for turn in [asking] if asking and asking.calls else reversed(self._turns):
            fitting = [call for call in turn.calls if wanted in (call.id, None) or call.id is None]
            if unanswered := next((call for call in fitting if call.result is None), None):
                unanswered.result = result
            if fitting:
                return True
        return False

    def _add_run(self, run: ToolRun) -> None:
        """A tool that the application's own code chose to run is a call too."""
        arguments = structured(to_text(run.arguments) or "{}")
        candidates = [call for call in self._awaiting_run if call.name == run.name or (call.id or "") == run.call_id]
        # A call whose result has been sent was run before now, by a tool that has no span.
        call = max(
            (call for call in candidates if call.result is None),
            key=lambda call: (call.id == run.call_id, call.arguments == arguments),
            default=None,
        )
        if call:
            self._awaiting_run.remove(call)
        else:
            calls = [tool_call(run.call_id, run.name, run.arguments)]
            (call,) = self._add({"role": "assistant", "content": None, "tool_calls": calls}, is_reply=True).calls
        call.run = run


def _calls_in(message: Message) -> list[_ToolCall]:
    return [
        _ToolCall(call["id"], call["function"]["name"], structured(call["function"]["arguments"] or "{}"))
        for call in message.get("tool_calls", ())
    ]


def _keys(message: Message, calls: list[_ToolCall]) -> list[Hashable]:
    """From the closest match to the loosest. Frameworks drop the ids of calls, or respell their arguments."""
    if not calls:
        return [(message["role"], "".join(message["content"].split()))]
    ids = tuple((call.name, call.id) for call in calls)
    arguments = tuple((call.name, repr(call.arguments)) for call in calls)
    return [(ids, arguments), ("arguments", arguments), *([("ids", ids)] if all(call.id for call in calls) else [])]


def _written(turn: _Turn) -> Iterator[Message]:
    is_earlier = turn.message["role"] == "assistant" and not turn.is_reply
    yield turn.message | ({"earlier": True} if is_earlier else {})
    for call in turn.calls:
        error = call.run and call.run.span.error
        ran = call.run and (error if call.run.result is None else to_text(call.run.result))
        if (content := call.result["content"] if call.result else ran) is not None:
            failed = error or (call.result and call.result["error"])
            yield {"role": "tool", "tool_call_id": call.id, "content": content} | ({"error": True} if failed else {})
