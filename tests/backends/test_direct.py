import os
import shutil
import ssl
import subprocess

import pytest
from evaldsl_backends.direct import DirectBackend

from evaldsl.backend import Endpoint, Fault
from evaldsl.core.errors import EvaldslError
from tests.support.backends import ask, send
from tests.support.calls import write_spec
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
    with pytest.raises(EvaldslError, match="only OpenAI's API format"):
        DirectBackend(Endpoint(model, api_key="key")).check()


def test_a_redirect_is_not_followed():
    with Provider() as other, Provider(Answer(status=307, headers={"Location": other.url}, body="")) as provider:
        error = send(DirectBackend(Endpoint("openai/m", provider.url, "key-12345")))
    assert other.url in error.message
    assert other.requests == []


def test_half_a_surrogate_pair_is_still_sent():
    with Provider(lambda seen: seen.prompt) as provider:
        assert send(DirectBackend(Endpoint("openai/m", provider.url)), ask("a\ud83d")).text == "a\ud83d"


@pytest.fixture
def setenv(monkeypatch):
    """Sets a variable in an environment that names no proxy."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http://"), ("all_proxy", "")])
def test_the_environments_proxy_is_used_unless_exempt(setenv, variable, scheme):
    with Provider("proxy") as proxy, Provider("server") as server:
        setenv(variable, proxy.root.replace("http://", f"{scheme}me:word@"))
        assert send(DirectBackend(Endpoint("openai/m", server.url))).text == "proxy"
        setenv("no_proxy", "localhost, 127.0.0.1")
        assert send(DirectBackend(Endpoint("openai/m", server.url))).text == "server"
    assert proxy.requests[0].path == f"{server.url}/chat/completions"
    assert proxy.requests[0].headers["proxy-authorization"].startswith("Basic ")


def test_a_run_uses_the_proxy_in_dotenv(setenv, project):
    with Provider("proxy") as proxy, Provider("server") as server:
        project.write(".env", f"HTTP_PROXY={proxy.root}\n")
        write_spec(project, server.url, "direct", 1)
        project.run()
    assert (len(proxy.requests), server.requests) == (1, [])


def test_a_proxy_that_is_down_is_named(setenv):
    with closed_port_url() as down, Provider() as server:
        setenv("http_proxy", down)
        error = send(DirectBackend(Endpoint("openai/m", server.url)))
    assert (error.fault, "proxy" in error.message) == (Fault.UNREACHABLE, True)


def test_a_proxy_that_refuses_a_tunnel_shows_no_password(setenv):
    with Provider() as proxy, Provider() as server:
        setenv("https_proxy", proxy.root.replace("//", "//me:pass%21word@"))
        error = send(DirectBackend(Endpoint("openai/m", server.url.replace("http:", "https:"))))
    assert (error.fault, "proxy" in error.message, "word" in error.message) == (Fault.UNREACHABLE, True, False)


@pytest.mark.parametrize(("key", "sent"), [("key-12345", "Bearer key-12345"), (None, None)])
def test_netrc_is_not_read(setenv, tmp_path, key, sent):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password word\n")
    setenv("NETRC", str(tmp_path / "netrc"))
    with Provider() as provider:
        send(DirectBackend(Endpoint("openai/m", provider.url, key)))
    assert provider.requests[0].headers.get("authorization") == sent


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
