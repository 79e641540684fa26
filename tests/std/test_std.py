import shutil
from pathlib import Path

import pytest

from evaldsl.compiler.catalogue import of_reference
from evaldsl.libraries.project import Project
from tests.support.libraries import spec

ROOT = Path(__file__).parents[2]
CATALOGUES = list(of_reference("std", Project(Path.cwd(), {}, {})))
RUBRICS = {f"{it.name}.{rubric.name}": rubric for it in CATALOGUES for rubric in it.rubrics}


@pytest.mark.parametrize("name", RUBRICS)
def test_each_rubric_is_described_and_tested_at_every_point(name):
    rubric = RUBRICS[name]
    assert rubric.signature.doc.startswith("Use it")
    assert rubric.criteria
    assert all(point.meaning for point in rubric.scale.points)
    assert len(rubric.tests) >= 6
    assert {str(test.verdict) for test in rubric.tests} == {point.label for point in rubric.scale.points}
    assert sum(bool(test.because) for test in rubric.tests) >= 2
    assert rubric.interpolated <= {"criterion"}, "every argument is fenced, but for a checklist's question"
    assert rubric.reply is None, "a local judge needs likelihood"


def test_the_manual_has_every_rubric_with_its_parameters():
    manual = (ROOT / "docs/reference/libraries.md").read_text()
    for catalogue in CATALOGUES:
        for name, entry in catalogue.entries.items():
            assert f"`{name}({', '.join(it.name for it in entry.signature.parameters)})`" in manual


@pytest.mark.parametrize(("reply", "count"), [("It opens at 9.\n\nIt is free.\n", 2), ("NONE.", 0)])
def test_claims(project, provider, reply, count):
    provider.answer = reply
    ran = project.run(spec(provider.url, "std/rag", "len(tone.claims(answer))"))
    assert ran.metrics()["s"]["value"] == count


def test_the_example_of_a_teams_library_runs(project, provider, monkeypatch):
    def answer(seen):
        verdict = "clashes" if "brisk" in seen.prompt else "fits" if "warm," in seen.prompt else "acts"
        return "We will mend it." if seen.model.endswith("luna") else f"<verdict>{verdict}</verdict>"

    provider.answer = answer
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    shutil.copytree(ROOT / "specs/team", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    ran = project.cli("run", "team.eval", "--json", "--backend", "direct")
    assert {name: it["value"] for name, it in ran.metrics().items()} == {"on_brand": 1, "ownership": 1, "brisk": 0}
    assert "No pinned version changed" in project.cli("lib", "lock").said
