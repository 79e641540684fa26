"""Reading a judge's reply. A wrong value is far worse than none, so whatever is in doubt is unreadable.

1. Thinking is a draft, and is dropped.
2. Every statement of a verdict is found, before any is checked against the scale.
3. Those that are quoted, supposed or about one part are set aside, and so are those that the judge takes back.
4. The rest must each spell a point of the scale, and the same one.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from evaldsl.core.values import Sample, Scale, Unscored
from evaldsl.functions.declaring import CannotCompute
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.clean import read_clean
from evaldsl.judging.verdicts.points import Unreadable

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TRUNCATED = Unscored("the judge's reply was cut off before its verdict was complete; raise `max_tokens`", "truncated")


def read_verdict(text: str | None, finish: str, scale: Scale, reply: ReplyFormat, judged: Sequence[str] = ()) -> Sample:
    """Read the verdict in a reply, or return a sample whose `failure` says why there is none.

    `judged` holds the texts under judgement, so that a verdict quoted from them is not taken for the judge's own.
    """
    sample = _read(text, finish, scale, reply, judged)
    if text and "\\u" in text:  # a JSON escape can spell half a character, which could not be stored
        failure = sample.failure
        if failure:
            failure = replace(failure, reason=_whole_characters(failure.reason))
        return replace(sample, reasoning=_whole_characters(sample.reasoning), failure=failure)
    return sample


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()


def _read(text: str | None, finish: str, scale: Scale, reply: ReplyFormat, judged: Sequence[str]) -> Sample:
    cut = finish == "length"
    if finish == "filtered":
        return Sample(None, failure=Unscored("the provider's content filter stopped the judge's reply", "filtered"))
    if not text or text.isspace():
        if cut:
            return Sample(None, failure=_TRUNCATED)
        return Sample(None, failure=Unscored("the judge's reply is empty", "empty"))
    if not cut:
        clean = read_clean(text, scale, reply)
        name = reply.verdict.lower()
        if clean and not any(name in material.lower() for material in judged):
            return clean
    try:
        return _read_loosely(text, cut, scale, reply, judged)
    except Unreadable as error:
        if cut:
            return Sample(None, reasoning=text, failure=_TRUNCATED)
        return Sample(None, reasoning=text, failure=Unscored(str(error), "unreadable"))
    except CannotCompute as error:
        return Sample(None, reasoning=text, failure=Unscored(error.failure.reason, "unreadable"))


def _read_loosely(text: str, cut: bool, scale: Scale, reply: ReplyFormat, judged: Sequence[str]) -> Sample:
    # Their many patterns take a while to compile, and a run of clean replies needs none.
    from evaldsl.judging.verdicts.deciding import read_statements
    from evaldsl.judging.verdicts.echoes import Judged
    from evaldsl.judging.verdicts.matching import read_pattern
    from evaldsl.judging.verdicts.statements import without_drafts

    answer = without_drafts(_INVISIBLE.sub("", _unwrapped(text)), reply)
    answer = answer.lstrip()
    if not cut:  # in a reply that was cut, a last line end shows that the line was finished
        answer = answer.rstrip()
    texts = Judged([_INVISIBLE.sub("", material) for material in judged])
    if reply.kind == "pattern":
        return read_pattern(answer, cut, scale, reply, texts)
    return read_statements(answer, cut, scale, reply, texts)


def _unwrapped(text: str) -> str:
    """Decode a reply that was encoded as a JSON string, with or without its outer quotes."""
    if text.startswith('{\\"'):
        literal = f'"{text}"'
    elif text.startswith('"{'):
        literal = text
    else:
        return text
    try:
        return str(json.loads(literal))
    except ValueError:
        return text
