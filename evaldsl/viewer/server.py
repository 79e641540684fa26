"""The viewer's HTTP server: its routes, and who may read and write.

An open page gets the same `Page` as a report, as JSON, and asks whether the store's `revision` has changed.
"""

import json
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, unquote

from evaldsl.core.errors import EvaldslError
from evaldsl.reports.html.page import Page, html_of, json_of
from evaldsl.store import Database, History, StoreError
from evaldsl.viewer.files import RowFiles
from evaldsl.viewer.labelling import Labelling, Query
from evaldsl.viewer.runs import ViewedRuns, comparison_page, list_page, run_page

_MOST_POSTED = 10_000  # bytes
# A site that points its own name at this machine could otherwise read the runs. The port may differ behind a tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page carries the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Viewer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use

    def __init__(self, store: Path, port: int, files: RowFiles | None = None) -> None:
        """With `files`, their runs are shown, and the store is not opened."""
        self.store = store
        self.files = files
        self.labelling = Labelling(store)
        self.token = secrets.token_urlsafe()  # only a page that was served here knows it
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            message = f"port {port} cannot be used: {error.strerror}"
            raise EvaldslError(message, "choose another with `--port`, or omit `--port`") from error
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"

    def page_at(self, path: list[str], query: Query) -> Page | None:
        """Make the page at an address. None if the store is as it was when the page that asks was made."""
        with self._runs(path) as history:
            revision = _revision_at(path, history)
            if query.get("since") == [revision]:
                return None
            match path:
                case []:
                    page = list_page(history)
                case ["runs", wanted]:
                    page = run_page(history, wanted)
                case ["compare", first, second]:
                    page = comparison_page(history, first, second)
                case ["runs", wanted, "label"]:
                    page = self.labelling.page(history.summary(wanted), query, self.token)
                case ["runs", _, "label", session]:
                    page = self.labelling.state(session)
                case _:
                    raise EvaldslError("there is no such page")
        page.data["revision"] = revision
        return page

    def write_at(self, path: list[str], query: Query, body: Any) -> None:
        match path, body:
            case ["runs", wanted, "label", session], dict():
                with self._runs(path) as history:
                    summary = history.summary(wanted)
                self.labelling.act(summary, query, session, body)
            case _:
                raise EvaldslError("this request is not a label")

    @contextmanager
    def _runs(self, path: list[str]) -> Iterator[ViewedRuns]:
        if self.files is None:
            with Database(self.store) as database:
                yield History(database)
            return
        match path:
            case ["runs", _, "label", *_]:
                raise EvaldslError("a row file is not labelled here", "use `evaldsl label RUN.jsonl --labels FILE`")
        self.files.refresh()
        yield self.files

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a reader may leave before a page is sent
            super().handle_error(request, client_address)


def _revision_at(path: list[str], history: ViewedRuns) -> str:
    """Return what differs whenever the page may. That of a run which is not in progress ignores the other runs."""
    match path:
        case ["runs", wanted]:
            summary = history.summary(wanted)
            if not history.progress(summary):
                return f"{summary.started} {summary.seconds}"
    return history.revision()


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        if not self._own_host():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open this page at 127.0.0.1 or localhost")
            return
        try:
            page = self.server.page_at(*self._address())
        except StoreError as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, error)
        except EvaldslError as error:
            self._refuse(HTTPStatus.NOT_FOUND, error)
        else:
            self._send(HTTPStatus.OK if page else HTTPStatus.NO_CONTENT, page)

    def do_POST(self) -> None:
        """Any website can make a browser post to this machine. It cannot set the origin, or read the token."""
        body = self._body()
        host = self._own_host()
        token = self.headers.get("X-Evaldsl-Token", "").encode(errors="replace")
        has_token = secrets.compare_digest(token, self.server.token.encode())
        if not (host and self.headers.get_all("Origin") == [f"http://{host}"] and has_token):
            error = EvaldslError("only a page from this viewer can save labels", "if you restarted it, reload the page")
            self._refuse(HTTPStatus.FORBIDDEN, error)
            return
        try:
            self.server.write_at(*self._address(), body)
        except EvaldslError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, error)
        else:
            self._send(HTTPStatus.NO_CONTENT, None)

    def _own_host(self) -> str | None:
        hosts = self.headers.get_all("Host", [])
        if len(hosts) == 1 and _OWN_HOST.fullmatch(hosts[0]):
            return hosts[0]
        return None

    def _address(self) -> tuple[list[str], Query]:
        path, _, query = self.path.partition("?")
        return [unquote(part) for part in path.split("/") if part], parse_qs(query)

    def _body(self) -> Any:
        """Parse the request's body. None unless it is short JSON.

        All of it is read, because closing a socket with unread bytes resets it, and the answer is lost.
        """
        try:
            size = int(self.headers.get("Content-Length", ""))
            if 0 < size <= _MOST_POSTED:
                return json.loads(self.rfile.read(size))
        except (ValueError, RecursionError):
            return None
        while size > 0 and (piece := self.rfile.read(min(size, _MOST_POSTED))):
            size -= len(piece)
        return None

    def _refuse(self, status: HTTPStatus, error: EvaldslError) -> None:
        self._send(status, Page("Nothing to show", {"page": "problem", "message": error.message, "hint": error.hint}))

    def _send(self, status: HTTPStatus, page: Page | None) -> None:
        as_json = self.headers.get("Accept") == "application/json"
        media_type = "application/json" if as_json else "text/html"
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        if page:
            pieces = json_of(page) if as_json else html_of(page, served=True)
            self.wfile.writelines(piece.encode(errors="backslashreplace") for piece in pieces)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
