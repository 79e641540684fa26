"""Keeps keys out of all that is stored or shown, even when a server or a traceback repeats one."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from evaldsl.backend import Reply
from evaldsl.lazy import lazy_pattern
from evaldsl.values import Unscored, Value

BLOT = "[secret]"
_SHORTEST = 6  # a shorter one is a placeholder, and blotting it out would spoil ordinary text
# What people give to a server that wants no key. `ollama` is also part of a model's id.
_PLACEHOLDER = lazy_pattern(
    r"(sk-)?(ollama|lm-?studio|llama-?cpp|(dummy|fake|no|empty)([-_]?key)?([-_]required)?|not[-_](needed|used|required)"
    r"|anything|placeholder|unused)",
    re.IGNORECASE,
)
_WORD = lazy_pattern(r"[A-Za-z]{1,15}")
_KEY_VARIABLE = lazy_pattern(r"(API_?KEY|_SECRET|SECRET_(ACCESS_)?KEY|_TOKEN)$")


class Redactor:
    def __init__(self, secrets: Iterable[str], environment: Mapping[str, str]) -> None:
        """The user's own code may hold keys that the spec never names, so those of the environment count too."""
        self._secrets: list[str] = []
        self.add(secrets)
        self.add(value for name, value in environment.items() if len(value) >= 16 and _KEY_VARIABLE.search(name))

    def add(self, secrets: Iterable[str]) -> None:
        real = (it for it in secrets if len(it) >= _SHORTEST and not _PLACEHOLDER.fullmatch(it))
        forms = {form for it in real for form in (it, quote(it, safe="", errors="replace"), json.dumps(it)[1:-1])}
        self._secrets = sorted({*self._secrets, *forms}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, BLOT)
        return text

    def reply(self, reply: Reply) -> None:
        """A model is never shown its key, so where that is a plain word, the word in a reply is the model's own."""
        for secret in self._secrets:
            if not _WORD.fullmatch(secret):
                reply.text = reply.text and reply.text.replace(secret, BLOT)
                reply.thinking = reply.thinking and reply.thinking.replace(secret, BLOT)
                reply.tool_calls = reply.tool_calls and [
                    {**call, "arguments": call["arguments"].replace(secret, BLOT)} for call in reply.tool_calls
                ]

    def value(self, value: Value) -> Value:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Unscored):
            return Unscored(self.text(value.reason), value.cause, value.detail and self.text(value.detail))
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value
