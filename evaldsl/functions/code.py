"""Choosing the code in a reply, among its drafts, examples and explanations."""

import re

from evaldsl.core.thinking import split_thinking
from evaldsl.core.values import Missing, preview
from evaldsl.functions.code_blocks import DEFINITION, QUERY, CodeBlock, fenced_blocks, inside_tags, unfenced_blocks
from evaldsl.functions.declaring import Group

group = Group("extraction")

_SHELLS = ("bash", "sh", "shell", "zsh", "powershell", "cmd")
_NOT_CODE = ("console", "text", "txt", "plaintext", "output", "markdown", "md", "csv", "pycon")
_BEFORE_DEFINITIONS = re.compile(r"^(?:@|async |def |class )", re.MULTILINE)
_MODULES = re.compile(r"^import +(.++)", re.MULTILINE)
_IMPORTED = re.compile(r"^from +[\w.]++ +import +(\([^()]*+|.++)", re.MULTILINE)
_ASSIGNED = re.compile(r"^(\w++)(?::[^=\n]++)? *+=(?!=)", re.MULTILINE)
_CHECK = re.compile(r"\bassert")
_STUB = re.compile(r"def [^\n]*+(?:\s++(?:\.\.\.|pass))?")
# How a reply introduces a block that is not its answer, and how it introduces one that is.
_ASIDE = re.compile(
    r"^[\W\d]*+(?:if|alternativ\w*|optional\w*|bonus|note|to (?:use|run|test|call)|for (?!sqlite)(?-i:[A-Z])\w*)\b"
    r"|\b(?:usage|examples?|for comparison|subquery|can also|how to use|don['’]t write|do not write)\b",
    re.IGNORECASE,
)
_ANSWER = re.compile(r"\b(?:corrected|fix\w*|final\w*|complete|full|together)\b", re.IGNORECASE)
_WORD = re.compile(r"\w+")


@group.declare
def code(text: str) -> str | Missing:
    """The code in a reply, fenced or not, or missing if there is none. `code("Try:\\nx = 1")` is `"x = 1"`.

    Of several blocks, it joins those with Python's definitions, or takes the last SQL query, or else the longest.
    Of two versions the last counts, unless English words such as "If you…" introduce it as an aside. Thinking is left
    out, and so are blocks that only install, call or test the code.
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
    texts = _without_asides(blocks)
    if found := _python_or_query(texts):
        return found
    unfenced = unfenced_blocks(lines)
    if unfenced and DEFINITION.search(unfenced[0].text):  # only its output or an example has fences
        return unfenced[0].text
    return max(reversed(texts), key=len)


def _from_unfenced(blocks: list[CodeBlock]) -> str:
    texts = _without_asides(blocks)
    if not texts:
        return ""
    if texts[0][0].isspace():  # it completes a function that the prompt has begun
        return texts[0]
    return _python_or_query(texts) or texts[0]


def _without_asides(blocks: list[CodeBlock]) -> list[str]:
    """Leave out what follows an answer as an example, a variant or an explanation."""
    texts = []
    has_answer = False
    for introduction, _, text in blocks:
        if has_answer and _ASIDE.search(introduction) and not _ANSWER.search(introduction):
            continue
        texts.append(text)
        has_answer = has_answer or bool(text[0].isspace() or QUERY.match(text) or DEFINITION.search(text))
    return texts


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
        part = text
        if names <= defined:  # of a draft, only what precedes its definitions may still be needed
            part = _BEFORE_DEFINITIONS.split(text, maxsplit=1)[0].rstrip()
            if not _is_needed(part, used, defined):
                continue
        kept.append(part)
        defined |= names
        used.update(_WORD.findall(part))
    return "\n\n".join(reversed(kept))


def _is_needed(text: str, used: set[str], defined: set[str]) -> bool:
    """Whether a block imports or assigns a name that later blocks use, without itself using what they define."""
    imports = " ".join(_IMPORTED.findall(text) + _MODULES.findall(text))
    is_used = not used.isdisjoint(_WORD.findall(imports) + _ASSIGNED.findall(text))
    return bool(used) and (is_used or "*" in imports) and defined.isdisjoint(_WORD.findall(text))


def _without_examples(texts: list[str]) -> list[str]:
    """Leave out the blocks that test or import what an earlier one defines, or only repeat a part of it."""
    kept: list[str] = []
    defined: set[str] = set()
    for text in texts:
        names = set(DEFINITION.findall(text))
        imported = _WORD.findall(" ".join(_IMPORTED.findall(text)))
        is_test = names.isdisjoint(defined) and any(name.lower().startswith(("test", "run_test")) for name in names)
        is_example = not defined.isdisjoint(imported) or (is_test and _CHECK.search(text))
        is_signature = names <= defined and _STUB.fullmatch(text) and text.endswith((":", "...", "pass"))
        is_excerpt = bool(names) and bool(kept) and text in kept[-1]
        if not (defined and (is_example or is_signature or is_excerpt)):
            kept.append(text)
            defined |= names
    return kept
