"""A workspace's changes as a unified diff."""

import re
from collections.abc import Iterator, Sequence

from evaldsl.records.workspace import FileState, FileStates

_CONTEXT = 3  # lines
_MOST_PAIRS = 10**9  # of an old and a new line. Beyond it, the edited stretch is shown as replaced whole.
_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
_ABSENT = FileState(deleted=True)


def changed_files(before: FileStates, changes: FileStates) -> FileStates:
    """Leave out the changes that only make or remove a folder. `before` has what was at each path, if anything was."""
    return {path: new for path, new in changes.items() if _is_file(new) or _is_file(before.get(path, _ABSENT))}


def unified_diff(before: FileStates, changes: FileStates) -> str:
    lines: list[str] = []
    for path, new in changes.items():
        lines.extend(_diff_of_file(path, before.get(path, _ABSENT), new))
    return "".join(lines)


def _is_file(state: FileState) -> bool:
    return not ("folder" in state or "deleted" in state)


def _diff_of_file(path: str, old: FileState, new: FileState) -> Iterator[str]:
    name = path.replace("\n", "\\n")
    yield f"--- a/{name}\n" if _is_file(old) else "--- /dev/null\n"
    yield f"+++ b/{name}\n" if _is_file(new) else "+++ /dev/null\n"
    if _is_file(new) and new.get("executable") != old.get("executable"):
        yield "The file is now executable\n" if "executable" in new else "The file is no longer executable\n"
    if _is_binary(old) or _is_binary(new):
        yield "Binary files differ\n"
    else:
        yield from _hunks(_lines_of(old), _lines_of(new))


def _is_binary(state: FileState) -> bool:
    return "\0" in state.get("bytes", state.get("text", ""))


def _lines_of(state: FileState) -> list[str]:
    if "link" in state:
        return [f"a link to {state['link']!r}\n"]
    return _LINE.findall(state.get("bytes", state.get("text", "")))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for edits in _grouped(_edits(old, new)):
        first_old, first_new = edits[0]
        last_old, last_new = edits[-1]
        before = min(_CONTEXT, first_old.start)
        after = min(_CONTEXT, len(old) - last_old.stop)
        old_span = _span(first_old.start - before, last_old.stop + after)
        new_span = _span(first_new.start - before, last_new.stop + after)
        yield f"@@ -{old_span} +{new_span} @@\n"
        shown = first_old.start - before
        for removed, added in edits:
            yield from _marked(" ", old[shown : removed.start])
            yield from _marked("-", old[removed])
            yield from _marked("+", new[added])
            shown = removed.stop
        yield from _marked(" ", old[shown : shown + after])


def _edits(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Yield each stretch of old lines with the new lines in its place. difflib can take minutes for that."""
    from rapidfuzz.distance import Indel, Postfix, Prefix

    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    if (len(old) - start - end) * (len(new) - start - end) > _MOST_PAIRS:
        yield slice(start, len(old) - end), slice(start, len(new) - end)
        return
    old_from = new_from = 0
    for same in Indel.editops(old, new).as_matching_blocks():
        if same.a > old_from or same.b > new_from:
            yield slice(old_from, same.a), slice(new_from, same.b)
        old_from = same.a + same.size
        new_from = same.b + same.size


def _grouped(edits: Iterator[tuple[slice, slice]]) -> list[list[tuple[slice, slice]]]:
    """Put the edits together whose context would touch."""
    groups: list[list[tuple[slice, slice]]] = []
    previous_end = 0
    for removed, added in edits:
        if not groups or removed.start - previous_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append((removed, added))
        previous_end = removed.stop
    return groups


def _span(start: int, stop: int) -> str:
    if start == stop:
        return f"{start},0"
    return f"{start + 1},{stop - start}"


def _marked(mark: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line
        if not line.endswith("\n"):
            yield "\n\\ No newline at end of file\n"
