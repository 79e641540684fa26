"""Finds the application's tracer providers, and adds a span processor to each. It needs the extra `otel`.

OpenTelemetry names only the global provider, but an application may keep others to itself, and their model calls must
not go uncounted. Those that exist already are among the garbage collector's objects. Later ones may be freed within a
call, so the constructor is wrapped to note them.
"""

import functools
import gc
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, Tracer, TracerProvider, sampling

_MAX_ATTRIBUTES = 100_000  # OpenInference takes several for each message, and the SDK's own limit is 128
_COMPLETE_SAMPLERS = (
    sampling.ALWAYS_ON,
    sampling.DEFAULT_ON,
    sampling.TraceIdRatioBased(1.0),
    sampling.ParentBasedTraceIdRatio(1.0),
)
_COMPLETE_DESCRIPTIONS = {sampler.get_description() for sampler in _COMPLETE_SAMPLERS}


class _WatchedSampler(sampling.Sampler):
    """Reports each dropped span, of which no processor hears. The default sampler drops an unsampled span's child."""

    def __init__(self, sampler: sampling.Sampler, on_drop: Callable[[], None]) -> None:
        self._sampler = sampler
        self._on_drop = on_drop

    def should_sample(self, *arguments: Any, **options: Any) -> sampling.SamplingResult:
        result = self._sampler.should_sample(*arguments, **options)
        if result.decision is sampling.Decision.DROP:
            self._on_drop()
        return result

    def get_description(self) -> str:
        return self._sampler.get_description()


class TracerProviders:
    def __init__(self, processor: SpanProcessor, on_drop: Callable[[], None]) -> None:
        self._processor = processor
        self._on_drop = on_drop
        self._attached: WeakSet[TracerProvider] = WeakSet()
        self._found: list[TracerProvider] = []  # those that may still lack the processor
        self._lock = threading.Lock()
        self._note_later_providers()
        for candidate in gc.get_objects():
            # Not `isinstance`, which would wake a lazy proxy. One without a sampler is still being constructed.
            if issubclass(type(candidate), (TracerProvider, Tracer)) and hasattr(candidate, "sampler"):
                self._note(candidate)

    def ensure_global(self) -> None:
        """Give an application that has no global provider one that exports nothing. Without it no span is made."""
        provider = trace.get_tracer_provider()
        if type(provider) is trace.ProxyTracerProvider:
            limits = SpanLimits(max_span_attributes=_MAX_ATTRIBUTES)
            trace.set_tracer_provider(TracerProvider(sampling.ALWAYS_ON, span_limits=limits, shutdown_on_exit=False))
        elif isinstance(provider, TracerProvider):  # `gc.freeze` may have hidden it
            self._note(provider)

    def attach_to_new(self) -> bool:
        """Add the processor to each provider that lacks it, and return whether there was one."""
        with self._lock:
            attached_any = False
            while self._found:
                provider = self._found.pop(0)
                if provider not in self._attached:
                    # Not a subclass's method: Phoenix's would remove the application's own processor.
                    TracerProvider.add_span_processor(provider, self._processor)
                    self._attached.add(provider)
                    attached_any = True
            return attached_any

    def may_drop_spans(self) -> bool:
        """Whether any provider samples by chance, so that its rows could be scored only by luck."""
        with self._lock:
            return any(provider.sampler.get_description() not in _COMPLETE_DESCRIPTIONS for provider in self._attached)

    def _note_later_providers(self) -> None:
        construct = TracerProvider.__init__

        @functools.wraps(construct)
        def construct_and_note(provider: TracerProvider, *arguments: Any, **options: Any) -> None:
            construct(provider, *arguments, **options)
            self._note(provider)

        TracerProvider.__init__ = construct_and_note  # type: ignore[method-assign, assignment]

    def _note(self, found: TracerProvider | Tracer) -> None:
        if not isinstance(found.sampler, _WatchedSampler):
            found.sampler = _WatchedSampler(found.sampler, self._on_drop)
        if isinstance(found, TracerProvider):
            self._found.append(found)
