"""The built-in backends pass the tests that anyone's must."""

import pytest

from evaldsl.backend import Endpoint, load_backend
from evaldsl.testing import BackendContract
from tests.support.provider import Answer, Provider

KEY = "sk-test-0123456789abcdef"


class NetworkContract(BackendContract):
    kinds = ("chat", "likelihood", "embedding")

    @pytest.fixture
    def endpoint(self):
        with Provider(lambda seen: Answer(seen.prompt, logprobs={"yes": -0.2, "no": -2})) as provider:
            yield Endpoint("openai/gpt-4o-mini", provider.url, KEY)

    @pytest.fixture
    def failing_endpoint(self):
        with Provider(lambda seen: Answer(f"refused: {seen.headers['authorization']}", status=401)) as provider:
            yield Endpoint("openai/gpt-4o-mini", provider.url, KEY)


class TestDirect(NetworkContract):
    backend = load_backend("direct")


class TestLiteLLM(NetworkContract):
    backend = load_backend("litellm")
