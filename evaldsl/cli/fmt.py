import difflib
import io
import os
import re
import sys
from pathlib import Path

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, show_error, tell
from evaldsl.core.decoding import decode, encoding_of, read_text
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.saving import draft_of, put_in_place
from evaldsl.reports.text import harmless, styled
from evaldsl.syntax.formatter import format_source
from evaldsl.syntax.source import SourceFile

_STANDARD_INPUT = Path("<stdin>")
_DIFF_STYLES = {"-": "red", "+": "green", "@": "cyan"}


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(allow_dash=True, path_type=Path))
@click.option("--check", is_flag=True, help="Do not change any file. Exit with 1 if a file is not formatted.")
@click.option("--diff", is_flag=True, help="Like --check, but also print the changes that would be made.")
def command(paths: tuple[Path, ...], check: bool, diff: bool) -> None:
    """Format specs in place, in the standard style. A file with a syntax error is not changed.

    PATH is a file, or a folder to search for .eval files. The default is the current folder. With `-`, the spec is read
    from standard input and written to standard output.
    """
    piped = Path("-") in paths
    if piped and len(paths) > 1:
        raise click.UsageError("`-` cannot be combined with other paths")
    files = [_STANDARD_INPUT] if piped else flags.spec_files(paths or [Path()])
    writes = not (check or diff)
    changed = failed = 0
    for path in files:
        try:
            if _format(path, writes, diff):
                changed += 1
        except EvaldslError as error:
            show_error(error)
            tell("")
            failed += 1
    if not piped:
        verb = "formatted" if writes else "to format"
        counts = f"{changed or 'none'} {verb}"
        if failed:
            counts += f", {failed} left with errors"
        tell(f"Read {counted(len(files), 'file')}: {counts}.")
    if failed:
        raise SystemExit(2)
    if changed and not writes:
        raise SystemExit(1)


def _format(path: Path, writes: bool, diff: bool) -> bool:
    """Formats one file, or shows what that would do. Returns whether formatting changes the text."""
    if path is _STANDARD_INPUT:
        piped = sys.stdin.buffer.read()
        before = decode(piped, str(path))
    else:
        piped = None
        before = read_text(path)
    after = format_source(SourceFile(path, before))
    if writes and piped is not None:
        sys.stdout.buffer.write(_encoded_like(piped, after))
        return after != before
    if after == before:
        return False
    if writes:
        _rewrite(path, after)
        show([harmless(f"Formatted {path}")])
    elif diff:
        show(_diff(path, before, after))
    else:
        show([harmless(f"Would format {path}")])
    return True


def _diff(path: Path, before: str, after: str) -> list[str]:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = []
    for line in difflib.unified_diff(old, new, str(path), str(path)):
        text = harmless(line.removesuffix("\n"))
        if line[0] in _DIFF_STYLES:
            text = styled(text, _DIFF_STYLES[line[0]])
        lines.append(text)
        if not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    return lines


def _encoded_like(original: bytes, text: str) -> bytes:
    """Text in the encoding, and with the byte order mark and the first line end, that the original has."""
    encoding = encoding_of(io.BytesIO(original), "the spec")
    written = original.decode(encoding)
    if line_end := re.search(r"\r\n?|\n", written):
        text = text.replace("\n", line_end[0])
    if written.startswith("\ufeff"):
        text = "\ufeff" + text
    return text.encode(encoding)


def _rewrite(path: Path, text: str) -> None:
    target = path.resolve()
    if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise EvaldslError(f"{path} is read-only, so it was not changed")
    with draft_of(path) as draft:
        data = _encoded_like(target.read_bytes(), text)
        draft.write_bytes(data)
        if target.stat().st_nlink > 1:  # a rename would part it from its other names
            target.write_bytes(data)
        else:
            put_in_place(draft, path)
