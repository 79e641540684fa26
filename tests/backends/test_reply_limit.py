"""A reply past the size limit, on both network backends."""

import asyncio
import json
import tracemalloc
import zlib
from functools import cache

import pytest
from evaldsl_backends.direct import DirectBackend
from evaldsl_backends.litellm import LiteLLMBackend

from evaldsl.backend import MAX_REPLY, BackendError, Endpoint, Fault, Request
from tests.support.backends import ask, send
from tests.support.calls import network_backends, write_spec
from tests.support.provider import Answer

REASON = "the reply is larger than the limit of 32 MB"
REPLY = json.dumps({"choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}}]}).encode()
ENCODINGS = [("gzip", 31), ("deflate", 15), ("deflate", -15)]  # with zlib's `wbits`


@pytest.fixture(params=["direct", "openai", "hosted_vllm"])
def limited(request, provider):
    """`direct`, and each of litellm's two clients: OpenAI's SDK and its own."""
    if request.param == "direct":
        return DirectBackend(Endpoint("openai/m", provider.url))
    return LiteLLMBackend(Endpoint(f"{request.param}/m", provider.url))


@cache
def padded(size, wbits):
    """A reply of so many bytes, compressed."""
    compressor = zlib.compressobj(1, wbits=wbits)
    millions, rest = divmod(size - len(REPLY), 10**6)
    pieces = [REPLY, b" " * rest, *[b" " * 10**6] * millions]
    return b"".join(map(compressor.compress, pieces)) + compressor.flush()


def assert_refused(error):
    assert (error.fault, error.message, error.billable) == (Fault.REJECTED, REASON, True)


@pytest.mark.parametrize("status", [200, 500])
def test_an_endless_body_is_refused(limited, provider, status):
    provider.answer = Answer("ok", status=status, endless=True)
    assert_refused(send(limited))
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "prefix", ["ollama_chat", "ollama", "lm_studio", "litellm_proxy", "cerebras", "deepseek", "groq", "mistral"]
)
def test_other_routes_of_litellm_refuse_it_too(provider, prefix):
    provider.answer = Answer("ok", endless=True)
    assert_refused(send(LiteLLMBackend(Endpoint(f"{prefix}/m", provider.url))))


@pytest.mark.parametrize("kind", [DirectBackend, LiteLLMBackend])
def test_an_endless_embedding_is_refused(provider, kind):
    provider.answer = Answer(endless=True)
    assert_refused(send(kind(Endpoint("openai/m", provider.url)), Request("embedding", text="a")))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("model", ["azure/m", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"])
def test_a_route_that_reads_the_whole_reply_still_refuses_it(provider, model):
    provider.answer = Answer("x" * (MAX_REPLY + 1), usage=(1, 1))
    assert_refused(send(LiteLLMBackend(Endpoint(model, provider.root))))


@pytest.mark.parametrize(("encoding", "wbits"), ENCODINGS)
def test_the_limit_is_on_the_decompressed_size(limited, provider, encoding, wbits):
    provider.answer = Answer(body=padded(MAX_REPLY, wbits), headers={"content-encoding": encoding})
    assert send(limited).text == "ok"
    provider.answer.body = padded(MAX_REPLY + 1, wbits)
    assert_refused(send(limited))


def test_memory_stays_bounded_over_many_refusals(limited, provider):
    async def main():
        await limited.start()
        await limited.send(ask())
        provider.answer = Answer(body=padded(10 * MAX_REPLY, 31), headers={"content-encoding": "gzip"})
        errors = []
        tracemalloc.start()
        try:
            for _ in range(6):
                with pytest.raises(BackendError, match=REASON) as raised:
                    await limited.send(ask())
                errors.append(raised.value)  # a traceback must not keep the body
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            await limited.close()

    assert asyncio.run(main()) < 3 * MAX_REPLY


def test_litellm_reads_no_reply_that_is_compressed_twice(provider):
    twice = zlib.compress(zlib.compress(REPLY))
    provider.answer = Answer(body=twice, headers={"content-encoding": "deflate, deflate"})
    error = send(LiteLLMBackend(Endpoint("openai/m", provider.url)))
    assert (error.fault, "`deflate, deflate`" in error.message) == (Fault.SERVER, True)


@network_backends
def test_the_row_is_unscored_after_one_attempt_and_the_run_goes_on(project, provider, backend):
    provider.answer = lambda seen: Answer(seen.prompt, endless=seen is provider.requests[0])
    write_spec(project, provider.url, backend, 3, "retries: 2")
    ran = project.run()
    assert (len(provider.requests), ran.metrics()["good"]["n"]) == (3, 2)
    assert sum(REASON in json.dumps(row.get("failure")) for row in project.rows()) == 1
