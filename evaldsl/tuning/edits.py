"""Changes to a spec's text that leave the rest of it as it was written."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from evaldsl.syntax import tree
from evaldsl.syntax.formatter import INDENT, format_source
from evaldsl.syntax.literals import string_literal
from evaldsl.syntax.source import SourceFile


class TextEdit(NamedTuple):
    start: int
    end: int
    text: str


def edited(file: SourceFile, edits: Sequence[TextEdit]) -> str:
    """Apply edits that do not overlap. A file that was formatted stays so."""
    text = file.text
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.text + text[edit.end :]
    if edits and _is_formatted(file):
        return format_source(SourceFile(file.path, text))
    return text


@lru_cache(maxsize=1)  # every candidate is an edit of the same file
def _is_formatted(file: SourceFile) -> bool:
    return format_source(file) == file.text


def with_options(call: tree.Call, options: Mapping[str, str | None]) -> list[TextEdit]:
    """Set a call's named arguments. None removes one."""
    edits = []
    given = set()
    arguments = call.arguments
    for place, argument in enumerate(arguments):
        if not (argument.name and argument.name.text in options):
            continue
        name = argument.name.text
        given.add(name)
        span = argument.span
        if options[name] is not None:
            edits.append(TextEdit(span.start, span.end, f"{name}: {options[name]}"))
        elif place:
            edits.append(TextEdit(arguments[place - 1].span.end, span.end, ""))
        else:
            edits.append(TextEdit(span.start, arguments[1].span.start, ""))
    added = "".join(f", {name}: {value}" for name, value in options.items() if value is not None and name not in given)
    if added:
        edits.append(TextEdit(arguments[-1].span.end, arguments[-1].span.end, added))
    return edits


def with_field(block: tree.Block, name: str, text: str) -> TextEdit:
    """Set a declaration's field to a text."""
    field = _field(name, text)
    for written in block.fields:
        if written.name.text == name:
            return TextEdit(written.span.start, written.span.end, field)
    start = block.span.start + len(block.span.text[:-1].rstrip())
    return TextEdit(start, block.span.end, f"\n{INDENT}{field}\n}}")


def with_child_rubric(file: SourceFile, name: str, parent: str, criteria: str) -> TextEdit:
    declaration = f"rubric {name} extends {parent} {{\n{INDENT}{_field('criteria', criteria)}\n}}"
    return TextEdit(len(file.text.rstrip()), len(file.text), f"\n\n{declaration}\n")


def _field(name: str, text: str) -> str:
    return f"{name}: {textwrap.indent(string_literal(text), 2 * INDENT).lstrip()}"
