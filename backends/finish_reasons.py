"""What a provider's reason for ending a reply means. Only a reason that is known to be harmless gives a reply.

litellm calls an unknown reason "stop", so the provider's own reason is read.
"""

from collections.abc import Mapping
from typing import Any, Literal

from evaldsl.backend import BackendError, Fault

from .failures import lost_reply, shown

_COMPLETE = {
    *("stop", "tool_calls", "function_call", "completed"),  # OpenAI
    *("end_turn", "stop_sequence", "tool_use"),  # Anthropic and Bedrock
    *("complete", "tool_call"),  # Cohere
    *("eos", "eos_token", "endoftext", "end", "done", "finish", "finished", "stopped", "normal"),  # other servers
    *("", "none", "null", "finish_reason_unspecified"),  # no reason is given
}
_CUT = {
    *("length", "max_output_tokens", "max_tokens", "token_limit"),
    *("model_length", "model_context_window_exceeded", "error_limit"),  # the context is full
}
_FILTERED = {
    *("content_filter", "content_filtered", "guardrail_intervened", "refusal", "error_toxic", "sensitive"),
    *("safety", "recitation", "language", "other", "blocklist", "prohibited_content", "spii", "escalation"),  # Gemini
    *("image_safety", "image_prohibited_content", "image_recitation", "image_other", "no_image"),
}
# The model's own mistakes.
_MALFORMED = {
    "schema_enforcement_failed",  # Anthropic
    *("malformed_model_output", "malformed_tool_use"),  # Bedrock
    *("malformed_function_call", "malformed_response", "unexpected_tool_call", "too_many_tool_calls"),  # Gemini
    "missing_thought_signature",
}
# The provider's troubles, which may pass.
_INTERRUPTED = {
    *("error", "failed", "abort", "cancelled", "network_error", "insufficient_system_resource"),
    *("timeout", "server_timeout", "time_limit", "reasoning_deadline_exceeded"),
}


def finish_of(reason: Any) -> Literal["stop", "length", "filtered"]:
    """Return a reply's `finish`. Raises BackendError if the reply must be neither used nor cached."""
    word = str(reason).lower()
    if word in _COMPLETE:
        return "stop"
    if word in _CUT:
        return "length"
    if word in _FILTERED:
        return "filtered"
    if word in _MALFORMED:
        raise BackendError(Fault.MALFORMED, f"the provider discarded the model's reply, with the reason `{word}`")
    if word in _INTERRUPTED:
        raise lost_reply(f"the provider interrupted its reply, with the reason `{word}`")
    # Such as a turn that is paused. Another attempt would probably end in the same way, and be billed too.
    message = f"the reply ended with the reason `{shown(str(reason), ())}`, which does not show that it is whole"
    raise BackendError(Fault.REJECTED, message, billable=True)


def native_reason(body: Mapping[str, Any]) -> str | None:
    """Return the reason in a provider's own JSON. litellm turns many into "stop", "length" or "tool_calls"."""
    match body:
        case {"choices": [{"native_finish_reason": str(reason)}, *_]} if reason.lower() in _MALFORMED:  # OpenRouter
            return reason
        case {"choices": [{"finish_reason": str(reason)}, *_]} | {"candidates": [{"finishReason": str(reason)}, *_]}:
            return reason
        case {"incomplete_details": {"reason": str(reason)}} | {"object": "response", "status": str(reason)}:
            return reason
    for name in ("stop_reason", "stopReason", "done_reason", "finish_reason"):  # Anthropic, Bedrock, Ollama, Cohere
        if isinstance(body.get(name), str):
            return str(body[name])
    return None
