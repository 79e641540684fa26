import asyncio
import os
import signal
import subprocess
import sys

import pytest
from evaldsl_backends.litellm import LiteLLMBackend

from evaldsl.backend import BackendError, Endpoint, Fault
from tests.support.backends import ask, send
from tests.support.provider import Answer, Provider


@pytest.mark.parametrize(
    ("model", "request_", "field"),
    [
        ("openai/o3", ask(settings={"temperature": 0, "max_tokens": 9}), "temperature"),
        ("openai/gpt-5", ask(settings={"temperature": 0}), "temperature"),
        ("anthropic/claude-haiku-4-5", ask(settings={"seed": 1}), "seed"),
        ("anthropic/claude-haiku-4-5", ask(kind="likelihood", choices=["yes", "no"]), "logprobs"),
        ("ollama_chat/llama3.2", ask(kind="likelihood", choices=["yes", "no"]), "logprobs"),
        ("openai/gpt-4.1", ask(extra={"num_retries": 3}), "num_retries"),
    ],
)
def test_a_field_that_litellm_refuses_is_named_and_nothing_is_sent(model, request_, field):
    with Provider() as provider:
        error = send(LiteLLMBackend(Endpoint(model, provider.url)), request_)
    assert (error.fault, provider.requests) == (Fault.UNSUPPORTED, [])
    assert f"`{field}`" in error.message.partition(":")[0]
    assert "drop_params" not in error.message


@pytest.mark.parametrize(
    ("model", "fault", "said"),
    [("qwen3", Fault.UNKNOWN_MODEL, "`openai/qwen3`"), ("replicate/m", Fault.KEY_REFUSED, "`REPLICATE_API_KEY`")],
)
def test_start_asks_litellm_about_other_providers(model, fault, said, monkeypatch, capfd):
    monkeypatch.delenv("REPLICATE_API_KEY", raising=False)
    with pytest.raises(BackendError, match=said) as error:
        asyncio.run(LiteLLMBackend(Endpoint(model)).start())
    assert error.value.fault is fault
    assert capfd.readouterr().out == ""


def test_closing_one_model_leaves_anothers_calls_alone():
    async def main(url):
        first, second = (LiteLLMBackend(Endpoint("openai/gpt-4.1", url)) for _ in range(2))
        await asyncio.gather(first.start(), second.start())
        await second.send(ask())
        await first.close()
        reply = await second.send(ask())
        await second.close()
        await first.start()
        again = await first.send(ask())
        await first.close()
        return reply.text, again.text

    with Provider() as provider:
        assert asyncio.run(main(provider.url)) == ("ok", "ok")


@pytest.mark.parametrize("model", ["openai/m", "azure/m", "hosted_vllm/m", "anthropic/m", "gemini/gemini-9-pro"])
def test_the_request_is_that_of_a_plain_call_and_no_price_is_registered(model):
    settings = {"temperature": 1, "max_tokens": 9}

    async def main(url):
        backend = LiteLLMBackend(Endpoint(model, url, "key-12345"))
        await backend.start()
        import litellm

        await backend.send(ask(settings=settings))
        plain = {"api_base": url, "api_key": "key-12345", "timeout": 86_400}
        await litellm.acompletion(model, list(ask().messages), **plain, **settings)
        await backend.close()
        assert model not in litellm.model_cost

    with Provider() as provider:
        asyncio.run(main(provider.url))
    ours, plain = ((seen.path, seen.headers, seen.body) for seen in provider.requests)
    assert ours == plain


INTERRUPTED_IMPORT = """
import asyncio, sys
from evaldsl.backend import Endpoint
from evaldsl_backends.litellm import LiteLLMBackend

def watch(event, arguments):
    if event == "import" and arguments[0] == "openai":
        print("importing", flush=True)
sys.addaudithook(watch)

async def main():
    await LiteLLMBackend(Endpoint("openai/m", sys.argv[1])).start()
    await asyncio.Event().wait()

try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
def test_ctrl_c_during_the_import_ends_the_process_cleanly(provider):
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, provider.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"importing\n"
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=60)[1], child.returncode) == (b"", 130)
        finally:
            child.kill()


WHOLE_PROCESS = """
import os, sys
def watch(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0])
        raise OSError("not loopback")
sys.addaudithook(watch)

from evaldsl.backend import Endpoint
from evaldsl_backends.litellm import LiteLLMBackend
from tests.support.backends import send
for model in ["openai/gpt-4.1", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash", "ollama_chat/llama3.2"] * 2:
    print(send(LiteLLMBackend(Endpoint(model, sys.argv[1]))).text)
print(os.environ.get("FROM_DOTENV"))
"""


@pytest.mark.slow
def test_a_whole_process_is_quiet_reads_no_dotenv_and_looks_up_no_host(tmp_path, pytestconfig):
    (tmp_path / ".env").write_text("FROM_DOTENV=loaded\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    environment["PYTHONPATH"] = str(pytestconfig.rootpath)
    with Provider() as provider:
        command = [sys.executable, "-W", "default::ResourceWarning", "-c", WHOLE_PROCESS, provider.url]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("ok\n" * 8 + "None\n", "", 0)


@pytest.mark.parametrize(
    "model", ["openai/m", "openai/responses/m", "azure/m", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]
)
def test_a_redirect_is_followed_on_its_own_server_and_to_no_other(model):
    def redirecting(root):
        def answer(seen):
            if len(provider.requests) > 1:
                return "ok"
            return Answer(status=307, headers={"Location": root + seen.path}, body="")

        return answer

    with Provider() as other, Provider() as provider:
        base = provider.root if model.startswith(("anthropic", "azure")) else provider.url
        provider.answer = redirecting(other.root)
        error = send(LiteLLMBackend(Endpoint(model, base, "key-12345")))
        assert (error.fault, other.root in error.message, other.requests) == (Fault.UNREACHABLE, True, [])
        provider.requests.clear()
        provider.answer = redirecting(provider.root)
        send(LiteLLMBackend(Endpoint(model, base, "key-12345")))
        first, second = provider.requests
        assert (second.body, second.headers) == (first.body, first.headers)
