import pytest

from evaldsl.backend import Endpoint, load_backend
from evaldsl.testing import BackendContract


class TestEcho(BackendContract):
    backend = load_backend("echo")

    @pytest.fixture
    def endpoint(self):
        return Endpoint("echo")

    @pytest.fixture
    def failing_endpoint(self):
        return Endpoint("other")
