"""An agent's record without what would repeat its conversation. Other records are left as they are."""

import re
from contextlib import suppress
from dataclasses import replace

from evaldsl.core.errors import counted
from evaldsl.core.values import Value, plain_name
from evaldsl.data import structured
from evaldsl.functions.conversations import NoConversation, read_conversation
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import EPISODE_ROLES, ApplicationEvent, Event, ModelEvent, conversation_of, events_of
from evaldsl.reports.conversation import is_agents

_RECORDED = "recorded in "


def names_in(expressions: str) -> set[str]:
    return {plain_name(quoted or bare) for quoted, bare in re.findall(r'"([^"]*)"|(\w+)', expressions)}


def recorded_columns(result: EvalResult | None) -> set[str]:
    """The plain names of the columns that recorded targets read."""
    descriptions = (part.description for part in (result.targets.values() if result else ()))
    return names_in(" ".join(it.removeprefix(_RECORDED) for it in descriptions if it.startswith(_RECORDED)))


def without_copies(record: RowRecord, result: EvalResult | None) -> RowRecord:
    """Where a column, the output or a `let` holds a conversation that is drawn as turns, a note takes its place."""
    if (conversation := conversation_of(record)) is None:
        return record
    own, recorded = list(conversation), recorded_columns(result)

    def shortened(value: Value, is_recorded: bool = False) -> Value:
        parsed = structured(value) if isinstance(value, str) else value
        if isinstance(parsed, dict):
            inner = {name: shortened(item, is_recorded) for name, item in parsed.items()}
            return value if inner == parsed else inner
        with suppress(NoConversation):
            messages = read_conversation(parsed) if isinstance(parsed, list) else None
            if messages and (is_recorded or messages == own[: len(messages)]):
                return f"(a conversation of {counted(len(messages), 'message')})"
        return value

    shorter = record.copy()
    shorter["row"] = {name: shortened(value, plain_name(name) in recorded) for name, value in record["row"].items()}
    shorter["output"] = shortened(record["output"])
    shorter["lets"] = {name: shortened(value) for name, value in record.get("lets", {}).items()}
    shorter.pop("tool_calls", None)
    return shorter


def events_without_history(record: RowRecord) -> list[Event]:
    """Each call of an episode with only what it adds to the same speaker's call before it."""
    if not is_agents(record):
        return events_of(record)
    events, latest = list[Event](), dict[str, Event]()
    for event in events_of(record):
        is_of_a_speaker = event.role in EPISODE_ROLES and event.role != "tool"
        events.append(_addition(event, latest.get(event.role)) if is_of_a_speaker else event)
        latest[event.role] = event
    return events


def _addition(event: Event, earlier: Event | None) -> Event:
    if isinstance(event, ModelEvent) and isinstance(earlier, ModelEvent):
        if event.messages[: (known := len(earlier.messages))] == earlier.messages:
            note = {"role": "history", "content": f"(the {counted(known, 'message')} of the previous request)"}
            return replace(event, messages=[note, *event.messages[known:]])
    elif isinstance(event, ApplicationEvent) and isinstance(earlier, ApplicationEvent):
        arguments, result = _new_in(event.arguments, earlier.arguments), _new_in(event.result, earlier.result)
        return replace(event, arguments=arguments, result=result)
    return event


def _new_in(value: Value, earlier: Value) -> Value:
    """An application gets the messages so far at each turn, and may give them all back."""
    if isinstance(value, dict) and isinstance(earlier, dict):
        return {name: _new_in(item, earlier.get(name)) for name, item in value.items()}
    if isinstance(value, list) and isinstance(earlier, list) and 1 < len(earlier) < len(value):
        note = f"(the {len(earlier):,} items of the previous call)"
        return [note, *value[len(earlier) :]] if value[: len(earlier)] == earlier else value
    return value
