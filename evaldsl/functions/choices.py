"""Reads which option of a multiple-choice question a reply picks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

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
_STARTS_CLAUSE = re.compile(r"\)? (?:is|are|was|would|does|has)\b")
_NOT_OFFERED = -1
_MOST_STATEMENTS = 50
_MOST_SEARCHED = 4000  # characters at a reply's end in which a mere mention is looked for


@dataclass(frozen=True)
class _Option:
    value: Value
    label: str
    text: str


class _Mention(NamedTuple):
    """A place where a text names an option."""

    option: int  # its position among those offered
    start: int
    end: int


@group.declare
def choice(text: str, options: list[Value] | dict[str, Value]) -> Value:
    """The option that a reply picks, or missing if it picks none.

    `choice("The answer is (b).", ["A", "B", "C"])` is `"B"`. A reply may give an option's text or its letter:
    `choice("B", ["Rome", "Oslo"])` is `"Oslo"`. If `options` is a record such as `{ A: "Rome", B: "Oslo" }`, the result
    is the key. If the reply states several answers, the last is used. "A or B" picks no option, and nor does
    "The answer is A, but actually it's C".
    """
    values = options.values() if isinstance(options, dict) else options
    if missing := first_missing(values):
        return missing
    offered = _options(options)
    reply = _plain(text.replace("\\boxed", " answer: \\boxed"))
    surest = next(filter(None, _readings(reply, offered)), set())
    picked = surest - {_NOT_OFFERED}
    if len(picked) == 1:
        return offered[picked.pop()].value
    how_many = "several" if picked else "none"
    return Missing(f"{preview(text)} picks {how_many} of the options {preview(options)}")


def _plain(text: str) -> str:
    """Remove LaTeX, thousands marks and emphasis, unless nothing else would be left."""
    plain = without_thousands_marks(without_latex(folded(text)))
    return _EMPHASIS.sub("", plain).strip() or text.strip()


def _options(options: list[Value] | dict[str, Value]) -> list[_Option]:
    offered = []
    if isinstance(options, dict):
        for key, value in options.items():
            if value is not None:
                offered.append(_Option(key, _plain(key), _plain(to_text(value))))
    else:
        offered = _listed_options(options)
    if not offered:
        raise CannotCompute("the argument `options` of `choice` is empty", "bad argument")
    return offered


def _listed_options(values: list[Value]) -> list[_Option]:
    """Read a list as bare labels if all its items are letters. Otherwise each item gets the letter of its position."""
    texts = {position: _plain(to_text(value)) for position, value in enumerate(values) if value is not None}
    if all(re.fullmatch(r"\(?[A-Za-z][.)]?", text) for text in texts.values()):
        return [_Option(values[position], text.strip("(.)"), "") for position, text in texts.items()]
    options = []
    for position, text in texts.items():
        label = ascii_uppercase[position : position + 1]
        options.append(_Option(values[position], label, re.sub(rf"^\(?{label}[.):] ", "", text)))
    return options


def _readings(reply: str, options: list[_Option]) -> Iterator[set[int]]:
    """Yield the options that each way of reading finds, the surest first."""
    # The reply is exactly an option's text.
    yield {position for position, option in enumerate(options) if option.text and option.text == reply}

    # It states an answer: "The answer is B".
    reported: set[int] = set()
    discussed: set[int] = set()
    statements = list(_STATEMENT.finditer(reply))[-_MOST_STATEMENTS:]
    for statement in reversed(statements):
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

    # It is an option, apart from case and punctuation.
    if len(reply) < 200:
        yield {position for position, option in enumerate(options) if _is_only(reply, option)}

    # It calls an option right: "B is correct".
    tail = reply[-_MOST_SEARCHED:]
    mentions = _mentions(tail, options)
    called_right = {mention.option for mention in mentions if _IS_RIGHT.match(tail, mention.end)}
    if reported and called_right:  # a reported answer stands only if the reply goes on to confirm it
        yield reported | called_right
    elif reported:
        yield {_NOT_OFFERED}
    yield _after_second_thoughts(called_right, tail, 0, options)

    # Its first or its last line begins with an option. A reply that goes through the options begins several with one.
    lines = reply.splitlines() or [""]
    first, *others = [_heading(line, options) for line in lines]
    if first:
        yield _after_second_thoughts(first.union(*others), reply, 0, options)
    yield discussed
    if others and not any(others[:-1]):
        yield others[-1]

    # It merely mentions an option.
    if reply == tail and not _has_denial(reply, mentions):
        yield {mention.option for mention in mentions if _is_plain_mention(reply, mention, mentions)}


def _is_only(reply: str, option: _Option) -> bool:
    return any(same(reply, name) for name in (option.label, option.text) if name)


def _mentions(text: str, options: list[_Option]) -> list[_Mention]:
    mentions = []
    for word in _WORD_START.finditer(text):
        if mention := _mention_at(text, word.start(), options):
            mentions.append(mention)
    return mentions


def _has_denial(reply: str, mentions: list[_Mention]) -> bool:
    """Whether a reply denies anything. The "no" of "I would say no." and the "not" of "not spam" are options."""
    whole = [range(start, end) for _, start, end in mentions if " " in reply[start:end] or _ENDED.match(reply, end)]
    for denial in _DENIAL.finditer(reply):
        is_option = any(denial.start() in span for span in whole)
        if not is_option:
            return True
    return False


def _is_whole_line(reply: str, start: int, options: list[_Option]) -> bool:
    """Whether the rest of a line only names an option, by its label, its text or both."""
    line = reply[start : start + _MOST_SEARCHED].partition("\n")[0]
    mention = _mention_after_lead_in(line, 0, options)
    if mention is None:
        return True
    rest = line[mention.end :].strip(" \"'()[].:-\r")
    return not rest or same(rest, options[mention.option].text)


def _after_second_thoughts(named: set[int], reply: str, start: int, options: list[_Option]) -> set[int]:
    """Add to the options named at `start` any that the reply then turns to. None is left if it takes them back."""
    if not named:
        return named
    rest = reply[start : start + _MOST_SEARCHED]
    first = _mention_after_lead_in(rest, 0, options)
    if first and _TAKEN_BACK.match(rest, first.end):
        return {_NOT_OFFERED}
    if _NOT_OFFERED in named:
        return named
    turned_to = set()
    for thought in _SECOND_THOUGHT.finditer(rest):
        mention = _mention_after_lead_in(rest, thought.end(), options)
        if mention and _CLAIM_ENDS.match(rest, mention.end):
            turned_to.add(mention.option)
    return named | turned_to


def _is_plain_mention(reply: str, mention: _Mention, mentions: list[_Mention]) -> bool:
    """Whether a mention is neither a part of a longer option, nor a letter within a sentence, as in "vitamin C"."""
    _, start, end = mention
    if any(other.start < start and end <= other.end for other in mentions):
        return False
    is_letter = end - start == 1 and reply[start].isascii() and reply[start].isalpha()
    return not is_letter or reply[:start].lower().endswith((" (", "option ", "choice ", "it's ", "it is "))


def _heading(line: str, options: list[_Option]) -> set[int]:
    """Return the options that a line begins with, if they stand apart from the rest: "B. Oslo", "Yes, it is"."""
    mention = _mention_after_lead_in(line, 0, options)
    if mention and _ENDED.match(line, mention.end):
        return _named_at(line, 0, options)
    return set()


def _named_at(text: str, start: int, options: list[_Option]) -> set[int]:
    """Return the option that the text names here, with a second one if it goes on "or B"."""
    ahead = text[start : start + 20]
    after_spaces = start + len(ahead) - len(ahead.lstrip())
    first = _mention_at(text, after_spaces, options) or _mention_after_lead_in(text, start, options)
    if first is None:
        if _LONE_LETTER.match(text, _after_lead_in(text, start)):
            return {_NOT_OFFERED}
        return set()
    alternative = _ALTERNATIVE.match(text, first.end)
    if alternative is None:
        return {first.option}
    second = _mention_after_lead_in(text, alternative.end(), options)
    if second is None or _STARTS_CLAUSE.match(text[second.end : second.end + 10]):
        return {first.option}
    return {first.option, second.option}


def _after_lead_in(text: str, start: int) -> int:
    lead_in = _LEAD_IN.match(text, start)
    return lead_in.end() if lead_in else start


def _mention_after_lead_in(text: str, start: int, options: list[_Option]) -> _Mention | None:
    return _mention_at(text, _after_lead_in(text, start), options)


def _mention_at(text: str, start: int, options: list[_Option]) -> _Mention | None:
    """Find the option whose text or label stands here.

    The longest wins, then a text over a label, then one in the same case, and then the first.
    """
    best = None
    best_rank = (0, False, False)
    for position, option in enumerate(options):
        for name, is_text in ((option.text.rstrip("."), True), (option.label, False)):
            end = start + len(name)
            written = text[start:end]
            if not name or written.lower() != name.lower() or _WORD_GOES_ON.match(text, end):
                continue
            if len(name) == 1 and _is_ordinary_word(written, text, end):
                continue
            rank = (end, is_text, written == name)
            if rank > best_rank:
                best = _Mention(position, start, end)
                best_rank = rank
    return best


def _is_ordinary_word(letter: str, text: str, end: int) -> bool:
    """Whether "A", "I" or a small letter is a word and not a label, as what follows it shows."""
    may_be_word = letter in "AI" or (letter.isascii() and letter.islower())
    if not may_be_word or _ENDED.match(text, end):
        return False
    return not (letter.isupper() and _GOES_ON.match(text, end))
