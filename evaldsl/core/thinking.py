"""Tells a model's thinking from its answer, where the server leaves both in the text.

`<think>Perhaps Bergen.</think> Oslo` is the thinking "Perhaps Bergen." and the answer "Oslo".
"""

import re

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<budget:thinking>": "</budget:thinking>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_OPENING = re.compile(rf"\s*+({'|'.join(map(re.escape, _TAGS))})")
_FENCE_OR_BLOCK = re.compile(r"^[ \t]*+(```|<think>)", re.MULTILINE)
# A tag in quotes, or between the words of a sentence, is being spoken of.
_CLOSING_ALONE = re.compile(r"""(?<![ `"'“‘(])</think>(?![`"'”’,.)])|(?<![`"'“‘(])</think>(?=[ \t]*+\r?\n)""")
_SEPARATOR = re.compile(r"\A(?:\s*\n)?(?: (?=\S))?")  # the answer's own indentation stays


def split_thinking(text: str, thinking: str | None = None) -> tuple[str, str | None]:
    """Return the answer, and all the thinking. `thinking` is any that the provider kept apart from the text."""
    if not (thinking or "</think>" in text or _OPENING.match(text)):
        return text, thinking
    leading, answer = _leading(text, has_thinking=bool(thinking))
    later, answer = _later_blocks(answer)
    if not (leading or later or thinking):
        return text, thinking
    thoughts = (thought.strip() for thought in (thinking or "", *leading, *later))
    return _SEPARATOR.sub("", answer), "\n\n".join(filter(None, thoughts)) or None


def _leading(text: str, has_thinking: bool) -> tuple[list[str], str]:
    """Split off the thoughts that begin the text."""
    thoughts: list[str] = []
    position = 0
    while opening := _OPENING.match(text, position):
        closing = _TAGS[opening[1]]
        end = text.find(closing, opening.end())
        if end < 0:  # it was cut off while it was thinking
            return [*thoughts, text[opening.end() :]], ""
        thoughts.append(text[opening.end() : end])
        position = end + len(closing)
    if thoughts or has_thinking:
        return thoughts, text[position:]
    return _without_opening_tag(text)


def _without_opening_tag(text: str) -> tuple[list[str], str]:
    """Split at a closing tag that stands alone. Some chat templates write the opening tag themselves."""
    closing = _CLOSING_ALONE.search(text)
    if not closing:
        return [], text
    before = text[: closing.start()]
    is_in_code = before.count("```") % 2 == 1
    is_in_json = before.lstrip().startswith(('{"', "{\n", '["'))
    if "<think>" in before or is_in_code or is_in_json:
        return [], text
    return [before], text[closing.end() :]


def _later_blocks(text: str) -> tuple[list[str], str]:
    """Split off the whole blocks that start a line, outside fenced code."""
    if "</think>" not in text:
        return [], text
    thoughts = []
    kept = []
    position = 0
    is_fenced = False
    for mark in _FENCE_OR_BLOCK.finditer(text):
        if mark.start() < position:
            continue
        if mark[1] == "```":
            is_fenced = not is_fenced
        elif not is_fenced:
            end = text.find("</think>", mark.end())
            if end < 0:
                break
            kept.append(text[position : mark.start()])
            thoughts.append(text[mark.end() : end])
            position = end + len("</think>")
    if not thoughts:
        return [], text
    return thoughts, ("".join(kept) + text[position:]).rstrip()
