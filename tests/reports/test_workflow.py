"""The GitHub Actions workflow in docs/."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.support.github import GitHub
from tests.support.reports import write_pair

WORKFLOW = Path(__file__).parents[2] / "docs" / "evals.yml"
STEPS = {step.get("id"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["evals"]["steps"]}
INSTALLED_AS = ".github/workflows/evals.yml"


class Job:
    """Runs the workflow's scripts as a runner does, with a temporary folder of its own."""

    def __init__(self, project, github, event):
        self.project, self.outputs = project, {}
        self.folder = Path(tempfile.mkdtemp(dir=project.folder))
        self.environment = github.environment | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SPEC": "spec.eval",
            "NUMBER": "7",
            "RUNNER_TEMP": str(self.folder),
            "GITHUB_EVENT_NAME": event,
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
            "GITHUB_WORKFLOW_REF": f"team/app/{INSTALLED_AS}@refs/pull/7/merge",
        }

    def step(self, name):
        """The exit code of the step with this id."""
        output = self.folder / f"{name}.output"
        output.touch()
        environment = os.environ | self.environment | {"GITHUB_OUTPUT": str(output)}
        for variable, expression in STEPS[name]["env"].items():
            if expression.startswith("${{ steps."):
                environment[variable] = self.outputs.get(expression.split()[1], "")
        code = subprocess.call(["bash", "-ec", STEPS[name]["run"]], cwd=self.project.folder, env=environment)
        for line in output.read_text().splitlines():
            key, _, value = line.partition("=")
            self.outputs[f"steps.{name}.outputs.{key}"] = value
        return code


@pytest.fixture
def github(lacking):
    if not shutil.which("gh"):
        lacking("gh is not on PATH")
    with GitHub() as running:
        yield running


def write_spec(project, column, tolerate=0.1):
    write_pair(project)
    spec = f"""
        dataset d {{ from: "data.jsonl", key: "id" }}
        target bot {{ output: {column} }}
        eval e {{
          dataset: d, targets: [bot], tolerate: {tolerate}
          score right = number(split(output, ":")[-1])
          require right.change.high >= 0
        }}
    """
    project.write("spec.eval", spec)


def test_actionlint_finds_nothing(lacking):
    actionlint = shutil.which("actionlint") or lacking("actionlint is not on PATH")
    done = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_pull_request_that_is_worse_than_main_fails(project, github):
    write_spec(project, "a")
    main = Job(project, github, "push")
    assert main.step("eval") == 0
    assert main.outputs == {"steps.eval.outputs.reported": "true", "steps.eval.outputs.complete": "true"}
    github.add_rows("older rows")
    github.add_rows((main.folder / "out" / "rows.jsonl").read_bytes())
    github.add_rows("another branch's rows", branch="other")
    github.add_rows("a fork's rows", from_fork=True)

    write_spec(project, "b")
    pull = Job(project, github, "pull_request")
    assert [pull.step(name) for name in ("fetch", "eval", "comment")] == [0, 1, 0]
    assert "lower (worse)" in (pull.folder / "summary").read_text("utf-8")
    assert "lower (worse)" in github.comments[0]["body"]
    assert (pull.folder / "out" / "report.html").exists()


def test_an_incomplete_run_on_main_is_not_kept(project, github):
    write_spec(project, "b", tolerate=0)
    main = Job(project, github, "push")
    assert (main.step("eval"), main.outputs) == (3, {"steps.eval.outputs.reported": "true"})


def test_the_pull_request_that_adds_the_workflow_passes_without_rows(project, github):
    write_spec(project, "a")
    pull = Job(project, github, "pull_request")
    assert (pull.step("fetch"), pull.step("eval")) == (0, 0)


def test_a_pull_request_fails_if_mains_rows_are_lost(project, github):
    write_spec(project, "a")
    github.files_on_main.append(INSTALLED_AS)
    github.add_rows("old rows", expired=True)
    pull = Job(project, github, "pull_request")
    assert (pull.step("fetch"), pull.step("eval")) == (0, 3)


@pytest.mark.parametrize("path", ["actions/artifacts", "commits"])
def test_a_failure_of_the_api_does_not_count_as_having_no_rows(project, github, path):
    github.failing_path = path
    pull = Job(project, github, "pull_request")
    assert (pull.step("fetch"), pull.outputs) == (1, {})


def test_the_comment_step_edits_only_its_own_comment(project, github):
    marker = "<!-- evaldsl: spec.eval -->"
    pull = Job(project, github, "pull_request")
    summary = pull.folder / "out" / "summary.md"
    summary.parent.mkdir()
    github.add_comment(f"{marker} pasted", "someone")
    github.add_comment("<!-- evaldsl: other.eval -->")
    summary.write_text("Failed", "utf-8")
    assert pull.step("comment") == 0
    github.add_comment("Coverage is 80%")
    summary.write_text('✅ "Passed" `$HOME`\n', "utf-8")
    assert pull.step("comment") == 0
    assert [comment["body"] for comment in github.comments] == [
        f"{marker} pasted",
        "<!-- evaldsl: other.eval -->",
        f'{marker}\n\n✅ "Passed" `$HOME`\n',
        "Coverage is 80%",
    ]
