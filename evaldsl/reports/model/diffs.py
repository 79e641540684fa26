"""What a target changed in its workspace, file by file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaldsl.core.errors import counted
from evaldsl.records.rows import RowRecord

_HUNK = re.compile(r"@@ -\d+,(\d{1,9}) \+\d+,(\d{1,9}) @@")
_NAMED_FILES = 4  # in a summary


class FileDiff(NamedTuple):
    title: str  # the path, and how many lines were added and removed
    lines: list[str]  # without the two that name the file


class DiffReport(NamedTuple):
    summary: str
    files: list[FileDiff]
    omitted: str | None  # says how much was cut


def diff_report(record: RowRecord, most_lines: int | None = None) -> DiffReport | None:
    """None for a target without a workspace."""
    if "diff" not in record:
        return None
    files = [FileDiff(_title_of(old, new, lines), lines) for old, new, lines in _files_in(record["diff"])]
    titles = [file.title for file in files[:_NAMED_FILES]]
    if len(files) > _NAMED_FILES:
        titles.append(counted(len(files) - _NAMED_FILES, "more file"))
    summary = ", ".join(titles) or "no file was changed"
    total = sum(len(file.lines) for file in files)
    if most_lines is None or total <= most_lines:
        return DiffReport(summary, files, None)
    shown = []
    room = most_lines
    for file in files:
        if room > 0:
            shown.append(file._replace(lines=file.lines[:room]))
        room -= len(file.lines)
    return DiffReport(summary, shown, f"{counted(total - most_lines, 'more line')}; `evaldsl show --row` has them")


def _files_in(diff: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each file's old name, new name and lines. A removed line can look like a name, so lines are counted."""
    remaining = iter(diff.removesuffix("\n").split("\n"))
    old = next(remaining)
    while old:
        new = next(remaining, "")
        lines = []
        following = ""
        unread = 0  # of the hunk's old and new lines together
        for line in remaining:
            if unread <= 0 and line.startswith("--- "):
                following = line
                break
            lines.append(line)
            if hunk := _HUNK.fullmatch(line):
                unread = int(hunk[1]) + int(hunk[2])
            else:
                unread -= {" ": 2, "-": 1, "+": 1}.get(line[:1], 0)
        yield old.removeprefix("--- "), new.removeprefix("+++ "), lines
        old = following


def _title_of(old: str, new: str, lines: list[str]) -> str:
    details = []
    if "/dev/null" in (old, new):
        details.append("new" if old == "/dev/null" else "deleted")
    counts = [f"{sign}{count:,}" for sign in "+-" if (count := sum(line.startswith(sign) for line in lines))]
    if counts:
        details.append(" ".join(counts))
    path = old.removeprefix("a/") if new == "/dev/null" else new.removeprefix("b/")
    if not details:
        return path
    return f"{path} ({', '.join(details)})"
