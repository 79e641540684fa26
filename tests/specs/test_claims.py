import re
import shutil
from pathlib import Path

import pytest

SPEC = Path(__file__).parents[2] / "specs" / "claims"


def test_the_example_runs(project, hosted):
    def answer(seen):
        if seen.model == "bot":
            question = seen.messages[-1]["content"]
            return "Sorry." if "choir" in question else "So. It is made up." if "telescope" in question else "So. True."
        if seen.prompt.startswith("List the claims"):
            return (
                "NONE" if "Sorry." in seen.prompt else re.search(r'^"(.*)"$', seen.prompt, re.M)[1].replace(". ", ".\n")
            )
        return f"<verdict>{'no' if 'It is made up.' in seen.prompt else 'yes'}</verdict>"

    hosted.answer = answer
    shutil.copytree(SPEC, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "labels.jsonl"))
    ran = project.cli("run", "claims.eval", "--json", "--model", "bot=openai/bot", "--model", "grader=openai/grader")
    assert ran.code == 0, ran.err
    supported, flawless, claims = (ran.metrics()[name] for name in ("supported", "flawless", "claims"))
    assert (supported["value"], supported["skipped"]) == (pytest.approx(22.5 / 23), 1)
    assert {name: part["value"] for name, part in flawless["by"].items()} == {"yes": 1, "no": 0.8}
    assert claims["value"] == pytest.approx(46 / 24)
