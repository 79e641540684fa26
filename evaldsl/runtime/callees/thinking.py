"""Tells a model's thinking from its answer, where the server leaves both in the text.

`<think>Perhaps Bergen.</think> Oslo` is the thinking "Perhaps Bergen." and the answer "Oslo".
"""

import re
from dataclasses import replace

from evaldsl.backend import Reply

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


def split_thinking(reply: Reply) -> Reply:
    """The reply with all its thinking in `thinking`, and only its answer in `text`."""
    if not reply.text:
        return reply
    thoughts, text = _leading(reply.text, has_thinking=bool(reply.thinking))
    later, text = _later_blocks(text)
    if not (thoughts or later or reply.thinking):
        return reply
    parts = (part.strip() for part in (reply.thinking or "", *thoughts, *later))
    return replace(reply, text=_SEPARATOR.sub("", text), thinking="\n\n".join(filter(None, parts)) or None)


def _leading(text: str, has_thinking: bool) -> tuple[list[str], str]:
    thoughts, position = list[str](), 0
    while opening := _OPENING.match(text, position):
        closing = _TAGS[opening[1]]
        if (end := text.find(closing, opening.end())) < 0:  # it was cut off while it was thinking
            return [*thoughts, text[opening.end() :]], ""
        thoughts.append(text[opening.end() : end])
        position = end + len(closing)
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    if not (thoughts or has_thinking) and "</think>" in text and (alone := _CLOSING_ALONE.search(text)):
        before = text[: alone.start()]
        if not ("<think>" in before or before.count("```") % 2 or before.lstrip().startswith(('{"', "{\n", '["'))):
            return [before], text[alone.end() :]
    return thoughts, text[position:]


def _later_blocks(text: str) -> tuple[list[str], str]:
    """Whole blocks that start a line, outside fenced code."""
    thoughts, kept, position, is_fenced = [], [], 0, False
    for mark in _FENCE_OR_BLOCK.finditer(text) if "</think>" in text else ():
        if mark.start() < position:
            continue
        if mark[1] == "```":
            is_fenced = not is_fenced
        elif not is_fenced:
            if (end := text.find("</think>", mark.end())) < 0:
                break
            kept.append(text[position : mark.start()])
            thoughts.append(text[mark.end() : end])
            position = end + len("</think>")
    return thoughts, ("".join(kept) + text[position:]).rstrip() if thoughts else text
