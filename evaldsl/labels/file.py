"""The labels file. Each line stands alone and the lines are sorted, so that it diffs and merges well."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from evaldsl.core.decoding import read_text
from evaldsl.core.errors import EvaldslError
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.core.values import preview

FORMAT = 1

_NEXT = re.compile(r"\S")
_CONFLICT_MARKS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


class Subject(NamedTuple):
    """What a label is of. `output` is a hash, so a label never passes to an output that nobody saw."""

    eval: str
    score: str
    key: str
    output: str


@dataclass(frozen=True)
class Label:
    given: str | float  # the name of a point, or a number
    seed: int | None  # of the sample that it was drawn in
    notes: Mapping[str, Any]  # whatever else its line holds
    line: int = 0


def read_labels(path: Path) -> dict[Subject, Label]:
    """The labels in a file. One that is not there holds none yet."""
    if not os.path.lexists(path):
        return {}
    labels: dict[Subject, Label] = {}
    for line, record in _records(read_text(path), path):
        subject, label = _checked(record, path, line)
        first = labels.setdefault(subject, label)
        agrees = first.given == label.given or str(first.given).casefold() == str(label.given).casefold()
        if not agrees:
            message = f"this output is labelled {preview(label.given)} here and {preview(first.given)} on line"
            raise EvaldslError(
                f"{path}:{line}: {message} {first.line}", "decide which label is right, and delete the other"
            )
    return labels


def change_labels(path: Path, changes: Mapping[Subject, Label | None]) -> None:
    """Add, replace or (with None) remove labels. The file is read anew, to keep what others have added meanwhile."""
    labels = {**read_labels(path), **changes}
    text = "".join(_line(subject, label) for subject, label in sorted(labels.items()) if label)
    with suppress(OSError):  # writing there says what is wrong
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")
        put_in_place(draft, path)


def _line(subject: Subject, label: Label) -> str:
    record = {"format": FORMAT, **subject._asdict(), "label": label.given}
    if label.seed is not None:
        record["seed"] = label.seed
    record.update(label.notes)
    return json.dumps(record, ensure_ascii=False) + "\n"


def _records(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line, even if an editor has spread it over several."""
    decoder = json.JSONDecoder()
    start = end = 0
    line = 1
    while found := _NEXT.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        if text.startswith(_CONFLICT_MARKS, start):
            hint = (
                f"keep both sides and delete the conflict markers; `{path.name} merge=union` in .gitattributes does "
                "this automatically"
            )
            raise EvaldslError(f"{path}:{line}: this line is a merge conflict marker", hint)
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise EvaldslError(
                f"{path}:{line}: this line is not JSON, so it cannot be read as a label", "fix or delete the line"
            ) from None
        yield line, record


def _checked(record: Any, path: Path, line: int) -> tuple[Subject, Label]:
    notes = dict(record) if isinstance(record, dict) else {}
    version = notes.pop("format", None)
    if isinstance(version, int) and version > FORMAT:
        message = f"{path}:{line}: this label has format {version}, from a newer evaldsl"
        raise EvaldslError(message, "upgrade evaldsl to read it")
    names = {name: notes.pop(name, None) for name in Subject._fields}
    given = notes.pop("label", None)
    seed = notes.pop("seed", None)
    validity = {
        "format": version == FORMAT,
        **{name: isinstance(text, str) for name, text in names.items()},
        "label": isinstance(given, str | int | float),
        "seed": isinstance(seed, int | None),
    }
    for name, is_valid in validity.items():
        if not is_valid:
            message = f"{path}:{line}: this line is not a label: its `{name}` is missing or has the wrong type"
            raise EvaldslError(message, "fix or delete the line; `labels` must name a file written by `evaldsl label`")
    return Subject(**names), Label(given, seed, notes, line)
