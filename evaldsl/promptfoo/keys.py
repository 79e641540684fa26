"""Finds the keys in a config and hides them as it is read, so that nothing later can copy or print one."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from evaldsl.core.redaction import Redactor
from evaldsl.promptfoo.document import PlacedText, Record
from evaldsl.promptfoo.findings import Place

HIDDEN = "[removed-key]"

_KEY_NAME = re.compile(
    r"(?<!cache_)(?<!stop_)(?<![eb]os_)(?<!pad_)"
    r"((?<=[a-z_-])(?<!cache_)key(_?id)?|token|secret|passw(or)?d|passphrase|credentials?|cookie|auth(orization)?)$",
    re.IGNORECASE,
)
_VAR_NAME = re.compile(r"(api|access|secret|private)[-_]?key$|(token|secret|authorization)$", re.IGNORECASE)
_RANDOM = re.compile(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[\w+/=.~-]{16,}")
_SCHEME = re.compile(r"(?i)(bearer|basic|token|api-?key) +")
_VALUE = r"([^\s\"'&#{}<>,;]{%d,})"
# The first group of each is the key.
_IN_ANY_TEXT = (
    re.compile(r"\b((?:sk|gsk|xai|pplx|hf|ghp|gho|github_pat|r8|nvapi|xox[abp])[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,})"),
    re.compile(r"\b(AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)"),
    re.compile(r"\bBearer +((?=[^\s\d]{0,200}\d)[\w+/=.~-]{16,})"),
    re.compile(r"://[^\s/:@]{0,200}:([^\s/@{}]{1,200})@"),
    re.compile(r"(?i)[?&](?:[\w-]{0,30}(?:api[-_]?key|token|secret|password|signature)|key|sig)=" + _VALUE % 12),
    re.compile(r"(?:API_?KEY|_TOKEN|_SECRET)=[\"']?" + _VALUE % 12),
    re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----([^-]+)"),
)
_IN_A_PROVIDER = (
    re.compile(r"(?i)[?&][\w-]{0,30}(?:key|token|secret|password|signature|sig|code|auth)=" + _VALUE % 1),
    re.compile(r"://([^\s/:@{}]{1,200})@"),
    re.compile(r"(?i)--[\w-]{0,30}(?:key|token|secret|password)[= ]+[\"']?" + _VALUE % 1),
    re.compile(r"(?i)(?:api[-_]?key|token|secret|password)\"\s*:\s*\"" + _VALUE % 1),
)
_HOLD_PROVIDERS = ("providers", "targets", "provider", "config", "env")
_PLAIN_HEADER = re.compile(r"(?i)type|accept|beta|version|agent")  # its value may look random, and is no key

_Section = Literal["data", "provider", "headers"]  # the part of a config that a text is in


class Keys:
    def __init__(self) -> None:
        self._redactor = Redactor((), {}, HIDDEN)
        self.places: set[Place] = set()  # of the hidden keys that no `secret()` stands for

    def hidden(self, value: Any, is_provider: bool = False) -> Any:
        """A copy with HIDDEN for each key in it, and for each that an earlier file had."""
        found = list(_keys_in(value, "", "provider" if is_provider else "data"))
        self._redactor.add(key for _, key in found)
        own: dict[int, list[str]] = {}
        for text, key in found:
            own.setdefault(id(text), []).append(key)
        return self._replaced(value, own)

    def _replaced(self, value: Any, own: dict[int, list[str]]) -> Any:
        """A copy with the keys hidden. `own` has the keys that were found in each text, by the text's id."""
        if isinstance(value, Record):
            copy = Record(value.place)
            for name, item in value.items():
                place = value.field_place(name)
                copy.put(self._replaced(PlacedText.at(place, name), own), self._replaced(item, own), place)
            return copy
        if isinstance(value, list):
            return [self._replaced(item, own) for item in value]
        if not isinstance(value, PlacedText):
            return value
        text = self._redactor.text(value)
        for key in own.get(id(value), ()):  # the redactor passes over short ones, which other texts may hold by chance
            text = re.sub(rf"(?<![\w.-]){re.escape(key)}(?![\w.-])", HIDDEN, text)
        if text != value:
            self.places.add(value.place)
        return value.at(value.place, text)


def is_key_name(name: str) -> bool:
    return bool(_KEY_NAME.search(name))


def _keys_in(value: Any, name: str, section: _Section) -> Iterator[tuple[str, str]]:
    """Each text that holds a key, and that key. `name` is that of the field which holds the value."""
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _keys_in(item, field, _section_of(field, name, section))
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item, name, section)
    elif isinstance(value, str):
        key = _SCHEME.sub("", value, count=1).strip()
        if key and _is_a_key(key, name, section):
            yield value, key
        patterns = _IN_ANY_TEXT if section == "data" else _IN_ANY_TEXT + _IN_A_PROVIDER
        for pattern in patterns:
            for match in pattern.finditer(value):
                yield value, match[1]


def _section_of(field: str, parent: str, outer: _Section) -> _Section:
    if field == "headers" and outer != "data":
        return "headers"
    if field in _HOLD_PROVIDERS and parent != "vars":
        return "provider"
    return outer


def _is_a_key(text: str, name: str, section: _Section) -> bool:
    if "{{" in text or text.startswith("file://"):
        return False
    if section == "data":
        return bool(_VAR_NAME.search(name) and _RANDOM.fullmatch(text))
    if is_key_name(name):
        return True
    return section == "headers" and bool(_RANDOM.fullmatch(text)) and not _PLAIN_HEADER.search(name)
