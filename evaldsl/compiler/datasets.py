"""`dataset` declarations: opening the table, and checking what the spec asks of its columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from evaldsl.compiler.columns import Columns
from evaldsl.compiler.context import Context
from evaldsl.compiler.expressions import compile_test
from evaldsl.compiler.fields import read_fields
from evaldsl.compiler.modules import Declared
from evaldsl.compiler.python import inspect_reference
from evaldsl.compiler.schemas import DatasetFields, Written
from evaldsl.compiler.spec import Dataset
from evaldsl.data import DataError, Source, open_table
from evaldsl.errors import EvaldslError
from evaldsl.syntax.diagnostics import Diagnostic, shown_path
from evaldsl.syntax.source import Span
from evaldsl.usercode import Function, failure_of
from evaldsl.values import Value


@dataclass(frozen=True, slots=True)
class WrittenDataset:
    """A dataset before its file is opened, which waits until an eval knows what columns to look for."""

    declared: Declared
    fields: DatasetFields
    written: dict[str, Written]
    source: Source | None

    def span_of(self, field: str | None) -> Span:
        names = (field, "from", "rows", "python")
        return next(
            (self.written[name].node.span for name in names if name in self.written), self.declared.node.name.span
        )

    def open(self, wanted: set[str]) -> Columns:
        compilation = self.declared.module.compilation
        table = None
        try:
            table = open_table(replace(self.source, wanted=frozenset(wanted))) if self.source else None
        except EvaldslError as error:
            compilation.diagnostics.add(data_diagnostic(error, self.span_of(getattr(error, "field", None))))
        return Columns(table, self.declared.name, compilation.reads_all_rows)

    def over(self, columns: Columns) -> Dataset:
        fields, cluster = self.fields, None
        where = fields.where and compile_test(
            fields.where.node, Context(fields.where.module, "`where`", columns=columns)
        )
        if fields.cluster and (cluster := columns.find(fields.cluster)) is None:
            self.declared.module.error(self.span_of("cluster"), *columns.no_such(fields.cluster))
        key_span = self.span_of("key") if fields.key else None
        return Dataset(
            self.declared.name, self.span_of(None), columns.table, key_span, where.run if where else None, cluster
        )


def data_diagnostic(error: EvaldslError, span: Span) -> Diagnostic:
    """A fault in the data, shown at the field of the spec that names the data."""
    return Diagnostic(span, _placed(error), error.hint)


def _placed(error: EvaldslError) -> str:
    if not (isinstance(error, DataError) and error.path):
        return error.message
    return f"{shown_path(error.path)}{f':{error.line}' if error.line else ''}: {error.message}"


def compile_dataset(declared: Declared) -> WrittenDataset:
    fields, written = read_fields(declared, DatasetFields)
    compilation = declared.module.compilation
    source = Source(name=f"the dataset `{declared.name}`", key=fields.key, rename=fields.columns or {})
    records: Callable[[], Value] | None = compilation.overrides.datasets.get(declared.name)
    if records is None and fields.paths is not None:
        paths = (fields.paths,) if isinstance(fields.paths, str) else tuple(fields.paths)
        options = fields.model_dump(include={"delimiter", "decimal", "encoding", "sheet"})
        source = replace(source, paths=paths, folder=written["from"].module.path.parent, **options)
        return WrittenDataset(declared, fields, written, source)
    if records is None and fields.rows is not None:
        records = fields.rows.copy
    if records is None and fields.python:
        found = inspect_reference(fields.python, written["python"])
        records = _called_once(found.function) if found and compilation.runs_code else None
    return WrittenDataset(declared, fields, written, replace(source, records=records) if records else None)


def _called_once(function: Function) -> Callable[[], Value]:
    @cache
    def records() -> Value:
        give_rows = function.load()
        try:
            rows = give_rows()
            return rows.to_dict("records") if hasattr(rows, "to_dict") else list(rows)
        except (Exception, SystemExit) as error:
            failure = failure_of(error, f"`{function.reference}`")
            raise EvaldslError(failure.reason, failure.detail) from error

    return records
