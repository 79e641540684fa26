"""`trace: true`: a function whose value is its reply together with what its spans say.

So the cache, the redaction of keys and the workers treat the two as they treat any result.
"""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from evaldsl.backend import Reply
from evaldsl.compiler.spec import Target
from evaldsl.core.errors import MissingExtra
from evaldsl.core.messages import Message
from evaldsl.core.model_table import is_provider
from evaldsl.core.usercode import Function
from evaldsl.core.values import Unscored, Value
from evaldsl.data.traces.operations import CallUsage
from evaldsl.data.traces.trace import Trace
from evaldsl.records.target_output import total_of
from evaldsl.records.transcript import Event
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.function_calls import call_function
from evaldsl.runtime.callees.functions import FunctionClient
from evaldsl.runtime.callees.pricing import Pricing, listed
from evaldsl.runtime.calls.call import Call, Entry, Response

if TYPE_CHECKING:
    from evaldsl.runtime.callees.span_recording import Recording

# litellm's names for the providers that the conventions call otherwise.
_PROVIDERS = {
    "aws": "bedrock",
    "aws.bedrock": "bedrock",
    "azure.ai.openai": "azure",
    "az.ai.openai": "azure",
    "gcp.gemini": "gemini",
    "gcp.vertex_ai": "vertex_ai",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "x_ai": "xai",
}


def watch_spans() -> None:
    """Load what records spans. Raises MissingExtra if OpenTelemetry's SDK is not installed."""
    try:
        import_module("evaldsl.runtime.callees.span_recording")
    except ImportError:
        raise MissingExtra("`trace: true`", "otel") from None


class TracedFunction(Function):
    def load(self) -> Callable[..., Any]:
        watch_spans()
        from evaldsl.runtime.callees.span_recording import recording

        function = super().load()
        name = f"`{self.reference}`"

        @functools.wraps(function, updated=())
        async def traced(**arguments: Value) -> Value:
            with recording() as spans:
                reply = await call_function(function, name, ([], arguments))
            if isinstance(reply, Unscored):
                return reply
            return {"reply": reply, **_reading(spans, reply)}

        return traced


def _reading(recording: "Recording", reply: Value) -> dict[str, Value]:
    """Return `usages` and `messages`, as far as they are known, and `unknown`, which says why one is not."""
    if gap := recording.gap():
        return {"unknown": gap}
    spans = recording.finished()
    if not spans:
        return {"unknown": "it produced no spans; turn on the OpenTelemetry instrumentation of its framework or client"}
    trace = Trace(spans, reply, recording.length_limit(spans))
    if not trace.calls:
        return {"unknown": "none of its spans is a model call; instrument its framework or its model's client"}
    usages = [asdict(usage) for usage in trace.usages]
    if no_text := trace.no_text:
        return {"usages": usages, "unknown": f"{no_text.reason}; {no_text.hint}"}
    return {"usages": usages, "messages": trace.messages}


@dataclass
class TracedResults:
    reply: Value
    conversation: list[Message] | Unscored
    tokens: int | Unscored
    cost: float | Unscored


class TracedFunctionClient(FunctionClient):
    def __init__(self, function: Function, target: Target) -> None:
        super().__init__(TracedFunction(function.reference, function.folder, function.given), target)

    def identity(self, inputs: Inputs) -> list[Value]:
        return [*super().identity(inputs), "traced"]

    def note_answer(self, event: Event, value: Value) -> None:
        super().note_answer(event, value["reply"])

    def to_cache(self, call: Call, response: Response) -> Entry | None:
        if response.value["reply"] is None:
            return None
        return super().to_cache(call, response)

    def results(self, value: Value) -> TracedResults:
        """Read what a call of the function gave."""
        again = "; then run with `--no-cache`" if self.shares_cache else ""
        unknown = Unscored(f"{self.name} could not be traced: {value.get('unknown')}{again}", "not traced")
        results = TracedResults(value["reply"], value.get("messages", unknown), tokens=unknown, cost=unknown)
        if "usages" in value:
            usages = [CallUsage(**usage) for usage in value["usages"]]
            no_count = Unscored(f"a model call of {self.name} has no token count in its span", "not reported")
            results.tokens = total_of([_tokens(usage, no_count) for usage in usages])
            results.cost = total_of([_cost(usage, no_count) for usage in usages])
        return results


def _tokens(usage: CallUsage, no_count: Unscored) -> int | Unscored:
    return no_count if usage.total_tokens is None else usage.total_tokens


def _cost(usage: CallUsage, no_count: Unscored) -> float | Unscored:
    if usage.cost is not None:
        return usage.cost
    if usage.input_tokens is None or usage.output_tokens is None:
        return no_count
    reply = Reply(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    cost = _pricing(usage.provider or "", usage.model or "").cost(reply)
    if cost is not None:
        return cost
    return Unscored(f"the price of the model `{usage.model}` is unknown: give the target a `cost`", "not reported")


@functools.lru_cache(maxsize=256)
def _pricing(provider: str, model: str) -> Pricing:
    """Return a model's listed prices, never another provider's. A framework may name itself as the provider."""
    provider = _PROVIDERS.get(provider, provider)
    if is_provider(provider) and not model.startswith(f"{provider}/"):
        model = f"{provider}/{model}"
    price = listed(model)
    if price is None:
        return Pricing(None, None, None)
    return Pricing(price.input, price.output, None, price.rates)
