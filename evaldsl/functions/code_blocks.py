"""The pieces of a reply that may be code: its fenced blocks, or the stretches between its sentences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

DEFINITION = re.compile(r"^(?:(?:async +)?(?:def|class) +(?=\w+ *[(:\[])|(?=\w+ *= *lambda\b))(\w+)", re.MULTILINE)
QUERY = re.compile(
    r"(?:\s|--[^\n]*+|/\*(?:[^*]|\*(?!/))*+\*/)*+(?:select\b|with\s++(?:recursive\s++)?\S++\s*+(?:\(|as\s*+\())",
    re.IGNORECASE,
)

_OPENING = re.compile(r"(?P<before>[^`~]*+)(?P<fence>`{3,}+|~{3,}+)(?P<rest>.*)")
_LANGUAGE = re.compile(r"(python3?|py|sql(?:ite)?)\s++", re.IGNORECASE)  # on the line of the code itself
# What prompts ask for in place of fences.
_TAGS = {"[PYTHON]": "[/PYTHON]", "[SQL]": "[/SQL]", "[BEGIN]": "[DONE]"}
_TAGS |= {f"<{name}>": f"</{name}>" for name in ("answer", "code", "solution", "python", "sql")}
_QUERY_IN_A_SENTENCE = re.compile(r"`((?:SELECT|WITH)\s[^`]++)`|: ++((?:SELECT|WITH)\s.++)")
_SENTENCE = re.compile(r"\**+[A-Z][a-z'’]*+[,.!:]?(?: (?![-+*/]?=).*+)?(?<=[.!?:*])")
_LABELLED = re.compile(r"[A-Z][A-Za-z]++: [^=]++")  # such as "Explanation: it adds"
_MORE_INDENTED = 4  # a fence that is indented so much further than its block's own is part of the code


class CodeBlock(NamedTuple):
    introduction: str  # the last line of prose before it
    language: str
    text: str


def inside_tags(reply: str) -> str:
    """Return what is between the last tags such as `<answer>` that begin a line, or else the whole reply."""
    for opening, closing in _TAGS.items():
        before, found, rest = f"\n{reply}".rpartition(f"\n{opening}")
        if found and closing in rest and not before.count("```") % 2 and not _triple_quotes_in(before) % 2:
            return rest.partition(closing)[0]
    return reply


def fenced_blocks(lines: list[str]) -> Iterator[CodeBlock]:
    has_odd_fence = sum(line.lstrip().startswith("```") for line in lines) % 2 == 1
    remaining = iter(lines)
    before: list[str] = []
    follows_code = False
    quotes = 0
    for line in remaining:
        opening = _OPENING.match(line)
        if not opening or quotes % 2 or _is_in_code(opening["before"]):
            follows_code = follows_code or bool(DEFINITION.match(line) or _is_query(line))
            quotes += _triple_quotes_in(line) if follows_code else 0
            before.append(line)
            continue
        rest = opening["rest"].strip()
        if follows_code and has_odd_fence and not rest:  # it closes a block that the prompt has opened
            yield from unfenced_blocks(before)
        else:
            introduction = opening["before"].strip() or "\n".join(before).rstrip().rpartition("\n")[2]
            yield CodeBlock(introduction, *_fenced_block(line, opening["fence"], rest, remaining))
        has_odd_fence = False
        before = []


def _fenced_block(line: str, fence: str, rest: str, remaining: Iterator[str]) -> tuple[str, str]:
    """Return its language and its text. `rest` follows the opening fence on its line."""
    language = _LANGUAGE.match(rest)
    if fence in rest:
        return "", rest[language.end() if language else 0 : rest.index(fence)].strip()
    body = list(_lines_of_block(remaining, fence, len(line) - len(line.lstrip())))
    if language and QUERY.match(rest, language.end()):
        body.insert(0, rest[language.end() :])
    return rest.partition(" ")[0].lower(), _joined(body)


def _is_in_code(before: str) -> bool:
    """Whether what precedes a fence on its line shows that it is in a string or a comment."""
    return before.endswith(('"', "'")) or before.lstrip().startswith(("#", "//")) or "=" in before


def _triple_quotes_in(text: str) -> int:
    return text.count('"""') + text.count("'''")


def _lines_of_block(lines: Iterator[str], fence: str, indent: int) -> Iterator[str]:
    """Yield the lines up to the closing fence, without the fence's own indentation."""
    is_inner_block = False
    for line in lines:
        own_indent = len(line) - len(line.lstrip())
        text = line[min(indent, own_indent) :]
        if not line.lstrip().startswith(fence):
            if text.rstrip().endswith(fence) and text.count(fence) == 1 and not is_inner_block:
                yield text.rstrip().removesuffix(fence)
                return
        elif own_indent < indent + _MORE_INDENTED:
            return
        else:
            is_inner_block = not is_inner_block
        yield text


def unfenced_blocks(lines: list[str]) -> list[CodeBlock]:
    """Return the stretches between sentences. A query inside a sentence counts only if nothing precedes it."""
    stretches = [[""]]  # each starts with its introduction
    has_code = False
    quotes = 0
    for line in lines:
        if quotes % 2 == 1 or not (line.startswith("```") or _is_sentence(line)):
            stretches[-1].append(line)
            quotes += _triple_quotes_in(line)
            has_code = has_code or bool(line.strip())
            continue
        stretches.append([line])
        if not has_code and (query := _QUERY_IN_A_SENTENCE.search(line)):
            has_code = True
            stretches[-1].append(query[1] or query[2])
            if query[1]:
                stretches.append([""])
    blocks = [CodeBlock(introduction, "", _without_backticks(_joined(own))) for introduction, *own in stretches]
    return [block for block in blocks if block.text]


def _joined(lines: list[str]) -> str:
    """Join lines without the blank ones around them. The first keeps its indentation, as a function's body needs."""
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(lines[first:]).rstrip()


def _without_backticks(text: str) -> str:
    if text.count("`") == 2 and text[0] == text[-1] == "`":
        return text[1:-1]
    return text


def _is_query(line: str) -> bool:
    return bool(QUERY.match(line)) and not line.rstrip().endswith((":", "."))


def _is_sentence(line: str) -> bool:
    line = line.rstrip()
    if _is_query(line):
        return False
    if _SENTENCE.fullmatch(line) or _LABELLED.fullmatch(line):
        return True
    return line[:1].isupper() and bool(_QUERY_IN_A_SENTENCE.search(line))
