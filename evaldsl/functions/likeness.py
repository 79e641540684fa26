"""Functions that say how alike two texts are, from 0 to 1."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence, Sized
from functools import cache
from typing import Any

from evaldsl.core.values import Unscored
from evaldsl.functions.declaring import CannotCompute, Group
from evaldsl.functions.spelling import canonical, folded
from evaldsl.functions.text import split_words

group = Group("likeness")

# Aligning two texts takes time that grows with the product of their lengths.
MOST_PAIRS = 100_000**2

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


@group.declare
def token_f1(text: str, reference: str) -> float:
    """The F1 of the words that two texts share, as in SQuAD. `token_f1("the red car", "A red bus")` is `0.5`.

    Case, articles, punctuation and word order are ignored.
    """
    bare_text = _unpunctuated(text)
    bare_reference = _unpunctuated(reference)
    ours = split_words(_ARTICLE.sub(" ", bare_text))
    theirs = split_words(_ARTICLE.sub(" ", bare_reference))
    # An empty reply must not match an answer that is only "A", or only a sign.
    if not bare_reference.strip():
        ours, theirs = split_words(text), split_words(reference)
    elif not theirs:
        ours, theirs = split_words(bare_text), split_words(bare_reference)
    if not ours and not theirs:
        return 1.0
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs))


def _unpunctuated(text: str) -> str:
    """Remove ASCII's punctuation, as SQuAD does, and fold the case.

    Any other punctuation parts words, unless it is a form of the hyphen, the apostrophe or the full stop.
    """
    if not text.isascii():
        text = text.translate({ord(character): " " for character in set(text) if _parts_words(character)})
    return folded(text, True).translate(_NO_PUNCTUATION)


def _parts_words(character: str) -> bool:
    if character.isascii() or not unicodedata.category(character).startswith("P"):
        return False
    return folded(character) not in ("-", "'", ".")


@group.declare
def edit_similarity(text: str, reference: str) -> float:
    """1 minus the Levenshtein distance as a fraction of the longer text's length.

    `edit_similarity("cart", "card")` is `0.75`.
    """
    from rapidfuzz.distance import Levenshtein

    check_size("edit_similarity", text, reference, "characters")
    return Levenshtein.normalized_similarity(canonical(text), canonical(reference))


@group.declare
def rouge_l(text: str, reference: str) -> float:
    """ROUGE-L: the F1 of the longest common subsequence of words. `rouge_l("one two", "two one")` is `0.5`.

    Other words may come between those words. Words are not stemmed. In scripts without spaces, each character counts as
    a word.
    """
    from rapidfuzz.distance import LCSseq

    ours, theirs = _rouge_words(text), _rouge_words(reference)
    if not ours or not theirs:
        return 0.0
    check_size("rouge_l", ours, theirs, "words")
    return 2 * LCSseq.similarity(ours, theirs) / (len(ours) + len(theirs))


def _rouge_words(text: str) -> list[str]:
    word = _ASCII_WORD if text.isascii() else _any_word()
    return word.findall(folded(text, True))


@cache
def _any_word() -> Any:
    import regex

    return regex.compile(
        rf"(?V1)[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
    )


def check_size(function: str, a: Sized, b: Sized, unit: str) -> None:
    if len(a) * len(b) > MOST_PAIRS:
        raise CannotCompute(
            f"`{function}` got texts of {len(a):,} and {len(b):,} {unit}, but its limit is the equivalent of two "
            f"texts of {math.isqrt(MOST_PAIRS):,}; `token_f1` and `chrf` have no limit",
            "too large",
        )


@group.declare
def bleu(text: str, reference: str) -> float:
    """sacreBLEU's sentence BLEU, divided by 100. `bleu("It opens at nine.", "It opens at nine.")` is `1`.

    It counts words, so for scripts without spaces use `chrf`.
    """
    return _sentence_score("BLEU", text, reference)


@group.declare
def chrf(text: str, reference: str) -> float:
    """sacreBLEU's chrF, the F-score of shared character n-grams, divided by 100. `chrf("abc", "xyz")` is `0`."""
    return _sentence_score("chrF", text, reference)


def _sentence_score(metric: str, text: str, reference: str) -> float:
    score = _metric(metric).sentence_score(canonical(text), [canonical(reference)]).score
    return round(float(score) / 100, 14)  # rounding takes a perfect BLEU from 100.00000000000004 to 1


@cache
def _metric(name: str) -> Any:
    from sacrebleu.metrics import BLEU, CHRF

    if name == "BLEU":
        return BLEU(effective_order=True)
    return CHRF()


def cosine(a: Sequence[float], b: Sequence[float]) -> float | Unscored:
    """Return the cosine of the angle between two embeddings, from -1 to 1."""
    if len(a) != len(b):
        return Unscored(f"the embeddings have different lengths, {len(a):,} and {len(b):,}", "bad embedding")
    lengths = math.hypot(*a) * math.hypot(*b)
    if not 0 < lengths < math.inf:
        return Unscored("an embedding is empty, all zeros or not finite", "bad embedding")
    return max(-1.0, min(1.0, math.fsum(x * y for x, y in zip(a, b, strict=True)) / lengths))
