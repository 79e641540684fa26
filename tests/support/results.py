"""Small runs over recorded outputs, for the tests of figures, comparisons and reports."""

import json
import re

from tests.support.provider import Answer

RECORDED = """
dataset data {{ from: "data.jsonl", key: "id"{dataset} }}
{targets}
eval main {{
  dataset: data
  {listed}
  {body}
}}
"""

JUDGED = """
model grader {{ id: "openai/{judge}", backend: "direct", base_url: "{url}", retries: 0 }}
rubric sound(answer) {{ scale: yes_no, criteria: "{criteria}" }}
"""


def write_rows(project, rows):
    project.write("data.jsonl", "".join(json.dumps({"id": str(i), **row}) + "\n" for i, row in enumerate(rows, 1)))


def write_spec(project, body, rows=None, targets=(), dataset="", head=""):
    """A spec whose targets are the columns of their names."""
    if rows is not None:
        write_rows(project, rows)
    declared = "\n".join(f"target {name} {{ output: {name} }}" for name in targets)
    listed = f"targets: [{', '.join(targets)}]" if targets else ""
    project.write("spec.eval", head + RECORDED.format(dataset=dataset, targets=declared, listed=listed, body=body))


def paired(both=0, rose=0, fell=0, neither=0):
    """Rows on which `old` and `new` are 1 or 0."""
    cells = [(1, 1)] * both + [(0, 1)] * rose + [(1, 0)] * fell + [(0, 0)] * neither
    return [{"question": f"Question {i}?", "old": old, "new": new} for i, (old, new) in enumerate(cells, 1)]


def judged(provider, criteria="Is it sound?", judge="one"):
    """The declarations of a judge that approves of `GOOD`, and fails on `BROKEN`."""

    def answer(seen):
        if "BROKEN" in seen.prompt:
            return Answer("out of order", status=500)
        word = re.search(r"GOOD\S*|BAD\S*", seen.prompt)[0]
        return f"<reasoning>It reads {word}.</reasoning><verdict>{'yes' if 'GOOD' in word else 'no'}</verdict>"

    provider.answer = answer
    return JUDGED.format(url=provider.url, criteria=criteria, judge=judge)


def requirements(ran):
    return next(iter(ran.json["evals"].values()))["requirements"]
