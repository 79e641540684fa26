"""A hosted provider as a `model`. What promptfoo sends by default is written out, since evaldsl has no defaults."""

import re
from dataclasses import dataclass, field
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import Record, plain
from evaldsl.promptfoo.draft import Draft
from evaldsl.promptfoo.providers import ImportedProvider
from evaldsl.promptfoo.secrets import header_values, secret, variable_name
from evaldsl.promptfoo.templates import setting
from evaldsl.promptfoo.vendors import Api, Vendor, find_model


def _named(own: str, extra: str = "", **renamed: str) -> dict[str, str]:
    """Each setting with the model's field for it. One that starts with `+` goes into `extra`."""
    return {it: it for it in own.split()} | {it: f"+{it}" for it in extra.split()} | renamed


_COMMON = "temperature top_p max_tokens stop"
_OF_OPENAI = "response_format tool_choice user metadata store service_tier verbosity safety_identifier prompt_cache_key"
_OF_SEARCH = (
    "search_domain_filter search_recency_filter search_after_date_filter search_before_date_filter web_search_options"
)
_OF_OLLAMA = (
    "top_k min_p num_ctx num_keep repeat_penalty repeat_last_n presence_penalty frequency_penalty think keep_alive"
)
_SETTINGS: dict[Api, dict[str, str]] = {
    "chat": _named(
        "temperature top_p max_tokens seed stop reasoning_effort",
        f"{_OF_OPENAI} {_OF_SEARCH} presence_penalty frequency_penalty max_completion_tokens return_related_questions",
    ),
    "responses": _named(
        "temperature top_p reasoning_effort",
        f"{_OF_OPENAI} reasoning parallel_tool_calls truncation",
        max_output_tokens="max_tokens",
    ),
    "anthropic": _named("temperature top_p max_tokens", "top_k thinking tool_choice", stop_sequences="stop"),
    "gemini": _named(
        "temperature seed", "safetySettings", topP="top_p", maxOutputTokens="max_tokens", stopSequences="stop",
        region="+vertex_location", projectId="+vertex_project",
    ),
    "mistral": _named(_COMMON, "response_format tool_choice safe_prompt", random_seed="seed"),
    "ollama": _named("temperature top_p seed stop", _OF_OLLAMA, num_predict="max_tokens"),
    "other": _named(_COMMON, "thinking", maxTokens="max_tokens", topP="top_p", region="+aws_region_name"),
}  # fmt: skip
_OF_ANY_API = (
    *(
        "apiKey",
        "apiKeyEnvar",
        "apiKeyRequired",
        "apiBaseUrl",
        "apiHost",
        "apiVersion",
        "headers",
        "maxRetries",
        "model",
    ),
    *("tools", "passthrough", "showThinking", "omitDefaults", "cost", "inputCost", "outputCost", "isReasoningModel"),
)
_HARMLESS = ("stream", "usage_tier")
_SYSTEM: dict[Api, str] = {"responses": "instructions", "gemini": "systemInstruction"}
_REASONS = re.compile(r"(^|/|ft:)(o[134]|gpt-[5-9])")
_TAKES_NO_TEMPERATURE = re.compile(r"claude-(?!3|[a-z]+-4($|[-.][0-6]\b|-\d{8}))")


@dataclass
class ImportedModel:
    api: Api
    fields: dict[str, Any]
    system: str | None = None
    tools: list[Any] = field(default_factory=list)
    gives_json: bool = False  # promptfoo parses the reply
    difference: str | None = None  # how the output that promptfoo checks differs from the reply


def convert_model(provider: ImportedProvider, config: Record, draft: Draft, embeds: bool = False) -> ImportedModel:
    vendor, route, name = find_model(provider.id, config.get("model"), embeds)
    is_recent = provider.id.startswith("openai:") and not route and re.match(r"gpt-(5\.[6-9]|[6-9])", name)
    api: Api = "responses" if route == "responses" or is_recent else vendor.api
    own, extra = _settings(api, name, config, draft)
    tools, own_tools = _tools(config, route == "responses" or api == "anthropic", draft)
    extra |= {"tools": own_tools} if own_tools else {}
    # promptfoo asks recent models through the Responses API. Only some settings need that here.
    needs_responses = route == "responses" or (api == "responses" and bool(extra.keys() & {"reasoning", "truncation"}))
    prefix = "ollama" if embeds and api == "ollama" else vendor.prefix + "/responses" * needs_responses
    fields = {"id": setting(f"{prefix}/{name}", draft), **_access(provider, vendor, config, draft)}
    fields |= setting(own | ({"extra": extra} if extra else {}), draft) | _limits(provider, config)
    form = extra.get("response_format")
    model = ImportedModel(api, fields, _system(config.get(_SYSTEM.get(api, ""))), tools)
    model.gives_json = isinstance(form, dict) and form.get("type") == "json_schema"
    if own_tools:
        model.difference = "what the provider's own tools did"
    elif model.tools and api not in ("chat", "mistral", "ollama"):
        model.difference = "this API's tool calls, in their own form"
    elif config.record("thinking").get("type", "disabled") != "disabled" and config.get("showThinking") is not False:
        model.difference = "the model's thinking"
    return model


def _settings(api: Api, name: str, config: Record, draft: Draft) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's own fields, and those for its `extra`."""
    fields, known, extra = _SETTINGS[api], [*_SETTINGS[api], *_OF_ANY_API, _SYSTEM.get(api, "")], dict[str, Any]()
    if api == "gemini":  # the rest of `generationConfig` is sent as it stands
        config = (generation := config.record("generationConfig")).over(config)
        if rest := {it: config[it] for it in (*generation, "topK") if it in config and it not in fields}:
            extra["generationConfig"] = rest
        known += ["generationConfig", *rest]
    remedies = dict.fromkeys(config, "if the provider takes it in a request, add it to the model's `extra`")
    config.report_others(draft.findings, "a provider's `config`", known, _HARMLESS, remedies)
    given = {it: plain(value) for it, value in config.items() if it in fields and value is not None}
    sent = {fields[it]: value for it, value in _as_sent(given, api, name, config, draft).items()}
    extra |= {it[1:]: sent.pop(it) for it in list(sent) if it.startswith("+")} | config.record("passthrough")
    return sent, extra | ({"api_version": config["apiVersion"]} if config.get("apiVersion") else {})


def _as_sent(given: dict[str, Any], api: Api, name: str, config: Record, draft: Draft) -> dict[str, Any]:
    """The settings with promptfoo's defaults, and without those that it keeps from this kind of model."""
    reasons = bool(_REASONS.search(name) or config.get("isReasoningModel")) and api in ("chat", "responses")
    thinks = config.record("thinking").get("type", "disabled") != "disabled"
    defaults: dict[str, Any] = {}
    has_defaults = api in ("chat", "responses", "anthropic", "mistral") and "embed" not in name
    if has_defaults and not reasons and not config.get("omitDefaults"):
        defaults = {"max_output_tokens" if api == "responses" else "max_tokens": 2048 if thinks else 1024}
        if not (thinks or _TAKES_NO_TEMPERATURE.search(name) or (api == "anthropic" and "top_p" in given)):
            defaults = {"temperature": 0} | defaults
    unsent = ["max_tokens", *["temperature"] * (given.get("reasoning_effort") != "none")] if reasons else []
    unsent += ["reasoning_effort", "max_completion_tokens", "verbosity"] * bool(re.match(r"gpt-[34]", name))
    for unused in (it for it in unsent if it in given):
        draft.findings.note(f"`{unused}` is left out for `{name}`, since promptfoo does not send it to that model.")
    if defaults.keys() - given.keys():
        draft.findings.note(
            "promptfoo's default `temperature` and `max_tokens` are written into the spec for the models that "
            "promptfoo sends them to."
        )
    sent = {it: value for it, value in (defaults | given).items() if it not in unsent}
    if api == "responses" and isinstance(reasoning := sent.get("reasoning"), dict) and list(reasoning) == ["effort"]:
        sent["reasoning_effort"] = sent.pop("reasoning")["effort"]
    if api == "responses" and isinstance(form := sent.get("response_format"), dict) and "schema" in form:
        schema = {
            "name": form.get("name", "response_schema"),
            "schema": form["schema"],
            "strict": form.get("strict", True),
        }
        sent["response_format"] = {"type": "json_schema", "json_schema": schema}
    return sent


def _access(provider: ImportedProvider, vendor: Vendor, config: Record, draft: Draft) -> dict[str, Any]:
    host, key, variable = (config.of(name, str) for name in ("apiHost", "apiKey", "apiKeyEnvar"))
    address = config.of("apiBaseUrl", str) or vendor.address
    if host:
        address = f"https://{host.removeprefix('https://')}" + "/v1" * (vendor.prefix in ("openai", "mistral"))
    fields: dict[str, Any] = {"base_url": setting(address, draft)} if address else {}
    if key:  # the vendor's own key must not go to an address that had another
        fields["api_key"] = secret(key, variable_name(provider.name, "api key") if address else vendor.key, draft)
    elif variable or ((address or not vendor.litellm_reads_key) and config.get("apiKeyRequired") is not False):
        fields["api_key"] = secret(f"{{{{ env.{variable_name(variable or vendor.key)} }}}}", "", draft)
    if headers := config.record("headers"):
        fields["headers"] = header_values(headers, provider.name, draft, setting)
    return fields


def _limits(provider: ImportedProvider, config: Record) -> dict[str, Any]:
    prices = [config.of(name, int, float) or config.of("cost", int, float) for name in ("inputCost", "outputCost")]
    delay = provider.fields.of("delay", int, float)
    fields = {
        "retries": config.of("maxRetries", int),
        "rpm": max(1, int(60_000 / delay)) if delay and delay >= 1 else None,
        "price": {"input": round(prices[0] * 1e6, 9), "output": round(prices[1] * 1e6, 9)} if all(prices) else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _system(value: Any) -> str | None:
    if isinstance(value, dict) and isinstance(parts := value.get("parts"), list) and len(parts) == 1:
        value = parts[0].get("text") if isinstance(parts[0], dict) else parts[0]
    if value is not None and not isinstance(value, str):
        raise EvaldslError("this provider's system instruction is not a single string", "give the target a `system`")
    return value


def _tools(config: Record, takes_own: bool, draft: Draft) -> tuple[list[Any], list[Any]]:
    """The functions, and the tools that the provider runs itself. A request can have only one of the two."""
    tools, written = [], plain(config.get("tools") or [])
    for item in written if isinstance(written, list) else [written]:
        declared = isinstance(item, dict) and (item.get("functionDeclarations") or item.get("function_declarations"))
        tools += declared if isinstance(declared, list) else item if isinstance(item, list) else [item]
    records = [it for it in tools if isinstance(it, dict)]
    functions = [it for it in records if it.get("type", "function") == "function" and it.keys() & {"function", "name"}]
    if takes_own and not functions and records == tools:
        return [], tools
    if functions != tools:
        remedy = "write a function's schema into the target's `tools`, or a provider's own tool into `extra`"
        draft.findings.omit(config.at("tools"), "a tool that is not a function's schema is not carried over", remedy)
    return functions, []


def keep_roles(model: ImportedModel, roles: set[str]) -> None:
    """litellm sends `developer` as `system`, except to OpenAI's o-series, where it sends `system` as `user`."""
    is_o_series = re.match(r"(openai|azure)/(responses/)?o\d", model.fields["id"])
    if (changed := "system" if is_o_series else "developer") not in roles or (is_o_series and is_o_series[2]):
        return
    if not re.match(r"openai/(?!responses/)", model.fields["id"]):
        raise EvaldslError(f"litellm would send this model a `{changed}` message under another role", "change the role")
    model.fields["backend"] = "direct"
