import asyncio
import os
import subprocess
import sys

import pytest
from evaldsl_backends.litellm import LiteLLMBackend

from evaldsl.backend import BackendError, Endpoint, Fault
from tests.support.backends import ask, send
from tests.support.provider import Provider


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


def test_a_whole_process_is_quiet_reads_no_dotenv_and_looks_up_no_host(tmp_path, pytestconfig):
    (tmp_path / ".env").write_text("FROM_DOTENV=loaded\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    environment["PYTHONPATH"] = str(pytestconfig.rootpath)
    with Provider() as provider:
        command = [sys.executable, "-W", "default::ResourceWarning", "-c", WHOLE_PROCESS, provider.url]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("ok\n" * 8 + "None\n", "", 0)
