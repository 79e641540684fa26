"""The files that an editor has open, and the answer to each of its questions."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from evaldsl.core.errors import EvaldslError
from evaldsl.lsp.analysis import Analysis, analyse
from evaldsl.lsp.cursor import Cursor, cursor_at
from evaldsl.lsp.positions import Positions
from evaldsl.lsp.scopes import CursorScope
from evaldsl.lsp.symbols import Role, Symbol, described
from evaldsl.lsp.tables import Tables
from evaldsl.syntax.builder import string_value
from evaldsl.syntax.diagnostics import Diagnostic
from evaldsl.syntax.formatter import format_source
from evaldsl.syntax.source import SourceFile, SourceSpan

_KINDS: dict[Role, types.CompletionItemKind] = {
    "keyword": types.CompletionItemKind.Keyword,
    "field": types.CompletionItemKind.Property,
    "function": types.CompletionItemKind.Function,
    "declaration": types.CompletionItemKind.Reference,
    "value": types.CompletionItemKind.Variable,
    "column": types.CompletionItemKind.Field,
}
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Editor:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.positions = Positions(None)
        self._on_change = on_change
        self._tables = Tables(self.changed)
        self._files: dict[str, SourceFile] = {}  # by URI
        self._analyses: dict[str, Analysis] = {}
        self._marked: set[str] = set()  # the files that show diagnostics

    def changed(self) -> None:
        """Any file may use any other, so all are compiled again."""
        self._analyses.clear()
        self._on_change()

    def edited(self, uri: str, text: str) -> None:
        path = Path(to_fs_path(uri) or re.sub(r"\W", "-", uri)).absolute()
        self._files[uri] = SourceFile(path, re.sub(r"\r\n?", "\n", re.sub(r"\A\ufeff", " ", text)))
        self.changed()

    def saved(self) -> None:
        self._tables.reconsider()
        self.changed()

    def closed(self, uri: str) -> None:
        self._files.pop(uri, None)
        self.changed()

    def diagnostics(self) -> dict[str, list[types.Diagnostic]]:
        """By URI: for each open file, each that they use and that has some, and each that had some before."""
        found: dict[str, list[types.Diagnostic]] = {uri: [] for uri in (*self._marked, *self._files)}
        for diagnostic in {str(it): it for uri in self._files for it in self._analysis(uri).diagnostics}.values():
            found.setdefault(self._uri(diagnostic.path), []).append(self._diagnostic(diagnostic))
        self._marked = {uri for uri, listed in found.items() if listed}
        self._tables.sweep()
        return found

    def completion(self, uri: str, position: types.Position) -> list[types.CompletionItem]:
        if not (scope := self._scope(uri, position)):
            return []
        distinct: dict[tuple[str, bool, bool], Symbol] = {}
        for symbol in scope.offered():
            distinct.setdefault((symbol.name, symbol.role == "field", symbol.role == "function"), symbol)
        return [self._item(symbol, scope.cursor, rank) for rank, symbol in enumerate(distinct.values())]

    def hover(self, uri: str, position: types.Position) -> types.Hover | None:
        scope = self._scope(uri, position)
        if not (scope and (symbol := scope.written()) and (text := described(symbol))):
            return None
        return types.Hover(_markdown(text), self.positions.range(scope.cursor.word))

    def definition(self, uri: str, position: types.Position) -> types.Location | None:
        scope = self._scope(uri, position)
        span = scope and _definition(scope)
        return types.Location(self._uri(span.file.path), self.positions.range(span)) if span else None

    def formatting(self, uri: str) -> list[types.TextEdit]:
        with suppress(EvaldslError):  # the diagnostics say why a file does not parse
            if (file := self._files.get(uri)) and (text := format_source(file)) != file.text:
                return [types.TextEdit(self.positions.range(SourceSpan(file, 0, len(file.text))), text)]
        return []

    def _analysis(self, uri: str) -> Analysis:
        if uri not in self._analyses:
            files = self._files.values()
            unsaved = {path: it.text for it in files for path in (it.path, Path(os.path.realpath(it.path)))}
            self._analyses[uri] = analyse(self._files[uri].path, unsaved, self._tables.open)
        return self._analyses[uri]

    def _scope(self, uri: str, position: types.Position) -> CursorScope | None:
        if not (file := self._files.get(uri)):
            return None
        module, cursor = self._analysis(uri).module, cursor_at(file, self.positions.offset(file, position))
        return CursorScope(module, cursor) if module and cursor else None

    def _uri(self, path: Path) -> str:
        """An open file keeps the editor's own spelling."""
        real = os.path.realpath(path)
        return next((uri for uri, it in self._files.items() if os.path.realpath(it.path) == real), Path(real).as_uri())

    def _diagnostic(self, it: Diagnostic) -> types.Diagnostic:
        message = f"{it.message}\nhelp: {it.hint}" if it.hint else it.message
        return types.Diagnostic(self.positions.range(it.span), message, _SEVERITIES[it.severity], source="evaldsl")

    def _item(self, symbol: Symbol, cursor: Cursor, rank: int) -> types.CompletionItem:
        label = f"{symbol.name}:" if symbol.role == "field" else symbol.name
        text = f"{label} " if symbol.role == "field" and cursor.following != ":" else symbol.name
        return types.CompletionItem(
            label,
            kind=_KINDS[symbol.role],
            detail=symbol.detail or None,
            documentation=_markdown(symbol.doc) if symbol.doc else None,
            sort_text=f"{rank:05}",
            text_edit=types.TextEdit(self.positions.range(cursor.word), text),
        )


def _definition(scope: CursorScope) -> SourceSpan | None:
    """Where a name is declared, or the start of the file that a string names."""
    cursor = scope.cursor
    if not cursor.string or cursor.in_template:
        symbol = scope.written()
        return symbol.defined_at if symbol else None
    for use in scope.module.of_kind("library"):
        if use.node.span.start < cursor.word.start < use.node.span.end and (library := use.compiled()):
            return SourceSpan(library.document.file, 0, 0)
    with suppress(ValueError, OSError):
        path = scope.module.path.parent / re.sub(r"(?<=\.py):.*", "", string_value(cursor.string.text))
        return SourceSpan(SourceFile(path, ""), 0, 0) if path.is_file() else None
    return None


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)
