"""The protocol's messages, each handed to the `Editor`."""

import asyncio
import threading
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from evaldsl.lsp.editor import Editor
from evaldsl.lsp.positions import Positions

_PAUSE = 0.05  # seconds without a keystroke before the diagnostics follow


def serve() -> None:
    """Serve on standard input and output until the editor leaves."""
    server = LanguageServer("evaldsl", version("evaldsl"), types.TextDocumentSyncKind.Full)
    waiting: list[asyncio.TimerHandle] = []
    is_shut_down = threading.Event()

    def publish() -> None:
        # Nothing may be sent after `shutdown`. Once `exit` has closed the output, trying to would hang the process.
        if is_shut_down.is_set():
            return
        for uri, diagnostics in editor.diagnostics().items():
            document = server.workspace.get_text_document(uri)
            message = types.PublishDiagnosticsParams(uri, diagnostics, document.version)
            server.text_document_publish_diagnostics(message)

    def publish_after_a_pause() -> None:
        if waiting:
            waiting.pop().cancel()
        waiting.append(asyncio.get_running_loop().call_later(_PAUSE, publish))

    editor = Editor(publish_after_a_pause)

    @server.feature(types.INITIALIZE)
    def initialize(_: types.InitializeParams) -> None:
        editor.positions = Positions(server.workspace.position_encoding)

    @server.feature(types.SHUTDOWN)
    @server.feature(types.EXIT)
    def shut_down(_: None) -> None:
        is_shut_down.set()

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def edited(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        editor.edited(uri, server.workspace.get_text_document(uri).source)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def saved(_: types.DidSaveTextDocumentParams | types.DidChangeWatchedFilesParams) -> None:
        editor.saved()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        editor.closed(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", "("]))
    def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
        return editor.completion(params.text_document.uri, params.position)

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        return editor.hover(params.text_document.uri, params.position)

    @server.feature(types.TEXT_DOCUMENT_DEFINITION)
    def definition(params: types.DefinitionParams) -> types.Location | None:
        return editor.definition(params.text_document.uri, params.position)

    @server.feature(types.TEXT_DOCUMENT_FORMATTING)
    def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
        return editor.formatting(params.text_document.uri)

    server.start_io()
