"""Finding the code in a reply, with or without Markdown's fences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaldsl.core.values import Missing, preview
from evaldsl.functions.declaring import Group

group = Group("extraction")

_OPENING = re.compile(r"(?P<before>[^`~]*+)(?P<fence>`{3,}+|~{3,}+)(?P<rest>.*)")
_LANGUAGE = re.compile(r"(python3?|py|sql(?:ite)?)\s++", re.IGNORECASE)  # on the line of the code itself
_SHELLS = ("bash", "sh", "shell", "zsh", "powershell", "cmd")
_NOT_CODE = ("console", "text", "txt", "plaintext", "output", "markdown", "md", "csv", "pycon")
_DEFINITION = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.MULTILINE)
_IMPORT = re.compile(r"(?:import|from) +[\w.]")
_QUERY = re.compile(r"(?:\s|--[^\n]*+)*+(?:select\b|with\s++(?:recursive\s++)?\S++\s*+(?:\(|as\s*+\())", re.IGNORECASE)
_QUERY_IN_A_SENTENCE = re.compile(r"`((?:SELECT|WITH)\s[^`]++)`|: ++((?:SELECT|WITH)\s.++)")
_SENTENCE = re.compile(r"\**+[A-Z][a-z'’]*+[,.!:]?(?: (?![-+*/]?=).*+)?(?<=[.!?:*])")
_MORE_INDENTED = 4  # a fence that is indented so much further than its block's own is part of the code


class _Block(NamedTuple):
    language: str
    text: str


@group.declare
def code(text: str) -> str | Missing:
    """The code in a reply, fenced or not, or missing if there is none. `code("Try:\\nx = 1")` is `"x = 1"`.

    Of several blocks, it joins those with Python's definitions, or takes the last SQL query, or else the longest.
    Blocks that only install, call or test the code are left out.
    """
    lines = text.replace("\r\n", "\n").split("\n")
    blocks = [block for block in _fenced_blocks(lines) if block.text.strip()]
    found = _chosen(blocks) if blocks else _without_prose(lines)
    if not found.strip():
        return Missing(f"there is no code in {preview(text)}")
    return found


def _fenced_blocks(lines: list[str]) -> Iterator[_Block]:
    has_one_fence = sum("```" in line for line in lines) == 1
    remaining = iter(lines)
    follows_code = False
    quotes = 0
    for line in remaining:
        opening = _OPENING.match(line)
        if not opening or quotes % 2 or _is_in_code(opening["before"]):
            follows_code = follows_code or bool(_DEFINITION.match(line) or _QUERY.match(line))
            quotes += _triple_quotes_in(line) if follows_code else 0
            continue
        if follows_code and has_one_fence and not opening["rest"].strip():
            return  # it closes a block that the prompt has opened
        fence = opening["fence"]
        rest = opening["rest"].strip()
        language = _LANGUAGE.match(rest)
        if fence in rest:
            yield _Block("", rest[language.end() if language else 0 : rest.index(fence)].strip())
            continue
        indent = len(line) - len(line.lstrip())
        body = list(_lines_of_block(remaining, fence, indent))
        if language and _QUERY.match(rest, language.end()):
            body.insert(0, rest[language.end() :])
        yield _Block(rest.partition(" ")[0].lower(), _joined(body))


def _is_in_code(before: str) -> bool:
    """Whether what precedes a fence on its line shows that it is in a string or a comment."""
    return before.endswith(('"', "'")) or before.lstrip().startswith(("#", "//")) or "=" in before


def _triple_quotes_in(line: str) -> int:
    return line.count('"""') + line.count("'''")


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


def _joined(lines: list[str]) -> str:
    """Join lines without the blank ones around them. The first keeps its indentation, as a function's body needs."""
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(lines[first:]).rstrip()


def _chosen(blocks: list[_Block]) -> str:
    for left_out in (_NOT_CODE, _SHELLS):
        blocks = [block for block in blocks if block.language not in left_out] or blocks
    texts = [block.text for block in blocks]
    if definitions := _python_definitions(texts):
        return definitions
    queries = [text for text in texts if _QUERY.match(text)]
    if queries:
        return queries[-1]
    return max(reversed(texts), key=len)


def _python_definitions(texts: list[str]) -> str:
    """Join the blocks that define or only import something. One whose every name is defined again is a draft."""
    kept = []
    defined: set[str] = set()
    for text in reversed(texts):
        names = {name for name in _DEFINITION.findall(text) if not name.lower().startswith("test")}
        only_imports = all(_IMPORT.match(line) for line in text.split("\n") if line)
        if not names <= defined or (only_imports and defined):
            kept.append(text)
            defined |= names
    return "\n\n".join(reversed(kept))


def _without_prose(lines: list[str]) -> str:
    """Return the code of a reply without fences: what is between its opening sentences and the next sentence."""
    kept: list[str] = []
    quotes = 0
    for line in lines:
        is_prose = quotes % 2 == 0 and (line.startswith("```") or _is_sentence(line))
        if is_prose and kept:
            break
        if not is_prose and (kept or line.strip()):
            kept.append(line)
            quotes += _triple_quotes_in(line)
        elif query := _QUERY_IN_A_SENTENCE.search(line):
            if query[1]:
                return query[1]
            kept.append(query[2])
    text = _joined(kept)
    if text.count("`") == 2 and text[0] == text[-1] == "`":
        return text[1:-1]
    return text


def _is_sentence(line: str) -> bool:
    line = line.rstrip()
    if _QUERY.match(line):
        return False
    return bool(_SENTENCE.fullmatch(line) or (line[:1].isupper() and _QUERY_IN_A_SENTENCE.search(line)))
