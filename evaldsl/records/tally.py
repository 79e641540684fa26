"""Gathers one target's row records into the columns that its metrics need. Nothing else of a row stays in memory."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from evaldsl.core.values import ROW_THRESHOLD, Unscored
from evaldsl.records.gaps import Gap
from evaldsl.records.rows import CheckRecord, Failure, RowRecord, ScoreRecord, TranscriptRecord, restored_value
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Health, Trouble
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.formula import Frame, field_column
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import counted_rows
from evaldsl.stats.states import count_rows, states_of

MOST_FIELDS = 100  # of one score, that get a figure each

_FAILED = Unscored("unscored")


class Tally:
    def __init__(self, metrics: Iterable[Metric], repeats: int, clustered: bool) -> None:
        names = dict.fromkeys(name for metric in metrics for name in (*metric.columns, *metric.by))
        self.frame = Frame([], [] if repeats > 1 else None, [] if clustered else None, {name: [] for name in names})
        self.rows = 0
        self.outputs = 0  # entries whose target did not fail
        self.cut_off: set[int] = set()  # the entries with a target's or a prompt's reply that was cut off
        self.gaps: dict[str, dict[int, Gap]] = defaultdict(dict)  # by column and entry, all but the failures
        self.tool_calls: Counter[str] = Counter()  # by tool, of those that this run carried out
        self.tool_errors: Counter[str] = Counter()
        self.shared_rows = 0  # those that got another row's reply; known once it is finished
        self.calls = 0  # made or cached
        self.costs, self.latencies = array("d"), array("d")  # of the outputs that have one
        self.health: dict[str, Health] = defaultdict(Health)
        self.missed: Counter[str] = Counter()
        self.misses: dict[str, dict[int, str]] = {}  # by column and entry, the extraction that found nothing
        self.too_many_fields: set[str] = set()  # the scores with more than MOST_FIELDS
        self._columns = dict(self.frame.columns)  # without those of fields
        self._fields: dict[str, dict[str, list[Any]]] = {}  # by score and field
        self._reply_ids = array("Q")  # for each entry, or 0
        self._texts: dict[str, str] = {}
        self._last_troubled: dict[tuple[str, str], str] = {}

    def add(self, record: RowRecord) -> None:
        frame, scores = self.frame, record["scores"]
        parts: dict[str, Mapping[str, Any]] = {}  # by score, the result of each field or check
        entry = len(frame.keys)
        frame.keys.append(record["key"])
        self._reply_ids.append(int(record["reply_id"], 16) if "reply_id" in record else 0)
        self.rows += record["repeat"] == 1
        self.outputs += "failure" not in record
        if frame.repeats is not None:
            frame.repeats.append(record["repeat"])
        if frame.clusters is not None:
            frame.clusters.append(self._shared(record.get("cluster", record["key"])))
        for name, column in self._columns.items():
            if score := scores.get(name):
                if "fields" in score or "checks" in score:
                    parts[name] = score.get("fields") or _by_check(score["checks"])
                    self._add_field_columns(name, parts[name], "fields" in score)
                column.append(_FAILED if score["status"] == "unscored" else score["value"])
                if len(score) > 2:
                    self._examine(name, score, record["key"])
                    if "gap" in score:
                        self.gaps[name][entry] = Gap(score["gap"])
                continue
            cell = restored_value(record.get("measures", {}).get(name))
            if isinstance(cell, Unscored):
                failure = record.get("failure") or Failure(cause="error", reason=cell.reason)
                self._trouble(name, failure["cause"], cell.reason, record["key"], failure.get("detail"))
            column.append(
                self._shared(cell) if isinstance(cell, str) else _FAILED if isinstance(cell, Unscored) else cell
            )
        for name, columns in self._fields.items():
            failed = name not in parts and frame.columns[name][-1] is _FAILED
            for field, column in columns.items():
                column.append(_FAILED if failed else parts.get(name, {}).get(field))
        if "misses" in record:
            for name in record["misses"].keys() & self._columns:
                self.misses.setdefault(name, {})[entry] = self._shared(record["misses"][name])
        for name, gap in record.get("gaps", {}).items():
            self.gaps[name][entry] = Gap(gap)
        if "cost" in record:
            self.costs.append(record["cost"])
        if "latency" in record:
            self.latencies.append(record["latency"])
        if "transcript" in record:
            self._add_transcript(record["transcript"], entry)
        if "missed" in record and "failure" not in record:
            self.missed.update(record["missed"])
        for name in record.get("fallbacks", ()):
            self.health[name].fallbacks += 1

    @property
    def cost(self) -> float | None:
        """Of one output, if that of every output is known."""
        return math.fsum(self.costs) / len(self.costs) if len(self.costs) >= max(self.outputs, 1) else None

    def counts(self, metric: Metric) -> tuple[int, int]:
        """The rows that a metric's figure counts as scored and as unscored."""
        return count_rows(self.frame, [states_of(part, self.frame) for part in parts_of(metric.formula).values()])[:2]

    def scored_keys(self, metric: Metric) -> set[str]:
        """The rows that a metric's figure counts as scored."""
        return counted_rows(metric.formula, self.frame)[0]

    def unsliced(self, metric: Metric) -> int:
        """The rows on which a metric's `by` failed."""
        columns = (self.frame.columns[name] for name in metric.by if name in self.health)
        return len({key for it in columns for key, cell in zip(self.frame.keys, it, strict=True) if cell is _FAILED})

    def shares_replies(self) -> bool:
        reply_ids = [reply_id for reply_id in self._reply_ids if reply_id]
        return len(set(reply_ids)) < len(reply_ids)

    def finish(self) -> None:
        """Comes after the last record, and before any figure is computed."""
        if self.shares_replies():
            self._cluster_shared_replies()
        self._gather_repeats()

    def _cluster_shared_replies(self) -> None:
        """Rows that got one reply are one observation of the target, so their clusters become one."""
        units = self.frame.clusters or self.frame.keys
        merged_into: dict[str, str] = {}

        def root_of(unit: str) -> str:
            while unit in merged_into:
                unit = merged_into[unit]
            return unit

        first_entries: dict[int, int] = {}
        shared_keys = set()
        for entry, reply_id in enumerate(self._reply_ids):
            first = first_entries.setdefault(reply_id, entry)
            if reply_id and first != entry:
                shared_keys.add(self.frame.keys[entry])
                if root_of(units[entry]) != root_of(units[first]):
                    merged_into[root_of(units[entry])] = root_of(units[first])
        self.shared_rows = len(shared_keys)
        self.frame.clusters = list(map(root_of, units))

    def _add_transcript(self, transcript: TranscriptRecord, entry: int) -> None:
        self.calls += len(transcript["events"])
        for event in transcript["events"]:
            if "truncated" in event and event["role"] in ("target", "prompt"):
                self.cut_off.add(entry)
        tools_run = {event["tool"] for event in transcript["events"] if "tool" in event}
        if not tools_run:
            return
        for position in transcript.get("conversation", ()):
            message = transcript["messages"][position]
            if message.get("role") == "tool" and message.get("name") in tools_run:
                self.tool_calls[message["name"]] += 1
                self.tool_errors[message["name"]] += bool(message.get("error"))

    def _gather_repeats(self) -> None:
        """A row file may have been sorted since it was written, and a frame keeps a row's repeats together."""
        if (frame := self.frame).repeats is None:
            return
        first = {key: index for index, key in reversed(list(enumerate(frame.keys)))}
        order = sorted(range(len(frame.keys)), key=lambda index: first[frame.keys[index]])
        columns: list[list[Any] | None] = [frame.keys, frame.repeats, frame.clusters, *frame.columns.values()]
        for column in filter(None, columns):
            column[:] = [column[index] for index in order]
        for name, misses in self.misses.items():
            self.misses[name] = {entry: misses[index] for entry, index in enumerate(order) if index in misses}
        for name, gaps in self.gaps.items():
            self.gaps[name] = {entry: gaps[index] for entry, index in enumerate(order) if index in gaps}
        self.cut_off = {entry for entry, index in enumerate(order) if index in self.cut_off}

    def _add_field_columns(self, score: str, fields: Iterable[str], of_every_row: bool) -> None:
        """A field that first comes now was skipped on the earlier rows, or unscored with them.

        A row names its checks even when it is unscored, so a check that first comes now was on none of them.
        """
        columns = self._fields.setdefault(score, {})
        for field in (it for it in fields if it not in columns):
            if len(columns) == MOST_FIELDS:
                self.too_many_fields.add(score)
                return
            earlier = [_FAILED if of_every_row and cell is _FAILED else None for cell in self._columns[score]]
            columns[field] = self.frame.columns[field_column(score, field)] = earlier

    def _shared(self, text: str) -> str:
        """One copy of a slice's name, however many rows have it."""
        return self._texts.setdefault(text, text) if len(self._texts) < 100_000 else text

    def _trouble(self, name: str, cause: str, reason: str, key: str, detail: str | None = None) -> None:
        troubles = self.health[name].unscored
        if known := next((trouble for trouble in troubles if trouble.cause == cause), None):
            known.count += 1
            known.rows += self._last_troubled[name, cause] != key
        else:
            troubles.append(Trouble(cause=cause, count=1, reason=reason, key=key, detail=detail))
        self._last_troubled[name, cause] = key

    def _examine(self, name: str, score: ScoreRecord, key: str) -> None:
        if score["status"] == "unscored":
            self._trouble(name, score.get("cause", "error"), score.get("reason", ""), key, score.get("detail"))
        elif score["status"] == "skipped" and "label" in score:
            self.health[name].abstained += 1
        if "fallbacks" in score:
            self.health[name].fallbacks += 1
        if "samples" not in score:
            return
        health = self.health[name]
        read = [sample for sample in score["samples"] if "reason" not in sample]
        orders = [[it for it in read if it.get("swapped", False) is swapped] for swapped in (False, True)]
        if any(len(order) > 1 for order in orders):
            health.sampled += 1
            health.disagreed += any(len({it["label"] or it["value"] for it in order}) > 1 for order in orders)
        if "flipped" in score:
            health.swapped += 1
            health.flipped += score["flipped"]
            # The top of a pairwise scale says that the first is better, and the second order is already mirrored.
            first, second = (sum(it["value"] or 0 for it in order) / max(1, len(order)) for order in orders)
            health.favoured_first += score["flipped"] and first > second


def _by_check(checks: Iterable[CheckRecord]) -> dict[str, bool | Unscored]:
    """For each `metric` name, or else each type, whether all of a row's checks of that name passed."""
    passes: dict[str, list[bool | None]] = defaultdict(list)
    for check in (it for it in checks if it["type"] != ROW_THRESHOLD):
        passes[check.get("metric") or check["type"]].append(check["passed"])
    return {name: False if False in own else _FAILED if None in own else True for name, own in passes.items()}


def empty_tally(result: EvalResult, metrics: Iterable[Metric] | None = None) -> Tally:
    """For one target of this eval, with the columns of its own metrics unless others are given."""
    return Tally(result.definitions.values() if metrics is None else metrics, result.repeats, result.clustered)


def tallies_of(run: Run) -> dict[str, dict[str, Tally]]:
    """A stored run's tallies, by eval and target."""
    evals = run.summary.evals
    tallies = {name: {target: empty_tally(result) for target in result.targets} for name, result in evals.items()}
    for record in run.rows():
        if tally := tallies.get(record["eval"], {}).get(record["target"]):
            tally.add(record)
    for name, result in evals.items():
        for target, tally in tallies[name].items():
            tally.frame.stopping = result.stopping_of(target)
            tally.finish()
    return tallies
