import re
import shutil
from pathlib import Path

import pytest

SPEC = Path(__file__).parents[2] / "specs" / "pairwise"


def test_the_example_runs_and_can_be_labelled(project, hosted):
    def answer(seen):
        if seen.model == "bot":
            return "Do this." if "answer first" in seen.prompt else "What a lovely question! Do this."
        first = re.search(r"<first>\n(.*)", seen.prompt)[1]
        # It prefers the short answer, but on the questions that ask why it takes whichever comes first.
        verdict = "first" if first == "Do this." or "<question>\nWhy" in seen.prompt else "second"
        return f"<verdict>{verdict}</verdict>"

    hosted.answer = answer
    shutil.copytree(SPEC, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "labels.jsonl"))
    ran = project.cli("run", "pairwise.eval", "--json", "--model", "bot=openai/bot", "--model", "grader=openai/grader")
    assert ran.code == 0, ran.err
    rate = ran.metrics("direct")["win_rate"]
    assert rate["value"] == pytest.approx(20 / 24)
    assert {kind: part["value"] for kind, part in rate["by"].items()} == {"rescue": 1, "swap": 1, "why": 0.5}
    health = ran.json["evals"]["kitchen"]["targets"]["direct"]["health"]["wins"]
    assert (health["flipped"], health["favoured_first"], len(hosted.requests)) == (8, 8, 24 * 4)
    assert "Saved 24 labels" in project.cli("label", "last", input="f" * 24).out
    assert "agreement 0.667" in project.cli("calibrate", "last").said
