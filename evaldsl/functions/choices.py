"""Reads which option of a multiple-choice question a reply picks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_uppercase

from evaldsl.core.values import Missing, Value, first_missing, preview, to_text
from evaldsl.functions.checks import same
from evaldsl.functions.declaring import CannotCompute, Group
from evaldsl.functions.spelling import folded, without_latex, without_thousands_marks

group = Group("extraction")

_EMPHASIS = re.compile(r"(?<![\w*])\*++|\*++(?![\w*])|\*\*|`")
_STATEMENT = re.compile(
    r"\b(?:answer|(?:correct|best|right|final|my) (?:option|choice)|respuesta|resposta|r[ée]ponse|antwort|risposta"
    r"|ответ)\b[\"']?\s*+(?:(?:to [^.:\n]{1,40}? )?(?:is|would be|must be|should be|es|est|ist)\b\s*+:?|[:=>\n-])"
    r"|(?P<bare>(?<=\n)answer\b)|\bI(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b"
    r"|(?:答案|答え|正解|정답)\s?[是为為は은:]\s?:?",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"(?:[\s\"'(\[{#>:]|(?:option|choice|letter|therefore|clearly|probably|likely|most|answer:)(?!\w),?){0,40}+", re.I
)
_ALTERNATIVE = re.compile(
    r"[ \"')\]]*+(?:,? ?\(?(?:or|and)\b(?: (?:possibly|maybe|perhaps|else|also|even)\b)?|[,/&]"
    r"| (?=\(?[A-Z]\b(?! ?[a-z'])))"
)
_SUPPOSED = re.compile(r"\b(?:wrong|incorrect|if|whether)\b[\w ]*$", re.IGNORECASE)
# What stands before an answer that the writer has given up, or that is someone else's.
_REPORTED = re.compile(
    r"\b(?:thought|believed|assumed|guessed|tempting to \w+|(?:people|some|many|others|students|you|one) "
    r"(?:might |may |would |could |often )?(?:think|say|believe|assume|guess))(?: that)?(?: the)?(?: \w+)? $",
    re.IGNORECASE,
)
# What leads to another answer after one has been given: "but actually it's", "Or maybe".
_SECOND_THOUGHT = re.compile(
    r"(?:(?:\b(?:but|however|actually|wait|maybe|perhaps|possibly|alternatively|in fact"
    r"|on (?:reflection|second thought)|I mean|correction)\b|\bno,|(?<=[.!] )or\b)[,:.! -]*+){1,4}+"
    r"(?:(?:I think )?it(?:'s| is| (?:must|should|could|might|may)(?: also)? be) )?",
    re.IGNORECASE,
)
_CLAIM_ENDS = re.compile(
    r"[ \"')\]]*+(?:is (?:the )?(?:correct|right|best)(?: answer| option| choice| one)?|is the answer|instead)? ?"
    r"(?:[.!\n]|$|because\b|since\b)",
    re.IGNORECASE,
)
_TAKEN_BACK = re.compile(
    r"[ \"')\].,;!\n]*+(?:(?:but|however|actually|wait|no),? ){1,3}(?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|not (?:right|correct))[.!,]",
    re.IGNORECASE,
)
_ENDED = re.compile(r"[ \"']*+(?:[.,:;!)\]}<。\r\n]|- |$)")
_GOES_ON = re.compile(r" (?:because|since|as|is|and|or|which|given)\b| ?[^\sa-z']")
_IS_RIGHT = re.compile(r"[ \"')\]]*+is (?:the )?(?:correct|right|best|answer)\b", re.IGNORECASE)
_DENIAL = re.compile(
    r"\b(?:not|no|none|never|neither|nor|cannot|incorrect|wrong|unsure|except|unlikely|too(?= \w)|ruled? out"
    r"|eliminated?)\b|n't|[?不]",
    re.IGNORECASE,
)
_WORD_START = re.compile(r"(?<![A-Za-zÀ-ӿ0-9'.-])(?=\S)")
_WORD_GOES_ON = re.compile(r"[A-Za-zÀ-ӿ0-9]|[-'][A-Za-z]|[.,/:]\d|\.[a-z]\.|[+#]")
_LONE_LETTER = re.compile(r"[A-Z](?:[.)](?!\w)|$)", re.MULTILINE)
_NOT_OFFERED = -1
_MOST_STATEMENTS = 50
_MOST_SEARCHED = 4000  # characters at a reply's end in which a mere mention is looked for


@dataclass(frozen=True)
class _Option:
    value: Value
    label: str
    text: str


@group.declare
def choice(text: str, options: list[Value] | dict[str, Value]) -> Value:
    """The option that a reply picks, or missing if it picks none.

    `choice("The answer is (b).", ["A", "B", "C"])` is `"B"`. A reply may give an option's text or its letter:
    `choice("B", ["Rome", "Oslo"])` is `"Oslo"`. If `options` is a record such as `{ A: "Rome", B: "Oslo" }`, the result
    is the key. If the reply states several answers, the last is used. "A or B" picks no option, and nor does
    "The answer is A, but actually it's C".
    """
    if missing := first_missing(options.values() if isinstance(options, dict) else options):
        return missing
    offered, reply = _options(options), _plain(text.replace("\\boxed", " answer: \\boxed"))
    picked = next(filter(None, _readings(reply, offered)), set()) - {_NOT_OFFERED}
    if len(picked) == 1:
        return offered[picked.pop()].value
    return Missing(f"{preview(text)} picks {'several' if picked else 'none'} of the options {preview(options)}")


def _plain(text: str) -> str:
    return _EMPHASIS.sub("", without_thousands_marks(without_latex(folded(text)))).strip() or text.strip()


def _options(options: list[Value] | dict[str, Value]) -> list[_Option]:
    if isinstance(options, dict):
        offered = [_Option(key, _plain(key), _plain(to_text(it))) for key, it in options.items() if it is not None]
    else:
        given = [(at, it, _plain(to_text(it))) for at, it in enumerate(options) if it is not None]
        if all(re.fullmatch(r"\(?[A-Za-z][.)]?", text) for _, _, text in given):
            offered = [_Option(it, text.strip("(.)"), "") for _, it, text in given]
        else:
            letters = [(ascii_uppercase[at : at + 1], it, text) for at, it, text in given]
            offered = [_Option(it, label, re.sub(rf"^\(?{label}[.):] ", "", text)) for label, it, text in letters]
    if not offered:
        raise CannotCompute("the argument `options` of `choice` is empty", "bad argument")
    return offered


def _readings(reply: str, options: list[_Option]) -> Iterator[set[int]]:
    """The options that each way of reading finds, the surest first."""
    yield {at for at, it in enumerate(options) if it.text and it.text == reply}
    reported, discussed = set[int](), set[int]()
    for statement in reversed(list(_STATEMENT.finditer(reply))[-_MOST_STATEMENTS:]):
        start, end = statement.span()
        if _SUPPOSED.search(reply[max(0, start - 20) : start]):
            continue
        named = _named_at(reply, end, options)
        if _REPORTED.search(reply[max(0, start - 60) : start]):
            reported |= named
        elif statement["bare"] and not _is_whole_line(reply, end, options):
            discussed |= named  # "Answer A: Rome is in Italy."
        else:
            yield _after_second_thoughts(named, reply, end, options)
    if len(reply) < 200:
        yield {at for at, it in enumerate(options) if any(name and same(reply, name) for name in (it.label, it.text))}
    tail = reply[-_MOST_SEARCHED:]
    mentions = [(it.start(), *found) for it in _WORD_START.finditer(tail) if (found := _at(tail, it.start(), options))]
    called_right = {at for _, at, end in mentions if _IS_RIGHT.match(tail, end)}
    if reported:  # which stands only if the reply goes on to confirm it
        yield reported | called_right if called_right else {_NOT_OFFERED}
    yield _after_second_thoughts(called_right, tail, 0, options)
    # A reply that goes through the options begins several lines with one.
    first, *others = (_heading(line, options) for line in reply.splitlines() or [""])
    yield _after_second_thoughts(first.union(*others), reply, 0, options) if first else set()
    yield discussed
    yield others[-1] if others and not any(others[:-1]) else set()
    # The "no" of "I would say no." and the "not" of "not spam" are options, and deny nothing.
    whole = [range(start, end) for start, _, end in mentions if " " in tail[start:end] or _ENDED.match(tail, end)]
    if reply == tail and all(any(it.start() in span for span in whole) for it in _DENIAL.finditer(reply)):
        yield {at for start, at, end in mentions if _is_plain_mention(reply, start, end, mentions)}


def _is_whole_line(reply: str, start: int, options: list[_Option]) -> bool:
    """Whether the rest of a line only names an option, by its label, its text or both."""
    line = reply[start : start + _MOST_SEARCHED].partition("\n")[0]
    if not (found := _at(line, _after_lead_in(line, 0), options)):
        return True
    rest = line[found[1] :].strip(" \"'()[].:-\r")
    return not rest or same(rest, options[found[0]].text)


def _after_second_thoughts(named: set[int], reply: str, start: int, options: list[_Option]) -> set[int]:
    """The options that are named at `start`, with any that the reply then turns to. None if it takes them back."""
    if not named:
        return named
    rest = reply[start : start + _MOST_SEARCHED]
    first = _at(rest, _after_lead_in(rest, 0), options)
    if first and _TAKEN_BACK.match(rest, first[1]):
        return {_NOT_OFFERED}
    turned_to = set()
    for thought in _SECOND_THOUGHT.finditer(rest):
        found = _at(rest, _after_lead_in(rest, thought.end()), options)
        if found and _CLAIM_ENDS.match(rest, found[1]):
            turned_to.add(found[0])
    return named if _NOT_OFFERED in named else named | turned_to


def _is_plain_mention(reply: str, start: int, end: int, mentions: list[tuple[int, int, int]]) -> bool:
    """Not a part of a longer option, nor a letter within a sentence, as in "vitamin C"."""
    if any(other < start and end <= other_end for other, _, other_end in mentions):
        return False
    is_letter = end - start == 1 and reply[start].isascii() and reply[start].isalpha()
    return not is_letter or reply[:start].lower().endswith((" (", "option ", "choice ", "it's ", "it is "))


def _heading(line: str, options: list[_Option]) -> set[int]:
    """What a line begins with, if that stands apart from the rest: "B. Oslo", "Yes, it is"."""
    found = _at(line, _after_lead_in(line, 0), options)
    return _named_at(line, 0, options) if found and _ENDED.match(line, found[1]) else set()


def _after_lead_in(text: str, start: int) -> int:
    return match.end() if (match := _LEAD_IN.match(text, start)) else start


def _named_at(text: str, start: int, options: list[_Option]) -> set[int]:
    """The option that the text names here, with a second one if it goes on "or B"."""
    after_spaces = start + len(text[start : start + 20]) - len(text[start : start + 20].lstrip())
    if not (found := _at(text, after_spaces, options) or _at(text, _after_lead_in(text, start), options)):
        return {_NOT_OFFERED} if _LONE_LETTER.match(text, _after_lead_in(text, start)) else set()
    joined = _ALTERNATIVE.match(text, found[1])
    other = joined and _at(text, _after_lead_in(text, joined.end()), options)
    is_clause = other and re.match(r"\)? (?:is|are|was|would|does|has)\b", text[other[1] : other[1] + 10])
    return {found[0], other[0]} if other and not is_clause else {found[0]}


def _at(text: str, start: int, options: list[_Option]) -> tuple[int, int] | None:
    """The option whose text or label stands here, and where that ends. The longest wins, and then a text."""
    found = []
    for at, option in enumerate(options):
        for name, is_text in ((option.text.rstrip("."), True), (option.label, False)):
            written, end = text[start : start + len(name)], start + len(name)
            if not name or written.lower() != name.lower() or _WORD_GOES_ON.match(text, end):
                continue
            # "A", "I" and a small letter may be words.
            may_be_word = len(name) == 1 and (written in "AI" or (written.isascii() and written.islower()))
            if not may_be_word or _ENDED.match(text, end) or (written.isupper() and _GOES_ON.match(text, end)):
                found.append((end, is_text, written == name, -at))
    return (-max(found)[3], max(found)[0]) if found else None
