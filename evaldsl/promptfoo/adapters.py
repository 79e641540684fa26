"""`adapters.py` of an imported spec: small functions that call Python checks and providers as promptfoo does."""

import ast
import inspect
import re
import textwrap
import warnings
from pathlib import Path

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.promptfoo import helpers
from evaldsl.promptfoo.draft import Draft, RawExpression, words_of
from evaldsl.promptfoo.files import is_reference
from evaldsl.promptfoo.findings import excerpt

FILE = "adapters.py"

_HELPERS = ("context_of", "options_of", "load", "call", "grade", "ask", "run")
_IMPORTS = {
    "asyncio.": "import asyncio",
    "importlib.": "import importlib.util",
    "inspect.": "import inspect",
    "json.": "import json",
    "math.": "import math",
    "subprocess.": "import subprocess",
    "sys.": "import sys",
    "Callable[": "from collections.abc import Callable",
    "@cache": "from functools import cache",
    "Path(": "from pathlib import Path",
    "Any": "from typing import Any",
}
RESERVED = (*_HELPERS, "asyncio", "importlib", "inspect", "math", "subprocess", "sys", "cache")
_NOT_GIVEN = re.compile(r"""\bcontext(?:\[|\.get\()['"](prompt|test|provider\w*|logProbs|trace|metadata)['"]""")


def python_check(code: str, wish: str, negated: bool, draft: Draft) -> RawExpression:
    """Declares a function for a check's code or file, once."""
    if (key := (code, negated)) in draft.functions:
        return draft.functions[key]
    if is_reference(code):
        path, function = _function(code, "get_assert", draft)
        name = draft.name(wish or (path.stem if function == "get_assert" else function), "check")
        callee, inline = f"load({draft.relative(path)!r}, {function!r})", ""
    else:
        name = draft.name(
            wish or words_of(re.sub(r"\b(output|context|vars|return|import \w+)\b", "", code), 3), "check"
        )
        callee, inline = f"_{name}", _inline(f"_{name}", code)
    arguments = f"{callee}, output, context_of(row, config=config)" + ", negated=True" * negated
    draft.adapters.append(f"{inline}def {name}(output, row, config):\n    return grade({arguments})\n")
    draft.functions[key] = draft.declare("function", RawExpression(name), {"python": f"{FILE}:{name}"})
    return RawExpression(name)


def _inline(name: str, code: str) -> str:
    if "{{" in code or "{%" in code:
        raise EvaldslError(
            "this Python check is a template, but evaldsl never inserts data into code",
            'read the values from `context["vars"]` instead',
        )
    _refuse_context(code, "this Python check")
    body = textwrap.dedent(code).strip("\n") if "\n" in code else f"return {code.strip()}"
    source = f"def {name}(output, context):\n{textwrap.indent(body, '    ')}\n\n\n"
    try:
        with warnings.catch_warnings(action="ignore"):
            if len(ast.parse(source).body) == 1:  # or else some of it would run when the file is imported
                return source
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise EvaldslError(f"the Python check {excerpt(code)} has a syntax error", "fix the code")


def python_provider(reference: str, wish: str, draft: Draft) -> str:
    path, function = _function(reference, "call_api", draft)
    return _provider(
        wish, f"ask(load({draft.relative(path)!r}, {function!r}), prompt, {_options(draft)}, context_of(row))", draft
    )


def script_provider(command: str, wish: str, draft: Draft) -> str:
    words = ["".join(parts) for parts in re.findall(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""", command)]
    if not words or "{{" in command:
        raise EvaldslError(f"the command {excerpt(command)} is not carried over", "give a target `command`")
    return _provider(wish, f"run({words!r}, prompt, {_options(draft)}, context_of(row))", draft)


def _options(draft: Draft) -> str:
    return f"options_of(config, {draft.relative(draft.files.folder)!r})"


def _provider(wish: str, result: str, draft: Draft) -> str:
    name = draft.name(f"call {wish}", "provider")
    draft.adapters.append(f"def {name}(prompt, config, row):\n    return {result}\n")
    return f"{FILE}:{name}"


def echo_provider(draft: Draft) -> str:
    """For an echo that is timed, which a recorded output is not."""
    return _provider("echo", "prompt", draft)


def _function(reference: str, default: str, draft: Draft) -> tuple[Path, str]:
    if not (found := draft.files.python_function(reference, default)):
        raise EvaldslError(
            f"{excerpt(reference)} is not a Python file", "write it in Python, and declare it in the spec"
        )
    source = draft.files.text(found[0])
    if not re.search(rf"\b{re.escape(found[1].rpartition('.')[2])}\b|import \*", source):
        raise EvaldslError(f"`{shown_path(found[0])}` has no function `{found[1]}`", "check its name")
    _refuse_context(source, f"`{shown_path(found[0])}`")
    return found


def _refuse_context(source: str, what: str) -> None:
    if read := _NOT_GIVEN.search(source):
        message = (
            f"{what} reads `{read[1]}` from promptfoo's context, but the adapter provides only `vars` and `config`"
        )
        raise EvaldslError(message, "declare it in the spec as a function of the values that it needs")


def adapters_file(draft: Draft) -> str:
    parts = list(draft.adapters)
    for name in reversed(_HELPERS):  # each uses only those before it
        if any(re.search(rf"(?<![\w.]){name}\(", part) for part in parts):
            parts.append(inspect.getsource(getattr(helpers, name)))
    imports = [line for use, line in _IMPORTS.items() if any(use in part for part in parts)]
    added = list(dict.fromkeys(name for case in draft.cases for name in case.columns))
    head = ['"""Calls the Python checks and providers that were written for promptfoo."""', "\n".join(imports)]
    return "\n\n".join([*filter(None, head), f"NOT_VARIABLES = {added!r}\n", *parts])
