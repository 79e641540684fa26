"""A sample as a spreadsheet: out as CSV for colleagues, and back however they saved it."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.values import plain_name, preview, to_text
from evaldsl.data import Row, Source, open_table
from evaldsl.data.textfile import outside_a_dataset
from evaldsl.labels.file import Label, Subject
from evaldsl.labels.keys import spelt_out
from evaldsl.labels.outputs import Output, digest
from evaldsl.labels.questions import label_for, question_of
from evaldsl.labels.scores import point_of

_FIRST_COLUMNS = ("id", "score", "criteria")
_LAST_COLUMNS = ("choices", "label")
_OWN_COLUMNS = (*_FIRST_COLUMNS, *_LAST_COLUMNS)
_MOST_IN_A_CELL = 32_000  # Excel holds 32,767 characters
_MOST_FAULTS = 10
_ID = re.compile(r"s(?P<seed>-?\d{1,100})-(?P<subject>[0-9a-f]{16})")
# A semicolon or a tab starts a new cell for a spreadsheet that does not split at commas.
_FORMULA = re.compile(r"\A(?=\s*[=+\-@＝＋－＠])|(?<=[;\t\n])(?=[=@]|[+\-][^\s\d])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def write_sheet(path: Path, outputs: Sequence[Output], seed: int) -> None:
    """Writes a sample without verdicts or targets' names. It replaces no file, since that may hold labels."""
    if path.suffix.lower() != ".csv":
        raise EvaldslError(
            f"the sample can only be written as CSV, so it cannot be written to {path}", "use the extension `.csv`"
        )
    rows = [_row(output, seed) for output in outputs]
    material = dict.fromkeys(name for row in rows for name in row if name not in _OWN_COLUMNS)
    columns = [*_FIRST_COLUMNS, *material, *_LAST_COLUMNS]
    try:
        # The byte order mark is how Excel knows UTF-8.
        with path.open("x", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(map(_as_text, columns))
            writer.writerows([_as_text(row.get(name, "")) for name in columns] for row in rows)
    except FileExistsError:
        raise EvaldslError(f"{path} already exists and may contain labels", "name another file") from None
    except OSError as error:
        raise EvaldslError(f"{path} cannot be written: {error.strerror}", "check its folder") from error


def _row(output: Output, seed: int) -> dict[str, str]:
    question = question_of(output)
    choices = output.score.answers
    if output.score.scale.kind == "labels":
        choices = " / ".join(point.label for point in output.score.scale.points)
    row = {
        "id": f"s{seed}-{digest(*output.subject)}",  # the letter keeps a spreadsheet from taking it for a number
        "score": output.score.name,
        "criteria": question.instructions,
        "choices": choices,
    }
    taken = set(_OWN_COLUMNS)
    for name, text in question.material.items():
        while plain_name(name) in taken:
            name += " (shown)"
        taken.add(plain_name(name))
        row[name] = text
    return row


def _as_text(cell: str) -> str:
    """A cell that a spreadsheet takes for text, never for a formula, and that fits."""
    cell = _FORMULA.sub("'", _CONTROL.sub("\ufffd", cell.replace("\r\n", "\n")))
    if len(cell) > _MOST_IN_A_CELL:
        return f"{cell[:_MOST_IN_A_CELL]} [cut off: too long for a cell]"
    return cell


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Reads the bytes that are not UTF-8 as Excel's plain CSV usually means them.

    Only ids and labels are used. An id is ASCII, and a label that this misreads is refused, as it is not on its scale.
    """
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("evaldsl.sheet", _as_windows_1252)


def _ids_and_labels(path: Path) -> list[tuple[Row, str, str]]:
    table = open_table(Source((str(path),), encoding_errors="evaldsl.sheet", wanted=frozenset(_OWN_COLUMNS)))
    names = {plain_name(name): name for name in table.columns}
    for name in ("id", "label"):
        if name not in names:
            hint = "keep the columns `id` and `label` as `evaldsl label --out` wrote them"
            raise EvaldslError(f"{path} has no column `{name}`", hint)
    found = []
    for row in table.rows():
        id_ = to_text(row.values.get(names["id"])).strip().lower()
        given = to_text(row.values.get(names["label"])).strip()
        found.append((row, id_, given))
    return found


def read_sheet(path: Path, outputs: Iterable[Output]) -> tuple[list[tuple[Output, Label]], int]:
    """The labels in a sheet, and how many of its rows are still blank. With any fault, none is taken."""
    with outside_a_dataset():
        rows = _ids_and_labels(path)
    known = _by_hash(outputs, {id_[-16:] for _, id_, _ in rows})
    filled = [(row, id_, given) for row, id_, given in rows if given]
    found: dict[Subject, tuple[Output, Label]] = {}
    faults = []
    for row, id_, given in filled:
        try:
            output, label = _read_row(id_, given, known)
        except _RowFault as fault:
            faults.append(f"{row.place}: {fault}")
            continue
        _, first = found.setdefault(output.subject, (output, label))
        if first.given != label.given:
            faults.append(f"{row.place}: an earlier row labels the same output {preview(first.given)}")
    if faults:
        shown = faults[:_MOST_FAULTS]
        if len(faults) > _MOST_FAULTS:
            shown.append(f"and {counted(len(faults) - _MOST_FAULTS, 'more row')}")
        raise EvaldslError("\nerror: ".join(shown), "no labels were imported; fix these rows or clear their labels")
    return list(found.values()), len(rows) - len(filled)


def _by_hash(outputs: Iterable[Output], wanted: set[str]) -> dict[str, Output]:
    """The outputs whose subjects have these hashes."""
    found = {}
    for output in outputs:
        subject_hash = digest(*output.subject)
        if subject_hash in wanted:
            found[subject_hash] = output
    return found


class _RowFault(Exception):
    """Why a row of a sheet gives no label."""


def _read_row(id_: str, given: str, known: dict[str, Output]) -> tuple[Output, Label]:
    parts = _ID.fullmatch(id_)
    if not parts:
        raise _RowFault(f"the id {preview(id_)} has been changed since it was written")
    output = known.get(parts["subject"])
    if not output:
        raise _RowFault("this run has no such output; give the run that the sheet was made from")
    score = output.score
    point = point_of(spelt_out(given, score.scale), score.scale)
    if not point:
        message = f"the label {preview(given)} is not {score.answers}"
        if not score.answers.isascii() and ("?" in given or not given.isascii()):
            message += "; if it looks garbled, save the sheet as CSV UTF-8 or XLSX"
        raise _RowFault(message)
    return output, label_for(output, point, int(parts["seed"]))
