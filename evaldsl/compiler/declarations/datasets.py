"""`dataset` declarations: opening the table, and checking what the spec asks of its columns."""

import glob
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from evaldsl.compiler.declarations.fields import each_with_inherited, part_of, validated, written_fields
from evaldsl.compiler.declarations.inheritance import earliest_part, items_written, with_inherited
from evaldsl.compiler.declarations.python import inspect_reference
from evaldsl.compiler.declarations.schemas import READING_OPTIONS, DatasetFields, Written
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.context import BROKEN, Context
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test
from evaldsl.compiler.loading.guards import check_path
from evaldsl.compiler.loading.modules import INHERITED, Declared, Inherited
from evaldsl.compiler.spec import ONLY_DATASET, Dataset
from evaldsl.core.errors import EvaldslError, shown_path, suggest
from evaldsl.core.usercode import Function, failure_of
from evaldsl.core.values import Value
from evaldsl.data import DataError, Join, Source, Table
from evaldsl.data.convert import is_frame
from evaldsl.data.files import find_files
from evaldsl.data.source import clean_header
from evaldsl.libraries.library import STD
from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import Diagnostic
from evaldsl.syntax.source import SourceSpan

_SOURCES = ("from", "rows", "python", "traces", "files")


@dataclass(frozen=True)
class WrittenDataset:
    """A dataset before its file is opened, which waits until an eval knows what columns to look for."""

    declared: Declared
    fields: DatasetFields
    written: dict[str, Written]
    source: Source | None

    def span_of(self, field: str | None) -> SourceSpan:
        """Where a field is written or, failing that, where the dataset names its rows."""
        for name in (field, *_SOURCES):
            if name in self.written:
                return self.written[name].node.span
        return self.declared.node.name.span

    def open(self, wanted: set[str]) -> KnownColumns:
        table = self._open_table(wanted)
        if table:
            for warning in table.warnings:
                self.declared.module.warning(self.span_of(warning.field), _with_place(warning), warning.hint)
        is_traces = bool(self.source and self.source.content == "spans")
        return KnownColumns(table, self.declared.name, self.declared.module.compilation.reads_all_rows, is_traces)

    def _open_table(self, wanted: set[str]) -> Table | None:
        if self.source is None:
            return None
        compilation = self.declared.module.compilation
        if not compilation.needs_data and _lacks_files(self.source):
            return None
        try:
            return compilation.open_table(replace(self.source, wanted=frozenset(wanted)))
        except EvaldslError as error:
            compilation.diagnostics.add(_data_diagnostic(error, self.span_of(getattr(error, "field", None))))
            return None

    def over(self, columns: KnownColumns) -> Dataset:
        """The dataset, with its `where` and its `cluster` checked against these columns."""
        fields = self.fields
        where = None
        if fields.where:
            context = Context(self.declared.module, "`where`", columns=columns, plain_text=True)
            test = with_inherited(fields.where, context)
            where = compile_test(test.node, context.of(test.author)).run
        cluster = None
        cluster_name = _column_named(fields.cluster)
        if fields.split and not fields.cluster:
            cluster_name = "path"  # the sections of one document are not independent
        if cluster_name:
            cluster = columns.find(cluster_name)
            if cluster is None:
                self.declared.module.error(self.span_of("cluster"), *columns.no_such(cluster_name))
        key_span = None
        if fields.key or fields.files or columns.is_traces:
            key_span = self.span_of("key")
        span = self.span_of(None)
        rename = fields.columns or {}
        untrusted = self._has_untrusted_rows()
        return Dataset(self.declared.name, span, columns.table, key_span, where, cluster, rename, untrusted)

    def _has_untrusted_rows(self) -> bool:
        """Whether a library that is not trusted, other than the standard one, supplies some of the data."""
        modules = []
        for name in (*_SOURCES, "join"):
            if field := self.written.get(name):
                modules.append(field.module)
                modules += [part.author.module for part in field.node.walk() if isinstance(part, Inherited)]
        return any(module.guarded not in (None, STD) for module in modules)


def _lacks_files(source: Source) -> bool:
    if source.records:
        return False
    try:
        find_files(source)
    except DataError:
        return True
    return False


def _column_named(field: Written | None) -> str | None:
    """The column of `key` or `cluster`: `id`, `row.id`, `row["Ticket ID"]`, or its name as text."""
    if field is None:
        return None
    node = field.node
    if isinstance(node, tree.Attribute) and node.base.span.text == "row":
        return node.name.text
    if isinstance(node, tree.Index) and node.base.span.text == "row":
        node = node.index
    if isinstance(node, tree.Name) and node.text not in field.module.names("constant"):
        return node.text
    code = compile_expression(node, Context(field.module, columns=KnownColumns()))
    if isinstance(code.value, str) and code.value:
        return str(code.value)
    if code is not BROKEN:
        name = field.name.text
        field.module.error(node.span, f"`{name}` must name one column", f"write it like `{name}: id`")
    return None


def _data_diagnostic(error: EvaldslError, span: SourceSpan) -> Diagnostic:
    """A fault in the data, shown at the field of the spec that names the data."""
    return Diagnostic(span, _with_place(error), error.hint)


def row_diagnostic(error: EvaldslError, dataset: Dataset) -> Diagnostic:
    if dataset.key and getattr(error, "field", None) == "key":
        return _data_diagnostic(error, dataset.key)
    return _data_diagnostic(error, dataset.span)


def _with_place(error: EvaldslError) -> str:
    """An error's message, after the file and the line of the data where it has them."""
    if not (isinstance(error, DataError) and error.path):
        return error.message
    place = shown_path(error.path)
    if error.line:
        place += f":{error.line}"
    return f"{place}: {error.message}"


def compile_dataset(declared: Declared) -> WrittenDataset:
    written = written_fields(declared, DatasetFields)
    without_columns = {name: field for name, field in written.items() if not _may_mean_a_column(field)}
    written |= each_with_inherited(without_columns, DatasetFields, Context(declared.module))
    fields = validated(written, DatasetFields)
    return WrittenDataset(declared, fields, written, _source_of(declared, fields, written))


def _may_mean_a_column(field: Written) -> bool:
    """Whether `inherited` may be the name of a column in this field. The columns are not known yet."""
    if field.name.text == "join" and isinstance(field.node, tree.RecordOf):
        return part_of(field.node, "on").span.text == INHERITED
    return field.name.text in ("where", "key", "cluster")


def _source_of(declared: Declared, fields: DatasetFields, written: dict[str, Written]) -> Source | None:
    """Where a dataset's rows come from. None after a mistake, and for Python that may not be run."""
    compilation = declared.module.compilation
    source = Source(name=f"the dataset `{declared.name}`", key=_column_named(fields.key), rename=fields.columns or {})
    given = compilation.overrides.datasets
    if records := given.get(declared.name) or given.get(ONLY_DATASET):
        return replace(source, records=records)
    if fields.paths is not None:
        files = _files(source, fields, written)
        if not fields.join:
            return files
        join = _join(fields.join)
        if not (files and join):
            return None
        return replace(files, join=join)
    if fields.traces is not None:
        return _traces(source, fields.traces, written["traces"])
    if fields.files is not None:
        return _texts(source, fields.files, fields, written["files"])
    if fields.rows is not None:
        return replace(source, records=fields.rows.copy)
    if fields.python:
        inspected = inspect_reference(fields.python, earliest_part(written["python"]))
        if inspected and compilation.runs_code:
            return replace(source, records=_called_once(inspected.function))
    return None


def _files(source: Source, fields: DatasetFields, written: dict[str, Written]) -> Source | None:
    """A source with its files and the way to read them. None after a mistake."""
    if fields.paths is None:
        return None
    if fields.header is not None and not (fields.header and all(map(clean_header, fields.header))):
        written["header"].error("`header` needs a name for each column")
        return None
    options = fields.model_dump(include=set(READING_OPTIONS))
    options["header"] = tuple(fields.header or ())
    return _with_paths(replace(source, **options), fields.paths, written["from"])


def _traces(source: Source, paths: str | list[str], field: Written) -> Source | None:
    return _with_paths(replace(source, key=source.key or "trace_id", content="spans"), paths, field)


def _texts(source: Source, paths: str | list[str], fields: DatasetFields, field: Written) -> Source | None:
    key = source.key or ("section" if fields.split else "path")
    texts = replace(source, key=key, content="prose", split=fields.split, encoding=fields.encoding)
    return _with_paths(texts, paths, field)


def _with_paths(source: Source, paths: str | list[str], field: Written) -> Source | None:
    """A source with the paths that a field gives. None if the field's library may not read them."""
    if isinstance(paths, str):
        paths = [paths]
    folder = field.module.path.parent
    from_here = []
    for path, item in zip(paths, items_written(field, paths), strict=True):
        written = earliest_part(item)
        its_folder = written.module.path.parent
        if not _may_read(replace(source, paths=(path,), folder=its_folder), written):
            return None
        from_here.append(_seen_from(folder, path, its_folder))
    return replace(source, paths=tuple(from_here), folder=folder)


def _seen_from(folder: Path, path: str, its_folder: Path) -> str:
    """A path or a pattern that is relative to `its_folder`, as one that is relative to `folder`."""
    if its_folder == folder or path.startswith("~") or "://" in path:
        return path
    start = os.path.relpath(its_folder.resolve(), folder.resolve())
    if not os.path.exists(its_folder / path):  # noqa: PTH110 (never raises)
        start = glob.escape(start)
    return Path(start, path).as_posix()


def _join(field: Written) -> Join | None:
    """Compile `join`, which holds `on`, and those fields of a dataset that say how to read a file."""
    module = field.module
    known = ("from", "on", "columns", *READING_OPTIONS)
    parts = field.node.fields if isinstance(field.node, tree.RecordOf) else ()
    written: dict[str, Written] = {}
    for part in parts:
        name = part.name.text
        if name not in known:
            module.error(part.name.span, f"`join` has no field `{name}`", suggest(name, known, "fields"))
            return None
        if name in written:
            module.error(part.name.span, f"`join` has `{name}` twice", "delete one of them")
        written[name] = field.part(part.value, part.name)
    if "from" not in written or "on" not in written:
        field.error("`join` needs `from` and `on`", 'write it like `join: { from: "answers.jsonl", on: id }`')
        return None
    on = _column_named(written.pop("on"))
    fields = validated(written, DatasetFields)
    if fields.paths is None and not module.compilation.diagnostics.failed:
        written["from"].error("`from` in `join` must name a file")
    source = _files(Source(rename=fields.columns or {}), fields, written)
    if not (source and on):
        return None
    return Join(source, on)


def _may_read(source: Source, field: Written) -> bool:
    """Whether a library's data stays inside it: the paths as written, and then the files that they match."""
    library = field.module.guarded
    if not library:
        return True
    try:
        for written in source.paths:
            for form in (written, written.replace("\\", "/")):
                check_path(library, source.folder / os.path.expanduser(form), written)  # noqa: PTH111 (never raises)
        for path in find_files(source):
            check_path(library, path, path.name)
    except EvaldslError as error:
        field.error(error.message, error.hint)
        return False
    return True


def _called_once(function: Function) -> Callable[[], Value]:
    @cache
    def records() -> Value:
        give_rows = function.load()
        try:
            rows = give_rows()
            if is_frame(rows):
                return rows.to_dict("records")
            return list(rows)
        except (Exception, SystemExit) as error:
            failure = failure_of(error, f"`{function.reference}`")
            raise EvaldslError(failure.reason, failure.detail) from error

    return records
