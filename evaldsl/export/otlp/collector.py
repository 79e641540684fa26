"""Sending traces to an OTLP collector with the official SDK, and knowing what became of each request."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import requests
from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from evaldsl.export.otlp.call_spans import Attributes
from evaldsl.export.otlp.row_traces import ExportedSpan, ExportedTrace
from evaldsl.export.otlp.settings import Settings


class NotSent(Exception):
    """Why a request failed. After one that `is_final`, no other is likely to do better."""

    def __init__(self, reason: str, is_final: bool = True) -> None:
        super().__init__(reason)
        self.is_final = is_final


class Session(requests.Session):
    """Keeps the last request's outcome, of which the SDK reports only whether it failed."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self._timeout = timeout
        self.outcome: requests.Response | Exception | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        """Send in a thread, since the library's timeout does not stop a reply that comes a byte at a time."""
        send = super().request
        reply = Future[requests.Response]()
        options |= {"timeout": options.get("timeout") or self._timeout, "allow_redirects": False}

        def work() -> None:
            try:
                reply.set_result(send(*arguments, **options))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            response = reply.result(self._timeout)
        except Exception as error:
            self.outcome = error
            raise
        self.outcome = response
        return response

    def answer(self) -> requests.Response:
        """Return the last reply, if it says that the request was taken. The SDK counts a redirect or a page as that."""
        outcome = self.outcome
        if isinstance(outcome, TimeoutError | requests.Timeout):
            raise NotSent(f"the collector did not answer in {self._timeout:g} s")
        if isinstance(outcome, requests.exceptions.SSLError):
            raise NotSent("the TLS connection failed; check its certificate, and OTEL_EXPORTER_OTLP_CERTIFICATE")
        if outcome is None:
            raise NotSent("the spans could not be put into a request", is_final=False)
        if not isinstance(outcome, requests.Response):
            raise NotSent("the collector cannot be reached")
        is_page = "html" in outcome.headers.get("content-type", "")
        if outcome.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            reason = f"it answered {outcome.status_code} {outcome.reason}"
            text = " ".join(outcome.content[:2000].decode(errors="replace").split())
            if text and not is_page:
                reason += f": {text}"
            raise NotSent(reason, outcome.status_code != HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        if is_page and outcome.content:
            raise NotSent("it answered with a web page, so it is not an OTLP endpoint")
        return outcome


class _GivenIds(IdGenerator):
    """Hands the SDK the ids that it was given for the next span."""

    def __init__(self) -> None:
        self.trace_id = ""
        self.span_id = ""

    def generate_trace_id(self) -> int:
        return int(self.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.span_id, 16)


class Collector:
    """Sends traces. It has a provider of its own, so the application's spans and sampling have no part in it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.session = Session(settings.timeout)
        self._ids = _GivenIds()
        self._finished = InMemorySpanExporter()
        unlimited = SpanLimits.UNSET
        limits = SpanLimits(unlimited, unlimited, unlimited, unlimited, unlimited, unlimited)
        resource = Resource.create(settings.resource)
        provider = TracerProvider(
            ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids, span_limits=limits
        )
        provider.add_span_processor(SimpleSpanProcessor(self._finished))
        self._tracer = provider.get_tracer("evaldsl")
        self._exporter = OTLPSpanExporter(
            endpoint=settings.endpoint,
            certificate_file=settings.files["CERTIFICATE"],
            client_key_file=settings.files["CLIENT_KEY"],
            client_certificate_file=settings.files["CLIENT_CERTIFICATE"],
            headers=settings.headers,
            timeout=settings.timeout,
            compression=Compression(settings.compression),
            session=self.session,
        )

    def send(self, traces: Sequence[ExportedTrace]) -> requests.Response:
        """Send one request and await it. The SDK's batch processor would drop spans when its queue is full."""
        self._finished.clear()
        for trace in traces:
            self._record(trace)
        self.session.outcome = None
        with _without_sdk_log():
            result = self._exporter.export(self._finished.get_finished_spans())
        response = self.session.answer()
        if result is not SpanExportResult.SUCCESS:
            raise NotSent("the SDK could not send the spans")
        partial = ExportTraceServiceResponse().partial_success
        with suppress(Exception):  # some collectors answer in JSON, or with a word
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
        if partial.rejected_spans:
            reason = f"it rejected {partial.rejected_spans:,} of a request's spans: {partial.error_message}"
            raise NotSent(reason.removesuffix(": "), is_final=False)
        return response

    def close(self) -> None:
        self.session.close()

    def _record(self, trace: ExportedTrace) -> None:
        self._ids.trace_id = trace.id
        links = []
        if trace.link:
            trace_id, span_id = trace.link
            links.append(api.Link(api.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True)))
        root = self._start(trace.root, Context(), links)
        for evaluation in trace.evaluations:
            root.add_event("gen_ai.evaluation.result", _given(evaluation.attributes), _nanoseconds(trace.root.end))
        root.end(_nanoseconds(trace.root.end))
        for call in trace.calls:
            self._start(call, api.set_span_in_context(root, Context())).end(_nanoseconds(call.end))

    def _start(self, span: ExportedSpan, parent: Context, links: Sequence[api.Link] = ()) -> api.Span:
        self._ids.span_id = span.id
        kind = api.SpanKind.CLIENT if span.is_client else api.SpanKind.INTERNAL
        made = self._tracer.start_span(
            span.name, parent, kind, _given(span.attributes), links, _nanoseconds(span.start)
        )
        if span.error:
            made.set_status(api.StatusCode.ERROR, span.error)
        else:
            made.set_status(api.StatusCode.OK)
        return made


def _given(attributes: Attributes) -> dict[str, str | bool | int | float]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000


@contextmanager
def _without_sdk_log() -> Iterator[None]:
    """Silence the exporter, which logs each attempt's full address. Other threads' lines are the application's."""
    logger = logging.getLogger(OTLPSpanExporter.__module__)
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(is_from_elsewhere)
