"""The tests that every backend must pass, for pytest. Nothing in the product imports this.

class TestMine(BackendContract):
    backend = MyBackend

    @pytest.fixture
    def endpoint(self):
        return Endpoint("my-model")
"""

import asyncio
import copy
import dataclasses
import json
import math
import subprocess
import sys
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, TypeVar

import pytest

from evaldsl.backend import Backend, BackendError, Endpoint, Fault, Reply, Request
from evaldsl.core.errors import EvaldslError

T = TypeVar("T")

HEAVY_MODULES = ("aiohttp", "httpx", "litellm", "numpy", "openai", "torch", "transformers")


class BackendContract:
    """Subclass it under a name that starts with `Test`, set `backend`, and define the `endpoint` fixture."""

    backend: ClassVar[type[Backend]]
    # What the endpoint's model can do, of "chat", "likelihood" and "embedding". It must refuse the rest.
    kinds: ClassVar[tuple[str, ...]] = ("chat",)
    seconds: ClassVar[float] = 300  # for one test, the loading of a model included

    @pytest.fixture
    def endpoint(self) -> Endpoint:
        """A model that answers, and that gives equal requests equal replies."""
        raise NotImplementedError("define a fixture `endpoint` that returns an Endpoint")

    @pytest.fixture
    def failing_endpoint(self) -> Endpoint:
        """A model that cannot be used: a server that refuses the key and echoes it, or a name that is unknown."""
        pytest.skip("define a fixture `failing_endpoint` to test failures")

    def request(self, kind: Any = None, text: str = "Is Paris in France? Answer yes or no.") -> Request:
        """The request that the tests send. Override it if the model needs other settings."""
        kind = kind or self.kinds[0]
        if kind == "embedding":
            return Request(kind, text=text)
        choices = ("yes", "no") if kind == "likelihood" else ()
        return Request(kind, [{"role": "user", "content": text}], {"max_tokens": 8}, choices=choices)

    def use(self, endpoint: Endpoint, work: Callable[[Backend], Awaitable[T]]) -> T:
        """Take a backend through its whole life on a new event loop."""

        async def life() -> T:
            backend = self.backend(endpoint)
            backend.check()
            try:
                async with asyncio.timeout(self.seconds):
                    await backend.start()
                    return await work(backend)
            finally:
                await backend.close()

        return asyncio.run(life())

    def test_declares_its_defaults(self, endpoint: Endpoint) -> None:
        backend = self.backend(endpoint)
        assert backend.concurrency >= 1 and backend.timeout > 0, "`concurrency` and `timeout` must be positive"
        assert isinstance(backend.keeps_format, bool) and isinstance(backend.free, bool)

    def test_imports_nothing_heavy_before_it_starts(self, endpoint: Endpoint) -> None:
        script = (
            "import importlib, json, sys; from evaldsl.backend import Endpoint\n"
            "path, module, name, fields = json.load(sys.stdin); sys.path[:] = path\n"
            "getattr(importlib.import_module(module), name)(Endpoint(**fields)).check()\n"
            "print(*sys.modules)"
        )
        fields = {field.name: getattr(endpoint, field.name) for field in dataclasses.fields(endpoint)}
        given = json.dumps([sys.path, self.backend.__module__, self.backend.__name__, fields], default=dict)
        done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        heavy = sorted(set(HEAVY_MODULES) & set(done.stdout.split()))
        assert not heavy, f"import {heavy} in `start`, so that a cached run does not pay for it"

    def test_lists_its_key_as_a_secret_and_keeps_it_out_of_its_address(self, endpoint: Endpoint) -> None:
        backend = self.backend(endpoint)
        assert backend.address == self.backend(endpoint).address, (
            "the address is part of the cache key, so it must not change"
        )
        assert not endpoint.api_key or endpoint.api_key in backend.secrets, "`secrets` must contain the key"
        for secret in backend.secrets:
            assert secret and secret not in (backend.address or ""), (
                "the address is stored, so it must not contain a key"
            )

    @pytest.mark.parametrize("kind", ["chat", "likelihood", "embedding"])
    def test_answers_or_refuses_each_kind(self, endpoint: Endpoint, kind: str) -> None:
        request = self.request(kind)
        if kind not in self.kinds:
            with pytest.raises(BackendError) as refusal:
                self.use(endpoint, lambda backend: backend.send(request))
            assert refusal.value.fault is Fault.UNSUPPORTED, f"the fault is {refusal.value.fault}"
            return
        reply = self.use(endpoint, lambda backend: backend.send(request))
        assert isinstance(reply, Reply) and reply.finish in ("stop", "length")
        assert reply.input_tokens is None or reply.input_tokens > 0, "a count that is unknown must be None, not 0"
        json.dumps(dataclasses.asdict(reply), allow_nan=False)  # as the cache will
        if kind == "chat":
            assert isinstance(reply.text, str) and reply.text, "a reply to a chat request must have text"
        elif kind == "likelihood":
            assert len(reply.likelihoods) == len(request.choices), "each choice must have one likelihood"
            assert min(reply.likelihoods) >= 0 and 0 < sum(reply.likelihoods) < 1.001, (
                "likelihoods must be probabilities"
            )
        else:
            assert math.hypot(*reply.embedding) > 0, "an embedding must be a non-zero vector"

    def test_leaves_the_request_as_it_was_and_prints_nothing(
        self, endpoint: Endpoint, capfd: pytest.CaptureFixture[str]
    ) -> None:
        request = self.request()
        before = copy.deepcopy(request)
        self.use(endpoint, lambda backend: backend.send(request))
        assert request == before, "a request may be sent again, so it must not be changed"
        assert not capfd.readouterr().out, "a backend must not print to standard output, which is reserved for results"

    def test_calls_at_once_get_their_own_replies(self, endpoint: Endpoint) -> None:
        animals = ("cat", "big dog", "very old horse", "small, quick and clever fox")
        requests = [self.request(text=f"Repeat these words: {animal}") for animal in animals]

        async def alone_and_together(backend: Backend) -> tuple[list[Reply], list[Reply]]:
            alone = [await backend.send(request) for request in requests]
            return alone, await asyncio.gather(*map(backend.send, requests))

        for alone, together in zip(*self.use(endpoint, alone_and_together), strict=True):
            assert together.text == alone.text, "a reply must not depend on other calls made at the same time"
            numbers = [*alone.likelihoods, *alone.embedding]
            assert [*together.likelihoods, *together.embedding] == pytest.approx(numbers, abs=1e-4)

    def test_goes_on_after_a_call_is_cancelled(self, endpoint: Endpoint) -> None:
        async def cancel_then_call(backend: Backend) -> Reply:
            call = asyncio.ensure_future(backend.send(self.request()))
            await asyncio.sleep(0)
            unfinished = call.cancel()
            await asyncio.wait([call], timeout=2)
            assert call.cancelled() or not unfinished, "`send` must let a cancellation through at once"
            return await backend.send(self.request())

        assert isinstance(self.use(endpoint, cancel_then_call), Reply)

    def test_serves_two_runs_in_one_process(self, endpoint: Endpoint) -> None:
        first, second = (self.use(endpoint, lambda backend: backend.send(self.request())) for _ in range(2))
        assert first.text == second.text, "a second run, on another event loop, gets another reply"

    def test_closes_without_having_started(self, endpoint: Endpoint) -> None:
        assert asyncio.run(self.backend(endpoint).close()) is None

    def test_classifies_a_failure_and_hides_the_key(
        self, failing_endpoint: Endpoint, capfd: pytest.CaptureFixture[str]
    ) -> None:
        with pytest.raises((BackendError, EvaldslError)) as failure:
            self.use(failing_endpoint, lambda backend: backend.send(self.request()))
        printed = capfd.readouterr()
        assert str(failure.value), "an error must say what went wrong"
        assert not printed.out, "a backend must not print to standard output, which is reserved for results"
        for secret in self.backend(failing_endpoint).secrets:
            assert secret not in f"{failure.value}{printed.err}", "the key must not appear in the error"
