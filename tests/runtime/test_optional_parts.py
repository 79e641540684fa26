"""A list of parts on a row that has no attachment."""

import json

import pytest

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
SPEC = """
model m {{ id: "openai/m", backend: "direct", base_url: "{url}" }}
dataset d {{ from: "data.jsonl", where: question == "Why?" }}
let with_files = false
rubric clear(shown) {{ scale: yes_no, criteria: "Is it clear?" }}
rubric own(shown) {{ scale: yes_no, user: "Judge: {{{{ shown }}}}" }}
prompt whole(shown) {{ user: shown }}
prompt apart(text, picture: none) {{ user: [text, picture] }}
target t {{ {target} }}
eval e {{ dataset: d, targets: [t], judge: m, {statements} }}
"""
OPTIONAL = "[question, attach(path) if path else none]"
LISTS = [
    OPTIONAL,
    "[question, image]",
    "[question, [attach(page) for page in pages]]",
    "[question] + [attach(page) for page in pages]",
    "[question, attach(path) if with_files else none]",
    '["{{ question }}", none]',
]


@pytest.fixture
def sent(project, provider):
    def run(target="output: question", statements="score s = true"):
        rows = [{"question": "Why?", "path": None, "pages": [], "image": None}, {"question": "How?", "image": IMAGE}]
        project.write("data.jsonl", "\n".join(map(json.dumps, rows)))
        provider.answer = "<verdict>yes</verdict>"
        ran = project.run(SPEC.format(url=provider.url, target=target, statements=statements))
        assert ran.code != 2, ran.err
        return [message["content"] for request in provider.requests for message in request.body["messages"]]

    return run


@pytest.mark.parametrize("parts", LISTS)
def test_the_user_says_just_the_question(sent, parts):
    assert sent(f"model: m, user: {parts}") == ["Why?"]


@pytest.mark.parametrize(
    ("fields", "contents"),
    [
        (f'system: {OPTIONAL}, user: "Go."', ["Why?", "Go."]),
        (f"turns: [{OPTIONAL}]", ["Why?"]),
        (f'history: [{{ role: "user", content: {OPTIONAL} }}], user: "Go."', ["Why?", "Go."]),
        (f'messages: [{{ role: "user", content: {OPTIONAL} }}]', ["Why?"]),
        ('user: [question, attach(path) if path else none, "Be brief."]', ["Why?\nBe brief."]),
        ('user: [question, "Be brief."]', ['["Why?", "Be brief."]']),
        ("user: [attach(path) if path else none]", []),
        (
            'messages: [{ role: "user", content: [{ type: "text", text: question }, image] }]',
            [[{"type": "text", "text": "Why?"}]],
        ),
    ],
)
def test_every_message_leaves_out_what_is_absent(sent, fields, contents):
    assert sent(f"model: m, {fields}") == contents


@pytest.mark.parametrize("parts", LISTS[:-1])
def test_so_do_judges_and_prompts(sent, parts):
    statements = f"let shown = {parts}, score a = clear(shown), score b = own(shown), let c = whole(shown)"
    fenced, templated, whole = sorted(sent(statements=statements))
    assert "<shown>\nWhy?\n</shown>" in fenced
    assert (templated, whole) == ("Judge: Why?", "Why?")


def test_a_prompt_leaves_out_a_parameter_that_is_not_given(sent):
    assert sent(statements="score s = len(apart(question)) > 0") == ["Why?"]
