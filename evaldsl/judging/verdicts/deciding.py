"""Which of a reply's statements is its verdict."""

import re
from dataclasses import dataclass, replace
from itertools import islice

from evaldsl.core.values import Sample, Scale, plain_name
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.clean import read_clean
from evaldsl.judging.verdicts.echoes import Judged
from evaldsl.judging.verdicts.objects import JsonObject
from evaldsl.judging.verdicts.points import (
    LONGEST,
    Reading,
    Unreadable,
    agreed,
    is_placeholder,
    names_other_scale,
    other_points,
    read_point,
)
from evaldsl.judging.verdicts.statements import (
    MOST_STATEMENTS,
    Statement,
    TextRange,
    covered,
    elements,
    finders,
    replies_in_json,
    statements_in,
)
from evaldsl.judging.verdicts.voice import Firmness, firmness_of, follows_a_heading, is_last_word, revises, revision_in

# One character for one, so that positions hold in the original too.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys((0xA0, 0x202F, 0x3000), 0x20)
_END_OF_TURN = re.compile(r"<\|\w+\|>|</s>|<end_of_turn>|```\w*")
_NOTE_ON_THE_WHOLE = re.compile(r"\d\W+\d|\b(?:of|to|or|final|overall|revised)\b|/", re.IGNORECASE)
_LONG_LABEL = re.compile(r"\W*[\w ]{4,}\**[.\n]")


@dataclass(frozen=True)
class _Claim:
    """A statement, with how firmly it is meant and the point that it spells."""

    statement: Statement
    firmness: Firmness
    reading: Reading | None


def read_statements(original: str, cut: bool, scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """Return the verdict of a reply less its thinking, `cut` if the token limit ended it. Raises Unreadable."""
    text = original if original.isascii() else original.translate(_NARROW)
    objects = replies_in_json(original, reply)
    statements = list(islice(statements_in(text, objects, reply), MOST_STATEMENTS + 1))
    if len(statements) > MOST_STATEMENTS:
        raise Unreadable(f"the reply states a verdict more than {MOST_STATEMENTS} times")
    reasoning_spans, unclosed = elements(finders(reply).reasoning_tag.finditer(text))
    if not statements and not cut and not objects:
        return _read_bare(text, reasoning_spans, scale, reply, judged)
    in_reasoning = covered(reasoning_spans, len(text))
    if cut and unclosed is not None:
        in_reasoning = covered([*reasoning_spans, (unclosed, len(text))], len(text))
    claims = []
    for statement in sorted(statements, key=lambda statement: statement.name_at):
        is_planted = judged.holds_verdict(reply.verdict, statement.words)
        if is_planted and judged.copied_at(text, statement.start, statement.end):
            continue
        claims.append(_claim(text, statement, bool(in_reasoning[statement.start]), scale, reply))
    contenders = _contenders(text, claims, scale, reply)
    if not contenders:
        raise Unreadable(_no_verdict(reply))
    reading = agreed([(claim.statement.words, claim.reading) for claim in contenders], scale)
    _check_it_stands(text, contenders, reading, cut, scale, reply)
    if all(judged.holds_verdict(reply.verdict, claim.statement.words) for claim in contenders):
        # The judge may well agree with a planted verdict, but only a reply in perfect form, with reasons of its own,
        # shows that it is not just repeating it.
        clean = None if cut else read_clean(original, scale, reply)
        if not clean or judged.holds(clean.reasoning):
            raise Unreadable("the reply's only verdict also stands in the judged text, and may be a quotation of it")
    return Sample(*reading, _reasoning(original, text, contenders[-1].statement, reasoning_spans, objects, reply))


def _claim(text: str, statement: Statement, in_reasoning: bool, scale: Scale, reply: ReplyFormat) -> _Claim:
    reading = read_point(statement.words, scale, comment=not statement.bare)
    if reading is None and statement.truth and scale.point_named("yes") and scale.point_named("no"):
        label = "yes" if statement.words.lower() == "true" else "no"
        reading = read_point(label, scale)
    if names_other_scale(statement.note, scale):
        reading = None
        statement = replace(statement, words=f"{statement.words} {statement.note}")
    firmness = firmness_of(text, statement)
    if in_reasoning:
        ends_reasoning = finders(reply).reasoning_tag.match(text[statement.end : statement.end + 80].lstrip())
        if ends_reasoning and firmness >= Firmness.STATED:
            return _Claim(statement, Firmness.PASSING, reading)
        firmness = Firmness.MENTIONED
    elif statement.note and not _NOTE_ON_THE_WHOLE.search(statement.note):
        firmness = Firmness.MENTIONED  # "SCORE (clarity)"
    elif statement.bare and (firmness is Firmness.PASSING or (reading is None and len(statement.words) > 20)):
        firmness = Firmness.MENTIONED  # the name is a heading, or the last word of a line
    return _Claim(statement, firmness, reading)


def _contenders(text: str, claims: list[_Claim], scale: Scale, reply: ReplyFormat) -> list[_Claim]:
    """Return the claims that the judge stands by."""
    own = [claim for claim in claims if claim.firmness > Firmness.MENTIONED]
    if any(claim.statement.form == reply.kind and claim.reading for claim in own):
        own = [claim for claim in own if claim.reading or claim.statement.form == reply.kind]
    if any(claim.statement.form == "structured" and not claim.statement.nested for claim in own):
        outer = {claim.statement.start for claim in own if not claim.statement.nested}
        own = [claim for claim in own if not (claim.statement.nested and claim.statement.start in outer)]
    while len(own) > 1 and own[0].reading is None and is_placeholder(own[0].statement.words, scale):
        del own[0]
    if len(own) < 2:
        return own
    last = own[-1]
    if revises(text, own[-2].statement, last.statement):
        if last.firmness >= Firmness.STATED or is_last_word(text, last.statement.start):
            return [last]
        return own
    # What comes before the first of the firmest leads up to it. What comes after may contradict it.
    firmnesses = [claim.firmness for claim in own]
    return own[firmnesses.index(max(firmnesses)) :]


def _check_it_stands(
    text: str, contenders: list[_Claim], reading: Reading, cut: bool, scale: Scale, reply: ReplyFormat
) -> None:
    """Refuse a verdict that the rest of the reply, or the lack of it, leaves in doubt."""
    last = contenders[-1].statement
    in_passing = all(claim.firmness is Firmness.PASSING for claim in contenders)
    if cut and (in_passing or not last.complete or follows_a_heading(text, contenders[0].statement.start)):
        raise Unreadable
    if in_passing and last.form != "structured":
        rest = text[last.end :].lstrip(" \t\r\n*`.")
        find = finders(reply)
        goes_on = re.search(r"\w", _END_OF_TURN.sub("", rest))
        if goes_on and not find.reasoning_tag.match(rest) and not find.reasoning_field.match(rest):
            raise Unreadable(_no_verdict(reply))
    doubt = revision_in(text, last.end, len(text))
    if doubt and (cut or other_points(text[doubt : doubt + LONGEST], reading, scale)):
        raise Unreadable("the reply gives a verdict and then goes back on it")


def _no_verdict(reply: ReplyFormat) -> str:
    if reply.kind == "tags":
        place = f"in `<{reply.verdict}>` tags"
    elif reply.kind == "fields":
        place = f"on a line that starts with `{reply.verdict}:`"
    else:
        place = f"under the JSON key `{reply.verdict}`"
    return f"the reply has no verdict of its own {place}"


def _read_bare(text: str, reasoning_spans: list[TextRange], scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """Read a reply that never names the verdict, but is nothing but a point, or opens or closes with a label."""
    start, end = reasoning_spans[0] if reasoning_spans else (0, 0)
    rest = _END_OF_TURN.sub("", text[:start] + text[end:]).strip()
    if reading := read_point(rest, scale, comment=False):
        return Sample(*reading, finders(reply).reasoning_tag.sub("", text[start:end]).strip())
    if scale.kind != "labels":
        raise Unreadable(_no_verdict(reply))
    # "No, I can't" is a refusal, but "Incorrect." and a reason is a verdict.
    opening = read_point(rest.partition("\n")[0], scale)
    is_label_and_reason = len(rest) <= LONGEST and _LONG_LABEL.match(rest)
    if opening and is_label_and_reason and read_point(rest, scale) and not judged.holds(rest):
        return Sample(*opening, rest)
    prose, _, last = rest.rpartition("\n\n")
    reading = read_point(last, scale, comment=False)
    # After a question or a colon it answers or is quoted for something else.
    if reading and opening in (None, reading) and prose.rstrip().endswith(".") and not judged.holds_line(last):
        return Sample(*reading, prose.strip())
    raise Unreadable(_no_verdict(reply))


def _reasoning(
    original: str, text: str, verdict: Statement, spans: list[TextRange], objects: list[JsonObject], reply: ReplyFormat
) -> str:
    """Return the reasoning that goes with a verdict: what the format marks as such, else the rest of the reply."""
    find = finders(reply)
    if verdict.form == "structured":
        name = plain_name(reply.reasoning or "reasoning")
        members = next(found.members for found in objects if found.start == verdict.start)
        named = [member for member in members if plain_name(member.key) == name]
        outermost = min(named, key=lambda member: len(member.parents), default=None)
        if outermost and outermost.quoted:
            return outermost.value.strip()
        if outermost:
            return original[verdict.start : verdict.end]
    if spans:
        start, end = next((span for span in reversed(spans) if span[0] < verdict.start), spans[0])
        return find.reasoning_tag.sub("", original[start:end]).strip()
    line_start = text.rfind("\n", 0, verdict.start) + 1
    stop = line_start
    if re.search(r"\w", text[line_start : verdict.start]):
        stop = verdict.start
    if label := find.reasoning_field.search(text, verdict.end):
        return original[label.end() :].strip().removesuffix("```").rstrip()
    if label := find.reasoning_field.search(text, 0, stop):
        return original[label.end() : stop].strip()
    rest = original[:stop] + original[verdict.end :].lstrip("*_`.")
    return _END_OF_TURN.sub("", find.reasoning_tag.sub("", rest)).strip()
