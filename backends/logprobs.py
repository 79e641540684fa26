"""The probability of each choice, from the alternatives that a provider lists for each token of its answer.

Alternatives are known only along the answer that was written. So that answer is followed for as long as it
could still become several choices, and each turning off it counts for the one choice that it can begin.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from evaldsl.backend import BackendError, Fault
from evaldsl.core.errors import listing

TOP_LOGPROBS = 20  # the most that OpenAI gives
DOUBT_ALLOWED = 0.01  # the share of the probability that may belong to any of several choices

_DECORATION = " \t\r\n*_`\"'“([#"
_ENDED = "\0"
_WORD_GOES_ON = re.compile(r"[^\W_]|[.,]\d")
_WORDS_OF_ONE_LETTER = ("a", "i")  # "I" starts a sentence, not "incorrect"


def likelihoods(tokens: Sequence[Mapping[str, Any]], choices: Sequence[str]) -> list[float]:
    """Return each choice's probability. `tokens` is OpenAI's `logprobs.content`."""
    shares = _shares(_after_thinking(tokens), [_plain(choice) for choice in choices])
    found = [shares.get(frozenset([index]), 0.0) for index in range(len(choices))]
    doubts = {begun: share for begun, share in shares.items() if len(begun) > 1}
    if sum(doubts.values()) > DOUBT_ALLOWED * sum(found):
        alike = [choices[index] for index in sorted(max(doubts, key=doubts.__getitem__))]
        raise BackendError(
            Fault.REJECTED,
            f"{listing(alike)} begin with the same token, so the logprobs do not say how likely each is; "
            "give the scale's points labels that begin differently",
        )
    return found


def _after_thinking(tokens: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    start = 0
    for place, token in enumerate(tokens):
        if token["token"].strip() == "</think>":
            start = place + 1
    return tokens[start:]


def _shares(tokens: Sequence[Mapping[str, Any]], labels: Sequence[str]) -> dict[frozenset[int], float]:
    """Divide the probability among sets of choices. A share belongs to one choice of its set."""
    answered = _begun("".join(token["token"] for token in tokens) + _ENDED, labels)
    shares: dict[frozenset[int], float] = {}
    written = ""
    chance = 1.0
    ahead: frozenset[int] = frozenset()
    for token in tokens:
        offered = {other["token"]: other["logprob"] for other in [*(token.get("top_logprobs") or ()), token]}
        for piece, logprob in offered.items():
            if piece != token["token"]:
                begun = _narrowed(written, piece, offered, labels)
                shares[begun] = shares.get(begun, 0) + chance * _chance(logprob)
        ahead = _narrowed(written, token["token"], offered, labels)
        written += token["token"]
        chance *= _chance(token["logprob"])
        if _plain(written) and len(ahead) <= 1 and ahead == answered:
            break
    if len(ahead) > 1 or ahead == answered:
        shares[ahead] = shares.get(ahead, 0) + chance
    return shares


def _narrowed(written: str, piece: str, offered: Mapping[str, float], labels: Sequence[str]) -> frozenset[int]:
    """The choices that one more token may begin, less those that the tokenizer is seen to spell another way."""
    text = _plain(written + (piece or _ENDED))
    begun = _begun(text, labels)
    if len(begun) < 2 or text not in labels:
        return begun
    whole = {_plain(written + other) for other in offered}
    if any(re.search(r"\d\d", other) for other in offered):  # then "10" is one token, and "1" does not begin it
        whole |= {label for label in labels if label.isdigit() and len(label) <= 3}
    return frozenset(index for index in begun if labels[index] == text or labels[index] not in whole)


def _begun(answer: str, labels: Sequence[str]) -> frozenset[int]:
    """The longest choice that an answer holds whole, and those that it may yet become."""
    text = _plain(answer)
    held = [label for label in labels if text.startswith(label) and not _WORD_GOES_ON.match(text, len(label))]
    longest = max(held, key=len, default=None)
    may_go_on = bool(text) and (text not in _WORDS_OF_ONE_LETTER or longest is not None)
    return frozenset(
        index for index, label in enumerate(labels) if label == longest or (may_go_on and label.startswith(text))
    )


def _plain(text: str) -> str:
    return text.lstrip(_DECORATION).casefold()


def _chance(logprob: float) -> float:
    return math.exp(min(logprob, 0))
