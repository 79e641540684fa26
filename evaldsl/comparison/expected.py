"""Two runs that were made apart each scored by their own expected values. Where those differ, a row is no pair."""

from collections.abc import Callable
from itertools import chain

from evaldsl.comparison.index import RecordIndex
from evaldsl.comparison.keys import cell_text
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import DatasetForm


def same_data_scores(after: Run) -> Callable[[RowRecord], RowRecord]:
    """A function that takes from an earlier record each score for which `after` has other expected values."""
    forms = {name: result.dataset for name, result in after.summary.evals.items() if result.dataset}
    headers = {name: set(chain.from_iterable(form.expected.values())) for name, form in forms.items()}
    if not any(headers.values()):
        return lambda record: record
    index = RecordIndex()
    for record in after.rows():
        if expected := headers.get(record["eval"]):
            index.add(record, [record["output"], {header: record["row"].get(header) for header in expected}])

    def without_edited(record: RowRecord) -> RowRecord:
        later = index.get(record["eval"], record["target"], record["key"], record["repeat"])
        if later is None:
            return record
        output, cells = later
        row = record["row"]
        edited = {header for header in cells.keys() & row.keys() if cell_text(row[header]) != cell_text(cells[header])}
        form = forms[record["eval"]]
        if edited and (_has_known_inputs(form) or output == record["output"]):
            for name, read in form.expected.items():
                if not edited.isdisjoint(read):
                    record["scores"].pop(name, None)
                    record.get("measures", {}).pop(name, None)
        return record

    return without_edited


def _has_known_inputs(form: DatasetForm) -> bool:
    """Otherwise a column may be part of the system, as retrieved text is, and so be the cause of a new output."""
    return bool(form.inputs) and not form.outputs
