"""An editor that talks to a real `evaldsl lsp` through pygls's client. In a text, `‸` marks the cursor."""

import asyncio
import itertools
import sys
import textwrap

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient


def position_in(text, offset, codec="utf-16-le"):
    *above, line = text[:offset].split("\n")
    return types.Position(len(above), len(line.encode(codec)) // len("a".encode(codec)))


class Session:
    def __init__(self, folder, encodings=None):
        self._runner, self._versions = asyncio.Runner(), itertools.count(1)
        self.codec = encodings[0] if encodings else "utf-16-le"
        self.texts, self.published, self.complaints = {}, {}, []
        self._is_shut_down = False
        self.client = LanguageClient("tests", "1")
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda it: self.published.update({it.uri: it}))
        self.client.feature(types.WINDOW_SHOW_MESSAGE)(lambda it: self.complaints.append(it.message))
        self._wait(self.client.start_io(sys.executable, "-P", "-m", "evaldsl", "lsp", "--stdio", cwd=folder))
        general = types.GeneralClientCapabilities(position_encodings=encodings)
        params = types.InitializeParams(types.ClientCapabilities(general=general))
        self.capabilities = self._wait(self.client.initialize_async(params)).capabilities
        self.client.initialized(types.InitializedParams())

    def _wait(self, awaitable):
        return self._runner.run(asyncio.wait_for(awaitable, 30))

    def type(self, path, text):
        """Open or change a file, and give the cursor's position."""
        uri, text = path.as_uri(), textwrap.dedent(text).lstrip("\n")
        self.version, cursor = next(self._versions), position_in(text, max(0, text.find("‸")), self.codec)
        text = text.replace("‸", "")
        if uri in self.texts:
            document = types.VersionedTextDocumentIdentifier(self.version, uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            item = types.TextDocumentItem(uri, "evaldsl", self.version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[uri] = text
        return types.TextDocumentIdentifier(uri), cursor

    def save(self, path):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(path.as_uri())))

    def close(self, uri):
        del self.texts[uri]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def until(self, path, test):
        """A file's diagnostics, once they pass the test."""

        async def watch():
            while not ((latest := self.published.get(path.as_uri())) and test(latest)):
                await asyncio.sleep(0.005)
            return list(latest.diagnostics)

        return self._wait(watch())

    def diagnostics(self, path, text):
        self.type(path, text)
        return self.until(path, lambda it: it.version == self.version)

    def completion(self, path, text):
        items = self._wait(self.client.text_document_completion_async(types.CompletionParams(*self.type(path, text))))
        return {item.label: item for item in items}

    def hover(self, path, text):
        found = self._wait(self.client.text_document_hover_async(types.HoverParams(*self.type(path, text))))
        return found and found.contents.value

    def definition(self, path, text):
        return self._wait(self.client.text_document_definition_async(types.DefinitionParams(*self.type(path, text))))

    def formatting(self, path, text):
        params = types.DocumentFormattingParams(self.type(path, text)[0], types.FormattingOptions(8, False))
        return list(self._wait(self.client.text_document_formatting_async(params)))

    def shut_down(self, linger=0):
        """Give what the server publishes in the seconds after it has agreed to."""
        self._wait(self.client.shutdown_async(None))
        self._is_shut_down = True
        self.published.clear()
        self._wait(asyncio.sleep(linger))
        return self.published

    def stop(self):
        if not self._is_shut_down:
            self.shut_down()
        self.client.exit(None)
        self._wait(self.client.stop())
        self._runner.close()


@pytest.fixture(scope="session")
def session(tmp_path_factory):
    running = Session(tmp_path_factory.mktemp("editor"))
    yield running
    running.stop()


@pytest.fixture
def editor(session):
    yield session
    for uri in list(session.texts):
        session.close(uri)
    complaints, session.complaints = session.complaints, []
    assert not complaints


@pytest.fixture
def new_editor(project):
    """Starts a server of its own in the project's folder."""
    started = []
    yield lambda **options: started.append(Session(project.folder, **options)) or started[-1]
    for running in started:
        running.stop()


@pytest.fixture
def spec(project):
    """The path of a spec that is never saved, beside a dataset and a library."""
    project.write("tickets.csv", "Question,Golden Answer,Größe,Price ($)\nWhy?,So.,1,2\n")
    project.write(
        "team.eval",
        """
        # Is it polite? ![x](picture.png)
        rubric polite(answer, tone: "warm") { scale: yes_no, criteria: "Is the answer {{ tone }}? ```" }
        model shared { id: "openai/gpt-6-sol" }
        """,
    )
    return project.folder / "spec.eval"
