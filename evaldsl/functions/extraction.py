"""Functions that pick a part out of a reply."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evaldsl.core.values import Missing, Value, listed, preview, to_text
from evaldsl.functions.checks import items_equal
from evaldsl.functions.declaring import CannotCompute, Group, Pattern, needed_list, plain
from evaldsl.functions.patterns import all_matches, captured, first_match, quoted

group = Group("extraction")

_FENCE = re.compile(r"^[ \t]*+```++[\w+-]*+|```[ \t]*+\r?$", re.MULTILINE)
_OUTER_BRACKET = re.compile(r'[{}]|\[(?![^][{}"()]*+\))')  # but not that of the interval [0, 1)
_INNER_BRACKET = re.compile(r'[][{}]|"(?:[^"\\\n]|\\.)*+"?')
# How bracketed text begins, from the surest sign of JSON to what may be a citation.
_JSON_STARTS = (
    re.compile(r"""\{\s*+(?:["'/]|\w++\s*+:)|\[\s*+["'{\[]|\}"""),
    re.compile(r"\[\s*+(?:true|false|null|[-\d.eE]++\s*+,)"),
    re.compile(r"\[\s*+(?:-?\d|\])|\{\s*+\}"),
)
_LINE_END = re.compile(r"[\r\n]")


@group.declare
def tag(text: str, name: str) -> str | Missing:
    """The trimmed text between `<name>` and `</name>`, or missing if there is none.

    `tag("<a> 42 </a>", "a")` is `"42"`. The name's case does not matter. If there are several such elements, the last
    is used, because a draft comes before the answer.
    """
    opened = None
    span = None
    for mark in _marks(name).finditer(text):
        if not mark[1]:
            opened = mark.end()
        elif opened is not None:
            span = (opened, mark.start())
            opened = None
    if span:
        return text[span[0] : span[1]].strip()
    if opened is not None:
        return Missing(f"`<{name}>` is never closed; if the reply was cut off, raise `max_tokens`")
    return Missing(f"there is no `<{name}>` tag in {preview(text)}")


@lru_cache(maxsize=128)
def _marks(name: str) -> re.Pattern[str]:
    return re.compile(rf"<(/)?{re.escape(name.strip('<> '))}(?:\s[^<>]*+)?(?<!/)>", re.IGNORECASE)


@group.declare
def find(text: str, pattern: Pattern) -> str | Missing:
    """The first group of the pattern's first match, or missing if nothing matches.

    `find("A: 18", 'A: (.+)')` is `"18"`. A pattern without groups gives the whole match.
    """
    match = first_match(pattern, text)
    span = captured(match) if match else None
    if span:
        return text[span[0] : span[1]]
    return Missing(f"the pattern {quoted(pattern)} finds nothing in {preview(text)}")


@group.declare
def find_all(text: str, pattern: Pattern) -> list[str]:
    """Like `find`, but returns a list of all matches, which may be empty.

    `find_all("3 or 4", '[0-9]')` is `["3", "4"]`.
    """
    found = []
    for match in all_matches(pattern, text):
        if span := captured(match):
            found.append(text[span[0] : span[1]])
    return found


@group.declare
def index(items: Value, item: Value) -> int | Missing:
    """The first position of an item in a list, or of a substring in a text, counting from 0.

    `index(["a", "b"], "b")` is `1`. If the item is not found, the result is missing, so
    `index(names, "a") < index(names, "b")` needs both items to be present.
    """
    items = needed_list(items)
    if isinstance(items, list):
        for position, other in enumerate(items):
            if items_equal(plain(other), item, False):
                return position
    elif isinstance(items, str):
        position = items.find(to_text(item))
        if position >= 0:
            return position
    else:
        raise CannotCompute(f"`index` needs a list or text, not {preview(items)}", "wrong type")
    return Missing(f"{preview(item)} is not in {preview(items)}")


@group.declare
def json(text: str) -> Value:
    """Parses JSON in a text, or gives missing if there is none. `json("Sure: [1, 2]")` is `[1, 2]`.

    The JSON may be in a code fence (the last one that contains JSON is used). A record or a list may also be surrounded
    by other text. Brackets in that text, such as those of a citation, are ignored. Invalid JSON is never repaired. If
    there are several different values outside a fence, none of them is used.
    """
    from evaldsl.data import parse_json

    items = listed(text)
    if isinstance(items, list):
        return items
    problem = None
    for candidate in _json_candidates(text):
        try:
            return parse_json(candidate)
        except ValueError as error:
            if problem is None and candidate.lstrip().startswith(("{", "[")):
                problem = error
    values = {}
    for span in dict.fromkeys(reversed(_likeliest_json(text))):
        try:
            value = parse_json(span)
            values[to_text(value)] = value
        except ValueError as error:
            if not values:  # what comes before a broken value is a draft or an example
                problem = problem or error
                break
        if len(values) > 1:
            return Missing(f"{preview(text)} contains several JSON values; `tag` or `find` can pick one out")
    if values:
        return values.popitem()[1]
    if problem:
        return Missing(f"{preview(text)} is not valid JSON: {problem}")
    return Missing(f"{preview(text)} contains no JSON")


def _json_candidates(text: str) -> Iterator[str]:
    yield text
    yield from reversed(_FENCE.split(text)[1::2])
    # Only from the very first bracket to the very last, so that a part of a broken value is not taken for the whole.
    starts = [start for start in (text.find("{"), text.find("[")) if start >= 0]
    if starts:
        yield text[min(starts) : max(text.rfind("}"), text.rfind("]")) + 1]


def _likeliest_json(text: str) -> list[str]:
    """Return the bracketed passages that begin with the surest sign of JSON that any has."""
    passages = list(_bracketed(text))
    for start in _JSON_STARTS:
        matching = [passage for passage in passages if start.match(passage)]
        if matching:
            return matching
    return []


def _bracketed(text: str) -> Iterator[str]:
    """Yield each outermost pair of brackets with what it holds. One that is never closed holds the rest of the text."""
    end = 0
    while opening := _OUTER_BRACKET.search(text, end):
        depth = 0
        end = len(text)
        for mark in _INNER_BRACKET.finditer(text, opening.start()):
            if mark[0] in ("[", "{"):
                depth += 1
            elif mark[0] in ("]", "}"):
                depth -= 1
            if depth <= 0:
                end = mark.end()
                break
        yield text[opening.start() : end]


@group.declare
def lines(text: str) -> list[str]:
    r"""The lines of a text that are not blank, each trimmed. `lines("a\n\n b")` is `["a", "b"]`."""
    return [line for line in map(str.strip, _LINE_END.split(text)) if line]
