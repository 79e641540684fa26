import json
import sys

import pytest

from tests.support.provider import Answer

CHAT = '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ q }}"}]'


def test_the_spec_reads_as_one_written_by_hand(project):
    spec = project.whole("""
        description: Shop answers
        prompts: [{ label: Plain, raw: "Answer: {{ q }}" }]
        providers: [openai:gpt-4.1-mini, { id: "anthropic:messages:claude-haiku-4-5", config: { temperature: 0.5 } }]
        defaultTest: { assert: [{ type: javascript, value: "output.length < 80", metric: Brief }] }
        tests: [{ vars: { q: "no" }, assert: [{ type: icontains, value: "1e3" }] }]
    """)
    assert [line for line in spec.splitlines() if line] == [
        'let default_checks = [{ type: "brief", metric: "Brief" }]',
        'function brief { python: "adapters.py:brief" }',
        'model gpt_4_1_mini { id: "openai/gpt-4.1-mini", temperature: 0, max_tokens: 1024 }',
        'model claude_haiku_4_5 { id: "anthropic/claude-haiku-4-5", temperature: 0.5, max_tokens: 1024 }',
        'dataset tests { from: "rows.yaml" }',
        'target plain { model: [gpt_4_1_mini, claude_haiku_4_5], user: "Answer: {{ q }}" }',
        "# Shop answers",
        "eval shop_answers {",
        "  dataset: tests",
        "  targets: [plain]",
        "  score passes = expect(output, [default_checks, checks])",
        "  require passes == 1",
        "}",
    ]
    rows = (project.folder / "out" / "rows.yaml").read_text()
    assert rows == "- q: 'no'\n  checks:\n  - type: icontains\n    value: \"1e3\"\n"


@pytest.mark.parametrize(
    ("provider", "written"),
    [
        ("openai:responses:gpt-5.1", 'id: "openai/responses/gpt-5.1" }'),
        ("openai:chat:ft:gpt-4.1:shop:1", 'id: "openai/ft:gpt-4.1:shop:1"'),
        ({"id": "openai:gpt-6-sol", "config": {"reasoning": {"summary": "auto"}}}, '"openai/responses/gpt-6-sol"'),
        ("google:gemini-2.5-pro", 'id: "gemini/gemini-2.5-pro" }'),
        ("ollama:chat:llama3.2:1b", 'id: "ollama_chat/llama3.2:1b" }'),
        ("openrouter:meta/llama-4", 'id: "openrouter/meta/llama-4"'),
        ({"id": "bedrock:us.amazon.nova-lite-v1:0", "config": {"region": "eu-west-1"}}, 'aws_region_name: "eu-west-1"'),
        (
            {"openai:gpt-4.1": {"id": "warm", "config": {"temperature": 1}}},
            'warm { id: "openai/gpt-4.1", temperature: 1',
        ),
        ({"id": "openai:gpt-4.1", "delay": 500, "config": {"omitDefaults": True}}, '"openai/gpt-4.1", rpm: 120 }'),
        ("openai:{{ env.MODEL | default('gpt-5.1') }}", 'env("MODEL", "gpt-5.1")'),
        (
            {"id": "azure:chat:mine", "config": {"apiHost": "shop.example", "apiKeyEnvar": "SHOP_KEY"}},
            'base_url: "https://shop.example"\n  api_key: secret("SHOP_KEY")',
        ),
    ],
)
def test_a_provider_becomes_a_model(project, provider, written):
    assert written in project.whole({"providers": [provider]})


def test_settings_reach_each_kind_of_api(project, hosted, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "not-a-real-key")
    google = {"apiBaseUrl": hosted.root, "generationConfig": {"maxOutputTokens": 7, "topK": 3}}
    providers = [
        {"id": "anthropic:claude-haiku-4-5", "config": {"top_k": 5, "stop_sequences": ["END"]}},
        {"id": "google:gemini-2.5-flash", "config": google | {"systemInstruction": "Be brief."}},
        {"id": "ollama:chat:qwen3", "config": {"num_predict": 9, "num_ctx": 4096}},
    ]
    project.whole({"providers": providers})
    assert project.passes() == [True] * 3
    sent = {seen.format: seen for seen in hosted.requests}
    anthropic = {
        name: sent["anthropic"].body[name] for name in ("top_k", "stop_sequences", "max_tokens", "temperature")
    }
    assert anthropic == {"top_k": 5, "stop_sequences": ["END"], "max_tokens": 1024, "temperature": 0}
    assert sorted(sent["gemini"].body["generationConfig"].values()) == [3, 7]
    assert sent["gemini"].prompt == "Be brief.\nOslo"
    assert sent["ollama"].body["options"].items() >= {"num_predict": 9, "num_ctx": 4096}.items()


@pytest.mark.parametrize(
    ("prompt", "asked"),
    [
        ('Say "{{ q }}"', 'Say "Oslo"'),
        (CHAT, [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Oslo"}]),
    ],
)
def test_an_http_provider_gets_its_request(project, provider, monkeypatch, prompt, asked):
    monkeypatch.setenv("SHOP_TOKEN", "token-of-the-shop")
    monkeypatch.setenv("SHOP_ROOT", provider.root)
    provider.answer = Answer(body={"data": {"answers": ["Cold"]}})
    config = {
        "url": "{{ env.SHOP_ROOT }}/ask/{{ q }}",
        "method": "POST",
        "headers": {
            "Content-Type": "application/json",
            "Authorization": "Bearer {{ env.SHOP_TOKEN }}",
            "X-City": "{{q}}",
        },
        "queryParams": {"about": "{{ q }} & more", "kind": "a b"},
        "body": {"ask": "{{prompt}}", "limit": 3},
        "transformResponse": "(body) => body.data.answers[0]",
    }
    tests = [{"vars": {"q": "Oslo"}, "assert": [{"type": "equals", "value": "Cold"}]}]
    project.whole({"prompts": [prompt], "providers": [{"id": "https", "config": config}], "tests": tests})
    assert project.passes() == [True]
    (seen,) = provider.requests
    assert (seen.path, seen.body) == ("/ask/Oslo?about=Oslo%20%26%20more&kind=a%20b", {"ask": asked, "limit": 3})
    assert (seen.headers["authorization"], seen.headers["x-city"]) == ("Bearer token-of-the-shop", "Oslo")


def test_a_python_provider_is_called_through_an_adapter_and_not_by_the_import(project):
    project.write("app/words.py", "GREETING = 'Hello'")
    project.write(
        "app/bot.py",
        """
        from pathlib import Path
        from words import GREETING

        Path(__file__).with_name("ran").touch()

        async def call_api(prompt, options, context):
            if context["vars"] == {"q": "fail"}:
                return {"error": "it broke"}
            return {"output": f"{GREETING} {prompt}{options['config']['end']}", "cost": 0.5}
        """,
    )
    checks = [{"type": "equals", "value": "Hello Oslo!"}, {"type": "cost", "threshold": 1}]
    tests = [{"vars": {"q": "Oslo"}, "assert": checks}, {"vars": {"q": "fail"}}]
    project.whole({"providers": [{"id": "file://app/bot.py", "config": {"end": "!"}}], "tests": tests})
    assert not (project.folder / "app" / "ran").exists()
    ran = project.cli("run", "out", "--out", "rows.jsonl")
    assert (ran.code, project.rows()[0]["scores"]["passes"]["value"]) == (3, True)
    assert "it broke" in ran.said


def test_a_script_gets_the_prompt_as_one_argument_in_the_configs_folder(project):
    project.write("ending.txt", "!")
    project.write("bot.py", "import json, sys\nprint(sys.argv[1] + open('ending.txt').read(), json.loads(sys.argv[3]))")
    project.whole({"providers": [f'exec:"{sys.executable}" bot.py'], "tests": [{"vars": {"q": "a; $(b)"}}]})
    assert project.results()[0]["output"] == "a; $(b)! {'vars': {'q': 'a; $(b)'}}"


def test_tests_that_hold_their_outputs_ask_no_provider(project):
    tests = [{"providerOutput": said, "assert": [{"type": "contains", "value": "Oslo"}]} for said in ("Oslo", "Lima")]
    project.whole({"providers": ["openai:gpt-4.1"], "tests": tests})
    assert project.passes() == [True, False]


def test_the_graders_are_those_that_the_config_names(project):
    graders = {"text": "anthropic:claude-haiku-4-5", "embedding": "openai:embedding:text-embedding-3-small"}
    checks = [{"type": "llm-rubric", "value": "Is kind"}, {"type": "similar", "value": "Oslo"}]
    spec = project.whole({"defaultTest": {"options": {"provider": graders}, "assert": checks}})
    assert 'model grader { id: "anthropic/claude-haiku-4-5"' in spec
    assert 'model embedder { id: "openai/text-embedding-3-small" }' in spec


def test_a_workbook_and_a_json_config_are_read(project):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["q", "__expected"], [12, "contains: 12"], ["Lima", "Oslo"]):
        book.active.append(row)
    book.save(project.folder / "tests.xlsx")
    project.write("config.json", json.dumps({"prompts": ["{{q}}."], "providers": "echo", "tests": "file://tests.xlsx"}))
    assert project.cli("import", "config.json", "--out", "out").code == 0
    assert [(row["output"], row["scores"]["passes"]["value"]) for row in project.results()] == [
        ("12.", True),
        ("Lima.", False),
    ]


@pytest.mark.parametrize("text", ["12", "true", '{"a": 12}', "[1, 2]", "{a: 12}"])
def test_a_variable_that_looks_like_json_is_sent_as_text(project, text):
    ran = project.convert({"providers": ["openai:gpt-4.1"], "tests": [{"vars": {"q": "Oslo"}}, {"vars": {"q": text}}]})
    assert ran.code == 0
    assert "promptfooconfig.yaml:8`. It is sent as the user's text" in ran.said
    assert 'user: "{{ q }}"' in project.spec


@pytest.mark.parametrize(
    ("prompt", "text"),
    [("{{ q }}", '[{"role": "user"}]'), ("{{ q }}", " "), ('[{"role": "user", "content": {{ q }}}]', "Oslo")],
)
def test_a_prompt_that_cannot_be_sent_names_its_test(project, prompt, text):
    tests = [{"vars": {"q": '"fine"'}}, {"vars": {"q": text}}]
    ran = project.convert({"prompts": [prompt], "providers": ["echo", "openai:gpt-4.1"], "tests": tests})
    assert "for the test at promptfooconfig.yaml:9, this prompt" in ran.said
