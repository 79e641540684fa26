"""A row's record as a trace: a span for the row, one for each call, and an event for each score."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Value, to_json
from evaldsl.data.convert import whole_characters
from evaldsl.export.otlp.call_spans import Attributes, described, values
from evaldsl.records.rows import RowRecord, ScoreRecord
from evaldsl.records.summary import Summary
from evaldsl.records.transcript import ApplicationEvent, Event, events_of


@dataclass(frozen=True)
class ExportedSpan:
    id: str  # in hex
    name: str
    start: float  # Unix time
    end: float
    attributes: Attributes
    error: str | None
    is_client: bool = False


@dataclass(frozen=True)
class Evaluation:
    """One score of a row. Only one whose status is `ok` has a value."""

    name: str
    status: str
    value: float | bool | None
    label: str | None
    explanation: str | None
    cause: str | None  # of an unscored one
    by_model: bool

    @property
    def attributes(self) -> Attributes:
        return {
            "gen_ai.evaluation.name": self.name,
            "gen_ai.evaluation.score.value": self.number,
            "gen_ai.evaluation.score.label": self.label,
            "gen_ai.evaluation.explanation": self.explanation,
            "error.type": self.cause,
            "evaldsl.status": self.status,
        }

    @property
    def number(self) -> float | None:
        return None if self.value is None else float(self.value)


@dataclass(frozen=True)
class ExportedTrace:
    id: str  # in hex
    root: ExportedSpan
    calls: list[ExportedSpan]
    evaluations: list[Evaluation]
    link: tuple[str, str] | None  # the trace and root span that the row was read from

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        parts = [it.attributes for it in (self.root, *self.calls)] + [it.attributes for it in self.evaluations]
        return sum(len(name) + len(str(value)) for attributes in parts for name, value in attributes.items())


class RowTraces:
    def __init__(self, summary: Summary, redactor: Redactor) -> None:
        self._summary, self._redactor = summary, redactor
        self._started = datetime.fromisoformat(summary.started).timestamp() if summary.started else 0.0

    def trace_of(self, record: RowRecord) -> ExportedTrace:
        """Its ids follow from the record, so sending it again adds nothing. A row that `--resume` changed is new."""
        identity = [record["eval"], record["target"], record["key"], record["repeat"]]
        results = [record["output"], {name: [it["status"], it["value"]] for name, it in record["scores"].items()}]
        trace_id = _digest(self._summary.run, self._summary.started, identity, results)[:32]
        calls, seen = [], Counter[str]()
        for event in events_of(record):
            seen[event.type] += 1  # a row file keeps the order only within each type
            calls.append(self._call(_digest(trace_id, event.type, seen[event.type])[:16], event))
        evaluations = [self._evaluation(record["eval"], name, score) for name, score in record["scores"].items()]
        root = self._root(_digest(trace_id)[:16], record, calls, evaluations)
        return ExportedTrace(trace_id, root, calls, evaluations, _link(record["row"]))

    def _root(
        self, id_: str, record: RowRecord, calls: list[ExportedSpan], evaluations: list[Evaluation]
    ) -> ExportedSpan:
        """It spans the calls that this run made. A cached call lies before it, at the time when it was first made."""
        summary, failure = self._summary, record.get("failure")
        made = [call for call in calls if call.start > self._started]
        start = min((call.start for call in made), default=self._started)
        end = max((call.end for call in made), default=start)
        about: Attributes = {
            "run.id": summary.run,
            "run.name": summary.name,
            **{f"run.tags.{name}": value for name, value in summary.tags.items()},
            "eval": record["eval"],
            "target": record["target"],
            "key": record["key"],
            "repeat": record["repeat"],
        }
        about = {name: value for name, value in about.items() if value is not None}
        attributes: Attributes = {
            **{f"evaldsl.{name}": value for name, value in about.items()},
            **{f"evaldsl.score.{it.name}": it.number for it in evaluations},
            "evaldsl.latency": record.get("latency"),
            "evaldsl.tokens": record.get("tokens"),
            "evaldsl.cost": record.get("cost"),
            "error.type": failure["cause"] if failure else None,
            **values(record["row"], record["output"]),
            # Phoenix lists and filters traces by their `metadata`, and MLflow by their tags.
            "openinference.span.kind": "CHAIN",
            "metadata": to_json({name.replace(".", "_"): value for name, value in about.items()}),
            **{f"mlflow.traceTag.evaldsl.{name}": str(value) for name, value in about.items()},
        }
        name = self._safe(f"{record['eval']} {record['target']}")
        return ExportedSpan(
            id_, name, start, end, self._sendable(attributes), self._optional(failure["reason"] if failure else None)
        )

    def _call(self, id_: str, event: Event) -> ExportedSpan:
        name, attributes = described(event)
        start = event.started or self._started
        attributes |= {
            "evaldsl.run.id": self._summary.run,
            "evaldsl.step": event.step,
            "evaldsl.role": event.role,
            "evaldsl.cached": start < self._started or None,
            "error.type": "_OTHER" if event.reason else None,
        }
        end, is_client = start + (event.seconds or 0), not isinstance(event, ApplicationEvent)
        return ExportedSpan(
            id_, self._safe(name), start, end, self._sendable(attributes), self._optional(event.reason), is_client
        )

    def _evaluation(self, eval_: str, name: str, score: ScoreRecord) -> Evaluation:
        value = score["value"] if score["status"] == "ok" else None
        result = self._summary.evals.get(eval_)
        metric = result.definitions.get(name) if result else None
        failed = [f"{it['type']}: {it['reason']}" for it in score.get("checks", ()) if not it["passed"]]
        return Evaluation(
            name,
            score["status"],
            value,
            self._optional(to_json(value) if isinstance(value, bool) else score.get("label")),
            self._optional(score.get("reason") or score.get("reasoning") or "\n".join(failed)),
            score.get("cause", "error") if score["status"] == "unscored" else None,
            bool(metric.rubrics) if metric else "reasoning" in score,
        )

    def _sendable(self, attributes: Attributes) -> Attributes:
        return {
            self._safe(name): self._safe(value) if isinstance(value, str) else value
            for name, value in attributes.items()
            if value is not None
        }

    def _safe(self, text: str) -> str:
        """Without keys, and without the halves of characters that protobuf refuses."""
        return whole_characters(self._redactor.text(text))

    def _optional(self, text: str | None) -> str | None:
        return self._safe(text) if text else None


def _link(row: dict[str, Value]) -> tuple[str, str] | None:
    """An id of only zeros is not valid."""
    ids = str(row.get("trace_id")), str(row.get("span_id"))
    return ids if re.fullmatch(r"(?!0+ )[0-9a-f]{32} (?!0+$)[0-9a-f]{16}", " ".join(ids)) else None


def _digest(*parts: Value) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
