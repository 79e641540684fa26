"""A user's folder, and the `evaldsl` command run in it."""

import ctypes
import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import dataclass

from click.testing import CliRunner

from evaldsl.cli.group import cli


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.strip(), self.err
        return json.loads(self.out)

    @property
    def said(self):
        """All that it printed, with line breaks and indentation folded into single spaces."""
        return " ".join((self.out + self.err).split())

    def notices(self, severity):
        """The codes of the notices of this severity in `--json`."""
        return {notice["code"] for notice in self.json["notices"] if notice["severity"] == severity}

    def metrics(self, target=None, eval=None):
        """A target's figures in `--json`. Unless named, the last target of the first eval."""
        evals = self.json["evals"]
        targets = evals[eval or next(iter(evals))]["targets"]
        return targets[target or list(targets)[-1]]["metrics"]


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    def cli(self, *arguments, input=None):
        """Run the command in this process. A traceback fails the test."""
        with chdir(self.folder):
            result = CliRunner().invoke(cli, [str(it) for it in arguments], input=input, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    def cli_in_thread(self, *arguments):
        """For tests whose own thread has an event loop, as Playwright's have."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self.cli, *arguments).result()

    def start(self, *arguments, **options):
        """Start the command as a process of its own."""
        command = [sys.executable, "-m", "evaldsl", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ.copy()}
        return subprocess.Popen(command, cwd=self.folder, **(pipes | options))

    def process(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        return Ran(process.returncode, out, err)

    def run(self, spec=None, *flags):
        """`run --json --out rows.jsonl` on spec.eval, which is written first if its text is given."""
        if spec is not None:
            self.write("spec.eval", spec)
        return self.cli("run", "spec.eval", "--json", "--out", "rows.jsonl", *flags)

    def rows(self, name="rows.jsonl"):
        return [json.loads(line) for line in (self.folder / name).read_text(encoding="utf-8").splitlines()]


def obey_permissions():
    """Root ignores them, unless the process gives up that capability before it starts."""
    if os.geteuid() == 0:
        drop_from_bounding_set, override_permissions = 24, 1
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions) == 0
