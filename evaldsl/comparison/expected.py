"""Two runs that were made apart each scored by their own expected values. Where those differ, a row is no pair."""

from collections.abc import Callable, Collection, Mapping
from itertools import chain

from evaldsl.comparison.index import RecordIndex
from evaldsl.comparison.keys import cell_text, plain_header
from evaldsl.core.values import Value
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import DatasetForm, EvalResult, Summary


def differing_cells(
    earlier: RowRecord, cells: Mapping[str, Value], headers: Collection[str], renamed: Mapping[str, str] | None = None
) -> set[str]:
    """Those of the later headers under which both rows have a cell, and not the same. `renamed` has earlier ones."""
    if not headers:
        return set()
    row = {plain_header(header): cell for header, cell in earlier["row"].items()}
    differing = set()
    for header in cells.keys() & headers:
        name = plain_header(renamed.get(header, header) if renamed else header)
        if name in row and cell_text(row[name]) != cell_text(cells[header]):
            differing.add(header)
    return differing


def renamed_columns(before: EvalResult, after: EvalResult) -> dict[str, str]:
    """The earlier header of each expected value that a score now reads under another."""
    renamed: dict[str, str] = {}
    if not (before.dataset and after.dataset):
        return renamed
    for name, news in after.dataset.expected.items():
        olds = before.dataset.expected.get(name, [])
        gone = [header for header in olds if header not in news]
        added = [header for header in news if header not in olds]
        if len(gone) == len(added) == 1:
            renamed[added[0]] = gone[0]
    return renamed


def same_data_scores(before: Summary, after: Run) -> Callable[[RowRecord], RowRecord]:
    """A function that takes from an earlier record each score for which `after` has other expected values.

    `before` has the earlier evals under their later names.
    """
    results = after.summary.evals
    forms = {name: result.dataset for name, result in results.items() if result.dataset and name in before.evals}
    headers = {name: set(chain.from_iterable(form.expected.values())) for name, form in forms.items()}
    if not any(headers.values()):
        return lambda record: record
    renamed = {name: renamed_columns(before.evals[name], results[name]) for name in forms}
    index = RecordIndex()
    for record in after.rows():
        if expected := headers.get(record["eval"]):
            index.add(record, [record["output"], {header: record["row"].get(header) for header in expected}])

    def without_edited(record: RowRecord) -> RowRecord:
        name = record["eval"]
        later = index.get(name, record["target"], record["key"], record["repeat"])
        if later is None:
            return record
        output, cells = later
        edited = differing_cells(record, cells, headers[name], renamed[name])
        if edited and (_has_known_inputs(forms[name]) or output == record["output"]):
            for column, read in forms[name].expected.items():
                if not edited.isdisjoint(read):
                    record["scores"].pop(column, None)
                    record.get("measures", {}).pop(column, None)
        return record

    return without_edited


def _has_known_inputs(form: DatasetForm) -> bool:
    """Otherwise a column may be part of the system, as retrieved text is, and so be the cause of a new output."""
    return bool(form.inputs) and not form.outputs
