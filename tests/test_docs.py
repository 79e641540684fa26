"""The examples of the README and of docs/ run, each page in a folder of its own and from top to bottom.

- A block with `title="name"` is written as that file.
- An `eval` block must compile, and an `eval fragment` must parse.
- A `python` block runs; if it holds tests, under pytest.
- In a `console` block each `$ evaldsl` or `$ pytest` line must print the lines shown under it, `…` standing for any
  text. It must exit with 0, or with the code that a comment such as `# exit code 1` gives.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from evaldsl.cli.reference import with_commands
from evaldsl.compiler.reference import reference_page
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.parser import parse
from evaldsl.syntax.source import SourceFile
from tests.support.project import Ran

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs" / "reference"
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXIT_CODE = re.compile(r"# exit code (\d)")
RUN_ID = re.compile(r"\b[0-9a-f]{8}\b")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def agreeable(seen):
    """A judge that gives the first verdict on offer, in the format asked for, and a bot that says little."""
    offered = re.search(r'must be (?:one of "([^"]+)"|a .*? to (\d+))', seen.prompt)
    if not offered:
        return "Canberra, I think."
    verdict = offered[1] or offered[2]
    if "response_format" in seen.body:
        return json.dumps({"reasoning": "It fits.", "verdict": verdict})
    form = seen.prompt.rpartition("form:\n")[2]
    return form.replace("[your reasoning]", "It fits.").replace("[your verdict]", verdict)


def parses(text):
    diagnostics = Diagnostics()
    parse(SourceFile(Path("example.eval"), text), diagnostics)
    return not diagnostics.failed


def run_console(project, text):
    for entry in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "evaldsl":
            ran = project.cli(*arguments, input="")
        elif program == "pytest":
            words = [sys.executable, "-m", program, "--assert=plain", *arguments]
            done = subprocess.run(words, cwd=project.folder, capture_output=True, text=True)
            ran = Ran(done.returncode, done.stdout, done.stderr)
        else:
            subprocess.run(command, shell=True, check=True, cwd=project.folder, capture_output=True)
            continue
        stated = EXIT_CODE.search(command)
        assert ran.code == (int(stated[1]) if stated else 0), f"{command}\n{ran.out}{ran.err}"
        said = RUN_ID.sub("ID", ran.said)
        for part in re.split("[\n…]", RUN_ID.sub("ID", shown)):
            assert " ".join(part.split()) in said, f"{command}\n{ran.out}{ran.err}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, project, hosted, request):
    if page.name == "code.md":
        request.getfixturevalue("bubblewrap")
    hosted.answer = agreeable
    for language, notes, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        title = re.search(r'title="([^"]+)"', notes)
        path = project.write(title[1] if title else f"example.{language}", text.encode())
        if language == "eval" and "fragment" in notes:
            assert parses(text) or parses(f"eval e {{\n{text}}}"), text
        elif language == "eval":
            ran = project.cli("check", path)
            assert (ran.code, ran.err) == (0, ""), text
        elif language == "python" and "fragment" in notes:
            compile(text, page.name, "exec")
        elif language == "python":
            runner = ["-m", "pytest", "-q", "--disable-plugin-autoload"] if "def test_" in text else []
            path = path if title else path.rename(path.with_suffix(".py"))
            done = subprocess.run([sys.executable, *runner, path], cwd=project.folder, capture_output=True, text=True)
            assert done.returncode == 0, text + done.stdout + done.stderr
        elif language == "console":
            run_console(project, text)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], (
                f"{path}#{anchor}"
            )


def test_the_reference_is_what_the_signatures_say():
    page = (REFERENCE / "fields-and-functions.md").read_text(encoding="utf-8")
    assert page == reference_page(), "run `make reference`"


def test_the_overview_is_short_and_declares_one_of_every_kind():
    page = (ROOT / "docs" / "overview.md").read_text(encoding="utf-8")
    assert len(page.split()) < 2500
    grammar = next((ROOT / "grammar").glob("*.lark")).read_text(encoding="utf-8")
    rules = re.findall(r"^!?(?:kind|use|let|scale|eval|score|metric|require): (.*)", grammar, re.MULTILINE)
    keywords = {keyword for rule in rules for keyword in re.findall(r'(?:^|\| )"(\w+)"', rule)}
    assert keywords >= {"use", "model", "tool", "eval", "require"}
    specs = "".join(
        text for language, notes, text in BLOCK.findall(page) if language == "eval" and "fragment" not in notes
    )
    assert keywords - set(re.findall(r"^ *(\w+) ", specs, re.MULTILINE)) == set()
    assert keywords - set(re.findall(r"^\| `(\w+)", page, re.MULTILINE)) == set()


@pytest.mark.parametrize("page", [page for page in PAGES if page.parent.name == "guides"], ids=name_of)
def test_a_guide_starts_with_a_whole_example_that_is_run(page):
    text = page.read_text(encoding="utf-8")
    without_blocks = BLOCK.sub(lambda block: " " * len(block[0]), text)
    headings = [heading.start() for heading in re.finditer("^## ", without_blocks, re.MULTILINE)]
    blocks = BLOCK.findall(text[: headings[1]] if len(headings) > 1 else text)
    assert any("title=" in notes and "fragment" not in notes for _, notes, _ in blocks), "it writes no whole file"
    commands = "".join(shown for language, _, shown in blocks if language == "console")
    assert re.search(r"^\$ evaldsl run ", commands, re.MULTILINE), "it runs no spec"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name for name in map(name_of, PAGES[1:]) if f"({name})" not in readme] == []


def test_the_manual_has_at_most_42000_words():
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 42_000


def test_the_cli_page_is_what_the_commands_say():
    page = (REFERENCE / "cli.md").read_text(encoding="utf-8")
    assert page == with_commands(page), "run `make reference`"


@pytest.mark.parametrize("name", ["run", "runs", "runs delete", "show", "label", "tune", "lib add", "lsp"])
def test_the_cli_page_gives_a_command_the_flags_that_its_help_does(project, name):
    page = (REFERENCE / "cli.md").read_text(encoding="utf-8")
    own = re.search(rf"^- \[?\*\*`{name}[ `].*\n((?:  - .*\n)*)", page, re.MULTILINE)
    entries = own[1]
    for names, shared in re.findall(r"^\*\*(.*)\*\*\n\n((?:- .*\n)+)", page, re.MULTILINE):
        if name in names.split(", "):
            entries += shared
    in_help = re.findall(r"^  (--[\w-]+)", project.cli(*name.split(), "--help").out, re.MULTILINE)
    assert sorted(re.findall(r"- `(--[\w-]+)", entries)) == sorted(in_help)
