"""A model as a callee."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, cast

from evaldsl.backend import Backend, BackendError, BatchAPI, Endpoint, Fault, Reply, Request, load_backend
from evaldsl.compiler.spec import Model, Secrets
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.model_table import model_table, row_of
from evaldsl.core.redaction import Redactor
from evaldsl.core.values import Unscored, Value
from evaldsl.records.transcript import EmbeddingEvent, Event, ModelEvent
from evaldsl.runtime.callees.attachment_tokens import attachment_tokens
from evaldsl.runtime.callees.attachments import wire_request
from evaldsl.runtime.callees.pricing import Pricing, request_size
from evaldsl.runtime.callees.thinking import split_thinking
from evaldsl.runtime.calls.call import Call, Callee, Limits, Response

_REPLY_FIELDS = [(field.name, field.default) for field in fields(Reply)]
_PRICED = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "hour_cache_write_tokens",
    "service_tier",
)
_ENTRY_VERSION = 2  # entries without one were read from the provider by older rules


class ModelClient(Callee):
    works_offline = False

    def __init__(self, model: Model, environment: Mapping[str, str], is_batched: bool = False) -> None:
        self.is_batched = is_batched
        self.model, self.name, self.label = model, f"`{model.name}` ({model.id})", model.id
        self.endpoint = Endpoint(model.id, model.base_url, model.api_key, model.headers, environment)
        self.backend = backend = make_backend(model.backend, self.endpoint)
        self.server = backend.address or model.id.partition("/")[0]
        concurrency, timeout = model.concurrency or backend.concurrency, model.timeout or backend.timeout
        self.limits = Limits(concurrency, timeout, model.retries, model.rpm, model.tpm)
        public = {name: value for name, value in model.headers.items() if name not in model.secrets.headers}
        self._identity = [model.backend, backend.address, model.id, sorted(public.items())]
        if model.version is not None:
            self._identity.append(model.version)
        # Older entries were kept under `extra` in the order in which it was written.
        ordered = _with_sorted_keys(model.extra)
        self._extras = [ordered] if repr(ordered) == repr(model.extra) else [ordered, model.extra]
        self._started = False

    @property
    def resource(self) -> str:
        return f"the backend `{self.model.backend}`"

    @cached_property
    def may_change(self) -> bool:
        """Whether it can change without notice: the user serves it, and it is no published model."""
        is_own = self.backend.address or "//localhost" in (getattr(self.backend, "destination", None) or "")
        if not is_own or self.model.version is not None:
            return False
        return row_of(model_table(), self.model.id) is None

    def list_price(self, reply: Reply) -> float | None:
        """What the call costs today when it is made live, so that any two runs' costs can be compared."""
        return self._live_pricing.cost(reply)

    @cached_property
    def pricing(self) -> Pricing:
        return self._live_pricing.batched if self.is_batched else self._live_pricing

    @cached_property
    def _live_pricing(self) -> Pricing:
        return Pricing.of(self.model, self.backend.free)

    @cached_property
    def batch_api(self) -> BatchAPI:
        """Raises EvaldslError if there is none."""
        why, hint = f"the backend `{self.model.backend}` does not support batches", "use the backend `litellm`"
        try:
            if batch_api := getattr(self.backend, "batch_api", None):
                return cast(BatchAPI, batch_api())
        except EvaldslError as error:
            why, hint = error.message, "choose another model"
        raise EvaldslError(f"{self.name} has no batch API: {why}", f"run without `--batch`, or {hint}")

    def check(self, redactor: Redactor) -> None:
        """Raises EvaldslError if a key or a package is missing."""
        check_secrets(self.model.secrets, f"the model `{self.model.name}`")
        try:
            self.backend.check()
        except EvaldslError:
            raise
        except Exception as error:
            said = redactor.text(f"{type(error).__name__}: {error}")
            raise _faulty_backend(self.model.backend, self.model.id, said) from error

    async def start(self) -> None:
        _ = self.pricing  # reading the table at the first reply would hold up the others
        await self.backend.start()
        self._started = True

    async def close(self) -> None:
        if self._started:
            if self.is_batched:
                await self.batch_api.close()
            await self.backend.close()

    async def send(self, request: Request) -> Reply:
        return await send_to_backend(self.backend, request)

    def timed_out(self) -> Unscored:
        message = f"no reply in {self.limits.timeout:g} s; if it needs longer, raise its `timeout`"
        raise BackendError(Fault.TIMEOUT, message)

    def redacted(self, value: Reply, redactor: Redactor) -> Reply:
        if value.text:
            value.text = redactor.model_text(value.text)
        if value.thinking:
            value.thinking = redactor.model_text(value.thinking)
        if value.tool_calls:
            value.tool_calls = [
                {**call, "arguments": redactor.model_text(call["arguments"])} for call in value.tool_calls
            ]
        value.carried = value.carried and redactor.value(dict(value.carried))
        return value

    def size_of(self, value: Reply) -> int:
        return len(value.text or "") + len(value.thinking or "") + sum(len(it["arguments"]) for it in value.tool_calls)

    def event(self, call: Call, redactor: Redactor) -> Event:
        request, step, role = call.request, call.step, call.purpose.role
        if request.kind == "embedding":
            return EmbeddingEvent(step=step, role=role, model=self.model.id, text=request.text)
        return ModelEvent(step=step, role=role, model=self.model.id, messages=list(request.messages))

    def note_answer(self, event: Event, value: Reply) -> None:
        if isinstance(event, ModelEvent):
            value = _as_read(value, event.role)
            more = {
                "thinking": value.thinking,
                "tool_calls": [
                    {name: it for name, it in call.items() if name != "carried"} for call in value.tool_calls
                ],
            }
            if value.text is not None or any(more.values()):
                given = {name: part for name, part in more.items() if part}
                event.reply = {"role": "assistant", "content": value.text, **given}
            event.truncated = value.finish == "length" or None
            if event.role == "target":
                event.usage = {name: amount for name in _PRICED if (amount := getattr(value, name)) is not None}

    def cache_keys(self, call: Call) -> list[Any]:
        it = wire_request(call.request, self.backend)
        return [
            [
                self._identity,
                [it.kind, it.messages, it.settings, extra, it.tools, it.schema],
                it.choices,
                it.text,
                call.variant,
            ]
            for extra in self._extras
        ]

    def to_cache(self, call: Call, response: Response) -> dict[str, Any] | None:
        if not _says_something(response.value, call):
            return None
        said = {name: it for name, default in _REPLY_FIELDS if (it := getattr(response.value, name)) != default}
        entry = {"reply": said, "started": response.started, "latency": response.seconds, "cost": response.cost}
        return entry | {"version": _ENTRY_VERSION}

    def from_cache(self, call: Call, entry: dict[str, Any]) -> Response | None:
        reply = Reply(**entry["reply"])
        if "version" not in entry and self._is_outdated(call.request, reply):
            return None
        if not _says_something(reply, call):
            return None
        return Response(reply, entry.get("started"), entry["latency"], entry["cost"])

    def _is_outdated(self, request: Request, reply: Reply) -> bool:
        """A refusal used to be kept as a filtered reply."""
        is_outdated = getattr(self.backend, "is_outdated", None)
        return reply.finish == "filtered" or bool(is_outdated and is_outdated(request, reply))

    def expected_tokens(self, request: Request) -> float:
        attached = attachment_tokens(request, self.model.id)[1]
        return request_size(request) / 3 + attached + int(request.settings.get("max_tokens", 0))

    def used_tokens(self, value: Reply) -> tuple[int | None, int | None]:
        return value.input_tokens, value.output_tokens

    def worst_cost(self, request: Request) -> float:
        return self.pricing.worst_case(request, attachment_tokens(request, self.model.id)[1]) or 0

    def cost(self, value: Reply) -> float | None:
        return self.pricing.cost(value)

    def advice(self, fault: Fault) -> str | None:
        if fault is Fault.KEY_REFUSED and self.model.base_url and not self.backend.secrets:
            return 'no key is sent to a `base_url` unless the model has `api_key: secret("NAME")`'
        if fault is Fault.UNKNOWN_MODEL and self.backend.address:
            return f"check the model's `id`, and its address {self.backend.address}"
        return None


def make_backend(name: str, endpoint: Endpoint) -> Backend:
    kind = load_backend(name)
    try:
        backend = kind(endpoint)
        _ = backend.address, list(backend.secrets)  # a faulty one fails here, where it can be named
        return backend
    except EvaldslError:
        raise
    except Exception as error:
        raise _faulty_backend(name, endpoint.model, type(error).__name__) from error


async def send_to_backend(backend: Backend, request: Request) -> Reply:
    """A backend may be anyone's, so whatever else it raises or returns counts as a rejection."""
    try:
        reply = await backend.send(wire_request(request, backend))
        if not (isinstance(reply, Reply) and (reply.text is None or isinstance(reply.text, str))):
            raise TypeError("`send` must return a Reply whose text is a str or None")
    except (BackendError, TimeoutError):
        raise
    except Exception as error:
        said = f"its backend raised {type(error).__name__}: {error}"
        raise BackendError(Fault.REJECTED, said, billable=True) from None
    return reply


def check_secrets(secrets: Secrets, owner: str) -> None:
    if secrets.unset:
        message = f"{owner} needs {listing(secrets.unset)}, which is not set"
        raise EvaldslError(message, "set it in the environment or in `.env`")


def answer_of(reply: Reply, role: str) -> str:
    """White space is no answer. From a `prompt` that lists things, it is a list of none."""
    return reply.text if reply.text and (reply.text.strip() or role == "prompt") else ""


def _says_something(reply: Reply, call: Call) -> bool:
    """An empty reply is often a passing fault, so the cache neither keeps nor serves one."""
    role = call.purpose.role
    return bool(answer_of(_as_read(reply, role), role) or reply.tool_calls or reply.likelihoods or reply.embedding)


def _as_read(reply: Reply, role: str) -> Reply:
    """A judge's text stays whole: its rubric may name a tag itself, and it may quote the tags of what it judges."""
    return reply if role == "judge" else split_thinking(reply)


def _with_sorted_keys(value: Value, keep_order: bool = False) -> Value:
    """The order of a schema's `properties` is kept, since a model writes its fields in that order."""
    if isinstance(value, Mapping):
        names = value if keep_order else sorted(value)
        return {name: _with_sorted_keys(value[name], name == "properties") for name in names}
    return list(map(_with_sorted_keys, value)) if isinstance(value, list) else value


def _faulty_backend(name: str, model: str, said: str) -> EvaldslError:
    message = f"the backend `{name}` failed for `{model}`: {said}"
    return EvaldslError(message, "fix or uninstall the package that provides it")
