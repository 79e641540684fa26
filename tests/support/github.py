"""The few endpoints of GitHub's API that the workflow uses, on a Unix socket, for the real `gh`."""

import io
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qsl, urlsplit
from zipfile import ZipFile

BOT = "github-actions[bot]"
_API = "http://api.github.localhost/repos/team/app"  # `gh` speaks plain HTTP to this host
_PAGE_SIZE = 2


class GitHub:
    """The repository `team/app`, with the pull request 7."""

    def __init__(self):
        self.artifacts, self.comments, self.files_on_main = [], [], []
        self.failing_path = None
        self._archives = {}

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        socket = Path(self._folder.name, "api")
        Path(self._folder.name, "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        self._server = ThreadingUnixStreamServer(str(socket), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    @property
    def environment(self):
        return {
            "GH_CONFIG_DIR": self._folder.name,
            "GH_HOST": "github.localhost",
            "GH_REPO": "team/app",
            "GH_TOKEN": "invented",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "XDG_STATE_HOME": self._folder.name,
            "XDG_CACHE_HOME": self._folder.name,
        }

    def add_rows(self, rows, branch="main", expired=False, from_fork=False):
        number = len(self.artifacts) + 1
        run = {"id": number, "head_branch": branch, "repository_id": 1, "head_repository_id": 2 if from_fork else 1}
        url = f"{_API}/actions/artifacts/{number}/zip"
        self.artifacts.append(
            {"name": "main-rows", "expired": expired, "workflow_run": run, "archive_download_url": url}
        )
        with ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("rows.jsonl", rows)
        self._archives[number] = packed.getvalue()

    def add_comment(self, body, login=BOT):
        self.comments.append({"id": len(self.comments) + 1, "user": {"login": login}, "body": body})

    def answer(self, method, path, query, sent):
        """The reply's status, body and headers."""
        if path == self.failing_path:
            return 500, {"message": "Server Error"}, {}
        match method, *path.split("/"):
            case "GET", "actions", "artifacts":
                return 200, {"artifacts": self.artifacts[::-1]}, {}
            case "GET", "actions", "runs", number, "artifacts":
                return 200, {"artifacts": [self.artifacts[int(number) - 1]]}, {}
            case "GET", "actions", "artifacts", number, "zip":
                return 200, self._archives[int(number)], {}
            case "GET", "commits" if query["sha"] == "main":
                return 200, [{"sha": "abc"} for file in self.files_on_main if file == query["path"]], {}
            case "GET", "issues", "7", "comments":
                return self._page_of_comments(int(query.get("page", 1)))
            case "POST", "issues", "7", "comments":
                self.add_comment(sent["body"])
                return 201, self.comments[-1], {}
            case "PATCH", "issues", "comments", number:
                self.comments[int(number) - 1]["body"] = sent["body"]
                return 200, self.comments[int(number) - 1], {}
        return 404, {"message": "Not Found"}, {}

    def _page_of_comments(self, page):
        end, headers = page * _PAGE_SIZE, {}
        if end < len(self.comments):
            headers["Link"] = f'<{_API}/issues/7/comments?page={page + 1}>; rel="next"'
        return 200, self.comments[end - _PAGE_SIZE : end], headers


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = url.path.removeprefix("/repos/team/app/")
        status, body, headers = self.server.github.answer(self.command, path, dict(parse_qsl(url.query)), sent)
        self.send_response(status)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            self.send_header("Content-Type", "application/json")
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
