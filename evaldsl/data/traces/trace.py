"""What the spans of one request say together. Whatever they do not say is None."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

from evaldsl.core.messages import Message
from evaldsl.core.values import Value, to_text
from evaldsl.data.convert import structured
from evaldsl.data.traces.conversation import TraceConversation
from evaldsl.data.traces.messages import NoText, loaded, numbered
from evaldsl.data.traces.operations import CallUsage, ModelCall, ancestors, attribute, kind_of, model_calls, tool_runs
from evaldsl.data.traces.spans import Span

_SESSION = ("gen_ai.conversation.id", "session.id", "traceloop.association.properties.session_id")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Trace:
    """The spans of one request. They may be given in any order, and more than once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        in_order = sorted(spans, key=lambda span: (span.start, -span.end, span.span_id))
        self._spans = {span.span_id: span for span in in_order}
        self._kinds = {id_: kind_of(span) for id_, span in self._spans.items()}
        self.calls = model_calls(self._spans, self._kinds)
        self.no_text: NoText | None = next((call.no_text for call in self._billed if call.no_text), None)

    @cached_property
    def _billed(self) -> list[ModelCall]:
        """The calls that count. One that failed without a count of tokens adds nothing, unless all did."""
        return [call for call in self.calls if not call.span.error or call.usage.total_tokens] or self.calls

    @cached_property
    def root(self) -> Span:
        """The root span or, where the true one is not among the spans, the first whose parent is not."""
        return min(self._spans.values(), key=lambda span: (span.parent_id is not None, span.parent_id in self._spans))

    @property
    def is_request(self) -> bool:
        """Whether it called a model, or failed before it could. Other traces, such as health checks, are no rows."""
        return bool(self.calls) or self.root.error is not None

    @property
    def has_root(self) -> bool:
        return self.root.parent_id is None or self.root.is_entry

    @cached_property
    def conversation(self) -> TraceConversation | None:
        if self.no_text or not self.calls:
            return None
        return TraceConversation(self.calls, tool_runs(self._spans, self._kinds))

    @property
    def messages(self) -> list[Message] | None:
        if self.conversation is None:
            return None
        return self.conversation.messages()

    @property
    def input(self) -> str | None:
        """The root's own input if that is plain text, and otherwise the user's last message in the first call."""
        if self.has_root and self._kinds[self.root.span_id] != "model":
            stated = attribute(self.root, ("input.value",))
            if isinstance(stated, str) and isinstance(structured(stated), str):
                return stated
        if not self.calls:
            return None
        asked = (message["content"] for message in reversed(self.calls[0].sent) if message["role"] == "user")
        return next(asked, None)

    @property
    def usages(self) -> list[CallUsage]:
        return [call.usage for call in self._billed]

    @property
    def tokens(self) -> int | None:
        counts = [usage.total_tokens for usage in self.usages]
        if None in counts:
            return None
        return sum(filter(None, counts))

    @property
    def model(self) -> str | None:
        if not self.calls:
            return None
        return self.usages[-1].model

    @property
    def session(self) -> str | None:
        for span in (self.root, *self._spans.values()):
            session = attribute(span, _SESSION)
            if session is not None:
                return to_text(session)
        return None

    @property
    def started(self) -> str:
        time = _EPOCH + timedelta(microseconds=self.root.start // 1000)
        return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @property
    def latency(self) -> float | None:
        """The seconds from the root's start to the last end. A streamed reply may end after the root has."""
        if not self.has_root or self.root.end < self.root.start:
            return None
        end = max([self.root.end, *(call.span.end for call in self.calls)])
        return round((end - self.root.start) / 1e9, 6)

    @property
    def error(self) -> str | None:
        """The error of the root or of the last call. Failures that the application recovered from do not count."""
        if self.root.error:
            return self.root.error
        if self.calls:
            return self.calls[-1].span.error
        return None

    @property
    def documents(self) -> list[Value] | None:
        """The documents of the outermost retrievers, since these choose among what the inner ones found."""
        found = [_documents_of(span) for span in self._spans.values() if self._is_outermost_retrieval(span)]
        if all(documents is None for documents in found):
            return None
        distinct = {}
        for documents in filter(None, found):
            for document in documents:
                distinct[repr((document["id"], document["content"]))] = document
        return list(distinct.values())

    def _is_outermost_retrieval(self, span: Span) -> bool:
        if self._kinds[span.span_id] != "retrieval":
            return False
        return not any(self._kinds[outer.span_id] == "retrieval" for outer in ancestors(span, self._spans))


def _documents_of(span: Span) -> list[dict[str, Value]] | None:
    names = ("id", "content", "score")
    if listed := numbered(span.attributes, "retrieval.documents"):
        return [{name: document.get(f"document.{name}") for name in names} for document in listed]
    with suppress(KeyError, ValueError, TypeError, AttributeError, RecursionError):
        listed = loaded(span.attributes["gen_ai.retrieval.documents"])
        return [{name: document.get(name) for name in names} for document in listed]
    return None
