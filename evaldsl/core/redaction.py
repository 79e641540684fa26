"""Keeps keys out of all that is stored, shown, exported or sent to a model, whoever repeats one.

Keys are redacted only at the edges: in a row's record, the summary, a cache entry, a request to a model and an error.
So scores and an agent's state see the real values. A cache entry notes which variable each key came from, and is read
back with the key, so a cached or resumed run scores alike.
"""

import json
import os
import pickle
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias
from urllib.parse import quote, unquote

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, Value

REPLACEMENT = "[secret]"
LONGEST_REASON = 600  # characters
LONGEST_DETAIL = 8000
# So many characters of a key in a row are a part of it, whoever cut it. In data, a chance match could change a score.
_PART_IN_A_MESSAGE = 12
_PART_IN_DATA = 20
_SHORTEST = 6  # a shorter key is a placeholder, and redacting it would spoil ordinary text
_SHORTEST_UNDECLARED = 16  # of a value that only its name marks as a key
_BLOCK = 8  # bytes
_SHORTEST_WITH_A_BLOCK = 2 * _BLOCK - 1
# What people give to a server that wants no key. `ollama` is also part of a model's id.
_PLACEHOLDER = re.compile(
    r"(sk-)?(ollama|lm-?studio|llama-?cpp|(dummy|fake|no|empty)([-_]?key)?([-_]required)?|not[-_](needed|used|required)"
    r"|anything|placeholder|unused)|<.*>|\[.*\]",
    re.IGNORECASE,
)
_WORD_OR_NUMBER = re.compile(r"[A-Za-z]{1,15}|[0-9]{1,15}")
_KEY_VARIABLE = re.compile(r"(API_?KEY|_SECRET|SECRET_(ACCESS_)?KEY|_TOKEN|PASSWORD)$")
_HEADERS_VARIABLE = re.compile(r"OTEL_EXPORTER_OTLP_(\w+_)?HEADERS")
_PUBLIC_HEADER = re.compile(r"(project|experiment|workspace|dataset|version)([-_](id|name))?\s*$", re.IGNORECASE)
# The password in a URL, or the value of a parameter such as `api_key`. A template's `{name}` is none.
_KEY_IN_URL = re.compile(
    r"""(://[^\s/:@"']*:(?=[^\s/"']*@)|[?&](?:[\w-]*[-_])?(?:api)?(?:key|token|secret|password|sig)=)([^\s/&@"'{]"""
    r"""[^\s&@"']*)""",
    re.IGNORECASE,
)

# For each mark that stands for a key: the variable that has the key, and which of its spellings was replaced.
Marks: TypeAlias = dict[str, tuple[str, int]]


class Redactor:
    """Replaces the given secrets, and the keys in the environment: the user's code may hold some that no spec names."""

    def __init__(self, secrets: Iterable[str], environment: Mapping[str, str], replacement: str = REPLACEMENT) -> None:
        self._replacement = replacement
        self._environment = environment
        self._secrets: set[str] = set()
        self._blocks: set[int] = set()
        self._short: list[bytes] = []
        self.add(secrets)
        named_as_keys = (value for name, value in environment.items() if _KEY_VARIABLE.search(name))
        self.add(value for value in named_as_keys if len(value) >= _SHORTEST_UNDECLARED)
        self.add(_exporter_keys(environment))

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) < _SHORTEST or _PLACEHOLDER.fullmatch(secret) or secret in self._secrets:
                continue
            self._secrets.add(secret)
            if not _WORD_OR_NUMBER.fullmatch(secret):
                self._index(secret)

    def text(self, text: str) -> str:
        """Redact a text that no score depends on, such as an error or the source of a spec."""
        spans: list[range] = []
        for secret in self._secrets:
            for spelling in set(_spellings(secret)):
                spans += _spans_of(spelling, text)
                spans += _spans_of_parts(spelling, text, _PART_IN_A_MESSAGE)
        return self._replaced(text, spans)

    def message(self, text: str, most: int = LONGEST_REASON, keep_end: bool = False) -> str:
        """Redact a failure's message, and only then cut it."""
        text = self.text(text)
        if len(text) <= most:
            return text
        if keep_end:
            return "…" + text[1 - most :]
        return text[: most - 1] + "…"

    def failure(self, failure: Unscored) -> Unscored:
        detail = failure.detail
        if detail:
            detail = self.message(detail, LONGEST_DETAIL, keep_end=True)
        return Unscored(self.message(failure.reason), failure.cause, detail, failure.is_assertion)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Take the keys out of an error, which may quote the data or an exception in the user's code."""
        try:
            yield
        except EvaldslError as error:
            error.message = self.text(error.message)
            if error.hint:
                error.hint = self.text(error.hint)
            raise

    def value(self, value: Value, kept: Collection[str] = ()) -> Value:
        """Redact data, apart from the `kept` secrets. A value with no key in it is returned itself.

        A key that is a plain word or number stays, since data has those by chance.
        """
        if not self._may_be_in(value):
            return value
        secrets = [secret for secret in self._secrets if not (secret in kept or _WORD_OR_NUMBER.fullmatch(secret))]
        return _with_texts_changed(value, lambda text: self._data(text, secrets))

    def marked(self, value: Value) -> tuple[Value, Marks]:
        """Redact data so that `restored` can undo it, for the keys that are in the environment."""
        marks: Marks = {}
        if not self._may_be_in(value):
            return value, marks
        replacements = {}
        for name, secret in self._variables().items():
            for number, spelling in enumerate(_spellings(secret)):
                replacements[spelling] = (name, number)

        def mark(text: str) -> str:
            for spelling in sorted(replacements, key=len, reverse=True):
                if spelling in text:
                    own_mark = f"[secret {os.urandom(6).hex()}]"  # so that no model's text can ask for a key
                    marks[own_mark] = replacements[spelling]
                    text = text.replace(spelling, own_mark)
            return text

        return self.value(_with_texts_changed(value, mark)), marks

    def restored(self, value: Value, marks: Marks) -> Value:
        """Put today's keys where `marked` left its marks."""
        variables = self._variables()

        def restore(text: str) -> str:
            for mark, (name, number) in marks.items():
                if name in variables:
                    text = text.replace(mark, _spellings(variables[name])[number])
                else:
                    text = text.replace(mark, self._replacement)
            return text

        return _with_texts_changed(value, restore)

    def _variables(self) -> dict[str, str]:
        """Return the secrets that are the value of a variable, by its name."""
        variables = {}
        for name, value in self._environment.items():
            secret = value.strip()
            if secret in self._secrets and not _WORD_OR_NUMBER.fullmatch(secret):
                variables[name] = secret
        return variables

    def _index(self, secret: str) -> None:
        for spelling in set(_spellings(secret)):
            data = spelling.encode(errors="surrogatepass")
            if len(data) < _SHORTEST_WITH_A_BLOCK:
                self._short.append(data)
                continue
            for start in range(len(data) - _BLOCK + 1):
                self._blocks.add(int.from_bytes(data[start : start + _BLOCK], sys.byteorder))

    def _may_be_in(self, value: Value) -> bool:
        """Test a value quickly, as every request and row is tested.

        A pickle has all of the value's texts as they are. Cut into blocks, it has a whole block of any long key in it.
        """
        if not (self._blocks or self._short):
            return False
        data = pickle.dumps(value)
        if any(secret in data for secret in self._short):
            return True
        blocks = memoryview(data)[: len(data) - len(data) % _BLOCK].cast("Q")
        return not self._blocks.isdisjoint(blocks)

    def _data(self, text: str, secrets: Iterable[str]) -> str:
        if not self._may_be_in(text):
            return text
        spans: list[range] = []
        for secret in secrets:
            for spelling in set(_spellings(secret)):
                spans += [span for span in _spans_of(spelling, text) if not _is_within_a_word(span, text)]
                spans += _spans_of_parts(spelling, text, _PART_IN_DATA)
        return self._replaced(text, spans)

    def _replaced(self, text: str, spans: list[range]) -> str:
        """Put one replacement for each stretch of spans that overlap."""
        if not spans:
            return text
        pieces = []
        done = 0
        for span in sorted(spans, key=lambda span: span.start):
            if span.start >= done:
                pieces += [text[done : span.start], self._replacement]
            done = max(done, span.stop)
        return "".join([*pieces, text[done:]])


def keys_in_url(url: str) -> Iterator[str]:
    """Yield an address's password, and each long value of a parameter such as `api_key`. A short one may be data."""
    for prefix, key in _KEY_IN_URL.findall(url):
        if prefix.startswith("://") or len(key) >= _SHORTEST_UNDECLARED:
            yield from (key, unquote(key))


def without_keys_in_urls(value: Value) -> Value:
    """Redact whatever looks like a key in a URL. A stored spec may have one that its run did not know to be a key."""
    return _with_texts_changed(value, lambda text: _KEY_IN_URL.sub(rf"\1{REPLACEMENT}", text))


def is_redacted_form(redacted: str, text: str) -> bool:
    """Whether redacting `text` could have given `redacted`."""
    first, *others = redacted.split(REPLACEMENT)
    if not (others and text.startswith(first)):
        return False
    *middle, last = others
    position = len(first)
    for piece in middle:
        position = text.find(piece, position + _SHORTEST)
        if position < 0:
            return False
        position += len(piece)
    return text.endswith(last, position + _SHORTEST)


def _with_texts_changed(value: Value, change: Callable[[str], str]) -> Value:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_with_texts_changed(key, change): _with_texts_changed(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_texts_changed(item, change) for item in value]
    return value


def _spans_of(wanted: str, text: str) -> Iterator[range]:
    start = text.find(wanted)
    while start >= 0:
        yield range(start, start + len(wanted))
        start = text.find(wanted, start + len(wanted))


def _spans_of_parts(key: str, text: str, length: int) -> Iterator[range]:
    if key.startswith("eyJ"):  # of a JSON Web Token, only the signature is its own
        key = key.rpartition(".")[2]
    for start in range(len(key) - length + 1):
        yield from _spans_of(key[start : start + length], text)


def _is_within_a_word(span: range, text: str) -> bool:
    """Whether a short key is there by chance, as `sk-1234` is in `task-12345`."""
    if len(span) >= _SHORTEST_WITH_A_BLOCK:
        return False
    before = text[max(0, span.start - 2) : span.start]
    if before[-1:].isalnum() and not before.startswith("\\"):
        return True
    return text[span.stop : span.stop + 1].isalnum()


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
        if words and len(words[-1]) >= _SHORTEST_UNDECLARED:
            yield words[-1]


def _spellings(secret: str) -> tuple[str, ...]:
    """Spell a key as it is, in a URL, and in JSON."""
    return secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1], secret.replace("/", r"\/")
