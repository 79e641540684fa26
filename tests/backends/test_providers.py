import pytest
from evaldsl_backends.providers import Route

from evaldsl.backend import Endpoint
from evaldsl.core.errors import EvaldslError


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        (Endpoint("openai/gpt-4.1"), r"`OPENAI_API_KEY` is not set\n.*`\.env`"),
        (Endpoint("gpt-4.1", environment={"OPENAI_API_KEY": " "}), "`OPENAI_API_KEY`"),
        (Endpoint("claude-haiku-4-5", environment={"OPENAI_API_KEY": "k"}), "`ANTHROPIC_API_KEY`"),
        (Endpoint("gemini/gemini-2.5-flash"), "`GEMINI_API_KEY`"),
        (Endpoint("azure/grader", api_key="k"), "`AZURE_API_BASE`"),
        (Endpoint("hosted_vllm/qwen3"), "`base_url`"),
        (Endpoint("openai/m", "localhost:8000"), "`base_url` for `openai/m` is not an http"),
        (Endpoint("openai/m", "http://localhost:port"), "not an http"),
        (Endpoint("ollama/m", environment={"OLLAMA_API_BASE": "localhost"}), "`OLLAMA_API_BASE`"),
        (Endpoint("openai/m", "http://me:hidden@localhost"), "a password"),
        (Endpoint("openai/m", api_key="hidden\nkey"), "line break"),
        (Endpoint("openai/m", api_key="“hidden”"), "non-ASCII character"),
        (Endpoint("openai/m", api_key="k", headers={"X-Team": "hidden\r\nHost: b"}), "`X-Team`"),
    ],
)
def test_what_is_missing_or_wrong_is_named(endpoint, said):
    with pytest.raises(EvaldslError, match=said) as error:
        Route(endpoint).check()
    assert "hidden" not in str(error.value)


@pytest.mark.parametrize(
    ("endpoint", "key"),
    [
        (Endpoint("ollama_chat/llama3.2"), None),
        (Endpoint("bedrock/anthropic.claude"), None),
        (Endpoint("anthropic/claude", environment={"ANTHROPIC_AUTH_TOKEN": "t"}), None),
        (Endpoint("openai/m", "http://localhost:8000/v1", environment={"OPENAI_API_KEY": "k"}), None),
        (Endpoint("gemini/m", environment={"GOOGLE_API_KEY": "k"}), "k"),
        (Endpoint("openai/m", api_key="mine", environment={"OPENAI_API_KEY": "k"}), "mine"),
    ],
)
def test_the_key_in_force(endpoint, key):
    route = Route(endpoint)
    route.check()
    assert route.key == key


def test_the_address_in_force():
    both = {"OPENAI_BASE_URL": "http://new/v1/", "OPENAI_API_BASE": "http://old/v1"}
    assert Route(Endpoint("openai/m", environment=both)).address == "http://new/v1"
    assert Route(Endpoint("openai/m", "http://spec", environment=both)).address == "http://spec"
    assert Route(Endpoint("anthropic/m", environment=both)).address is None
