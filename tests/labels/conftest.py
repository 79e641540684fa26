import json
import re

import pytest

SPEC = """
model j {{ id: "openai/j", backend: "direct", base_url: "{url}", retries: 0 }}
dataset d {{ from: "rows.json", key: "id" }}
target old {{ output: before }}
target new {{ output: after }}
scale grade {scale}
rubric good(question, answer) {{ scale: grade, criteria: "Is it good?" }}
rubric better(first, second) {{ scale: grade, criteria: "Is the first better?", swap: [first, second] }}
eval e {{
  dataset: d, judge: j, labels: "labels.jsonl"
  {targets}
  {statements}
}}
"""


class Study:
    """A project with rows `0`, `1` and so on, and a judge that gives every output the same verdict."""

    def __init__(self, project, provider):
        self.project, self.provider, self.path = project, provider, project.folder / "labels.jsonl"

    def run(
        self,
        rows=8,
        targets="new",
        statements="score s = good(question, output)",
        scale="{ right = 1, wrong = 0 }",
        verdict="right",
    ):
        def answer(seen):
            said = verdict(seen.prompt) if callable(verdict) else verdict
            return f"<reasoning>The judge's own words.</reasoning><verdict>{said}</verdict>"

        self.provider.answer = answer
        self.project.write("rows.json", json.dumps(self.rows(rows) if isinstance(rows, int) else rows))
        targets = f"targets: [{targets}]" if targets else ""
        return self.project.run(SPEC.format(url=self.provider.url, scale=scale, targets=targets, statements=statements))

    @staticmethod
    def rows(count):
        return [{"id": str(n), "question": f"Q{n}?", "before": f"was {n}", "after": f"is {n}"} for n in range(count)]

    def label(self, keys, *flags):
        ran = self.project.cli("label", "last", *flags, input=keys)
        ran.keys = re.findall(r"--- \d+ of \d+: \w+, row (\S+)", ran.out)
        return ran

    def lines(self):
        return self.project.rows("labels.jsonl") if self.path.exists() else []

    def labels(self):
        return {line["key"]: line["label"] for line in self.lines()}

    def calibrated(self, *flags, target="new"):
        return self.project.cli("calibrate", "last", "--json", *flags).json["evals"]["e"]["targets"][target]["scores"]


@pytest.fixture
def study(project, provider):
    return Study(project, provider)
