"""Choosing the code in a reply, among its drafts, examples and explanations."""

import re

from evaldsl.core.thinking import split_thinking
from evaldsl.core.values import Missing, preview
from evaldsl.functions.code_blocks import DEFINITION, QUERY, CodeBlock, fenced_blocks, inside_tags, unfenced_blocks
from evaldsl.functions.declaring import Group

group = Group("extraction")

_SHELLS = ("bash", "sh", "shell", "zsh", "powershell", "cmd")
_NOT_CODE = ("console", "text", "txt", "plaintext", "output", "markdown", "md", "csv", "pycon")
_IMPORT = re.compile(r"(?:import|from) +[\w.]")
_IMPORTED = re.compile(r"^from +[\w.]++ +import +(.++)", re.MULTILINE)
_ASSIGNED = re.compile(r"^(\w++)(?::[^=\n]++)? *+=(?!=)", re.MULTILINE)
_CHECK = re.compile(r"\bassert")
_STUB = re.compile(r"def [^\n]*+(?:\s++(?:\.\.\.|pass))?")
_WORD = re.compile(r"\w+")


@group.declare
def code(text: str) -> str | Missing:
    """The code in a reply, fenced or not, or missing if there is none. `code("Try:\\nx = 1")` is `"x = 1"`.

    Of several blocks, it joins those with Python's definitions, or takes the last SQL query, or else the longest.
    Thinking, drafts, and blocks that only install, call or test the code are left out.
    """
    answer, _ = split_thinking(text.replace("\r\n", "\n"))
    lines = inside_tags(answer).split("\n")
    fenced = [block for block in fenced_blocks(lines) if block.text]
    found = _from_fenced(fenced, lines) if fenced else _from_unfenced(unfenced_blocks(lines))
    if not found:
        return Missing(f"there is no code in {preview(text)}")
    return found


def _from_fenced(blocks: list[CodeBlock], lines: list[str]) -> str:
    for left_out in (_NOT_CODE, _SHELLS):
        blocks = [block for block in blocks if block.language not in left_out] or blocks
    texts = [block.text for block in blocks]
    if found := _python_or_query(texts):
        return found
    unfenced = unfenced_blocks(lines)
    if unfenced and DEFINITION.search(unfenced[0].text):  # only its output or an example has fences
        return unfenced[0].text
    return max(reversed(texts), key=len)


def _from_unfenced(blocks: list[CodeBlock]) -> str:
    texts = [block.text for block in blocks]
    if not texts:
        return ""
    if texts[0][0].isspace():  # it completes a function that the prompt has begun
        return texts[0]
    return _python_or_query(texts) or texts[0]


def _python_or_query(texts: list[str]) -> str:
    """The first block that defines or queries something shows which of the two was asked for."""
    for text in texts:
        if QUERY.match(text):
            return _last_query(texts)
        if DEFINITION.search(text):
            return _python(texts)
    return ""


def _last_query(texts: list[str]) -> str:
    """An explanation may quote a query piece by piece. One shorter query alone is a correction."""
    chosen = ""
    for text, following in zip(texts, [*texts[1:], ""], strict=True):
        is_quoted = text in chosen and ("from" not in text.lower() or (following and following in chosen))
        if QUERY.match(text) and not is_quoted:
            chosen = text
    return chosen


def _python(texts: list[str]) -> str:
    """Join the blocks that define something, with the imports and constants before them that they need."""
    kept: list[str] = []
    defined: set[str] = set()
    used: set[str] = set()
    for text in reversed(_without_examples(texts)):
        names = set(DEFINITION.findall(text))
        is_needed = not names <= defined  # otherwise it is a draft
        if kept and not names:
            only_imports = all(_IMPORT.match(line) for line in text.split("\n") if line)
            words = set(_WORD.findall(text))
            is_needed = only_imports or (words.isdisjoint(defined) and not used.isdisjoint(_ASSIGNED.findall(text)))
        if is_needed:
            kept.append(text)
            defined |= names
            used.update(_WORD.findall(text))
    return "\n\n".join(reversed(kept))


def _without_examples(texts: list[str]) -> list[str]:
    """Leave out the blocks that test or import what an earlier one defines, or only repeat its signature."""
    kept = []
    defined: set[str] = set()
    for text in texts:
        names = set(DEFINITION.findall(text))
        imported = _WORD.findall(" ".join(_IMPORTED.findall(text)))
        is_test = any(name.lower().startswith("test") for name in names - defined) and names.isdisjoint(defined)
        is_example = not defined.isdisjoint(imported) or (is_test and _CHECK.search(text))
        is_signature = names <= defined and _STUB.fullmatch(text) and text.endswith((":", "...", "pass"))
        if not (defined and (is_example or is_signature)):
            kept.append(text)
            defined |= names
    return kept
