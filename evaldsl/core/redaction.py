"""Keeps keys out of all that is stored or shown, even when a server or a traceback repeats one."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from evaldsl.core.values import Unscored, Value

_REPLACEMENT = "[secret]"
LONGEST_REASON = 600  # characters
LONGEST_DETAIL = 8000
_FRAGMENT = 12  # so many characters of a key in a row are a part of it, whoever cut it
_SHORTEST = 6  # a shorter one is a placeholder, and redacting it would spoil ordinary text
# What people give to a server that wants no key. `ollama` is also part of a model's id.
_PLACEHOLDER = re.compile(
    r"(sk-)?(ollama|lm-?studio|llama-?cpp|(dummy|fake|no|empty)([-_]?key)?([-_]required)?|not[-_](needed|used|required)"
    r"|anything|placeholder|unused)",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Za-z]{1,15}")
_KEY_VARIABLE = re.compile(r"(API_?KEY|_SECRET|SECRET_(ACCESS_)?KEY|_TOKEN)$")
_HEADERS_VARIABLE = re.compile(r"OTEL_EXPORTER_OTLP_(\w+_)?HEADERS")
_PUBLIC_HEADER = re.compile(r"(project|experiment|workspace|dataset|version)([-_](id|name))?\s*$", re.IGNORECASE)


class Redactor:
    """Replaces the given secrets, and the keys in the environment: the user's code may hold some that no spec names."""

    def __init__(self, secrets: Iterable[str], environment: Mapping[str, str], replacement: str = _REPLACEMENT) -> None:
        self._replacement = replacement
        self._secrets: list[str] = []
        self._fragments: set[str] = set()
        self.add(secrets)
        self.add(value for name, value in environment.items() if len(value) >= 16 and _KEY_VARIABLE.search(name))
        self.add(_exporter_keys(environment))

    def add(self, secrets: Iterable[str]) -> None:
        spellings: set[str] = set()
        for secret in secrets:
            if len(secret) >= _SHORTEST and not _PLACEHOLDER.fullmatch(secret):
                spellings.update(_spellings(secret))
        self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)
        for spelling in spellings:
            starts = range(len(spelling) - _FRAGMENT + 1)
            self._fragments.update(spelling[start : start + _FRAGMENT] for start in starts)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, self._replacement)
        return text

    def message(self, text: str, most: int = LONGEST_REASON, keep_end: bool = False) -> str:
        """Redact a failure's message, and only then cut it. Its author may have cut a key, so parts of keys go too."""
        text = self.text(text)
        if keep_end:
            text = self._without_fragments(text[-2 * most :])
            if len(text) > most:
                text = "…" + text[1 - most :]
        else:
            text = self._without_fragments(text[: 2 * most])
            if len(text) > most:
                text = text[: most - 1] + "…"
        return text

    def _without_fragments(self, text: str) -> str:
        if not self._fragments:
            return text
        hidden: set[int] = set()
        for start in range(len(text)):
            if text[start : start + _FRAGMENT] in self._fragments:
                hidden.update(range(start, start + _FRAGMENT))
        pieces = []
        for position, character in enumerate(text):
            if position not in hidden:
                pieces.append(character)
            elif position - 1 not in hidden:
                pieces.append(self._replacement)
        return "".join(pieces)

    def model_text(self, text: str) -> str:
        """Redact a model's reply. A model never sees its key, so a key that is a plain word is left as its own word."""
        for secret in self._secrets:
            if not _WORD.fullmatch(secret):
                text = text.replace(secret, self._replacement)
        return text

    def value(self, value: Value) -> Value:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Unscored):
            detail = value.detail
            if detail:
                detail = self.message(detail, LONGEST_DETAIL, keep_end=True)
            return Unscored(self.message(value.reason), value.cause, detail, value.is_assertion)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.value(item) for item in value]
        return value


def _exporter_keys(environment: Mapping[str, str]) -> Iterator[str]:
    for name, headers in environment.items():
        if _HEADERS_VARIABLE.match(name):
            yield from _keys_in(headers)


def _keys_in(headers: str) -> Iterator[str]:
    """Yield the values in `name=value,name=value`, without a scheme such as `Bearer`.

    A project's name or a short value may be an ordinary word, and redacting that in a reply would change its score.
    """
    for header in headers.split(","):
        name, _, value = header.partition("=")
        if _PUBLIC_HEADER.search(name):
            continue
        words = unquote(value).split()
        if words and len(words[-1]) >= 16:
            yield words[-1]


def _spellings(secret: str) -> tuple[str, ...]:
    """Spell a key as it is, in a URL, and in JSON."""
    return secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1], secret.replace("/", r"\/")
