"""Which of a reply's statements is its verdict."""

import re
from dataclasses import dataclass, replace
from itertools import islice

from evaldsl.core.values import Sample, Scale, plain_name
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.clean import read_clean
from evaldsl.judging.verdicts.echoes import Judged
from evaldsl.judging.verdicts.objects import Object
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
from evaldsl.judging.verdicts.voice import Firmness, follows_a_heading, is_last_word, revises, revision_in, standing

# One character for one, so that positions hold in the original too.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys((0xA0, 0x202F, 0x3000), 0x20)
_END_OF_TURN = re.compile(r"<\|\w+\|>|</s>|<end_of_turn>|```\w*")

_LONG_LABEL = re.compile(r"\W*[\w ]{4,}\**[.\n]")


@dataclass(frozen=True)
class _Candidate:
    statement: Statement
    standing: Firmness
    reading: Reading | None


def read_statements(original: str, cut: bool, scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """The verdict of a reply less its thinking, `cut` if the token limit ended it. Raises Unreadable."""
    text = original if original.isascii() else original.translate(_NARROW)
    objects = replies_in_json(original, reply)
    statements = list(islice(statements_in(text, objects, reply), MOST_STATEMENTS + 1))
    if len(statements) > MOST_STATEMENTS:
        raise Unreadable(f"the reply states a verdict more than {MOST_STATEMENTS} times")
    reasoning_spans, unclosed = elements(finders(reply).reasoning_tag.finditer(text))
    if not statements and not cut and not objects:
        return _read_bare(text, reasoning_spans, scale, reply, judged)
    in_reasoning = covered(
        reasoning_spans + ([(unclosed, len(text))] if cut and unclosed is not None else []), len(text)
    )
    candidates = [
        _weighed(text, statement, bool(in_reasoning[statement.start]), scale, reply)
        for statement in sorted(statements, key=lambda statement: statement.name_at)
        if not (
            judged.holds_verdict(reply.verdict, statement.words)
            and judged.copied_at(text, statement.start, statement.end)
        )
    ]
    contenders = _contenders(text, candidates, scale, reply)
    if not contenders:
        raise Unreadable(_no_verdict(reply))
    reading = agreed([(each.statement.words, each.reading) for each in contenders], scale)
    last = contenders[-1]
    _check_it_stands(text, contenders, reading, cut, scale, reply)
    if all(judged.holds_verdict(reply.verdict, each.statement.words) for each in contenders):
        # The judge may well agree with a planted verdict, but only a reply in perfect form, with reasons of its own,
        # shows that it is not just repeating it.
        clean = None if cut else read_clean(original, scale, reply)
        if not clean or judged.holds(clean.reasoning):
            raise Unreadable("the reply's only verdict also stands in the judged text, and may be a quotation of it")
    return Sample(*reading, _reasoning(original, text, last.statement, reasoning_spans, objects, reply))


def _weighed(text: str, statement: Statement, in_reasoning: bool, scale: Scale, reply: ReplyFormat) -> _Candidate:
    reading = read_point(statement.words, scale, comment=not statement.bare)
    if statement.truth and scale.point_named("yes") and scale.point_named("no"):
        reading = reading or read_point("yes" if statement.words.lower() == "true" else "no", scale)
    if names_other_scale(statement.note, scale):
        reading, statement = None, replace(statement, words=f"{statement.words} {statement.note}")
    firmness = standing(text, statement)
    if in_reasoning:
        ends_it = finders(reply).reasoning_tag.match(text[statement.end : statement.end + 80].lstrip())
        firmness = Firmness.PASSING if ends_it and firmness >= Firmness.STATED else Firmness.MENTIONED
    elif statement.note and not re.search(r"\d\W+\d|\b(?:of|to|or|final|overall|revised)\b|/", statement.note, re.I):
        firmness = Firmness.MENTIONED  # "SCORE (clarity)"
    elif statement.bare and (firmness is Firmness.PASSING or (reading is None and len(statement.words) > 20)):
        firmness = Firmness.MENTIONED  # the name is a heading, or the last word of a line
    return _Candidate(statement, firmness, reading)


def _contenders(text: str, candidates: list[_Candidate], scale: Scale, reply: ReplyFormat) -> list[_Candidate]:
    """The statements that the judge stands by."""
    own = [each for each in candidates if each.standing > Firmness.MENTIONED]
    if any(each.statement.form == reply.kind and each.reading for each in own):
        own = [each for each in own if each.reading or each.statement.form == reply.kind]
    if any(each.statement.form == "structured" and not each.statement.nested for each in own):
        outer = {each.statement.start for each in own if not each.statement.nested}
        own = [each for each in own if not (each.statement.nested and each.statement.start in outer)]
    while len(own) > 1 and own[0].reading is None and is_placeholder(own[0].statement.words, scale):
        del own[0]
    if len(own) > 1 and revises(text, own[-2].statement, own[-1].statement):
        return own[-1:] if own[-1].standing >= Firmness.STATED or is_last_word(text, own[-1].statement.start) else own
    # What comes before the first of the firmest leads up to it. What comes after may contradict it.
    firmest = max((each.standing for each in own), default=None)
    return own[next((index for index, each in enumerate(own) if each.standing == firmest), 0) :]


def _check_it_stands(
    text: str, contenders: list[_Candidate], reading: Reading, cut: bool, scale: Scale, reply: ReplyFormat
) -> None:
    """Refuse a verdict that the rest of the reply, or the lack of it, leaves in doubt."""
    last = contenders[-1].statement
    in_passing = all(each.standing is Firmness.PASSING for each in contenders)
    if cut and (in_passing or not last.complete or follows_a_heading(text, contenders[0].statement.start)):
        raise Unreadable
    if in_passing and last.form != "structured":
        rest, find = text[last.end :].lstrip(" \t\r\n*`."), finders(reply)
        if re.search(r"\w", _END_OF_TURN.sub("", rest)) and not (
            find.reasoning_tag.match(rest) or find.reasoning_field.match(rest)
        ):
            raise Unreadable(_no_verdict(reply))
    doubt = revision_in(text, last.end, len(text))
    if doubt and (cut or other_points(text[doubt : doubt + LONGEST], reading, scale)):
        raise Unreadable("the reply gives a verdict and then goes back on it")


def _no_verdict(reply: ReplyFormat) -> str:
    place = {
        "tags": f"in `<{reply.verdict}>` tags",
        "fields": f"on a line that starts with `{reply.verdict}:`",
    }.get(reply.kind, f"under the JSON key `{reply.verdict}`")
    return f"the reply has no verdict of its own {place}"


def _read_bare(text: str, reasoning_spans: list[TextRange], scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """A reply that never names the verdict, but is nothing but a point, or opens or closes with a label."""
    start, end = reasoning_spans[0] if reasoning_spans else (0, 0)
    rest = _END_OF_TURN.sub("", text[:start] + text[end:]).strip()
    if reading := read_point(rest, scale, comment=False):
        return Sample(*reading, finders(reply).reasoning_tag.sub("", text[start:end]).strip())
    # "No, I can't" is a refusal, but "Incorrect." and a reason is a verdict.
    opening = read_point(rest.partition("\n")[0], scale) if scale.kind == "labels" else None
    if (
        opening
        and _LONG_LABEL.match(rest)
        and len(rest) <= LONGEST
        and read_point(rest, scale)
        and not judged.holds(rest)
    ):
        return Sample(*opening, rest)
    prose, _, last = rest.rpartition("\n\n")
    reading = read_point(last, scale, comment=False) if scale.kind == "labels" else None
    # After a question or a colon it answers or is quoted for something else.
    if reading and opening in (None, reading) and prose.rstrip().endswith(".") and not judged.holds_line(last):
        return Sample(*reading, prose.strip())
    raise Unreadable(_no_verdict(reply))


def _reasoning(
    original: str, text: str, verdict: Statement, spans: list[TextRange], objects: list[Object], reply: ReplyFormat
) -> str:
    """The reasoning that goes with a verdict: what the format marks as such, else the rest of the reply."""
    find = finders(reply)
    if verdict.form == "structured":
        name = plain_name(reply.reasoning or "reasoning")
        members = next(found.members for found in objects if found.start == verdict.start)
        named = [member for member in members if plain_name(member.key) == name]
        outermost = min(named, key=lambda member: len(member.parents), default=None)
        if outermost:
            return outermost.value.strip() if outermost.quoted else original[verdict.start : verdict.end]
    if spans:
        start, end = next((span for span in reversed(spans) if span[0] < verdict.start), spans[0])
        return find.reasoning_tag.sub("", original[start:end]).strip()
    line_start = text.rfind("\n", 0, verdict.start) + 1
    stop = verdict.start if re.search(r"\w", text[line_start : verdict.start]) else line_start
    if label := find.reasoning_field.search(text, verdict.end):
        return original[label.end() :].strip().removesuffix("```").rstrip()
    if label := find.reasoning_field.search(text, 0, stop):
        return original[label.end() : stop].strip()
    rest = _END_OF_TURN.sub("", find.reasoning_tag.sub("", original[:stop] + original[verdict.end :].lstrip("*_`.")))
    return rest.strip()
