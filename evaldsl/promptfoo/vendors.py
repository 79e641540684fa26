"""promptfoo's names of model providers, with litellm's for the same."""

import re
from dataclasses import dataclass
from typing import Literal

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.findings import excerpt

Api = Literal["chat", "responses", "anthropic", "gemini", "mistral", "ollama", "other"]


@dataclass(frozen=True)
class Vendor:
    prefix: str  # litellm's
    key: str  # the variable that promptfoo reads
    api: Api = "chat"  # which decides what its settings are called, and their defaults
    litellm_reads_key: bool = True
    address: str | None = None


_VENDORS = {
    "ai21": Vendor("ai21_chat", "AI21_API_KEY", "other"),
    "aimlapi": Vendor("aiml", "AIML_API_KEY"),
    "alibaba": Vendor("dashscope", "DASHSCOPE_API_KEY"),
    "anthropic": Vendor("anthropic", "ANTHROPIC_API_KEY", "anthropic"),
    "azure": Vendor("azure", "AZURE_API_KEY"),
    "azureopenai": Vendor("azure", "AZURE_API_KEY"),
    "bedrock": Vendor("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "other"),
    "cerebras": Vendor("cerebras", "CEREBRAS_API_KEY"),
    "cohere": Vendor("cohere_chat", "COHERE_API_KEY", "other"),
    "cometapi": Vendor("cometapi", "COMETAPI_KEY"),
    "deepseek": Vendor("deepseek", "DEEPSEEK_API_KEY"),
    "fireworks": Vendor("fireworks_ai", "FIREWORKS_API_KEY"),
    "github": Vendor("openai", "GITHUB_TOKEN", address="https://models.github.ai/inference"),
    "google": Vendor("gemini", "GOOGLE_API_KEY", "gemini"),
    "groq": Vendor("groq", "GROQ_API_KEY"),
    "huggingface": Vendor("openai", "HF_TOKEN", address="https://router.huggingface.co/v1"),
    "hyperbolic": Vendor("hyperbolic", "HYPERBOLIC_API_KEY"),
    "litellm": Vendor("litellm_proxy", "LITELLM_API_KEY", address="http://localhost:4000"),
    "mistral": Vendor("mistral", "MISTRAL_API_KEY", "mistral"),
    "ollama": Vendor("ollama_chat", "OLLAMA_API_KEY", "ollama"),
    "openai": Vendor("openai", "OPENAI_API_KEY"),
    "openrouter": Vendor("openrouter", "OPENROUTER_API_KEY"),
    "perplexity": Vendor("perplexity", "PERPLEXITY_API_KEY", litellm_reads_key=False),
    "togetherai": Vendor("together_ai", "TOGETHER_API_KEY"),
    "vercel": Vendor("vercel_ai_gateway", "VERCEL_AI_GATEWAY_API_KEY", "other"),
    "vertex": Vendor("vertex_ai", "VERTEX_API_KEY", "gemini"),
    "voyage": Vendor("voyage", "VOYAGE_API_KEY", "other"),
    "xai": Vendor("xai", "XAI_API_KEY"),
}
_ROUTES = ("chat", "messages", "responses", "converse", "completion", "embedding", "embeddings")
# Routes and models that are not a conversation in text.
_NOT_CHAT = re.compile(
    r"^(agents?|agents-api|assistant|audio|chatkit|claude-agent-sdk|claude-code|codex(-sdk|-app-server|-desktop)?|decisions"
    r"|foundry-agent|image|kb|knowledge-base|live|moderation|nova-sonic|speech|transcription|video|voice)(:|$)"
    r"|realtime|whisper|transcribe|dall-e|davinci|babbage|turbo-instruct|moderation|^o.*deep-research"
    r"|(\b|_)(tts|audio|image|imagen|sora|veo)\b"
)


def is_embedder(id_: str) -> bool:
    return bool(re.search(r"embed|^voyage:|:(sentence-similarity|feature-extraction):", id_))


def find_model(id_: str, configured: object, embeds: bool) -> tuple[Vendor, str, str]:
    """The vendor, the route and the model's name in an id such as `openai:chat:gpt-4.1`."""
    prefix, _, rest = id_.partition(":")
    vendor = _VENDORS.get(prefix)
    route, _, name = rest.partition(":")
    if route not in _ROUTES:
        route, name = "", rest
    name = name or str(configured or "")
    is_usable = _is_supported_route(prefix, route) and not _NOT_CHAT.search(name) and is_embedder(id_) == embeds
    if not (vendor and name and is_usable):
        remedy = "declare a `model` with its litellm id, or a target with `python`, `http` or `command`"
        raise EvaldslError(f"the provider {excerpt(id_)} is not carried over", remedy)
    return vendor, route, name


def _is_supported_route(prefix: str, route: str) -> bool:
    if route == "completion":
        return prefix == "ollama"
    if route == "responses":
        return prefix == "openai"
    return prefix != "huggingface" or route == "chat"
