"""Warnings about a model's `id`: it is spelt as other tools spell it, or its provider retires it."""

import re
from datetime import date, timedelta

from evaldsl.core.model_table import is_provider, retirement_date

NOTICE = timedelta(days=90)

# promptfoo may put the route after the provider. `mistral:7b` and `mistral:latest` are Ollama's names.
_WITH_COLON = re.compile(r"([\w-]+):(?:(?:chat|completion|messages|responses|embeddings?):)?(?!\d|latest$)(.+)")
_OTHER_NAMES = {
    **dict.fromkeys(("google", "google-gla", "google_genai"), "gemini"),
    **dict.fromkeys(("vertex", "google-vertex", "google_vertexai"), "vertex_ai"),
    **dict.fromkeys(("azureopenai", "azure_openai"), "azure"),
}


def id_warning(id_: str, backend: str, base_url: str | None, today: date) -> tuple[str, str] | None:
    """The message and its hint. Only litellm's names are known, and a server of one's own may serve any model."""
    if backend != "litellm" and (backend != "direct" or base_url):
        return None
    if (match := _WITH_COLON.fullmatch(id_)) and is_provider(provider := _OTHER_NAMES.get(match[1], match[1])):
        return f"`{id_}` names its provider with `:`, not `/`", f'write "{provider}/{match[2]}"'
    if not base_url and (day := retirement_date(id_)) and day <= today + NOTICE:
        message = f"`{id_}` {'was' if day <= today else 'will be'} retired on {day}, according to litellm's table"
        return message, "choose a current model from the provider's list"
    return None
