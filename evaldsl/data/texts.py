"""`files`: a row for each text file, or for each section under one of its Markdown headings."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evaldsl.data.files import find_files
from evaldsl.data.source import DatasetPart, Record, Source, short_name
from evaldsl.data.textfile import TextFile

FILE_COLUMNS = ("path", "text")
SECTION_COLUMNS = ("section", "path", "heading", "text")

# Markdown would take the last line of these settings for a heading, because `---` stands under it.
_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w\"'-]+:.*?\n(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"<!--(?:(?!-->).)*+-->", re.DOTALL)


@dataclass(frozen=True)
class _Heading:
    text: str
    level: int  # 0 for the start of the file
    start: int  # the index of its first line
    end: int  # the index of the line after it


def read_texts(source: Source) -> list[DatasetPart]:
    parts = []
    for path in find_files(source):
        name = Path(short_name(path, source.folder)).as_posix()
        file = TextFile(path, source.encoding)
        if source.split:
            parts.append(DatasetPart(path, [(1, SECTION_COLUMNS)], True, partial(_sections, file, name)))
        else:
            parts.append(DatasetPart(path, [(1, FILE_COLUMNS)], True, partial(_whole_file, file, name)))
    return parts


def _whole_file(file: TextFile, name: str) -> Iterator[Record]:
    yield 1, FILE_COLUMNS, (name, file.prose().strip("\n"))


def _sections(file: TextFile, name: str) -> Iterator[Record]:
    """Yield the text before the first heading, and then each heading with the text under it, where there is any."""
    lines, headings = _parsed(_without_front_matter(file.prose()))
    ends = [heading.start for heading in headings[1:]] + [len(lines)]
    has_title = sum(heading.level == 1 for heading in headings) == 1
    seen = Counter[str]()
    trail: list[_Heading] = []  # a heading, after those that it stands under
    for heading, end in zip(headings, ends, strict=True):
        trail = [above for above in trail if 0 < above.level < heading.level] + [heading]
        if not any(line.strip() for line in lines[heading.end : end]):
            continue
        section = name + _anchor(trail, has_title)
        seen[section] += 1
        if seen[section] > 1:
            section += f"~{seen[section]}"
        title = " > ".join(each.text for each in trail)
        text = "\n".join(lines[heading.start : end]).strip("\n")
        yield heading.start + 1, SECTION_COLUMNS, (section, name, title, text)


def _without_front_matter(text: str) -> str:
    """Blank it out, so that the other lines keep their numbers."""
    if found := _FRONT_MATTER.match(text):
        return "\n" * found[0].count("\n") + text[found.end() :]
    return text


def _parsed(text: str) -> tuple[list[str], list[_Heading]]:
    """Return the lines, with the comments that no reader sees left blank, and the document's own headings.

    Those are not the ones inside a code block, a list or a quotation.
    """
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    headings = [_Heading("", 0, 0, 0)]
    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    for index, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        start, end = token.map
        if token.type == "heading_open":
            words = tokens[index + 1].content.split()
            headings.append(_Heading(" ".join(words), int(token.tag.removeprefix("h")), start, end))
        elif token.type == "html_block" and _COMMENT.fullmatch(token.content.strip()):
            lines[start:end] = [""] * (end - start)
    return lines, headings


def _anchor(trail: list[_Heading], has_title: bool) -> str:
    """Name a section by its headings, so that its key stays the same when the text, title or other sections change."""
    if trail[-1].level == 0:
        return ""
    if has_title and len(trail) > 1 and trail[0].level == 1:
        trail = trail[1:]
    return "#" + "/".join("-".join(heading.text.lower().split()) for heading in trail)
