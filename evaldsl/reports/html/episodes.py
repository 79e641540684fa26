"""An agent's episode as the page's script draws it."""

from evaldsl.analysis import wording
from evaldsl.records.rows import RowRecord
from evaldsl.reports.conversation import ToolUse, Turn, episode_in_words, turns_of
from evaldsl.reports.html.page import Data
from evaldsl.reports.indenting import indented
from evaldsl.reports.state import state_changes


def episode_of(record: RowRecord) -> Data:
    turns, changes = turns_of(record), state_changes(record)
    return {
        "summary": episode_in_words(record, turns),
        "turns": list(map(turn_data, turns)),
        "changes": changes and list(map(list, changes)),
    }


def turn_data(turn: Turn) -> Data:
    return {
        "role": "system" if turn.is_instruction else turn.role,
        "title": turn.title,
        "error": turn.error,
        "step": turn.step,
        "took": _took(turn.seconds),
        "parts": list(map(list, turn.texts())),
        "uses": list(map(_use, turn.uses)),
    }


def _use(use: ToolUse) -> Data:
    return {
        "name": use.call.name,
        "arguments": indented(use.call.arguments),
        "result": use.result and turn_data(use.result),
        "took": _took(use.seconds),
        "traceback": use.traceback,
    }


def _took(seconds: float | None) -> str | None:
    return None if seconds is None else f"{wording.number(seconds)} s"
