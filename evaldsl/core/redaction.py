"""Keeps keys out of all that is stored or shown, even when a server or a traceback repeats one."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from evaldsl.core.values import Unscored, Value

BLOT = "[secret]"
LONGEST_REASON, LONGEST_DETAIL = 600, 8000  # characters
_FRAGMENT = 12  # so many characters of a key in a row are a part of it, whoever cut it
_SHORTEST = 6  # a shorter one is a placeholder, and blotting it out would spoil ordinary text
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
    def __init__(self, secrets: Iterable[str], environment: Mapping[str, str], blot: str = BLOT) -> None:
        """The user's own code may hold keys that the spec never names, so those of the environment count too."""
        self._blot = blot
        self._secrets: list[str] = []
        self._fragments: set[str] = set()
        self.add(secrets)
        self.add(value for name, value in environment.items() if len(value) >= 16 and _KEY_VARIABLE.search(name))
        self.add(key for name in environment if _HEADERS_VARIABLE.match(name) for key in _keys_in(environment[name]))

    def add(self, secrets: Iterable[str]) -> None:
        real = (it for it in secrets if len(it) >= _SHORTEST and not _PLACEHOLDER.fullmatch(it))
        forms = {form for it in real for form in _spellings(it)}
        self._secrets = sorted({*self._secrets, *forms}, key=len, reverse=True)
        self._fragments |= {form[at : at + _FRAGMENT] for form in forms for at in range(len(form) - _FRAGMENT + 1)}

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, self._blot)
        return text

    def message(self, text: str, most: int = LONGEST_REASON, keep_end: bool = False) -> str:
        """What others said of a failure, blotted and only then cut. They may have cut a key, so its parts go too."""
        text = self.text(text)
        text = text[-2 * most :] if keep_end else text[: 2 * most]
        if self._fragments:
            starts = (at for at in range(len(text)) if text[at : at + _FRAGMENT] in self._fragments)
            hidden = {place for start in starts for place in range(start, start + _FRAGMENT)}
            text = "".join(
                letter if at not in hidden else "" if at - 1 in hidden else self._blot for at, letter in enumerate(text)
            )
        if len(text) <= most:
            return text
        return "…" + text[1 - most :] if keep_end else text[: most - 1] + "…"

    def model_text(self, text: str) -> str:
        """Redact a model's reply. A model never sees its key, so a key that is a plain word is left as its own word."""
        for secret in self._secrets:
            if not _WORD.fullmatch(secret):
                text = text.replace(secret, self._blot)
        return text

    def value(self, value: Value) -> Value:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Unscored):
            detail = value.detail and self.message(value.detail, LONGEST_DETAIL, keep_end=True)
            return Unscored(self.message(value.reason), value.cause, detail, value.is_assertion)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value


def _keys_in(headers: str) -> Iterator[str]:
    """The values in `name=value,name=value`, without a scheme such as `Bearer`.

    A project's name or a short value may be an ordinary word, and blotting that out of a reply would change its score.
    """
    for name, _, value in (entry.partition("=") for entry in headers.split(",")):
        if not _PUBLIC_HEADER.search(name):
            yield from (word for word in unquote(value).split()[-1:] if len(word) >= 16)


def _spellings(secret: str) -> tuple[str, ...]:
    """A key as it is, in a URL, and in JSON."""
    return secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1], secret.replace("/", r"\/")
