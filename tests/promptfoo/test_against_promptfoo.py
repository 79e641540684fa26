"""The configs in `configs/` send what promptfoo 0.126.0 sent for them, and pass the tests that passed there.

`recorded.json` is written by `python -m benchmarks.promptfoo tests/promptfoo/configs --oracle … --record FILE`.
"""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.promptfoo import Server, as_lines, expected_values, results_of
from evaldsl.promptfoo import import_config

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "recorded.json").read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in (HERE / "configs").iterdir()))
def test_a_converted_config_behaves_as_in_promptfoo(name, project, hosted):
    folder = shutil.copytree(HERE / "configs" / name, project.folder / "config")
    imported = import_config(folder / "promptfooconfig.yaml", project.folder / "out")
    assert imported.omissions == []
    assert project.cli("fmt", "--check", "out").code == 0
    for kind, recorded in RECORDED[name].items():
        hosted.answer = server = Server(kind, expected_values(imported))
        assert project.cli("run", "out", "--no-cache", "--out", f"{kind}.jsonl").code in (0, 1)
        assert sorted(server.asked) == recorded["requests"]
        assert as_lines(results_of(imported, project.folder / f"{kind}.jsonl")) == recorded["results"]
