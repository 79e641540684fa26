"""The dates are those of the pinned litellm. No test here depends on today's."""

import re
from datetime import date
from pathlib import Path

import pytest

from evaldsl.compiler.declarations.models import id_warning
from evaldsl.core.model_table import retirement_date

ROOT = Path(__file__).parents[2]
RETIRED = "openai/gpt-4.1-nano"
OWN_SERVER = 'base_url: "http://127.0.0.1:9/v1"'


def checked(project, fields):
    project.write("spec.eval", f"model m {{ {fields} }}")
    ran = project.cli("check")
    assert ran.code == 0, ran.err
    return ran.err


def test_no_example_names_a_model_with_a_deprecation_date():
    files = [ROOT / "README.md", *(it for name in ("docs", "specs", "evaldsl") for it in (ROOT / name).rglob("*"))]
    texts = (it.read_text(encoding="utf-8") for it in files if it.suffix in (".md", ".eval", ".py", ".yml"))
    named = {name for text in texts for name in re.findall(r"\b[a-z_]+/[\w./:-]*\w", text)}
    assert "openai/gpt-6-luna" in named
    assert {name for name in named if retirement_date(name)} == set()


@pytest.mark.parametrize(
    ("today", "said"),
    [
        (date(2026, 7, 24), None),
        (date(2026, 7, 25), "will be retired on 2026-10-23"),
        (date(2026, 10, 22), "will be retired on 2026-10-23"),
        (date(2026, 10, 23), "was retired on 2026-10-23"),
    ],
)
def test_the_warning_starts_90_days_ahead(today, said):
    warning = id_warning(RETIRED, "litellm", None, today)
    assert said in warning[0] if said else warning is None


@pytest.mark.parametrize("fields", [f'id: "{RETIRED}"', 'id: "gpt-4.1-nano"', f'id: "{RETIRED}", backend: "direct"'])
def test_check_warns_of_a_retired_model(project, fields):
    assert re.search(r"spec.eval:1:15: warning: .* retired on 2026-10-23", checked(project, fields))


def test_a_run_warns_of_the_model_that_replaces_another(project, hosted):
    spec = """
        model m { id: "openai/x", backend: "direct" }
        dataset d { rows: [{ q: "Why?" }] }
        target t { model: m, user: q }
        eval e { dataset: d, targets: [t], score n = len(output) }
    """
    ran = project.run(spec, "--model", f"m.id={RETIRED}")
    assert (ran.code, "retired on 2026-10-23" in ran.err) == (0, True)


@pytest.mark.parametrize(
    ("fields", "right"),
    [
        (f'id: "openai:gpt-6-luna", {OWN_SERVER}', "openai/gpt-6-luna"),
        ('id: "openai:gpt-6-luna", backend: "direct"', "openai/gpt-6-luna"),
        ('id: "anthropic:messages:claude-haiku-4-5"', "anthropic/claude-haiku-4-5"),
        ('id: "ollama:llama3.2:1b"', "ollama/llama3.2:1b"),
        ('id: "google-gla:gemini-3.8-flash"', "gemini/gemini-3.8-flash"),
    ],
)
def test_check_respells_an_id_with_a_colon(project, fields, right):
    assert f'help: write "{right}"' in checked(project, fields)


@pytest.mark.parametrize(
    "fields",
    [
        f'id: "{RETIRED}", {OWN_SERVER}',
        'id: "hosted_vllm/gpt-4.1-nano"',
        'id: "ollama_chat/mistral:instruct"',
        'id: "ft:gpt-6-luna:acme::abc"',
        f'id: "mistral:instruct", backend: "direct", {OWN_SERVER}',
    ],
)
def test_other_ids_get_no_warning(project, fields):
    assert checked(project, fields) == ""
