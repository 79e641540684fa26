"""The spans that one call of the user's function makes, from any tracer provider. It needs the extra `otel`.

A span processor would see only a provider that we know of, and only once it exists. So the SDK's `start_span` is
wrapped instead. The application's providers, processors and exporters stay as they are.
"""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

from evaldsl.core.values import Value
from evaldsl.data.traces.operations import kind_of
from evaldsl.data.traces.spans import Span
from evaldsl.runtime.process.exits import is_in_user_code

_MAX_ATTRIBUTES = 100_000  # OpenInference takes several for each message, and the SDK's own limit is 128


class Recording:
    def __init__(self) -> None:
        self.spans: dict[int, sdk.ReadableSpan] = {}  # by id
        self.strays: list[sdk.ReadableSpan] = []  # those of no row that started meanwhile
        self.was_sampled = self.shares_spans = False
        self.thread = threading.get_ident()

    def finished(self) -> list[Span]:
        return [_converted(span) for span in list(self.spans.values()) if span.end_time]

    def gap(self) -> str | None:
        """Why a model call or a tool's run may be missing from the finished spans, if one may."""
        if self.was_sampled:
            return "the application's sampler dropped spans; set OTEL_TRACES_SAMPLER=always_on, or give it no sampler"
        if self.shares_spans:
            return "a span of one row is the child of another row's; give the target `concurrency: 1`"
        if any(not span.end_time and _is_call(span) for span in list(self.spans.values())):
            return "a model call or a tool had not ended when the function returned; wait for it, or close its stream"
        if any(span.end_time and _is_call(span) for span in self.strays):
            return (
                "a model call or a tool ran in a thread that belongs to no row; "
                "start the work with `asyncio.to_thread` or `contextvars.copy_context().run`"
            )
        return None


_current: ContextVar[Recording | None] = ContextVar("recording", default=None)
_open: set[Recording] = set()


@contextmanager
def recording() -> Iterator[Recording]:
    """Takes the spans that start in this context, and their children wherever those start."""
    _stand_in.install()
    token = _current.set(own := Recording())
    _open.add(own)
    try:
        yield own
    finally:
        _open.discard(own)
        _current.reset(token)


@functools.cache
def watch_spans() -> None:
    """Comes before the application is imported, since that may take `set_tracer_provider` by its name."""
    start_span = sdk.Tracer.start_span

    @functools.wraps(start_span)
    def start_and_note(*arguments: Any, **options: Any) -> trace.Span:
        _note(span := start_span(*arguments, **options))
        return span

    sdk.Tracer.start_span = start_and_note  # type: ignore[method-assign]
    trace.set_tracer_provider, trace.get_tracer_provider = _stand_in.set_provider, _stand_in.get_provider


def _note(span: trace.Span) -> None:
    recordings, owner = list(_open), _current.get()
    if not isinstance(span, sdk.ReadableSpan):
        if owner:
            owner.was_sampled = True
        return
    if parents_owner := next((it for it in recordings if span.parent and span.parent.span_id in it.spans), None):
        if owner in recordings and owner is not parents_owner:
            owner.shares_spans = parents_owner.shares_spans = True
        owner = parents_owner
    if owner in recordings:
        owner.spans[span.get_span_context().span_id] = span
    elif not (owner or is_in_user_code()):  # a thread that was started without a context; the judges use the loop's
        for other in recordings:
            if other.thread != threading.get_ident():
                other.strays.append(span)


class _StandIn(trace.ProxyTracerProvider):
    """The global provider of an application that has set none. OpenTelemetry lets that be set only once.

    Without it no span would be made. It exports nothing, and hands over to a provider that is set later.
    """

    def __init__(self) -> None:
        self._set, self._get = trace.set_tracer_provider, trace.get_tracer_provider
        self._successor: trace.TracerProvider | None = None

    @functools.cached_property
    def _own(self) -> trace.TracerProvider:
        limits = sdk.SpanLimits(max_span_attributes=_MAX_ATTRIBUTES)
        return sdk.TracerProvider(span_limits=limits, shutdown_on_exit=False)

    @property
    def current(self) -> trace.TracerProvider:
        return self._successor or self._own

    def install(self) -> None:
        if type(self._get()) is trace.ProxyTracerProvider:
            self._set(self)

    def set_provider(self, tracer_provider: trace.TracerProvider) -> None:
        if self.get_provider() is self and tracer_provider is not self:
            self._successor = tracer_provider
        else:
            self._set(tracer_provider)

    def get_provider(self) -> trace.TracerProvider:
        return self._successor or self._get()

    def get_tracer(self, *arguments: Any, **options: Any) -> trace.Tracer:
        return _FollowingTracer(arguments, options)


class _FollowingTracer(trace.Tracer):
    """An instrumentor keeps its tracer, which must follow the stand-in when that hands over."""

    def __init__(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._tracer_of = functools.lru_cache(1)(lambda provider: provider.get_tracer(*arguments, **options))

    def start_span(self, *arguments: Any, **options: Any) -> Any:
        return self._tracer_of(_stand_in.current).start_span(*arguments, **options)

    def start_as_current_span(self, *arguments: Any, **options: Any) -> Any:
        return self._tracer_of(_stand_in.current).start_as_current_span(*arguments, **options)


_stand_in = _StandIn()


def _is_call(span: sdk.ReadableSpan) -> bool:
    return kind_of(_converted(span)) in ("model", "tool")


def _converted(span: sdk.ReadableSpan) -> Span:
    context, status = span.get_span_context(), span.status
    assert context
    return Span(
        trace.format_trace_id(context.trace_id),
        trace.format_span_id(context.span_id),
        trace.format_span_id(span.parent.span_id) if span.parent else None,
        span.instrumentation_scope.name if span.instrumentation_scope else "",
        span.start_time or 0,
        span.end_time or 0,
        _plain(span.attributes or {}),
        has_dropped=bool(span.dropped_attributes),
    ).note_events(
        ((event.name, _plain(event.attributes or {})) for event in span.events),
        status.description or "" if status.status_code is trace.StatusCode.ERROR else None,
    )


def _plain(value: Any) -> Value:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
