"""The quick way through for a reply in exactly the form that was asked for, as most are."""

import json
import re
from functools import lru_cache

from evaldsl.core.values import Sample, Scale
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.points import read_point

# Numbers stay as they were written, and a repeated key stays repeated.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)


def read_clean(text: str, scale: Scale, reply: ReplyFormat) -> Sample | None:
    """Return the verdict of a reply that holds the verdict, the reasoning and nothing else."""
    if reply.kind == "structured":
        parts = _from_json(text, reply)
    elif reply.kind in ("tags", "fields"):
        parts = _from_text(text.strip(), reply)
    else:
        return None
    if parts is None:
        return None
    verdict, reasoning = parts
    reading = read_point(verdict.strip(), scale, comment=False)
    if reading is None:
        return None
    value, label = reading
    return Sample(value, label, reasoning.strip())


def _from_json(text: str, reply: ReplyFormat) -> tuple[str, str] | None:
    try:
        pairs = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple):
        return None
    members = dict(pairs)
    if len(members) != len(pairs):
        return None
    verdict = members.pop(reply.verdict, None)
    reasoning = members.pop(reply.reasoning, "")
    if members or not isinstance(verdict, str) or not isinstance(reasoning, str):
        return None
    return verdict, reasoning


def _from_text(text: str, reply: ReplyFormat) -> tuple[str, str] | None:
    reasoning_first, verdict_first = _layouts(reply)
    match = reasoning_first.fullmatch(text) or verdict_first.fullmatch(text)
    if not match:
        return None
    reasoning = match["reasoning"] or ""
    if reply.kind == "fields" and (reply.verdict.lower() in reasoning.lower() or reasoning.rstrip().endswith(":")):
        return None
    if match.re is verdict_first and reasoning:
        from evaldsl.judging.verdicts.voice import revision_in

        if revision_in(text, match.end("verdict"), len(text)):
            return None
    return match["verdict"], reasoning


@lru_cache(maxsize=256)
def _layouts(reply: ReplyFormat) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a clean reply with its reasoning first, and with its verdict first."""
    verdict = re.escape(reply.verdict)
    reasoning = re.escape(reply.reasoning or "reasoning")
    if reply.kind == "tags":
        verdict = rf"<{verdict}>(?P<verdict>[^<]*+)</{verdict}>"
        reasoning = rf"<{reasoning}>(?P<reasoning>[^<]*+)</{reasoning}>"
        return re.compile(rf"{reasoning}\s*+{verdict}"), re.compile(rf"{verdict}(?:\s*+{reasoning})?")
    verdict = rf"{verdict}:(?P<verdict>[^\n<]*+)"
    reasoning = rf"{reasoning}:(?P<reasoning>[^<`\[]*)"
    return re.compile(rf"{reasoning}\n{verdict}"), re.compile(rf"{verdict}(?:\n\s*+{reasoning})?")
