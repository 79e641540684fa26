"""Each file in mistakes/ has its messages beside it. `python -m tests.compiler.test_mistakes` writes them anew."""

import re
from contextlib import chdir
from pathlib import Path

import pytest

from evaldsl.compiler.plan import check_spec

FOLDER = Path(__file__).with_name("mistakes")
CASES = sorted(FOLDER.glob("*.eval"))


def messages(path):
    with chdir(FOLDER):
        return "".join(f"{diagnostic}\n\n" for diagnostic in check_spec(Path(path.name)))[:-1]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_mistake_gets_its_message(path):
    found = messages(path)
    assert found == path.with_suffix(".txt").read_text(encoding="utf-8")
    assert re.match(r"[\w/.]+:\d+:\d+: (error|warning): ", found)
    assert not re.search(r"\b(_NL|LBRACE|RBRACE|LPAR|RPAR|RSQB|pydantic|Traceback|validation error)\b|\$END", found)
    assert str(FOLDER) not in found


def test_check_reports_them_all_and_exits_2(project):
    ran = project.cli("check", FOLDER / "many_at_once.eval")
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.count(": error: ") == 7
    assert ran.err.endswith("Checked 1 file: 7 errors.\n")


def test_run_reports_the_same_before_any_call(project, provider):
    spec = f"""
        model m {{ id: "openai/x", base_url: "{provider.url}" }}
        dataset d {{ rows: [{{ question: "Why?" }}] }}
        target t {{ model: m, user: "{{{{ question }}}}" }}
        eval e {{ dataset: d, targets: [t], score s = contains(output, qestion) }}
    """
    ran = project.run(spec)
    assert (ran.code, ran.out, provider.requests) == (2, "", [])
    assert ran.err.strip() in project.cli("check", "spec.eval").err
    assert "did you mean `question`?" in ran.err


if __name__ == "__main__":
    for case in CASES:
        case.with_suffix(".txt").write_text(messages(case), encoding="utf-8")
