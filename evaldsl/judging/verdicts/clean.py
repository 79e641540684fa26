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
    """The verdict of a reply that holds the verdict, the reasoning and nothing else."""
    if reply.kind == "structured":
        parts = _from_json(text, reply)
    else:
        parts = _from_text(text.strip(), reply) if reply.kind in ("tags", "fields") else None
    reading = parts and read_point(parts[0].strip(), scale, comment=False)
    return Sample(*reading, parts[1].strip()) if parts and reading else None


def _from_json(text: str, reply: ReplyFormat) -> tuple[str, str] | None:
    try:
        pairs = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple) or len(members := dict(pairs)) != len(pairs):
        return None
    verdict, reasoning = members.pop(reply.verdict, None), members.pop(reply.reasoning, "")
    return (verdict, reasoning) if isinstance(verdict, str) and isinstance(reasoning, str) and not members else None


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
    verdict, reasoning = re.escape(reply.verdict), re.escape(reply.reasoning or "reasoning")
    if reply.kind == "tags":
        verdict = rf"<{verdict}>(?P<verdict>[^<]*+)</{verdict}>"
        reasoning = rf"<{reasoning}>(?P<reasoning>[^<]*+)</{reasoning}>"
        return re.compile(rf"{reasoning}\s*+{verdict}"), re.compile(rf"{verdict}(?:\s*+{reasoning})?")
    verdict = rf"{verdict}:(?P<verdict>[^\n<]*+)"
    reasoning = rf"{reasoning}:(?P<reasoning>[^<`\[]*)"
    return re.compile(rf"{reasoning}\n{verdict}"), re.compile(rf"{verdict}(?:\n\s*+{reasoning})?")
