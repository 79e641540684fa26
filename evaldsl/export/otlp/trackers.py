"""Scores as MLflow and Phoenix keep them.

Both store a `gen_ai.evaluation.result` event, but neither lists it as a score. So each is also sent the scores
through its own REST API, on the server that took the spans.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from evaldsl.export.otlp.collector import Collector, NotSent
from evaldsl.export.otlp.row_traces import Evaluation, ExportedTrace

Json: TypeAlias = dict[str, Any]


def tracker_of(collector: Collector, reply_headers: Iterable[str]) -> str | None:
    """Name the tracker, if any. MLflow takes no trace without its header, and Phoenix names itself in each reply."""
    if "x-mlflow-experiment-id" in collector.settings.headers:
        return "MLflow"
    if "x-phoenix-server-version" in map(str.lower, reply_headers):
        return "Phoenix"
    return None


def send_annotations(collector: Collector, traces: Sequence[ExportedTrace]) -> None:
    """Send scores to Phoenix, which replaces an annotation of the same span, name and identifier."""
    annotations = []
    for trace in traces:
        annotations += [_annotation(trace, evaluation) for evaluation in _not_skipped(trace)]
    if annotations:
        _request(collector, "POST", "/v1/span_annotations", {"data": annotations})


def _annotation(trace: ExportedTrace, evaluation: Evaluation) -> Json:
    label = "unscored" if evaluation.cause else evaluation.label
    return {
        "span_id": trace.root.id,
        "name": "note_" if evaluation.name == "note" else evaluation.name,  # Phoenix refuses that name
        "annotator_kind": "LLM" if evaluation.by_model else "CODE",
        "identifier": "evaldsl",
        "result": {"score": evaluation.number, "label": label, "explanation": evaluation.explanation},
    }


def send_assessments(collector: Collector, trace: ExportedTrace) -> None:
    """Send scores to MLflow, which takes one in a request, and refuses one whose id it has."""
    path = f"/api/3.0/mlflow/traces/tr-{trace.id}/assessments"
    for evaluation in _not_skipped(trace):
        id_ = "a-" + hashlib.sha256(f"{trace.id} {evaluation.name}".encode()).hexdigest()[:32]
        try:
            _request(collector, "POST", path, {"assessment": {"assessment_id": id_, **_assessment(trace, evaluation)}})
        except NotSent as refusal:
            if isinstance(collector.session.outcome, Exception):
                raise
            try:
                _request(collector, "GET", f"{path}/{id_}")
            except NotSent:
                raise refusal from None


def _assessment(trace: ExportedTrace, evaluation: Evaluation) -> Json:
    time = datetime.fromtimestamp(trace.root.end, UTC).isoformat()
    assessment: Json = {
        "trace_id": f"tr-{trace.id}",
        "assessment_name": evaluation.name,
        "source": {"source_type": "LLM_JUDGE" if evaluation.by_model else "CODE", "source_id": "evaldsl"},
        "create_time": time,
        "last_update_time": time,
        "feedback": {"value": evaluation.value},
        "rationale": evaluation.explanation,
        "metadata": {},
        "valid": True,
    }
    if evaluation.cause:
        assessment["feedback"] = {"error": {"error_code": evaluation.cause, "error_message": evaluation.explanation}}
        assessment["rationale"] = None
    if evaluation.label:
        assessment["metadata"] = {"label": evaluation.label}
    return assessment


def _not_skipped(trace: ExportedTrace) -> list[Evaluation]:
    return [evaluation for evaluation in trace.evaluations if evaluation.status != "skipped"]


def _request(collector: Collector, method: str, path: str, body: Json | None = None) -> None:
    endpoint = urlsplit(collector.settings.endpoint)
    address = endpoint._replace(path=endpoint.path.rstrip("/").removesuffix("/v1/traces") + path).geturl()
    headers = collector.settings.headers | {"content-type": "application/json"}
    with suppress(Exception):  # the session keeps it, and `answer` puts it into words
        collector.session.request(method, address, json=body, headers=headers)
    collector.session.answer()
