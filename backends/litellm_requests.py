"""Requests that litellm would send without some of their fields, or with fields that contradict each other."""

import copy
from collections.abc import Mapping
from typing import Any

from evaldsl.backend import BackendError, Fault, Request
from evaldsl.core.errors import listing

# Fields of the chat API that litellm translates for the Responses API, but only if they are its own arguments.
_TRANSLATED = ("max_tokens", "max_completion_tokens", "verbosity", "response_format", "web_search_options")


def input_of(request: Request) -> dict[str, Any]:
    """The messages are copied, because litellm rewrites them in place."""
    if request.kind == "embedding":
        return {"input": [request.text]}
    return {"messages": [copy.deepcopy(message) for message in request.messages]}


def goes_to_responses(name: str, provider: str, arguments: Mapping[str, Any]) -> bool:
    """litellm chooses OpenAI's Responses API by the model, its tools and its reasoning."""
    import litellm

    try:
        return _as_litellm_decides(name, provider, arguments)
    except (ImportError, TypeError):  # that part of litellm is not public, so a later release may change it
        return name.startswith("responses/") or litellm.model_cost.get(name, {}).get("mode") == "responses"


def _as_litellm_decides(name: str, provider: str, arguments: Mapping[str, Any]) -> bool:
    from litellm.responses.bridge_check import bridge_reasoning_effort, responses_api_bridge_check

    base, body = arguments.get("api_base"), arguments.get("extra_body", {})
    effort = bridge_reasoning_effort(
        arguments.get("reasoning_effort"), body, custom_llm_provider=provider, api_base=base
    )
    row, _ = responses_api_bridge_check(
        name,
        provider,
        web_search_options=arguments.get("web_search_options"),
        tools=arguments.get("tools"),
        reasoning_effort=effort,
        reasoning_summary=body.get("reasoning_summary") or body.get("reasoningSummary"),
        api_base=base,
    )
    return bool(row.get("mode") == "responses")


def for_responses(arguments: Mapping[str, Any], fields: list[str]) -> dict[str, Any]:
    """The arguments with which all the spec's `fields` reach that API. Raises if litellm would drop one."""
    from litellm.types.llms.openai import ResponsesAPIOptionalRequestParams

    known = {*ResponsesAPIOptionalRequestParams.__annotations__, *_TRANSLATED, "reasoning_effort", "api_version"}
    if dropped := [name for name in fields if name not in known and not name.startswith("vertex_")]:
        message = (
            f"litellm sends this request to the Responses API, and would drop {listing(dropped)}; "
            'to stay on the chat API, give the model `backend: "direct"`'
        )
        raise BackendError(Fault.UNSUPPORTED, message)
    body = dict(arguments.get("extra_body", {}))
    translated = {name: body.pop(name) for name in _TRANSLATED if name in body}
    return {**arguments, **translated, "extra_body": body}


def check_thinking_budget(name: str, provider: str, arguments: Mapping[str, Any]) -> None:
    """Claude's thinking counts towards `max_tokens`, and Anthropic refuses a budget that leaves no room to answer."""
    from litellm.utils import get_optional_params

    limit, thinking = arguments.get("max_tokens") or arguments.get("max_completion_tokens"), arguments.get("thinking")
    if "claude" not in name or not isinstance(limit, int) or "interleaved" in str(arguments.get("extra_headers")):
        return
    remedy = "`budget_tokens`"
    if thinking is None and (effort := arguments.get("reasoning_effort")):
        mapped = get_optional_params(model=name, custom_llm_provider=provider, reasoning_effort=effort)
        thinking, remedy = mapped.get("thinking"), "`reasoning_effort`"
    budget = thinking.get("budget_tokens") if isinstance(thinking, Mapping) else None
    if isinstance(budget, int) and limit <= budget:
        message = (
            f"`max_tokens` is {limit:,}, but must also cover a thinking budget of {budget:,} tokens; raise it above "
            f"that, or lower or delete {remedy}"
        )
        raise BackendError(Fault.UNSUPPORTED, message)
