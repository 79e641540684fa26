"""The files of a draft: the spec, its rows, its adapters and its images."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo import adapters
from evaldsl.promptfoo.document import plain
from evaldsl.promptfoo.draft import Declaration, Draft, spelt
from evaldsl.syntax.formatter import format_source
from evaldsl.syntax.source import SourceFile

SPEC = "spec.eval"

_MOST_IN_YAML = 1000  # rows; more are written as JSONL, which streams
_ORDER = ("function", "model", "dataset", "target")
_LONG = 80  # characters of an expression
_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"| and | or |.""", re.DOTALL)
_IMAGES = "attachments"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        needs_quotes = not text.replace("\n", "").isprintable() or re.fullmatch(r"[-+.\deE]*\d", text)
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, '"' if needs_quotes else "|" if "\n" in text else None
        )


_Dumper.add_representer(str, _Dumper.represent_text)


def rows_name(draft: Draft) -> str:
    return "rows.yaml" if len(draft.cases) <= _MOST_IN_YAML else "rows.jsonl"


def data_files(draft: Draft) -> dict[str, bytes]:
    """All but the spec, by path."""
    files: dict[str, bytes] = {}
    paths: dict[Path, str] = {}
    rows = [case.variables | case.columns for case in draft.cases]
    for row in rows:
        for name in sorted(draft.attached):
            if (image := row[name]).path not in paths:
                path = f"{_IMAGES}/{image.path.name}"
                paths[image.path] = path if path not in files else f"{_IMAGES}/{len(paths)}-{image.path.name}"
                files[paths[image.path]] = image.content
            row[name] = paths[image.path]
    if rows_name(draft).endswith(".jsonl"):
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    else:
        text = "\n".join(
            yaml.dump([plain(row)], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120) for row in rows
        )
    texts = {rows_name(draft): text} | ({adapters.FILE: adapters.adapters_file(draft)} if draft.adapters else {})
    return {name: text.encode(errors="replace") for name, text in texts.items()} | files


def spec_text(
    draft: Draft, evaluation: Declaration, statements: list[str], description: str, to_do: Mapping[str, list[str]]
) -> str:
    """`to_do` has the constant that lists the omissions, if there are any."""
    parts = []
    for name, items in to_do.items():
        comment = (
            "# These were not carried over from promptfoo. Fix each one and delete its line; until then no run passes."
        )
        parts.append(
            f"{comment}\nlet {name} = [\n" + "".join(spelt(it, on_one_line=True) + ",\n" for it in items) + "]"
        )
    parts += [f"let {name} = {spelt(value)}" for name, value in draft.constants.items()]
    for declaration in sorted(draft.declarations, key=lambda it: _ORDER.index(it.kind)):
        parts.append(f"{declaration.kind} {declaration.name} {_block(declaration.fields)}")
    lines = ("".join(char if char.isprintable() else " " for char in line).strip() for line in description.split("\n"))
    comment = "".join(f"# {line}\n" for line in lines if line)
    lets = [f"let {name} = {_in_lines(expression)}" for expression, name in draft.lets.items()]
    body = "\n\n".join(filter(None, ["\n".join(_fields(evaluation.fields)), "\n".join(lets), *statements]))
    parts.append(f"{comment}eval {evaluation.name} {{\n{body}\n}}")
    text = "\n\n".join(parts) + "\n"
    try:
        return format_source(SourceFile(Path(SPEC), text))
    except EvaldslError:  # compiling it reports why
        return text


def _in_lines(expression: str) -> str:
    """A long expression with a line for each `and` or `or` outside its brackets."""
    depth, pieces = 0, _PIECE.findall(expression)
    for at, piece in enumerate(pieces):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if not depth and piece in (" and ", " or ") and len(expression) > _LONG:
            pieces[at] = "\n" + piece
    return "".join(pieces)


def _fields(fields: dict[str, Any]) -> list[str]:
    return [f"{name}: {spelt(value)}" for name, value in fields.items()]


def _block(fields: dict[str, Any]) -> str:
    lines = _fields(fields)
    is_short = len(lines) <= 3 and len(line := ", ".join(lines)) < 70 and "\n" not in line
    return f"{{ {line} }}" if is_short else "{\n" + "\n".join(lines) + "\n}"


def write_new(files: Mapping[str, bytes], folder: Path) -> list[Path]:
    """All the files, or none of them. The spec comes last, so that one which exists has its data."""
    paths = [folder / name for name in files]
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise EvaldslError(f"{taken[0]} already exists, so nothing was written", "name a new folder with `--out`")
    written = []
    try:
        for path, content in reversed(list(zip(paths, files.values(), strict=True))):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for path in written:
            path.unlink()
        raise EvaldslError(f"{folder} cannot be written: {error.strerror}", "name another folder") from error
    return paths
