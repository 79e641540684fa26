"""`show --out --keep`: values that a run computed, as further columns of its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.core.values import Value, is_blank, plain_name, to_text
from evaldsl.records.rows import RowRecord, lets_and_failures
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import EPISODE_ROLES, ModelEvent, events_of

WRITTEN_BY = "written_by"


@dataclass(frozen=True)
class Lack:
    """Why a row has nothing to keep."""

    name: str
    reason: Literal["failed", "was cut off", "has no value"]


class KeptValues:
    """The lets, scores or output that `--keep NAME` and `--keep COLUMN=NAME` ask for."""

    def __init__(self, options: Sequence[str]) -> None:
        self.names: dict[str, str] = {}  # by column
        for option in options:
            column, _, name = option.partition("=")
            column = column.strip()
            if not column or plain_name(column) in map(plain_name, [*self.names, WRITTEN_BY]):
                hint = "give each value a column of its own, as in `--keep answer=output`"
                raise EvaldslError(f"`--keep {option}` does not name a new column", hint)
            self.names[column] = name.strip() or column

    def check(self, records: Iterable[RowRecord]) -> None:
        """Refuse records that do not give one value of each name for a row."""
        sides: dict[str, tuple[str, str]] = {}
        for record in records:
            self._check_names(record)
            side = record["eval"], record["target"]
            first = sides.setdefault(record["key"], side)
            if first[0] != side[0]:
                message = f"the evals {listing([first[0], side[0]])} both have these rows"
                raise EvaldslError(message, "choose one with `--eval NAME`")
            if first != side:
                message = f"the targets {listing([first[1], side[1]])} each have their own values"
                raise EvaldslError(message, "choose one with `--target NAME`")

    def _check_names(self, record: RowRecord) -> None:
        known = [*record.get("lets", ()), *record["scores"], "output"]
        taken = set(map(plain_name, record["row"]))
        for column, name in self.names.items():
            if name not in known:
                message = f"the eval `{record['eval']}` has no `let` or score `{name}`"
                raise EvaldslError(message, suggest(name, known, "names that can be kept"))
            if plain_name(column) in taken:
                hint = f"give the new column another name, as in `--keep new_{column}={name}`"
                raise EvaldslError(f"the dataset already has a column `{column}`", hint)

    def cells(self, record: RowRecord, result: EvalResult | None) -> dict[str, Value] | Lack:
        """The new cells of a row. If models wrote any of them, one more cell names those models."""
        cells: dict[str, Value] = {}
        writers: list[str] = []
        all_calls = [event for event in events_of(record) if isinstance(event, ModelEvent)]
        for column, name in self.names.items():
            value, has_failed = _value_of(record, name)
            calls = _calls_behind(all_calls, _sources_of(record, name, result))
            writing = [call for call in calls if call.role != "judge"]
            if any(call.truncated for call in writing):
                return Lack(name, "was cut off")
            if has_failed:
                return Lack(name, "failed")
            if is_blank(value):
                return Lack(name, "has no value")
            cells[column] = value
            writers += [call.model for call in writing or calls]
        if writers:
            earlier = to_text(record["row"].get(WRITTEN_BY)).split(", ")
            cells[WRITTEN_BY] = ", ".join(dict.fromkeys(filter(None, [*earlier, *writers])))
        return cells


def _value_of(record: RowRecord, name: str) -> tuple[Value, bool]:
    """A value, and whether it failed. A judge's verdict is its label."""
    lets, failures = lets_and_failures(record)
    if name in lets:
        return lets[name], name in failures
    if score := record["scores"].get(name):
        return score.get("label") or score["value"], score["status"] == "unscored"
    return record["output"], "failure" in record or record.get("refused", False)


def _calls_behind(calls: list[ModelEvent], sources: Sequence[str] | None) -> list[ModelEvent]:
    """The calls of models that a value rests on. Where the run does not say which those are, all of the row's."""
    if sources is None:
        return calls
    return [call for call in calls if ("output" if call.role in EPISODE_ROLES else call.step) in sources]


def _sources_of(record: RowRecord, name: str, result: EvalResult | None) -> Sequence[str] | None:
    if name not in record["scores"] and name not in record.get("lets", ()):
        return ["output"]
    if result is None:
        return None
    if name in record["scores"]:
        return result.definitions[name].steps
    return result.lets.get(name)
