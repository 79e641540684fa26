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


@dataclass(frozen=True)
class _Heading:
    text: str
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
    lines = _without_front_matter(file.prose()).split("\n")
    headings = [_Heading("", 0, 0), *_headings("\n".join(lines))]
    ends = [heading.start for heading in headings[1:]] + [len(lines)]
    anchors = Counter[str]()
    for heading, end in zip(headings, ends, strict=True):
        section = name
        if heading.end:
            section += "#" + _unique_anchor(heading.text, anchors)
        if any(line.strip() for line in lines[heading.end : end]):
            text = "\n".join(lines[heading.start : end]).strip("\n")
            yield heading.start + 1, SECTION_COLUMNS, (section, name, heading.text, text)


def _without_front_matter(text: str) -> str:
    """Blank it out, so that the other lines keep their numbers."""
    if found := _FRONT_MATTER.match(text):
        return "\n" * found[0].count("\n") + text[found.end() :]
    return text


def _headings(text: str) -> Iterator[_Heading]:
    """Yield the headings of the document itself, and none inside a code block, a list or a quotation."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield _Heading(" ".join(tokens[index + 1].content.split()), *token.map)


def _unique_anchor(heading: str, seen: Counter[str]) -> str:
    """Name a section by its heading, so that its key stays the same when the text or other sections change."""
    anchor = "-".join(re.findall(r"\w+", heading.lower()))
    seen[anchor] += 1
    if seen[anchor] > 1:
        return f"{anchor}~{seen[anchor]}"
    return anchor
