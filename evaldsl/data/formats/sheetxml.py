"""What calamine leaves out of a workbook: number formats, error cells, uncalculated formulas, and its true size.

calamine ends the whole process when it runs out of memory, so sizes are checked here first.
"""

import posixpath
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from evaldsl.data.formats.cellformats import BUILT_IN
from evaldsl.data.source import MAX_DOCUMENT, DataError, too_large

MAX_SHEET_CELLS = 20_000_000
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,9})")


@dataclass
class SheetNotes:
    """What a sheet's XML says of its cells, by row and column, counted from 0."""

    formats: dict[tuple[int, int], str] = field(default_factory=dict)
    errors: dict[tuple[int, int], str] = field(default_factory=dict)  # such as #N/A
    uncalculated: list[tuple[int, int]] = field(default_factory=list)


class Package:
    """The XML files inside a workbook."""

    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive = archive
        self._path = path
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        if "xl/workbook.xml" not in self._members:
            message = "the file is a zip archive, but not an XLSX workbook"
            raise DataError(message, "unpack it, or save it as XLSX or CSV", path, field="from")
        if sum(member.file_size for member in archive.infolist()) > MAX_DOCUMENT:
            raise too_large("unpacked, the workbook", MAX_DOCUMENT, path)
        if damaged := archive.testzip():  # also finds a member that is larger than it claims
            raise DataError(f"the workbook is damaged in `{damaged}`", None, path, field="from")

    def notes(self, sheet: str) -> SheetNotes:
        notes = SheetNotes()
        row = -1
        last_row = last_column = characters = 0
        for cells in self._elements(self._sheet_members[sheet], "row"):
            row = int(cells.get("r", row + 2)) - 1
            column = -1
            for cell in cells:
                if reference := _REFERENCE.fullmatch(cell.get("r", "")):
                    row = int(reference[2]) - 1
                    column = _column_number(reference[1])
                else:
                    column += 1
                if not len(cell):
                    continue
                last_row = max(last_row, row)
                last_column = max(last_column, column)
                characters += self._note(cell, (row, column), notes)
        if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
            message = f"sheet `{sheet}` spans more than the limit of {MAX_SHEET_CELLS:,} cells"
            raise DataError(message, "look for a stray cell far from the table, or save it as CSV", self._path)
        if characters > MAX_DOCUMENT:
            raise too_large(f"the text of sheet `{sheet}`", MAX_DOCUMENT, self._path)
        return notes

    def _note(self, cell: Element, place: tuple[int, int], notes: SheetNotes) -> int:
        """Add a cell to the notes, and return the length of the shared text that it stands for."""
        kind = cell.get("t", "n")
        parts = {_local(part.tag): part.text for part in cell}
        value = parts.get("v")
        if "f" in parts and not value and kind not in ("str", "inlineStr"):
            notes.uncalculated.append(place)
        elif kind == "s" and value:
            return self._text_lengths[int(value)]
        elif kind == "e":
            notes.errors[place] = value or ""
        elif kind in ("n", "d"):
            code = self._formats.get(cell.get("s", "0"))
            if code:
                notes.formats[place] = code
        return 0

    @cached_property
    def _sheet_members(self) -> dict[str, str]:
        """The file in the archive of each sheet, by the sheet's name."""
        targets = {}
        for link in self._elements("xl/_rels/workbook.xml.rels", "Relationship"):
            target = posixpath.join("/xl", link.get("Target", ""))
            targets[link.get("Id")] = posixpath.normpath(target).lstrip("/")
        members = {}
        for sheet in self._elements("xl/workbook.xml", "sheet"):
            for name, value in sheet.items():
                if _local(name) == "id":
                    members[sheet.get("name", "")] = targets[value].replace("xl/xl/", "xl/")
        return members

    @cached_property
    def _formats(self) -> dict[str, str]:
        """The number format of each style that has one."""
        codes = dict(BUILT_IN)
        for custom in self._elements("xl/styles.xml", "numFmts"):
            codes.update({int(entry.get("numFmtId", 0)): entry.get("formatCode", "") for entry in custom})
        formats = {}
        for styles in self._elements("xl/styles.xml", "cellXfs"):
            for number, style in enumerate(styles):
                code = codes.get(int(style.get("numFmtId", 0)))
                if code and len(code) < 256 and code.lower() != "general":
                    formats[str(number)] = code
        return formats

    @cached_property
    def _text_lengths(self) -> "array[int]":
        return array("L", (sum(map(len, text.itertext())) for text in self._elements("xl/sharedStrings.xml", "si")))

    def _elements(self, member: str, tag: str) -> Iterator[Element]:
        name = self._members.get(member.lower())
        if not name:
            return
        with self._archive.open(name) as file:
            for _, element in iterparse(file):
                if _local(element.tag) == tag:
                    yield element
                    element.clear()


@lru_cache(maxsize=256)
def _local(name: str) -> str:
    return name.rpartition("}")[2]


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1
