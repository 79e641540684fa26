"""`show --out`: adding rows to a dataset, and saying what was added."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evaldsl.analysis.browsing import Focus
from evaldsl.cli.console import show, show_json, tell
from evaldsl.core.errors import counted
from evaldsl.export.dataset.file import Added, DatasetFile
from evaldsl.export.dataset.formats import check_name
from evaldsl.export.dataset.kept import KeptValues
from evaldsl.export.dataset.rows import ChosenRows, how_to_read
from evaldsl.records.run import Run
from evaldsl.reports.text import harmless


def write_dataset(
    run: Run, keys: list[tuple[str, str]], focus: Focus, keep: Sequence[str], path: Path, as_json: bool
) -> None:
    check_name(path)
    chosen = ChosenRows(run, keys, focus, KeptValues(keep))
    form = chosen.form if any(chosen) else None
    added = DatasetFile(path, chosen, form).add() if form else Added()
    for warning in added.warnings:
        tell(f"warning: {warning}")
    if as_json:
        counts = {"added": added.rows, "already_there": added.known}
        if keep:
            counts["left_out"] = len(chosen.left_out)
        show_json({"file": str(path), **counts, "warnings": added.warnings})
    elif form:
        lines = [_added(added, path)]
        if keep and added.known:
            lines.append("The rows that it had keep their values. For this run's values, name a new file.")
        show(map(harmless, [*lines, *_left_out(chosen), how_to_read(run, form, path)]))
    else:
        nothing = f"Run {run.address} has no matching rows, so {path} was not written."
        show(map(harmless, [*_left_out(chosen), nothing]))


def _added(added: Added, path: Path) -> str:
    message = f"Added {counted(added.rows, 'row')} to {path}"
    if added.known and added.rows:
        message += f"; it already had {added.known:,} more"
    elif added.known:
        message += f"; it already had all {added.known:,}"
    return f"{message}."


def _left_out(chosen: ChosenRows) -> Iterator[str]:
    for lack, count in Counter(chosen.left_out.values()).items():
        remedy = "; raise `max_tokens`" if lack.reason == "was cut off" else ""
        yield f"Left out {counted(count, 'row')} on which `{lack.name}` {lack.reason}{remedy}."
