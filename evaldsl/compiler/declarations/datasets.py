"""`dataset` declarations: opening the table, and checking what the spec asks of its columns."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from evaldsl.compiler.declarations.fields import read_fields, validated
from evaldsl.compiler.declarations.python import inspect_reference
from evaldsl.compiler.declarations.schemas import READING_OPTIONS, DatasetFields, Written
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.context import BROKEN, Context
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test
from evaldsl.compiler.loading.guards import check_path
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import ONLY_DATASET, Dataset
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.usercode import Function, failure_of
from evaldsl.core.values import Value
from evaldsl.data import DataError, Join, Source
from evaldsl.data.files import find_files
from evaldsl.data.source import clean_header
from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import Diagnostic
from evaldsl.syntax.source import SourceSpan


@dataclass(frozen=True)
class WrittenDataset:
    """A dataset before its file is opened, which waits until an eval knows what columns to look for."""

    declared: Declared
    fields: DatasetFields
    written: dict[str, Written]
    source: Source | None

    def span_of(self, field: str | None) -> SourceSpan:
        names = (field, "from", "rows", "python", "traces")
        return next(
            (self.written[name].node.span for name in names if name in self.written), self.declared.node.name.span
        )

    def open(self, wanted: set[str]) -> KnownColumns:
        compilation = self.declared.module.compilation
        table = None
        try:
            table = compilation.open_table(replace(self.source, wanted=frozenset(wanted))) if self.source else None
        except EvaldslError as error:
            compilation.diagnostics.add(data_diagnostic(error, self.span_of(getattr(error, "field", None))))
        for warning in table.warnings if table else ():
            self.declared.module.warning(self.span_of(warning.field), _placed(warning), warning.hint)
        is_traces = bool(self.source and self.source.is_traces)
        return KnownColumns(table, self.declared.name, compilation.reads_all_rows, is_traces)

    def over(self, columns: KnownColumns) -> Dataset:
        fields, cluster = self.fields, None
        where = fields.where and compile_test(
            fields.where.node, Context(fields.where.module, "`where`", columns=columns, plain_text=True)
        )
        if (named := _column_named(fields.cluster)) and (cluster := columns.find(named)) is None:
            self.declared.module.error(self.span_of("cluster"), *columns.no_such(named))
        key_span = self.span_of("key") if fields.key or columns.is_traces else None
        return Dataset(
            self.declared.name, self.span_of(None), columns.table, key_span, where.run if where else None, cluster
        )


def _column_named(field: Written | None) -> str | None:
    """The column of `key` or `cluster`: `id`, `row.id`, `row["Ticket ID"]`, or its name as text."""
    if field is None:
        return None
    node = field.node
    if isinstance(node, tree.Attribute | tree.Index) and node.base.span.text == "row":
        if isinstance(node, tree.Attribute):
            return node.name.text
        node = node.index
    if isinstance(node, tree.Name) and node.text not in field.module.names("constant"):
        return node.text
    code = compile_expression(node, Context(field.module, columns=KnownColumns()))
    if code is not BROKEN and not (isinstance(code.value, str) and code.value):
        field.module.error(
            node.span, f"`{field.name.text}` must name one column", f"write it like `{field.name.text}: id`"
        )
        return None
    return str(code.value) if code.constant else None


def data_diagnostic(error: EvaldslError, span: SourceSpan) -> Diagnostic:
    """A fault in the data, shown at the field of the spec that names the data."""
    return Diagnostic(span, _placed(error), error.hint)


def row_diagnostic(error: EvaldslError, dataset: Dataset) -> Diagnostic:
    return data_diagnostic(error, (getattr(error, "field", None) == "key" and dataset.key) or dataset.span)


def _placed(error: EvaldslError) -> str:
    if not (isinstance(error, DataError) and error.path):
        return error.message
    return f"{shown_path(error.path)}{f':{error.line}' if error.line else ''}: {error.message}"


def compile_dataset(declared: Declared) -> WrittenDataset:
    fields, written = read_fields(declared, DatasetFields)
    compilation = declared.module.compilation
    source = Source(name=f"the dataset `{declared.name}`", key=_column_named(fields.key), rename=fields.columns or {})
    given = compilation.overrides.datasets
    records: Callable[[], Value] | None = given.get(declared.name) or given.get(ONLY_DATASET)
    if records is None and fields.paths is not None:
        files, join = _files(source, fields, written), _join(fields.join) if fields.join else None
        is_sound = files and (join or not fields.join)
        return WrittenDataset(declared, fields, written, replace(files, join=join) if files and is_sound else None)
    if records is None and fields.traces is not None:
        return WrittenDataset(declared, fields, written, _traces(source, fields.traces, written["traces"]))
    if records is None and fields.rows is not None:
        records = fields.rows.copy
    if records is None and fields.python:
        found = inspect_reference(fields.python, written["python"])
        records = _called_once(found.function) if found and compilation.runs_code else None
    return WrittenDataset(declared, fields, written, replace(source, records=records) if records else None)


def _files(source: Source, fields: DatasetFields, written: dict[str, Written]) -> Source | None:
    """A source with its files and the way to read them. None after a mistake."""
    if fields.paths is None:
        return None
    if fields.header is not None and not (fields.header and all(map(clean_header, fields.header))):
        written["header"].module.error(written["header"].node.span, "`header` needs a name for each column")
        return None
    paths = (fields.paths,) if isinstance(fields.paths, str) else tuple(fields.paths)
    options = fields.model_dump(include=set(READING_OPTIONS))
    options["header"] = tuple(fields.header or ())
    source = replace(source, paths=paths, folder=written["from"].module.path.parent, **options)
    return source if _may_read(source, written["from"]) else None


def _traces(source: Source, named: str | list[str], field: Written) -> Source | None:
    paths, key = (named,) if isinstance(named, str) else tuple(named), source.key or "trace_id"
    source = replace(source, paths=paths, folder=field.module.path.parent, key=key, is_traces=True)
    return source if _may_read(source, field) else None


def _join(field: Written) -> Join | None:
    """`join` holds `on`, and those fields of a dataset that say how to read a file."""
    module, known = field.module, ("from", "on", "columns", *READING_OPTIONS)
    written: dict[str, Written] = {}
    for part in field.node.fields if isinstance(field.node, tree.RecordOf) else ():
        if (name := part.name.text) not in known:
            module.error(part.name.span, f"`join` has no field `{name}`", suggest(name, known, "fields"))
            return None
        if name in written:
            module.error(part.name.span, f"`join` has `{name}` twice", "delete one of them")
        written[name] = Written(part.name, part.value, module)
    if not written.keys() >= {"from", "on"}:
        hint = 'write it like `join: { from: "answers.jsonl", on: id }`'
        module.error(field.node.span, "`join` needs `from` and `on`", hint)
        return None
    on = _column_named(written.pop("on"))
    fields = validated(written, DatasetFields)
    if fields.paths is None and not module.compilation.diagnostics.failed:
        module.error(written["from"].node.span, "`from` in `join` must name a file")
    source = _files(Source(rename=fields.columns or {}), fields, written)
    return Join(source, on) if source and on else None


def _may_read(source: Source, field: Written) -> bool:
    """A library's data stays inside it: the paths as written, and then the files that they match."""
    if not (library := field.module.guarded):
        return True
    try:
        for written in source.paths:
            for form in (written, written.replace("\\", "/")):
                check_path(library, source.folder / os.path.expanduser(form), written)  # noqa: PTH111 (never raises)
        for path in find_files(source):
            check_path(library, path, path.name)
    except EvaldslError as error:
        field.module.error(field.node.span, error.message, error.hint)
        return False
    return True


def _called_once(function: Function) -> Callable[[], Value]:
    @cache
    def records() -> Value:
        give_rows = function.load()
        try:
            rows = give_rows()
            # A Hugging Face dataset has `to_dict` too, but only a DataFrame iterates over its names.
            is_frame = hasattr(type(rows), "columns") and hasattr(rows, "to_dict")
            return rows.to_dict("records") if is_frame else list(rows)
        except (Exception, SystemExit) as error:
            failure = failure_of(error, f"`{function.reference}`")
            raise EvaldslError(failure.reason, failure.detail) from error

    return records
