"""From a dataset's paths to its files, and from a file to the reader of its format."""

import glob
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evaldsl.core.decoding import nearest_file, open_bytes
from evaldsl.core.errors import backslash_hint, escaped, suggest
from evaldsl.core.vendored import VENDOR_FOLDER
from evaldsl.data.formats.delimited import read_delimited
from evaldsl.data.formats.jsonfiles import read_json, read_json_lines
from evaldsl.data.joins import joined
from evaldsl.data.nested import unnested
from evaldsl.data.source import DataError, DatasetPart, Record, Source, header_key
from evaldsl.data.textfile import TextFile, as_data_error

_DELIMITED = (".csv", ".tsv", ".tab")
_MARKUP = (".md", ".markdown", ".mdx", ".rst", ".adoc")
_USUAL_EXTENSIONS = {"rows": "csv", "spans": "jsonl", "prose": "md"}
USE_FILES = "for a row with the `path` and `text` of each file, write `files` in place of `from`"


def find_files(source: Source) -> list[Path]:
    """Return a dataset's files: in the order of its list, each glob's matches by name, and no file twice."""
    if not source.paths:
        raise DataError("the dataset names no file", field="from")
    found: dict[str, Path] = {}
    for pattern in source.paths:
        for path in _matches(pattern, source.folder, _USUAL_EXTENSIONS[source.content]):
            found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def file_stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # reading it says what is wrong
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def _matches(pattern: str, folder: Path, extension: str) -> list[Path]:
    if "://" in pattern:
        raise DataError(f"`{pattern}` is a URL, not a file", "download it, and name the file", field="from")
    if "\0" in pattern:
        raise DataError(f"{pattern!r} cannot be the name of a file", field="from")
    # os.path answers False or leaves the text alone where pathlib would raise.
    written = os.path.expanduser(pattern)  # noqa: PTH111
    portable = written.replace("\\", "/")
    for path in (folder / written, folder / portable):
        if os.path.isdir(path):  # noqa: PTH112
            hint = f'name the files in it, as in "{portable.rstrip("/") or "."}/*.{extension}"'
            raise DataError(f"`{pattern}` is a folder, not a file", hint, field="from")
        if os.path.exists(path):  # noqa: PTH110
            return [path]
    if glob.escape(portable) == portable:  # it has no wildcard
        path = folder / portable
        hint = nearest_file(path) or f"paths are relative to `{folder.absolute()}`"
        raise DataError(f"there is no file `{escaped(pattern)}`", hint, field="from")
    names = sorted(glob.glob(portable, root_dir=folder, recursive=True))  # noqa: PTH207
    if VENDOR_FOLDER not in portable:  # a wildcard does not reach a library's data
        names = [name for name in names if VENDOR_FOLDER not in Path(name).parts]
    paths = [folder / name for name in names]
    # Excel keeps a lock file named ~$… beside each open workbook.
    paths = [path for path in paths if path.is_file() and not path.name.startswith("~$")]
    if paths:
        return paths
    beside = glob.glob(os.fspath(Path(portable).parent / "*"), root_dir=folder)  # noqa: PTH207
    fix = backslash_hint(pattern) or suggest("", sorted(beside), "files in that folder")
    raise DataError(f"no file matches `{escaped(pattern)}`", fix, field="from")


def read_parts(source: Source) -> list[DatasetPart]:
    """Return a dataset's files, with `each` and `join` applied."""
    parts = [_read_file(path, source) for path in find_files(source)]
    if source.each:
        parts = [unnested(part, source.each) for part in parts]
    join = source.join
    if join is None:
        return parts
    try:
        others = read_parts(replace(join.source, wanted=source.sought))
    except DataError as error:
        raise _of_join(error) from None
    key_names = {header_key(join.on)}
    for new, old in source.rename.items():
        if header_key(new) == header_key(join.on):
            key_names.add(header_key(old))
    return joined(parts, [_part_of_join(part) for part in others], join, key_names)


def _of_join(error: DataError) -> DataError:
    """Return a joined file's error as one of `join`, where the fields that say how to read that file stand."""
    hint = error.hint
    if hint:
        hint = hint.replace(" the dataset", " `join`")
    return DataError(error.message, hint, error.path, error.line, "join")


def _part_of_join(part: DatasetPart) -> DatasetPart:
    """Return a joined file whose warnings, and whose errors while it streams, point at `join`."""

    def records() -> Iterator[Record]:
        try:
            yield from part.records()
        except DataError as error:
            raise _of_join(error) from None

    return replace(part, records=records, warnings=tuple(map(_of_join, part.warnings)))


def _read_file(path: Path, source: Source) -> DatasetPart:
    """Read a binary format by its first bytes, and a text format by its extension if that is a usual one."""
    with as_data_error(path), open_bytes(path) as binary:
        signature = binary.read(8)
    suffix = path.suffix.lower()
    if signature.startswith(b"PK\x03\x04"):
        from evaldsl.data.formats.workbook import read_workbook

        return read_workbook(path, source)
    if signature.startswith(b"\xd0\xcf\x11\xe0"):
        message = "the file is an old or password-protected workbook"
        raise DataError(message, "save it as XLSX or CSV, without a password", path, field="from")
    if source.sheet is not None and len(source.paths) == 1:
        raise DataError("the file is not a workbook, so it has no sheets", "remove `sheet`", path, field="sheet")
    if signature.startswith(b"PAR1") and suffix not in _DELIMITED:
        from evaldsl.data.formats.parquet import read_parquet

        _refuse_header(path, source)
        return read_parquet(path, source)
    return _read_text_format(TextFile(path, source.encoding, source.encoding_errors), source)


def _refuse_header(path: Path, source: Source) -> None:
    if source.header and len(source.paths) == 1:
        hint = "remove `header`; to rename columns, use `columns`"
        raise DataError(
            "`header` cannot be used, because this file format already names its columns", hint, path, field="header"
        )


def _read_text_format(file: TextFile, source: Source) -> DatasetPart:
    path = file.path
    suffix = file.suffix
    start = file.start()
    if start.startswith("version https://git-lfs"):
        raise DataError("the file is only a Git LFS pointer", "run `git lfs pull`", path, field="from")
    if start.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise DataError("the file is a web page or XML, not a table", "export it as CSV or XLSX", path, field="from")
    if suffix in (".xlsx", ".parquet") and start:
        message = f"the file contains text, though its name ends in `{suffix}`"
        raise DataError(message, "give it the extension of its format, such as `.csv`", path, field="from")
    is_lines = suffix in (".jsonl", ".ndjson") or (suffix not in _DELIMITED and start.startswith(("{", "[")))
    if suffix in _MARKUP and not (is_lines or file.is_fenced() or source.delimiter or source.header):
        raise DataError("the file is a document, not a table", USE_FILES, path, field="from")
    if not (is_lines or suffix in (".json", ".yaml", ".yml")):
        return read_delimited(file, source)
    _refuse_header(path, source)
    if suffix in (".yaml", ".yml"):
        from evaldsl.data.formats.yamlfiles import read_yaml

        return read_yaml(file, source)
    if suffix == ".json":
        return read_json(file, source)
    return read_json_lines(file, source)
