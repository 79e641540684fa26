"""Reading a judge's reply. A wrong value is far worse than none, so whatever is in doubt is unreadable.

1. Thinking is a draft, and is dropped.
2. Every statement of a verdict is found, before any is checked against the scale.
3. Those that are quoted, supposed or about one part are set aside, and so are those that the judge takes back.
4. The rest must each spell a point of the scale, and the same one.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from evaldsl.functions.declaring import CannotCompute
from evaldsl.judging.clean import read_clean
from evaldsl.judging.echoes import Judged
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.matching import read_pattern
from evaldsl.judging.objects import Object
from evaldsl.judging.points import (
    LONGEST,
    Reading,
    Unreadable,
    agreed,
    is_placeholder,
    names_other_scale,
    other_points,
    read_point,
)
from evaldsl.judging.statements import (
    MOST_STATEMENTS,
    Span,
    Statement,
    covered,
    elements,
    finders,
    replies_in_json,
    statements_in,
    without_drafts,
)
from evaldsl.judging.voice import Standing, is_last_word, revision_in, standing
from evaldsl.values import Sample, Scale, Unscored, plain_name

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# One character for one, so that positions hold in the original too.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys((0xA0, 0x202F, 0x3000), 0x20)
_END_OF_TURN = re.compile(r"<\|\w+\|>|</s>|<end_of_turn>|```\w*")

_TRUNCATED = Unscored("the judge's reply was cut off before its verdict was complete; raise `max_tokens`", "truncated")


@dataclass(frozen=True, slots=True)
class _Candidate:
    statement: Statement
    standing: Standing
    reading: Reading | None


def read_verdict(text: str | None, finish: str, scale: Scale, reply: ReplyFormat, judged: Sequence[str] = ()) -> Sample:
    """The verdict in a reply, or a sample whose `failure` says why there is none.

    `judged` holds the texts under judgement, so that a verdict quoted from them is not taken for the judge's own.
    """
    sample = _read(text, finish, scale, reply, judged)
    if text and "\\u" in text:  # a JSON escape can spell half a character, which could not be stored
        failure = sample.failure and replace(sample.failure, reason=_whole_characters(sample.failure.reason))
        return replace(sample, reasoning=_whole_characters(sample.reasoning), failure=failure)
    return sample


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()


def _read(text: str | None, finish: str, scale: Scale, reply: ReplyFormat, judged: Sequence[str]) -> Sample:
    cut = finish == "length"
    if finish == "filtered":
        return Sample(None, failure=Unscored("the provider's content filter stopped the judge's reply", "filtered"))
    if not text or text.isspace():
        return Sample(None, failure=_TRUNCATED if cut else Unscored("the judge's reply is empty", "empty"))
    name = reply.verdict.lower()
    if not cut and (clean := read_clean(text, scale, reply)) and not any(name in each.lower() for each in judged):
        return clean
    try:
        answer = without_drafts(_INVISIBLE.sub("", _unwrapped(text)), reply)
        answer = answer.lstrip() if cut else answer.strip()  # a last line end shows that the line was finished
        read = read_pattern if reply.kind == "pattern" else _read_statements
        return read(answer, cut, scale, reply, Judged([_INVISIBLE.sub("", each) for each in judged]))
    except Unreadable as error:
        return Sample(None, reasoning=text, failure=_TRUNCATED if cut else Unscored(str(error), "unreadable"))
    except CannotCompute as error:
        return Sample(None, reasoning=text, failure=Unscored(error.failure.reason, "unreadable"))


def _unwrapped(text: str) -> str:
    """A reply that was encoded as a JSON string, decoded."""
    literal = f'"{text}"' if text.startswith('{\\"') else text
    try:
        return str(json.loads(literal)) if literal.startswith('"{') else text
    except ValueError:
        return text


def _read_statements(original: str, cut: bool, scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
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
    if cut and (not last.statement.complete or max(each.standing for each in contenders) < Standing.STATED):
        raise Unreadable
    if (doubt := revision_in(text, last.statement.end, len(text))) and (
        cut or other_points(text[doubt : doubt + LONGEST], reading, scale)
    ):
        raise Unreadable("the reply gives a verdict and then goes back on it")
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
        firmness = Standing.PASSING if ends_it and firmness >= Standing.STATED else Standing.MENTIONED
    elif statement.note and not re.search(r"\d\W+\d|\b(?:of|to|or|final|overall|revised)\b|/", statement.note, re.I):
        firmness = Standing.MENTIONED  # "SCORE (clarity)"
    elif statement.bare and (firmness is Standing.PASSING or (reading is None and len(statement.words) > 20)):
        firmness = Standing.MENTIONED  # the name is a heading, or the last word of a line
    return _Candidate(statement, firmness, reading)


def _contenders(text: str, candidates: list[_Candidate], scale: Scale, reply: ReplyFormat) -> list[_Candidate]:
    """The statements that the judge stands by."""
    own = [each for each in candidates if each.standing > Standing.MENTIONED]
    if any(each.statement.form == reply.kind and each.reading for each in own):
        own = [each for each in own if each.reading or each.statement.form == reply.kind]
    if any(each.statement.form == "structured" and not each.statement.nested for each in own):
        outer = {each.statement.start for each in own if not each.statement.nested}
        own = [each for each in own if not (each.statement.nested and each.statement.start in outer)]
    while len(own) > 1 and own[0].reading is None and is_placeholder(own[0].statement.words, scale):
        del own[0]
    if len(own) > 1 and (own[-1].standing >= Standing.STATED or is_last_word(text, own[-1].statement.start)):
        previous, last = own[-2].statement, own[-1].statement
        if previous.end <= last.start and revision_in(text, previous.end, min(last.end, last.start + 30)):
            return own[-1:]
    # What comes before the first of the firmest leads up to it. What comes after may contradict it.
    firmest = max((each.standing for each in own), default=None)
    return own[next((index for index, each in enumerate(own) if each.standing == firmest), 0) :]


def _no_verdict(reply: ReplyFormat) -> str:
    place = {
        "tags": f"in `<{reply.verdict}>` tags",
        "fields": f"on a line that starts with `{reply.verdict}:`",
    }.get(reply.kind, f"under the JSON key `{reply.verdict}`")
    return f"the reply has no verdict of its own {place}"


def _read_bare(text: str, reasoning_spans: list[Span], scale: Scale, reply: ReplyFormat, judged: Judged) -> Sample:
    """A reply that never names the verdict, but is nothing but a point, or has a label for its last paragraph."""
    start, end = reasoning_spans[0] if reasoning_spans else (0, 0)
    rest = _END_OF_TURN.sub("", text[:start] + text[end:]).strip()
    if reading := read_point(rest, scale, comment=False):
        return Sample(*reading, finders(reply).reasoning_tag.sub("", text[start:end]).strip())
    prose, _, last = rest.rpartition("\n\n")
    reading = read_point(last, scale, comment=False) if scale.kind == "labels" else None
    # After a question or a colon it answers or is quoted for something else.
    if reading and prose.rstrip().endswith(".") and not judged.holds_line(last):
        opening = read_point(prose.partition("\n")[0], scale)
        if opening in (None, reading):
            return Sample(*reading, prose.strip())
    raise Unreadable(_no_verdict(reply))


def _reasoning(
    original: str, text: str, verdict: Statement, spans: list[Span], objects: list[Object], reply: ReplyFormat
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
