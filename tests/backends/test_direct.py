import shutil
import ssl
import subprocess

import pytest
from evaldsl_backends.direct import DirectBackend

from evaldsl.backend import Endpoint, Fault
from evaldsl.errors import EvaldslError
from tests.support.backends import ask, send
from tests.support.provider import Answer, Provider, closed_port_url


@pytest.mark.parametrize(
    ("model", "base", "sent", "path"),
    [
        ("openai/Qwen/Qwen3-8B", "/v1/", "Qwen/Qwen3-8B", "/v1/chat/completions"),
        ("hosted_vllm/qwen3", "/v1", "qwen3", "/v1/chat/completions"),
        ("ollama_chat/llama3.2:1b", "", "llama3.2:1b", "/v1/chat/completions"),
        ("ollama/llama3.2:1b", "/v1", "llama3.2:1b", "/v1/chat/completions"),
        ("qwen3", "/api?version=2", "qwen3", "/api/chat/completions?version=2"),
        ("anthropic/claude-haiku-4-5", "/v1", "anthropic/claude-haiku-4-5", "/v1/chat/completions"),
    ],
)
def test_names_and_paths(model, base, sent, path):
    with Provider() as provider:
        send(DirectBackend(Endpoint(model, provider.root + base)))
    [seen] = provider.requests
    assert (seen.model, seen.path, seen.headers.get("authorization")) == (sent, path, None)


@pytest.mark.parametrize("model", ["anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash", "qwen3"])
def test_another_format_is_refused_before_any_call(model):
    with pytest.raises(EvaldslError, match="only OpenAI's format"):
        DirectBackend(Endpoint(model, api_key="key")).check()


def test_a_redirect_is_not_followed():
    with Provider() as other, Provider(Answer(status=307, headers={"Location": other.url}, body="")) as provider:
        error = send(DirectBackend(Endpoint("openai/m", provider.url, "key-12345")))
    assert other.url in error.message
    assert other.requests == []


def test_half_a_surrogate_pair_is_still_sent():
    with Provider(lambda seen: seen.prompt) as provider:
        assert send(DirectBackend(Endpoint("openai/m", provider.url)), ask("a\ud83d")).text == "a\ud83d"


def test_the_environments_proxy_is_used_unless_exempt():
    with Provider("proxy") as proxy, Provider("server") as server:
        environment = {"HTTP_PROXY": proxy.root.replace("//", "//me:word@")}
        assert send(DirectBackend(Endpoint("openai/m", server.url, environment=environment))).text == "proxy"
        environment["no_proxy"] = "localhost, 127.0.0.1"
        assert send(DirectBackend(Endpoint("openai/m", server.url, environment=environment))).text == "server"
    assert proxy.requests[0].path == f"{server.url}/chat/completions"
    assert proxy.requests[0].headers["proxy-authorization"].startswith("Basic ")


def test_a_proxy_that_is_down_is_named():
    with closed_port_url() as down, Provider() as server:
        error = send(DirectBackend(Endpoint("openai/m", server.url, environment={"http_proxy": down})))
    assert (error.fault, "proxy" in error.message) == (Fault.UNREACHABLE, True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_certificates_are_verified_against_the_environments_authorities(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Provider(tls=tls) as provider:
        untrusted = send(DirectBackend(Endpoint("openai/m", provider.url)))
        trusted = send(
            DirectBackend(Endpoint("openai/m", provider.url, environment={"SSL_CERT_FILE": str(certificate)}))
        )
    assert (untrusted.fault, "`SSL_CERT_FILE`" in untrusted.message) == (Fault.UNREACHABLE, True)
    assert trusted.text == "ok"
