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
from evaldsl.labels.file import Label
from evaldsl.labels.keys import spelt_out
from evaldsl.labels.outputs import Output, digest
from evaldsl.labels.questions import label_for, question_of
from evaldsl.labels.scores import point_of

_OWN_COLUMNS = ("id", "score", "criteria", "choices", "label")
_MOST_IN_A_CELL = 32_000  # Excel holds 32,767 characters
_MOST_FAULTS = 10
_ID = re.compile(r"s(-?\d{1,100})-([0-9a-f]{16})")
# A semicolon or a tab starts a new cell for a spreadsheet that does not split at commas.
_FORMULA = re.compile(r"\A(?=\s*[=+\-@＝＋－＠])|(?<=[;\t\n])(?=[=@]|[+\-][^\s\d])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def write_sheet(path: Path, outputs: Sequence[Output], seed: int) -> None:
    """It holds no verdict and no target's name. A file that is there is never replaced: it may hold labels."""
    if path.suffix.lower() != ".csv":
        raise EvaldslError(
            f"the sample can only be written as CSV, so it cannot be written to {path}", "use the extension `.csv`"
        )
    rows = [_row(output, seed) for output in outputs]
    material = dict.fromkeys(name for row in rows for name in row if name not in _OWN_COLUMNS)
    columns = [*_OWN_COLUMNS[:3], *material, *_OWN_COLUMNS[3:]]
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
    question, scale = question_of(output), output.score.scale
    choices = " / ".join(point.label for point in scale.points) if scale.kind == "labels" else output.score.answers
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
    cell = _FORMULA.sub("'", _CONTROL.sub("\ufffd", cell.replace("\r\n", "\n")))
    return cell if len(cell) <= _MOST_IN_A_CELL else f"{cell[:_MOST_IN_A_CELL]} [cut off: too long for a cell]"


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
    if lacking := next((name for name in ("id", "label") if name not in names), None):
        hint = "keep the columns `id` and `label` as `evaldsl label --out` wrote them"
        raise EvaldslError(f"{path} has no column `{lacking}`", hint)
    return [
        (row, to_text(row.values.get(names["id"])).strip().lower(), to_text(row.values.get(names["label"])).strip())
        for row in table.rows()
    ]


def read_sheet(path: Path, outputs: Iterable[Output]) -> tuple[list[tuple[Output, Label]], int]:
    """The labels in a sheet, and how many of its rows are still blank. With any fault, none is taken."""
    with outside_a_dataset():
        rows = _ids_and_labels(path)
    wanted = {id_[-16:] for _, id_, _ in rows}
    known = {hashed: output for output in outputs if (hashed := digest(*output.subject)) in wanted}
    found: dict[str, tuple[Output, Label]] = {}
    faults = []
    for row, id_, given in rows:
        if not given:
            continue
        if not (parts := _ID.fullmatch(id_)):
            faults.append(f"{row.place}: the id {preview(id_)} has been changed since it was written")
        elif not (output := known.get(parts[2])):
            faults.append(f"{row.place}: this run has no such output; give the run that the sheet was made from")
        elif not (point := point_of(spelt_out(given, output.score.scale), output.score.scale)):
            fault = f"{row.place}: the label {preview(given)} is not {output.score.answers}"
            if not output.score.answers.isascii() and ("?" in given or not given.isascii()):
                fault += "; if it looks garbled, save the sheet as CSV UTF-8 or XLSX"
            faults.append(fault)
        else:
            label = label_for(output, point, int(parts[1]))
            if (first := found.setdefault(parts[2], (output, label))[1]).given != label.given:
                faults.append(f"{row.place}: an earlier row labels the same output {preview(first.given)}")
    if faults:
        more = [f"and {counted(len(faults) - _MOST_FAULTS, 'more row')}"] * (len(faults) > _MOST_FAULTS)
        raise EvaldslError(
            "\nerror: ".join(faults[:_MOST_FAULTS] + more),
            "no labels were imported; fix these rows or clear their labels",
        )
    return list(found.values()), sum(not given for _, _, given in rows)
