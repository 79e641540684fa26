"""Keeps keys out of all that is stored or shown, even when a server or a traceback repeats one."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from evaldsl.values import Unscored, Value

BLOT = "[secret]"
_SHORTEST = 6  # a shorter one is a placeholder, and blotting it out would spoil ordinary text
_KEY_VARIABLE = re.compile(r"(API_?KEY|_SECRET|SECRET_(ACCESS_)?KEY|_TOKEN)$")


class Redactor:
    def __init__(self, secrets: Iterable[str], environment: Mapping[str, str]) -> None:
        """The user's own code may hold keys that the spec never names, so those of the environment count too."""
        self._secrets: list[str] = []
        self.add(secrets)
        self.add(value for name, value in environment.items() if len(value) >= 16 and _KEY_VARIABLE.search(name))

    def add(self, secrets: Iterable[str]) -> None:
        forms = {
            form for it in secrets if len(it) >= _SHORTEST for form in (it, quote(it, safe=""), json.dumps(it)[1:-1])
        }
        self._secrets = sorted({*self._secrets, *forms}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, BLOT)
        return text

    def value(self, value: Value) -> Value:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Unscored):
            return Unscored(self.text(value.reason), value.cause, value.detail and self.text(value.detail))
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value
