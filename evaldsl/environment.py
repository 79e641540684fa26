"""The variables that `env()` and `secret()` read: the process's own, over those of `.env` files."""

import io
import os
import re
from pathlib import Path

from evaldsl.decoding import read_text
from evaldsl.errors import EvaldslError


def load_environment(folder: Path) -> dict[str, str]:
    """The process's variables, then those of the nearest `.env` at or above `folder`, then the working directory's.

    An empty value hides nothing: CI systems set a secret that they lack to "".
    """
    files = dict.fromkeys(filter(None, (_nearest_file(Path.cwd()), _nearest_file(folder))))
    variables: dict[str, str] = {}
    for layer in (*map(_read_variables, files), os.environ):
        variables.update({name: value for name, value in layer.items() if value or name not in variables})
    return variables


def _nearest_file(folder: Path) -> Path | None:
    folder = folder.resolve()
    candidates = (place / ".env" for place in (folder, *folder.parents))
    # A folder named .env is a virtual environment. Path.is_file would raise where a parent may not be searched.
    return next(filter(os.path.isfile, candidates), None)


def _read_variables(path: Path) -> dict[str, str]:
    """Uses python-dotenv's parser alone: its loader expands `${…}` inside secrets, and only logs a bad line."""
    from dotenv.parser import parse_stream

    variables = {}
    text = re.sub(r"\A\s*```.*|(?<=\n)```\s*\Z", lambda fence: "\n" * fence[0].count("\n"), read_text(path))
    for binding in parse_stream(io.StringIO(text)):
        name, value, (written, line) = binding.key, binding.value, binding.original
        line += written[: len(written) - len(written.lstrip())].count("\n")
        if binding.error or (name is not None and (value is None or "\0" in name + value)):
            raise EvaldslError(
                f"{path}:{line}: this line is not of the form `NAME=value`",
                "close any quotes around the value, or start the line with `#` to leave it out",
            )
        if name is not None and value is not None:
            if re.fullmatch("[“”„‘’].*[“”‘’]", value):
                raise EvaldslError(f"{path}:{line}: the value is in curly quotes", "use straight quotes, or none")
            variables[name] = value
    return variables
