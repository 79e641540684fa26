"""Ollama drops part of a prompt that does not fit its context, and answers as if nothing had happened."""

from collections.abc import Mapping
from typing import Any

from evaldsl.backend import BackendError, Fault, Reply, Request
from evaldsl.core.prompt_length import fewest_tokens, was_cut

# Fields of the request itself. litellm would put them among the model's `options`, where Ollama ignores them.
_OUTSIDE_OPTIONS = ("truncate", "shift", "keep_alive", "raw", "system", "template", "suffix")
_LARGER_CONTEXT = (
    "give it a larger `num_ctx`: `extra: { num_ctx: … }` on the `litellm` backend, "
    "or `OLLAMA_CONTEXT_LENGTH` on the server"
)


def ollama_arguments(extra: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Return `extra` as litellm's arguments, asking Ollama to refuse a long prompt and to stop at a full context."""
    if kind == "embedding":
        return {"truncate": False, **extra}
    arguments = dict(extra)
    if isinstance(arguments.get("options"), Mapping):
        arguments |= arguments.pop("options")
    outside = {name: arguments.pop(name) for name in _OUTSIDE_OPTIONS if name in arguments}
    return arguments | {"extra_body": {"truncate": False, "shift": False, **outside, **arguments.get("extra_body", {})}}


def check_whole_prompt(request: Request, reply: Reply) -> None:
    """Raise if the count shows a cut prompt. Older servers, and the route in OpenAI's format, cut when asked not to."""
    read = reply.input_tokens or 0
    if request.extra.get("truncate") is True or not was_cut(read, request.messages, request.text):
        return
    fewest = fewest_tokens(request.messages, request.text)
    message = f"Ollama read only {read:,} tokens of a prompt that has at least {fewest:,}"
    raise with_advice(BackendError(Fault.TOO_LONG, message, billable=True))


def with_advice(error: BackendError) -> BackendError:
    if error.fault is not Fault.TOO_LONG:
        return error
    return BackendError(error.fault, f"{error.message}; {_LARGER_CONTEXT}", billable=error.billable)
