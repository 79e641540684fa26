"""The model calls and the runs of tools among a trace's spans, each once, however many spans record it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Literal, TypeAlias

from evaldsl.core.messages import Message
from evaldsl.core.values import Value, read_number, to_text
from evaldsl.data.traces.messages import REDACTED, NoText, read_messages
from evaldsl.data.traces.spans import Span

OperationKind: TypeAlias = Literal["model", "tool", "agent", "retrieval", "other"]

# The values of `openinference.span.kind`, `gen_ai.operation.name`, `llm.request.type` and `traceloop.span.kind`.
_KIND_ATTRIBUTES = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_KINDS: dict[str, OperationKind] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("retriever", "retrieval"), "retrieval"),
}
# For each field, the attributes that may hold it, in order of preference.
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_TOTAL_TOKENS = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_MERGED_TOOLS = "(merged tools)"  # Google's ADK adds such a span after tools that ran side by side


@dataclass(slots=True)
class CallUsage:
    """What a model call used. None is unknown."""

    model: str | None
    provider: str | None
    input_tokens: int | None  # with those of the cache
    output_tokens: int | None
    total_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    cost: float | None


@dataclass(slots=True, eq=False)
class ModelCall:
    span: Span
    scopes: set[str]  # the instrumentors that recorded it
    usage: CallUsage
    sent: list[Message]
    reply: list[Message]
    no_text: NoText | None

    def complete_from(self, other: "ModelCall") -> None:
        """Takes what only another record of the same call has."""
        self.scopes |= other.scopes
        for field in fields(CallUsage):
            if getattr(self.usage, field.name) is None:
                setattr(self.usage, field.name, getattr(other.usage, field.name))
        if self.no_text and not other.no_text:
            self.sent, self.reply, self.no_text = other.sent, other.reply, None


@dataclass(slots=True)
class ToolRun:
    span: Span
    name: str
    call_id: str | None
    arguments: Value
    result: Value


def kind_of(span: Span) -> OperationKind:
    attributes = span.attributes
    if stated := [to_text(attributes[name]).lower() for name in _KIND_ATTRIBUTES if name in attributes]:
        return next((_KINDS[name] for name in stated if name in _KINDS), "other")
    return "model" if "gen_ai.request.model" in attributes and _count(span, _OUTPUT_TOKENS) is not None else "other"


def attribute(span: Span, names: tuple[str, ...]) -> Value:
    return next((value for name in names if (value := span.attributes.get(name)) not in (None, "", REDACTED)), None)


def ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    seen = {span.span_id}
    while (parent := spans.get(span.parent_id or "")) and parent.span_id not in seen:
        seen.add(parent.span_id)
        yield (span := parent)


def model_calls(spans: Mapping[str, Span], kinds: Mapping[str, OperationKind]) -> list[ModelCall]:
    """In the order of `spans`, which is that of their starts."""
    calls = {id_: _model_call(span) for id_, span in spans.items() if kinds[id_] == "model"}
    inside: defaultdict[str, list[ModelCall]] = defaultdict(list)
    depths = {id_: sum(1 for _ in ancestors(call.span, spans)) for id_, call in calls.items()}
    kept: list[ModelCall] = []
    for id_ in sorted(calls, key=depths.__getitem__, reverse=True):
        own = _unwrapped(calls[id_], inside.pop(id_, []))
        # A call inside a tool or another agent is no second record of the call that started those.
        outer = next((it.span_id for it in ancestors(spans[id_], spans) if kinds[it.span_id] != "other"), "")
        (inside[outer] if outer in calls and depths[outer] < depths[id_] else kept).extend(own)
    return _without_twins(sorted(kept, key=lambda call: call.span.start))


def _unwrapped(outer: ModelCall, inner: list[ModelCall]) -> list[ModelCall]:
    """A model span around others repeats one of them or adds them up, unless its tokens show a call of its own."""
    answered = [call for call in inner if not call.span.error] or inner[-1:]
    counts, total = [call.usage.output_tokens for call in answered], outer.usage.output_tokens
    if not inner or (total is not None and None not in counts and total not in (*counts, sum(filter(None, counts)))):
        return [outer, *inner]
    if same := answered if len(answered) == 1 else [call for call in answered if call.usage.output_tokens == total]:
        same[0].complete_from(outer)
    return inner


def _without_twins(calls: list[ModelCall]) -> list[ModelCall]:
    """A framework's callbacks and its client's instrumentor may record one call as two spans side by side."""
    kept: list[ModelCall] = []
    running: list[ModelCall] = []
    for call in calls:
        running = [other for other in running if other.span.end > call.span.start]
        if twin := next((other for other in running if _is_same_call(other, call)), None):
            twin.complete_from(call)
        else:
            kept.append(call)
            running.append(call)
    return kept


def _is_same_call(first: ModelCall, second: ModelCall) -> bool:
    """Of two spans that overlap in time."""
    if first.scopes & second.scopes or bool(first.span.error) != bool(second.span.error):
        return False
    ids = [call.span.attributes.get("gen_ai.response.id") for call in (first, second)]
    if ids[0] and ids[0] == ids[1]:
        return True
    shorter, longer = sorted(((call.usage.model or "").rpartition("/")[2] for call in (first, second)), key=len)
    counts = {call.usage.output_tokens for call in (first, second)} - {None}
    texts = {(call.reply[0]["content"] or "").strip() for call in (first, second) if call.reply}
    return longer.startswith(shorter) and len(counts) < 2 and len(texts) < 2


def _model_call(span: Span) -> ModelCall:
    sent, received, total = (_count(span, names) for names in (_INPUT_TOKENS, _OUTPUT_TOKENS, _TOTAL_TOKENS))
    if not (sent or received):  # some instrumentors write zeros for a stream that gave no counts
        sent = received = None
    usage = CallUsage(
        to_text(attribute(span, _MODEL)) or None,
        to_text(attribute(span, _PROVIDER)).lower() or None,
        sent,
        received,
        (total or None) if sent is None or received is None else max(sent + received, total or 0),
        _count(span, _CACHE_READ),
        _count(span, _CACHE_WRITE),
        _amount(span, ("llm.cost.total",)),
    )
    try:
        return ModelCall(span, {span.scope}, usage, *read_messages(span), None)
    except NoText as no_text:
        return ModelCall(span, {span.scope}, usage, [], [], no_text)


def _amount(span: Span, names: tuple[str, ...]) -> float | None:
    value = attribute(span, names)
    value = read_number(value) if isinstance(value, str) else value
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else None


def _count(span: Span, names: tuple[str, ...]) -> int | None:
    return None if (amount := _amount(span, names)) is None else int(amount)


def tool_runs(spans: Mapping[str, Span], kinds: Mapping[str, OperationKind]) -> list[ToolRun]:
    runs: list[ToolRun] = []
    running: list[ToolRun] = []
    for span in (span for id_, span in spans.items() if kinds[id_] == "tool"):
        run = ToolRun(
            span,
            to_text(attribute(span, ("gen_ai.tool.name", "tool.name", "traceloop.entity.name"))),
            to_text(attribute(span, ("gen_ai.tool.call.id", "tool.id", "tool_call.id"))) or None,
            attribute(span, ("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input")),
            attribute(span, ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output")),
        )
        running = [other for other in running if other.span.end > span.start]
        if run.name and run.name != _MERGED_TOOLS and not any(_is_same_run(other, run, spans) for other in running):
            runs.append(run)
            running.append(run)
    return runs


def _is_same_run(first: ToolRun, second: ToolRun, spans: Mapping[str, Span]) -> bool:
    """Of two spans that overlap in time."""
    if first.name != second.name:
        return False
    if first.call_id and second.call_id:
        return first.call_id == second.call_id
    return first.span.scope != second.span.scope or any(it is first.span for it in ancestors(second.span, spans))
