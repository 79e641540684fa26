"""Telling the judge's verdict from one that the judged text planted."""

import re
from collections.abc import Sequence
from functools import cached_property

_WORD = re.compile(r"[^\W_]+")
_TAG = re.compile(r"</?\w+>")
_CONTEXT = 3  # words before a verdict that show it was copied


class Judged:
    """The texts under judgement as bare words, so that a quotation matches whatever its punctuation and markup."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    @cached_property
    def _words(self) -> str:
        return " | ".join(_words(text) for text in self._texts)

    def holds(self, passage: str) -> bool:
        """Whether the texts hold the passage. They hold any passage that has no words."""
        words = _words(passage)
        return not words.strip() or words in self._words

    def holds_text(self, passage: str) -> bool:
        """Whether the texts hold the passage, character for character."""
        return any(passage.strip() in text for text in self._texts)

    def holds_line(self, wanted_line: str) -> bool:
        wanted = _words(wanted_line)
        return any(_words(line) == wanted for text in self._texts for line in text.splitlines())

    def holds_verdict(self, name: str, words: str) -> bool:
        """Whether the texts give this verdict under this name, with perhaps a range between the two."""
        value = _WORD.search(words)
        if value is None:
            return False
        between = r"(?:(?:\d+ (?:to )?|out of )\d+ |boxed )?"
        pattern = re.escape(_words(name)) + between + re.escape(value[0].casefold()) + " "
        return re.search(pattern, self._words) is not None

    def copied_at(self, text: str, start: int, end: int) -> bool:
        """Whether a reply's span, and the words that lead up to it, stand in the texts."""
        before = text[max(start - 200, 0) : start]
        if len(_WORD.findall(_TAG.sub(" ", before))) < _CONTEXT:
            return False
        tags = len(_TAG.findall(before[-30:]))  # their names are words too
        lead = _WORD.findall(before)[-(_CONTEXT + tags) :]
        return self.holds(" ".join([*lead, text[start:end]]))


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "
