"""Finds the application's tracer providers, and adds a span processor to each. It needs the extra `otel`.

OpenTelemetry names only the global provider, but an application may keep others to itself, and their model calls must
not go uncounted. So providers are looked for among the garbage collector's objects: among all of them once, and after
that only among the new ones.
"""

import gc
import threading
from collections.abc import Iterator
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider, sampling

_MAX_ATTRIBUTES = 100_000  # OpenInference takes several for each message, and the SDK's own limit is 128
_YOUNGEST = 0  # the collector's generation in which every object begins
_MOST_NEW_OBJECTS = 700  # between collections, as in Python 3.11. Each call looks through them
_COMPLETE_SAMPLERS = (
    sampling.ALWAYS_ON,
    sampling.DEFAULT_ON,
    sampling.TraceIdRatioBased(1.0),
    sampling.ParentBasedTraceIdRatio(1.0),
)
_COMPLETE_DESCRIPTIONS = {sampler.get_description() for sampler in _COMPLETE_SAMPLERS}


class TracerProviders:
    def __init__(self, processor: SpanProcessor) -> None:
        self._processor = processor
        self._attached: WeakSet[TracerProvider] = WeakSet()
        self._found: list[TracerProvider] = []  # those that may still lack the processor
        self._lock = threading.Lock()
        threshold, *older_thresholds = gc.get_threshold()
        gc.set_threshold(min(threshold, _MOST_NEW_OBJECTS), *older_thresholds)
        gc.callbacks.append(self._before_collection)
        self._note(gc.get_objects())

    def ensure_global(self) -> None:
        """Give an application that has no global provider one that exports nothing. Without it no span is made."""
        provider = trace.get_tracer_provider()
        if type(provider) is trace.ProxyTracerProvider:
            limits = SpanLimits(max_span_attributes=_MAX_ATTRIBUTES)
            trace.set_tracer_provider(TracerProvider(sampling.ALWAYS_ON, span_limits=limits, shutdown_on_exit=False))
        elif isinstance(provider, TracerProvider):  # `gc.freeze` may have hidden it
            self._found.append(provider)

    def attach_to_new(self) -> bool:
        """Add the processor to each provider that lacks it, and return whether there was one."""
        self._note(gc.get_objects(_YOUNGEST))
        with self._lock:
            attached_any = False
            for _ in range(len(self._found)):
                provider = self._found.pop(0)
                if not hasattr(provider, "sampler"):  # another thread is still constructing it
                    self._found.append(provider)
                elif provider not in self._attached:
                    # Not a subclass's method: Phoenix's would remove the application's own processor.
                    TracerProvider.add_span_processor(provider, self._processor)
                    self._attached.add(provider)
                    attached_any = True
            return attached_any

    def may_drop_spans(self) -> bool:
        """Whether any provider samples. No processor hears of a span that a sampler drops."""
        with self._lock:
            return any(provider.sampler.get_description() not in _COMPLETE_DESCRIPTIONS for provider in self._attached)

    def _before_collection(self, phase: str, _: object) -> None:
        """Look at the new objects before they join the older ones. This may interrupt any code, so it takes no lock."""
        if phase == "start":
            self._note(gc.get_objects(_YOUNGEST))

    def _note(self, objects: list[object]) -> None:
        classes = set(_with_subclasses(TracerProvider))
        if classes.isdisjoint(map(type, objects)):  # much faster than the loop
            return
        for candidate in objects:
            if type(candidate) in classes:
                assert isinstance(candidate, TracerProvider)
                self._found.append(candidate)


def _with_subclasses(base: type[TracerProvider]) -> Iterator[type[TracerProvider]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)
