"""Gathers one target's row records into the columns that its metrics need. Nothing else of a row stays in memory."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from evaldsl.analysis.cascades import count_cascade_call
from evaldsl.analysis.shapes import Shape, fields_read_by, shapes_of
from evaldsl.core.values import ROW_THRESHOLD, Unscored
from evaldsl.records.gaps import Gap
from evaldsl.records.rows import (
    CheckRecord,
    Failure,
    RowRecord,
    SampleRecord,
    ScoreRecord,
    TranscriptRecord,
    restored_value,
)
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Health, Trouble
from evaldsl.stats.formula import Cell, Frame, field_column
from evaldsl.stats.frames import entries_by_key
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import counted_rows
from evaldsl.stats.selection import partly_skipped, states_of_parts
from evaldsl.stats.states import count_rows

MOST_FIELDS = 100  # of one score, that get a figure each

_MOST_SHARED = 100_000  # texts
_FAILED = Unscored("unscored")


class Tally:
    def __init__(self, metrics: Iterable[Metric], repeats: int, clustered: bool) -> None:
        self.frame = Frame()
        if repeats > 1:
            self.frame.repeats = []
        if clustered:
            self.frame.clusters = []
        self.shapes: dict[str, list[Shape]] = {}  # for each entry, by each field of the output that a metric reads
        for metric in metrics:
            self.shapes |= {name: [] for name in fields_read_by(metric)}
            for name in (*metric.columns, *metric.by):
                self.frame.columns[name] = []
        self.rows = 0
        self.has_edited_rows = False  # whether any output was also scored by the row of an earlier run
        self.outputs = 0  # entries whose target did not fail
        self.cut_off: set[int] = set()  # the entries with a target's or a prompt's reply that was cut off
        self.gaps: dict[str, dict[int, Gap]] = defaultdict(dict)  # by column and entry, all but the failures
        self.tool_calls: Counter[str] = Counter()  # by tool, of those that this run carried out
        self.tool_errors: Counter[str] = Counter()
        self.shared_rows = 0  # those that got another row's reply; known once it is finished
        self.calls = 0  # made or cached
        self.costs = array("d")  # of the outputs that have one, like the next
        self.latencies = array("d")
        self.health: dict[str, Health] = defaultdict(Health)
        self.missed: Counter[str] = Counter()
        self.misses: dict[str, dict[int, str]] = {}  # by column and entry, the extraction that found nothing
        self.too_many_fields: set[str] = set()  # the scores with more than MOST_FIELDS
        # By score and tag, the entries that met a negative item of a tag that has no value on their row.
        self.uncounted_penalties: Counter[tuple[str, str]] = Counter()
        self._columns = dict(self.frame.columns)  # without those of fields
        self._fields: dict[str, dict[str, list[Any]]] = {}  # by score and field
        self._failed_with_fields: dict[str, set[int]] = defaultdict(set)  # by score, unscored entries that name theirs
        self._reply_ids = array("Q")  # for each entry, or 0
        self._texts: dict[str, str] = {}
        self._troubles: dict[tuple[str, str, bool], tuple[Trouble, str]] = {}  # each with its latest row

    def add(self, record: RowRecord) -> None:
        frame = self.frame
        entry = len(frame.keys)
        frame.keys.append(record["key"])
        self._reply_ids.append(int(record["reply_id"], 16) if "reply_id" in record else 0)
        if record["repeat"] == 1:
            self.rows += 1
        if "failure" not in record:
            self.outputs += 1
            if "missed" in record:
                self.missed.update(record["missed"])
        if frame.repeats is not None:
            frame.repeats.append(record["repeat"])
        if frame.clusters is not None:
            frame.clusters.append(self._shared(record.get("cluster", record["key"])))
        self._add_cells(record, entry)
        if self.shapes:
            for name, shape in shapes_of(record, self.shapes).items():
                self.shapes[name].append(shape)
        if "misses" in record:
            for name in record["misses"].keys() & self._columns:
                self.misses.setdefault(name, {})[entry] = self._shared(record["misses"][name])
        for name, gap in record.get("gaps", {}).items():
            self.gaps[name][entry] = Gap(gap)
        if "unedited" in record:
            self.has_edited_rows = True
        if "cost" in record:
            self.costs.append(record["cost"])
        if "latency" in record:
            self.latencies.append(record["latency"])
        if "transcript" in record:
            self._add_transcript(record["transcript"], entry)
        for name in record.get("fallbacks", ()):
            self.health[name].fallbacks += 1

    @property
    def cost(self) -> float | None:
        """The mean cost of an output, if that of every output is known."""
        if len(self.costs) < max(self.outputs, 1):
            return None
        return math.fsum(self.costs) / len(self.costs)

    def counts(self, metric: Metric) -> tuple[int, int]:
        """The rows that a metric's figure counts as scored and as unscored."""
        scored, unscored, _ = count_rows(self.frame, states_of_parts(metric.formula, self.frame))
        return scored, unscored

    def scored_keys(self, metric: Metric) -> set[str]:
        """The rows that a metric's figure counts as scored."""
        scored, _, _ = counted_rows(metric.formula, self.frame)
        return scored

    def partly_skipped_keys(self, metric: Metric) -> set[str]:
        """The rows that one of a metric's totals counts and another skips, in every repeat."""
        skipped = partly_skipped([metric.formula], self.frame)
        if not skipped:
            return set()
        return {key for key, entries in entries_by_key(self.frame).items() if skipped.issuperset(entries)}

    def unsliced(self, metric: Metric) -> int:
        """The rows on which a metric's `by` failed."""
        keys: set[str] = set()
        for name in metric.by:
            if name in self.health:
                cells = zip(self.frame.keys, self.frame.columns[name], strict=True)
                keys.update(key for key, cell in cells if cell is _FAILED)
        return len(keys)

    def has_failures(self, column: str) -> bool:
        return column in self.health and bool(self.health[column].unscored)

    def shares_replies(self) -> bool:
        reply_ids = [reply_id for reply_id in self._reply_ids if reply_id]
        return len(set(reply_ids)) < len(reply_ids)

    def finish(self) -> None:
        """Put the frame in order. Call this after the last record, and before any figure is computed."""
        if self.shares_replies():
            self._cluster_shared_replies()
        self._gather_repeats()

    def _add_cells(self, record: RowRecord, entry: int) -> None:
        scores = record["scores"]
        parts: dict[str, Mapping[str, Any]] = {}  # by score, the result of each field, check or tag
        for name, column in self._columns.items():
            score = scores.get(name)
            if not score:
                column.append(self._measured(name, record))
                continue
            if (fields := _fields_of(score)) is not None:
                parts[name] = fields
                self._add_field_columns(name, fields)
                if score["status"] == "unscored":
                    self._failed_with_fields[name].add(entry)
            column.append(_FAILED if score["status"] == "unscored" else score["value"])
            if len(score) > 2:  # most have only a status and a value
                self._examine(name, score, record)
                if "gap" in score:
                    self.gaps[name][entry] = Gap(score["gap"])
        for name, columns in self._fields.items():
            has_failed = name not in parts and self.frame.columns[name][-1] is _FAILED
            results = parts.get(name, {})
            for field, column in columns.items():
                column.append(_FAILED if has_failed else results.get(field))

    def _measured(self, name: str, record: RowRecord) -> Cell:
        """The record's cell for a column that is no score."""
        cell = restored_value(record.get("measures", {}).get(name))
        if isinstance(cell, str):
            return self._shared(cell)
        if not isinstance(cell, Unscored):
            return cell
        failure = record.get("failure") or Failure(cause="error", reason=cell.reason)
        self._count_trouble(name, failure["cause"], cell.reason, record, failure.get("detail"))
        return _FAILED

    def _cluster_shared_replies(self) -> None:
        """Merge the clusters of rows that got one reply, since they are one observation of the target."""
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
            if "cascade" in event:
                count_cascade_call(self.health[event["step"]], event)
        tools_run = {event["tool"] for event in transcript["events"] if "tool" in event}
        if not tools_run:
            return
        for position in transcript.get("conversation", ()):
            message = transcript["messages"][position]
            if message.get("role") == "tool" and message.get("name") in tools_run:
                self.tool_calls[message["name"]] += 1
                if message.get("error"):
                    self.tool_errors[message["name"]] += 1

    def _gather_repeats(self) -> None:
        """Put each row's repeats together, as a frame needs. A row file may have been sorted since it was written."""
        frame = self.frame
        if frame.repeats is None:
            return
        first = {key: index for index, key in reversed(list(enumerate(frame.keys)))}
        order = sorted(range(len(frame.keys)), key=lambda index: first[frame.keys[index]])
        columns: list[list[Any] | None] = [frame.keys, frame.repeats, frame.clusters, *frame.columns.values()]
        for column in filter(None, [*columns, *self.shapes.values()]):
            column[:] = [column[index] for index in order]
        for name, misses in self.misses.items():
            self.misses[name] = {entry: misses[index] for entry, index in enumerate(order) if index in misses}
        for name, gaps in self.gaps.items():
            self.gaps[name] = {entry: gaps[index] for entry, index in enumerate(order) if index in gaps}
        self.cut_off = {entry for entry, index in enumerate(order) if index in self.cut_off}

    def _add_field_columns(self, score: str, fields: Iterable[str]) -> None:
        """Add a column for each new field. It is skipped on the earlier rows, or unscored if one may have had it."""
        columns = self._fields.setdefault(score, {})
        for field in fields:
            if field in columns:
                continue
            if len(columns) == MOST_FIELDS:
                self.too_many_fields.add(score)
                return
            earlier = [cell if cell is _FAILED else None for cell in self._columns[score]]
            for entry in self._failed_with_fields[score]:
                earlier[entry] = None
            columns[field] = earlier
            self.frame.columns[field_column(score, field)] = earlier

    def _shared(self, text: str) -> str:
        """One copy of a slice's name, however many rows have it."""
        if len(self._texts) >= _MOST_SHARED:
            return text
        return self._texts.setdefault(text, text)

    def _count_trouble(self, name: str, cause: str, reason: str, record: RowRecord, detail: str | None) -> None:
        """Count failures of one cause together, but the target's apart from the score's own."""
        key = record["key"]
        kind = name, cause, "failure" in record
        if kind in self._troubles:
            trouble, last_key = self._troubles[kind]
            trouble.count += 1
            if last_key != key:
                trouble.rows += 1
        else:
            trouble = Trouble(cause=cause, count=1, reason=reason, key=key, detail=detail)
            self.health[name].unscored.append(trouble)
        self._troubles[kind] = trouble, key

    def _examine(self, name: str, score: ScoreRecord, record: RowRecord) -> None:
        if score["status"] == "unscored":
            self._count_trouble(name, score.get("cause", "error"), score.get("reason", ""), record, score.get("detail"))
        elif score["status"] == "skipped" and "label" in score:
            self.health[name].abstained += 1
        if "fallbacks" in score:
            self.health[name].fallbacks += 1
        if "samples" in score:
            _count_samples(self.health[name], score)
        if "by_tag" in score:
            faults = (item for item in score.get("items", ()) if item["points"] < 0 and item["met"])
            tags = {tag for item in faults for tag in item.get("tags", ())}
            self.uncounted_penalties.update((name, tag) for tag in tags - score["by_tag"].keys())


def _count_samples(health: Health, score: ScoreRecord) -> None:
    """Count whether a verdict's samples disagreed, and whether swapping the order changed it."""
    read = [sample for sample in score["samples"] if "reason" not in sample]
    in_order = [sample for sample in read if not sample.get("swapped")]
    swapped = [sample for sample in read if sample.get("swapped")]
    if len(in_order) > 1 or len(swapped) > 1:
        health.sampled += 1
        if _disagree(in_order) or _disagree(swapped):
            health.disagreed += 1
    if "flipped" in score:
        health.swapped += 1
    if score.get("flipped"):
        health.flipped += 1
        # The top of a pairwise scale says that the first is better, and the second order is already mirrored.
        if _mean_value(in_order) > _mean_value(swapped):
            health.favoured_first += 1


def _disagree(samples: list[SampleRecord]) -> bool:
    return len({sample["label"] or sample["value"] for sample in samples}) > 1


def _mean_value(samples: list[SampleRecord]) -> float:
    return sum(sample["value"] or 0 for sample in samples) / max(1, len(samples))


def _fields_of(score: ScoreRecord) -> Mapping[str, Cell] | None:
    """The cell of each field, check or tag. None if the score does not say which it has."""
    if "by_tag" in score:
        if score["status"] == "unscored":
            return dict.fromkeys(score["by_tag"], _FAILED)
        return score["by_tag"]
    if "fields" in score:
        return score["fields"]
    if "checks" in score:
        return _by_check(score["checks"])
    return None


def _by_check(checks: Iterable[CheckRecord]) -> dict[str, bool | Unscored]:
    """For each `metric` name, or else each type, whether all of a row's checks of that name passed."""
    passes: dict[str, list[bool | None]] = defaultdict(list)
    for check in checks:
        if check["type"] != ROW_THRESHOLD:
            passes[check.get("metric") or check["type"]].append(check["passed"])
    return {name: _all_passed(of_name) for name, of_name in passes.items()}


def _all_passed(passes: list[bool | None]) -> bool | Unscored:
    if False in passes:
        return False
    if None in passes:
        return _FAILED
    return True


def empty_tally(result: EvalResult, metrics: Iterable[Metric] | None = None) -> Tally:
    """A tally for one target of this eval, with the columns of its own metrics unless others are given."""
    if metrics is None:
        metrics = result.definitions.values()
    return Tally(metrics, result.repeats, result.clustered)


def tallies_of(run: Run) -> dict[str, dict[str, Tally]]:
    """A stored run's tallies, by eval and target."""
    evals = run.summary.evals
    tallies: dict[str, dict[str, Tally]] = {}
    for name, result in evals.items():
        tallies[name] = {target: empty_tally(result) for target in result.targets}
    for record in run.rows():
        if tally := tallies.get(record["eval"], {}).get(record["target"]):
            tally.add(record)
    for name, result in evals.items():
        for target, tally in tallies[name].items():
            tally.frame.stopping = result.stopping_of(target)
            tally.finish()
    return tallies
