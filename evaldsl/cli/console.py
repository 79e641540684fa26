"""Results go to standard output, and everything else to standard error."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import click

from evaldsl.core.errors import EvaldslError
from evaldsl.reports.text import harmless, styled

_DIAGNOSTIC_STYLES = (
    (re.compile(r"(?m)(?:^|(?<=\d: ))error:"), "red"),
    (re.compile(r"(?m)(?:^|(?<=\d: ))warning:"), "yellow"),
    (re.compile(r"(?m)\^+$"), "red"),
    (re.compile(r"(?m)(?<= )help:"), "cyan"),
)


def width() -> int:
    return min(120, shutil.get_terminal_size((100, 24)).columns)


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines that are already harmless. Their styles are kept only on a terminal, and without NO_COLOR."""
    stream = stream or sys.stdout
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    try:
        for line in lines:
            click.echo(line, stream, color=coloured)
    except BrokenPipeError:
        # The reader has gone, as `head` does. The command still writes its files, and its exit code stands.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def show_json(value: Any, stream: TextIO | None = None) -> None:
    show([json.dumps(value, indent=2)], stream)


def tell(text: str) -> None:
    """Say something that is not a result."""
    text = harmless(text)
    for pattern, style in _DIAGNOSTIC_STYLES:
        text = pattern.sub(styled(r"\g<0>", style), text)
    show([text], sys.stderr)


def error_text(error: EvaldslError) -> str:
    if hasattr(error, "diagnostics"):  # each of them says its own severity
        return str(error)
    return f"error: {error}"


def show_error(error: EvaldslError) -> None:
    tell(error_text(error))


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Standard output, for results alone. What the user's code prints meanwhile goes to standard error."""
    results = sys.stdout
    try:
        stdout_descriptor = results.fileno()
        stderr_descriptor = sys.stderr.fileno()
    except (OSError, ValueError):  # not a real file, so only Python can write to it
        with redirect_stdout(sys.stderr):
            yield results
        return
    results.flush()
    reserved = os.fdopen(os.dup(stdout_descriptor), "w", encoding=results.encoding, errors="backslashreplace")
    os.dup2(stderr_descriptor, stdout_descriptor)
    try:
        yield reserved
    finally:
        results.flush()
        os.dup2(reserved.fileno(), stdout_descriptor)
        reserved.close()
