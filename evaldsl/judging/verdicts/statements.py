"""Every place where a reply puts a value under the verdict's name: in tags, on a line or in JSON."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from evaldsl.core.values import plain_name
from evaldsl.judging.formats import ReplyFormat
from evaldsl.judging.verdicts.objects import JsonObject, objects_in
from evaldsl.judging.verdicts.points import INLINE_TAGS, LONGEST, Unreadable

TextRange: TypeAlias = tuple[int, int]

MOST_STATEMENTS = 200  # a reply with more is a model in a loop

# Keys under which models wrap their whole answer. Under any other, a verdict is about a part or is someone else's.
_WRAPPER = re.compile(
    r"(?:final|overall|evaluation|assessment|judge?ment|grad(?:e|ing)|review|result|response|output|data|json|"
    r"arguments|parameters|input|function|properties|_)*"
)
_DRAFT_TAGS = ("think", "thinking", "thought", "scratchpad", "reflection")
_OTHER_DRAFT_MARKS = (
    r"(?P<opens><\|channel\|>analysis|\[THINK\]|◁think▷)"
    r"|(?P<closes><\|channel\|>final<\|message\|>|assistantfinal|\[/THINK\]|◁/think▷)"
)
_SPOKEN_OF = re.compile(r"""[`"'”’,.)]| (?:tags?|tokens?|blocks?|markers?|and|or|in|at|that|which|is|was|one)\b""")
_END_OF_TURN = r"<\||</s>|<end_of_turn>|<eos>"


@dataclass(frozen=True)
class Statement:
    form: Literal["tags", "fields", "structured"]
    words: str
    start: int  # for JSON, `start` and `end` are the whole object's
    end: int
    name_at: int
    complete: bool  # False if the reply ends where the words could go on
    note: str = ""  # as in `SCORE (1-5):`
    bare: bool = False  # where the words begin or end is in doubt, so nothing may follow the point
    nested: bool = False
    truth: bool = False  # a JSON boolean


class Finders(NamedTuple):
    verdict_tag: re.Pattern[str]
    tag_value: re.Pattern[str]
    verdict_field: re.Pattern[str]
    field_value: re.Pattern[str]
    reasoning_tag: re.Pattern[str]
    reasoning_field: re.Pattern[str]
    draft_tag: re.Pattern[str]


@lru_cache(maxsize=256)
def finders(reply: ReplyFormat) -> Finders:
    verdict = _spellings(reply.verdict)
    reasoning = _spellings(reply.reasoning or "reasoning")
    own_names = (reply.verdict.lower(), (reply.reasoning or "").lower())
    drafts = "|".join(name for name in _DRAFT_TAGS if name not in own_names)
    markup = r"""[*_`"'\]]{0,3}+"""
    reasoning_field = rf"""[*_"]{{0,3}}(?<![^\W_]){reasoning}{markup}[ ]?:[*_]{{0,3}}"""
    any_closing_tag = rf"(?:\\?<|&lt;)\s?/(?!(?:{INLINE_TAGS})>)\w*+>?"
    patterns = {
        "verdict_tag": _tag(verdict),
        "tag_value": (
            rf"(?P<words>.{{0,{LONGEST}}}?)"
            rf"(?:(?P<close>{_tag(verdict)}|{any_closing_tag})|(?={_tag(reasoning, named=False)}|{_END_OF_TURN})|\Z)"
        ),
        "verdict_field": (
            rf"""["']?(?<![^\W_])(?<!\w[-_])(?<![</])(?:(?:final|overall)_)?{verdict}{markup}"""  # not "subscore"
            rf"(?:[ ]?(?P<note>[(\[][^()\[\]\n]{{1,60}}[)\]]){markup})?"
            r"(?:[ \t]{0,9}(?:[:=|]>?|->|→|[-–—][ ])"
            r"|(?P<unmarked>[ \t]{0,9}(?=\r?\n)|[ ](?=[\d./]{1,9}[* ]{0,4}(?:\r?\n|\Z))))"  # a heading, or "SCORE 4"
        ),
        "field_value": (
            r"(?P<gap>[\s*_]{0,40}\n)?"
            rf"(?P<words>(?:(?!{reasoning_field}|{_END_OF_TURN}|</\w{{3}})[^\n]|\n(?=/\d)){{0,{LONGEST}}})"
        ),
        "reasoning_tag": _tag(reasoning),
        "reasoning_field": reasoning_field,
        "draft_tag": f"{_tag(f'(?:{drafts})')}|{_OTHER_DRAFT_MARKS}",
    }
    return Finders(**{name: re.compile(pattern, re.IGNORECASE | re.DOTALL) for name, pattern in patterns.items()})


def _spellings(name: str) -> str:
    return r"(?:[ _-]|\\_)?".join(map(re.escape, plain_name(name).split("_")))


def _tag(name: str, named: bool = True) -> str:
    slash = "(?P<slash>/)?" if named else "/?"
    return rf"(?:\\?<|&lt;)[ ]?{slash}[ ]?{name}(?:\s[^<>]{{0,200}}+)?(?:\\?>|&gt;)"


def without_drafts(text: str, reply: ReplyFormat) -> str:
    """Return a reply less its thinking, of which some servers send only the closing tag."""
    marks = list(finders(reply).draft_tag.finditer(text))
    if not marks:
        return text
    objects = list(objects_in(text))
    in_json = covered([(found.start, found.end) for found in objects if found.closed], len(text))
    used = [mark for mark in marks if not in_json[mark.start()] and not _spoken_of(mark, text)]
    if used and objects and objects[0].start == 0 and not objects[0].closed:
        raise Unreadable("the reply's JSON is not closed, and thinking cannot be told from the answer")
    spans, unclosed = elements(used, stray_from=0)
    kept = []
    position = 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    kept.append(text[position:unclosed])
    return "\n".join(kept)


def _spoken_of(mark: re.Match[str], text: str) -> bool:
    """Whether a tag stands within a sentence that is about it."""
    before = text[max(mark.start() - 1, 0) : mark.start()]
    return before != "" and before in " `\"'“‘(" and bool(_SPOKEN_OF.match(text, mark.end()))


def elements(marks: Iterable[re.Match[str]], stray_from: int | None = None) -> tuple[list[TextRange], int | None]:
    """Return the spans from opening to closing tags, and the start of one left open.

    A second closing tag shows that the first was only quoted, so the span grows to it. A closing tag with no opening
    one at all makes a span from `stray_from`, if that is given.
    """
    spans: list[TextRange] = []
    opened = None
    for mark in marks:
        if not (mark["slash"] or mark.lastgroup == "closes"):
            if opened is None:
                opened = mark.start()
            continue
        if opened is not None:
            spans.append((opened, mark.end()))
        elif spans:
            spans[-1] = (spans[-1][0], mark.end())
        elif stray_from is not None:
            spans.append((stray_from, mark.end()))
        opened = None
    return spans, opened


def covered(spans: list[TextRange], length: int) -> bytearray:
    """Mark, for each position in a text, whether one of the spans holds it."""
    mask = bytearray(length + 1)
    for start, end in spans:
        mask[start:end] = b"\1" * (end - start)
    return mask


def replies_in_json(text: str, reply: ReplyFormat) -> list[JsonObject]:
    """Return the objects that hold a verdict or reasoning. Any other is just something that the judge talks about."""
    names = {plain_name(reply.verdict), plain_name(reply.reasoning or reply.verdict)}
    return [found for found in objects_in(text) if any(plain_name(member.key) in names for member in found.members)]


def statements_in(text: str, objects: list[JsonObject], reply: ReplyFormat) -> Iterator[Statement]:
    """Yield the statements in each of the three forms, whichever was asked for."""
    for found in objects:
        yield from _members(found, reply)
    in_json = covered([(found.start, found.end) for found in objects], len(text))
    find = finders(reply)
    end = 0
    for mark in find.verdict_tag.finditer(text):
        # A tag that closed the last statement opens none.
        if not mark["slash"] and not in_json[mark.start()] and mark.end() != end:
            statement = _tagged(text, mark, find)
            end = statement.end
            yield statement
    for mark in find.verdict_field.finditer(text):
        is_code = mark[0].islower() and mark[0].endswith("=")
        if in_json[mark.start()] or is_code:
            continue
        if value := find.field_value.match(text, mark.end()):
            yield Statement(
                "fields",
                value["words"].strip(),
                start=mark.start(),
                end=value.end(),
                name_at=mark.start(),
                complete=value.end() < len(text),
                note=mark["note"] or "",
                bare=value["gap"] is not None or mark["unmarked"] is not None,
            )


def _members(found: JsonObject, reply: ReplyFormat) -> Iterator[Statement]:
    name = plain_name(reply.verdict)
    reasoning = plain_name(reply.reasoning or "reasoning")
    # A verdict that lies deeper than the reasoning is not the one that the reasoning is for.
    depth = min((len(member.parents) for member in found.members if plain_name(member.key) == reasoning), default=2)
    for member in found.members:
        if plain_name(member.key) not in (name, f"final_{name}", f"overall_{name}") or len(member.parents) > depth:
            continue
        if all(_WRAPPER.fullmatch(plain_name(parent)) for parent in member.parents):
            yield Statement(
                "structured",
                member.value,
                found.start,
                found.end,
                member.start,
                member.complete,
                bare='"' in member.value,
                nested=bool(member.parents),
                truth=not member.quoted and member.value.lower() in ("true", "false"),
            )


def _tagged(text: str, mark: re.Match[str], find: Finders) -> Statement:
    value = find.tag_value.match(text, mark.end())
    if value and value["close"]:
        # A second opening tag closes the first only by a slip, when nothing follows it.
        reopened = find.verdict_tag.fullmatch(value["close"]) and not value["slash"]
        if not reopened or not text[value.end() : value.end() + 20].strip():
            return Statement("tags", value["words"].strip(), mark.start(), value.end(), mark.start(), complete=True)
    rest = text[mark.end() : mark.end() + LONGEST]
    if value:
        rest = value["words"]
    line, line_end, _ = rest.lstrip().partition("\n")
    end = mark.end() + len(rest) - len(rest.lstrip()) + len(line)
    return Statement("tags", line.strip(), mark.start(), end, mark.start(), complete=bool(line_end))
