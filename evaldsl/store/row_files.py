"""Row files: a run as JSON lines, which `--out rows.jsonl` writes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from evaldsl.core.decoding import decoded_lines, open_bytes
from evaldsl.core.errors import EvaldslError
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import FORMAT
from evaldsl.records.transcript import exported, imported
from evaldsl.store.upgrade import read_summary

_ROW_KEYS = {"eval": str, "target": str, "key": str, "repeat": int, "row": dict, "scores": dict}


def row_file_lines(run: Run) -> Iterator[str]:
    """Write a run as a row file. Every line has the format's version, and the first has the summary as `about`."""
    about = {"about": run.summary.model_dump(mode="json")}
    for record in run.rows():
        yield json.dumps(exported(record) | {"format": FORMAT} | about) + "\n"
        about = {}


def read_row_file(path: Path) -> Run:
    found_at = path.absolute()  # it is read again later, and a target may change the working directory

    def lines() -> Iterator[dict[str, Any]]:
        with open_bytes(found_at) as file:
            for number, line in enumerate(decoded_lines(file, path.name), 1):
                if line.strip():
                    yield _read_line(line.lstrip("\ufeff"), f"{path}:{number}")

    def rows() -> Iterator[RowRecord]:
        has_summary = False
        for line in lines():
            if "about" in line:
                if has_summary:
                    raise EvaldslError(f"{path} contains more than one run", "keep each run in a file of its own")
                has_summary = True
                del line["about"]
            line.pop("format", None)
            yield cast(RowRecord, line)

    about = next((line["about"] for line in lines() if "about" in line), None)
    try:
        summary = read_summary(about)
    except ValidationError:
        hint = "keep the file whole, as `--out` wrote it"
        raise EvaldslError(f"{path} lacks the line that describes its run, which is written first", hint) from None
    return Run(summary, rows, address=str(path))


def read_record(text: str) -> RowRecord | None:
    """Return the record that this JSON holds, in its stored or its public form, or None if it holds none."""
    return _as_record(_parsed(text))


def _read_line(line: str, place: str) -> dict[str, Any]:
    fields: dict[str, Any] = _parsed(line)
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT:
        message = f"{place}: this file has format {version}, from a newer evaldsl"
        raise EvaldslError(message, "upgrade evaldsl to read it")
    if _as_record(fields) is None:
        raise EvaldslError(f"{place}: this line is not a row of a run", "give a file that `evaldsl run --out` wrote")
    return fields


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return None


def _as_record(fields: Any) -> RowRecord | None:
    if not _has_row_keys(fields):
        return None
    try:
        return imported(fields)
    except (KeyError, TypeError, ValueError):
        return None


def _has_row_keys(fields: Any) -> bool:
    if not (isinstance(fields, dict) and "output" in fields):
        return False
    if not all(isinstance(fields.get(name), kind) for name, kind in _ROW_KEYS.items()):
        return False
    return all(map(_is_score, fields["scores"].values()))


def _is_score(score: object) -> bool:
    return isinstance(score, dict) and "status" in score and isinstance(score.get("value", ""), int | float | None)
