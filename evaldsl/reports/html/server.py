"""`evaldsl view`: the store's pages, served to this machine alone."""

import re
import sys
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

from evaldsl.errors import EvaldslError
from evaldsl.reports.html.history import history_page, problem_page
from evaldsl.reports.html.report import report_page
from evaldsl.reports.pairing import compared, reference_of
from evaldsl.store import Database, History, StoreError

# A site that points its own name at this machine could otherwise read the runs. The port may differ behind a tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page carries the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Viewer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use

    def __init__(self, store: Path, port: int) -> None:
        self.store = store
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            message = f"port {port} cannot be used: {error.strerror}"
            raise EvaldslError(message, "name another with `--port`, or leave that out") from error
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"

    def page_at(self, path: str) -> Iterator[str]:
        with Database(self.store) as database:
            history = History(database)
            match [unquote(part) for part in path.partition("?")[0].split("/") if part]:
                case []:
                    return history_page(history.summaries())
                case ["runs", wanted]:
                    run = history.run_of(history.summary(wanted))
                    return report_page(run, reference_of(run, self.store), served=True)
                case ["compare", first, second]:
                    before, after = (history.run_of(history.summary(it)) for it in (first, second))
                    return report_page(compared(before, after), before, served=True)
        raise EvaldslError("there is no such page")

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a reader may leave before a page is sent
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open this page at 127.0.0.1 or localhost")
            return
        try:
            status, pieces = HTTPStatus.OK, self.server.page_at(self.path)
        except EvaldslError as error:
            status = HTTPStatus.INTERNAL_SERVER_ERROR if isinstance(error, StoreError) else HTTPStatus.NOT_FOUND
            pieces = problem_page(error.message, error.hint)
        self.send_response(status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(piece.encode(errors="backslashreplace") for piece in pieces)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
