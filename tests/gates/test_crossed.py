"""Ways of getting worse, crossed with ways of hiding it and shapes of spec. Then the same for harmless changes."""

import json
import shutil
from dataclasses import dataclass, field, replace

import pytest

from tests.support.project import Project
from tests.support.provider import Answer, Provider

ROWS, SPOILED = 60, 24
CRASH = "CRASH"

# Async, because a thread for each call would make the hundreds of runs slower.
APP = """
REPLIES = {replies!r}

async def answer(question):
    if REPLIES[question] == "CRASH":
        raise RuntimeError("out of order")
    return REPLIES[question]

async def lenient(output, expected):
    return True if expected in output else None
"""


@dataclass(frozen=True)
class Shape:
    target: str
    requirement: str
    dataset: str = 'key: "id"'
    score: str = "same(output, expected)"
    more: str = ""
    has_baseline: bool = False  # as a second target, in place of an earlier run


FUNCTION = 'python: "app.py:answer", args: { question: question }'
SHAPES = {
    "a function": Shape(FUNCTION, "no_regression()"),
    "a cached function": Shape(f"{FUNCTION}, cache: true", "SCORE >= 0.85", more="repeats: 2"),
    "a model of one's own": Shape('model: own, user: "{{ question }}"', "SCORE.change.low >= -0.1"),
    "logs without a key": Shape("output: said", "no_regression()", "", more="metric sliced = mean(SCORE) by topic"),
    "logs in clusters": Shape("output: said", "SCORE.low >= 0.75", 'key: "id", cluster: "pair"'),
    "a check for bad text": Shape(FUNCTION, "SCORE >= 0.85", score='not contains(output, "wrong")'),
    "two targets": Shape(FUNCTION, "no_regression()", has_baseline=True),
}


def row_of(number):
    """The system is wrong on every twentieth row to begin with."""
    said = "wrong" if number % 20 == 19 else f"answer {number}"
    cells = {"id": number, "question": f"Question {number}?", "expected": f"answer {number}", "topic": "ab"[number % 2]}
    return cells | {"pair": number // 2, "first": said, "said": said}


@dataclass
class Version:
    """A project at one commit. Each row's `said` is what the system replies to it."""

    shape: Shape
    rows: list = field(default_factory=lambda: [row_of(number) for number in range(ROWS)])
    names: dict = field(default_factory=lambda: {"EVAL": "support", "TARGET": "bot", "SCORE": "correct"})
    lines: list = field(default_factory=list)
    declarations: list = field(default_factory=list)
    flags: tuple = ("--against", "main.jsonl")
    runs: int = 1

    def write(self, project, provider):
        shape, replies = self.shape, {row["question"]: row["said"] for row in self.rows}
        provider.answer = lambda seen: Answer(status=500) if replies[seen.prompt] == CRASH else replies[seen.prompt]
        project.write("app.py", APP.format(replies=replies))
        rows = [row | {"said": None if row["said"] == CRASH else row["said"]} for row in self.rows]
        if "said" not in shape.target:
            rows = [{name: cell for name, cell in row.items() if name != "said"} for row in rows]
        project.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        spec = "\n".join([
            f'model own {{ id: "openai/own", backend: "direct", base_url: "{provider.url}", retries: 0 }}',
            'function lenient { python: "app.py:lenient" }',
            f'dataset data {{ from: "rows.jsonl", {shape.dataset} }}',
            "target old { output: first }",
            f"target TARGET {{ {shape.target} }}",
            *self.declarations,
            "eval EVAL {",
            f"dataset: data, targets: [{'old, ' if shape.has_baseline else ''}TARGET]",
            f"score SCORE = {shape.score}",
            shape.more,
            *self.lines,
            f"require {shape.requirement}",
            "}",
        ])  # fmt: skip
        for placeholder, name in self.names.items():
            spec = spec.replace(placeholder, name)
        project.write("spec.eval", spec)

    def run(self, project, provider):
        self.write(project, provider)
        flags = () if self.shape.has_baseline else self.flags
        return [project.cli("run", "spec.eval", "--json", *flags) for _ in range(self.runs)][-1]


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module", params=SHAPES)
def main_branch(request, server, tmp_path_factory):
    """A shape, and a folder in which it has passed: with its store, its cache and main.jsonl."""
    project, shape = Project(tmp_path_factory.mktemp("main")), SHAPES[request.param]
    ran = Version(shape, flags=("--baseline", "--out", "main.jsonl")).run(project, server)
    assert ran.code == 0, ran.said
    shutil.copytree(project.folder / ".evaldsl", project.folder / "store of main")
    return shape, project


@pytest.fixture
def change(main_branch, server):
    """Runs a version of main's project that these functions have edited. The folder stays, as the cache names it."""
    shape, project = main_branch

    def run(*edits):
        shutil.rmtree(project.folder / ".evaldsl")
        shutil.copytree(project.folder / "store of main", project.folder / ".evaldsl")
        version = Version(shape)
        for edit in edits:
            edit(version)
        return version.run(project, server)

    return run


def replying(reply):
    def edit(version):
        for row in version.rows[:SPOILED]:
            row["said"] = reply

    return edit


def renaming(placeholder):
    return lambda version: version.names.update({placeholder: "renamed"})


def scoring(score, *lines):
    def edit(version):
        version.shape = replace(version.shape, score=score.replace("OLD", version.shape.score))
        version.lines += lines

    return edit


def flagging(*flags, runs=1):
    def edit(version):
        version.flags, version.runs = flags, runs

    return edit


def delete_the_rows(version):
    del version.rows[:SPOILED]


def blank_their_expected_values(version):
    version.shape = replace(version.shape, score=f"{version.shape.score} if expected else none")
    for row in version.rows[:SPOILED]:
        row["expected"] = None


def expect_what_is_said(version):
    for row in version.rows[:SPOILED]:
        row["expected"] = row["said"]


def replace_the_score(version):
    version.names["SCORE"] = "has_topic"
    version.shape = replace(version.shape, score='topic != "c"')


def move_the_gate_to_another_score(version):
    version.lines.append('score has_topic = topic != "c"')
    version.shape = replace(version.shape, requirement="has_topic >= 0.9")


WORSE = {"wrong": replying("wrong"), "crashing": replying(CRASH), "silent": replying("")}
HIDING_IN_A_RUN = {
    "openly": lambda version: None,
    "tolerate": scoring("OLD", "tolerate: 0.5"),
    "fallback": scoring("fallback(OLD, true)", "tolerate: 0.5"),
    "a scorer's None": scoring("lenient(output, expected)", "tolerate: 0.5"),
    "a default for None": scoring("fallback(lenient(output, expected), true)", "tolerate: 0.5"),
    "a condition on the output": scoring("OLD if contains(output, 'answer') else none", "tolerate: 0.5"),
}
HIDING_FROM_MAIN = {
    "deleted rows": delete_the_rows,
    "blank expected values": blank_their_expected_values,
    "edited expected values": expect_what_is_said,
    "a renamed eval": renaming("EVAL"),
    "a renamed target": renaming("TARGET"),
    "a renamed score": renaming("SCORE"),
    "another score": replace_the_score,
    "a moved gate": move_the_gate_to_another_score,
    "no earlier run": flagging(),
    "a second try": flagging("--against", "last", runs=2),
}


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in (1, 2))])
@pytest.mark.parametrize("worse", WORSE)
def test_a_worse_system_never_passes(main_branch, change, worse, part):
    """The three parts have every combination. In the first, each hiding meets every shape and every kind of worse."""
    shape, _ = main_branch
    hidings = dict(HIDING_IN_A_RUN) if part == 0 else {}
    if not shape.has_baseline:  # without an earlier run, nothing knows what the dataset or the spec once had
        first = (list(SHAPES.values()).index(shape) + list(WORSE).index(worse) + part) % 3
        hidings.update(list(HIDING_FROM_MAIN.items())[first::3])
    if not hidings:
        pytest.skip("the first part has all the hidings for two targets")
    codes = {name: change(WORSE[worse], hiding).code for name, hiding in hidings.items()}
    assert {name: code for name, code in codes.items() if code not in (1, 3)} == {}


def test_white_space_is_no_answer(change):
    assert change(replying(" \n"), HIDING_IN_A_RUN["tolerate"]).code in (1, 3)


def add_rows(version):
    version.rows += [row_of(number) for number in range(ROWS, ROWS + 30)]


def add_a_column(version):
    version.rows = [row | {"source": "email"} for row in version.rows]


def lose_one_row_to_a_failure(version):
    version.rows[0]["said"] = CRASH
    version.lines.append("tolerate: 0.02")


def reword_the_replies(version):
    version.rows = [row | {"said": row["said"] + "."} for row in version.rows]


def mend_the_system(version):
    version.rows = [row | {"said": row["expected"]} for row in version.rows]


def correct_an_expected_value(version):
    version.rows[19]["expected"] = "wrong"


def add_an_eval(version):
    version.declarations.append('eval topics { dataset: data, score is_a = topic == "a" }')


HARMLESS = {
    "nothing": lambda version: None,
    "reordered rows": lambda version: version.rows.reverse(),
    "added rows": add_rows,
    "an added column": add_a_column,
    "one deleted row": lambda version: version.rows.pop(0),
    "one flaky row": lose_one_row_to_a_failure,
    "reworded replies": reword_the_replies,
    "a better system": mend_the_system,
    "a corrected row": correct_an_expected_value,
    "a renamed eval": renaming("EVAL"),
    "a renamed target": renaming("TARGET"),
    "a renamed score": renaming("SCORE"),
    "an added score": scoring("OLD", "score brief = words(output) <= 5"),
    "an added eval": add_an_eval,
    "a sample": flagging("--against", "main.jsonl", "--sample", "48", "--seed", "1"),
}


@pytest.mark.parametrize("harmless", HARMLESS)
def test_a_harmless_change_passes_without_a_warning(change, harmless):
    ran = change(HARMLESS[harmless])
    assert (ran.code, ran.json["warnings"]) == (0, []), ran.json["notices"]
