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
    """A run as a row file. Every line has the format's version, and the first has the summary as `about`."""
    about = {"about": run.summary.model_dump(mode="json")}
    for record in run.rows():
        yield json.dumps(exported(record) | {"format": FORMAT} | about) + "\n"
        about = {}


def read_row_file(path: Path) -> Run:
    found_at = path.absolute()  # it is read again later, and a target may change the working directory

    def records() -> Iterator[dict[str, Any]]:
        with open_bytes(found_at) as file:
            for number, line in enumerate(decoded_lines(file, path.name), 1):
                if line.strip():
                    yield _checked(line.lstrip("\ufeff"), f"{path}:{number}")

    about = next((record["about"] for record in records() if "about" in record), None)
    try:
        summary = read_summary(about)
    except ValidationError:
        hint = "keep the file whole, as `--out` wrote it"
        raise EvaldslError(f"{path} lacks the line that describes its run, which is written first", hint) from None

    def rows() -> Iterator[RowRecord]:
        abouts = 0
        for record in records():
            if (abouts := abouts + ("about" in record)) > 1:
                raise EvaldslError(f"{path} contains more than one run", "keep each run in a file of its own")
            yield cast(RowRecord, {name: it for name, it in record.items() if name not in ("format", "about")})

    return Run(summary, rows, address=str(path))


def read_record(line: str) -> RowRecord | None:
    """The record that a line of JSON holds, in its stored or its public form."""
    return _as_record(_parsed(line))


def _as_record(parsed: Any) -> RowRecord | None:
    try:
        return imported(parsed) if _has_keys(parsed) else None
    except (KeyError, TypeError, ValueError):
        return None


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, TypeError, RecursionError):
        return None


def _has_keys(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and all(isinstance(record.get(name), kind) for name, kind in _ROW_KEYS.items())
        and "output" in record
        and all(map(_is_score, record["scores"].values()))
    )


def _checked(line: str, place: str) -> dict[str, Any]:
    record: dict[str, Any] = _parsed(line)
    version = record.get("format") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise EvaldslError(
            f"{place}: this file has format {version}, from a newer evaldsl", "upgrade evaldsl to read it"
        )
    if _as_record(record) is None:
        raise EvaldslError(f"{place}: this line is not a row of a run", "give a file that `evaldsl run --out` wrote")
    return record


def _is_score(score: object) -> bool:
    return isinstance(score, dict) and "status" in score and isinstance(score.get("value", ""), int | float | None)
