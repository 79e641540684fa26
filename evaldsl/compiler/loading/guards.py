"""What a library that is not trusted may not do. All of it is refused before anything of the library is evaluated."""

from collections.abc import Iterator
from pathlib import Path

from evaldsl.core.errors import EvaldslError
from evaldsl.libraries.library import Library
from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import Diagnostic

MAX_REASKS = 5  # each is paid for by whoever uses the library

_KINDS = {
    "model": "choose a model",
    "target": "declare a target",
    "function": "run Python or a program",
    "eval": "declare an eval",
}
# A message of `history` can hold the address of an image, which the provider's client would fetch.
_FIELDS = {
    ("dataset", "python"): "run Python",
    ("tool", "python"): "run Python",
    ("tool", "mcp"): "use an MCP server",
    ("prompt", "messages"): "write `messages`, which can contain a URL",
    ("prompt", "model"): "choose a model",
    ("prompt", "history"): "write `history`, which can contain a URL",
}
_CALLS = {"env": "read the environment", "secret": "read a secret"}


def refusal(library: Library, action: str) -> EvaldslError:
    hint = (
        f"if you trust its authors to run code on your machine, set `trusted = true` for `{library.name}` in "
        "evaldsl.toml"
    )
    return EvaldslError(f"the library `{library.name}` is not trusted, so it cannot {action}", hint)


def violations(document: tree.Document, library: Library) -> Iterator[Diagnostic]:
    """An error for each forbidden action that shows in a file's text.

    Paths and templates are checked later, as their values become known.
    """
    for declaration in document.declarations:
        for node, action in _forbidden_actions(declaration):
            error = refusal(library, action)
            yield Diagnostic(node.span, error.message, error.hint)


def _forbidden_actions(declaration: tree.Declaration) -> Iterator[tuple[tree.Node, str]]:
    if isinstance(declaration, tree.Block):
        if declaration.kind in _KINDS:
            yield declaration.name, _KINDS[declaration.kind]
        for field in declaration.fields:
            place = (declaration.kind, field.name.text)
            if place in _FIELDS:
                yield field.name, _FIELDS[place]
            if place == ("rubric", "reasks") and not _is_few(field.value):
                yield field.value, f"set `reasks` to anything but a number up to {MAX_REASKS}"
    for node in declaration.walk():
        if isinstance(node, tree.Call) and isinstance(node.callee, tree.Name) and node.callee.text in _CALLS:
            yield node, _CALLS[node.callee.text]


def check_path(library: Library, path: Path, written: str) -> None:
    if not library.holds(path):
        raise refusal(library, f"read `{written}`, which is hidden or outside it")


def _is_few(node: tree.Expression) -> bool:
    return isinstance(node, tree.Literal) and isinstance(node.value, int) and node.value <= MAX_REASKS
