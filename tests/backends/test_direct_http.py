"""The `direct` backend against a server that is scripted byte for byte."""

import asyncio
import gzip
import json
import re
from contextlib import asynccontextmanager, suppress

import pytest
from evaldsl_backends.direct import DirectBackend

from evaldsl.backend import BackendError, Endpoint, Fault
from evaldsl.core.errors import EvaldslError
from tests.support.backends import ask


def reply(text):
    return json.dumps({"choices": [{"message": {"content": text}}]}).encode()


HELLO = reply("hello")
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n%s\r\n" % HELLO[:2]


def ok(body=HELLO, more=b""):
    return b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (more, len(body), body)


@asynccontextmanager
async def serving(answer, reads_body=True):
    """A started backend, and the requests on each connection. `answer` writes the response, and is true to hang up."""
    connections = []

    async def serve(reader, writer):
        connections.append(requests := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                requests.append((head, await reader.readexactly(length if reads_body else 0)))
                if await answer(requests[-1][1], writer):
                    break
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    backend = DirectBackend(Endpoint("openai/m", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"))
    await backend.start()
    async with asyncio.timeout(30):
        yield backend, connections
    await backend.close()
    server.close()


def writing(*pieces, hang_up=False):
    async def answer(_, writer):
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.01)
        return hang_up

    return answer


def send_each(answer, prompts, **options):
    """Each prompt's reply or BackendError, one after another, and the number of connections."""

    async def outcome(backend, prompt):
        try:
            return await backend.send(ask(prompt))
        except BackendError as error:
            return error

    async def main():
        async with serving(answer, **options) as (backend, connections):
            return [await outcome(backend, prompt) for prompt in prompts], len(connections)

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        (writing(ok()), 1),
        (writing(ok()[:20], ok()[20:-2], ok()[-2:]), 1),
        (writing(CHUNKED, b"%x\r\n%s\r\n0\r\n\r\n" % (len(HELLO) - 2, HELLO[2:])), 1),
        (writing(ok(gzip.compress(HELLO), b"Content-Encoding: gzip\r\n")), 1),
        (writing(b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", ok()), 1),
        (writing(b"HTTP/1.1 199 Unheard Of\r\n\r\n", ok()), 1),
        (writing(ok(more=b"Connection: close\r\n")), 2),
        (writing(b"HTTP/1.0 200 OK\r\n\r\n" + HELLO[:3], HELLO[3:], hang_up=True), 2),
        (writing(ok() + ok(reply("unasked"))), 2),
    ],
)
def test_a_reply_is_read_however_it_is_framed(answer, connections):
    replies, opened = send_each(answer, ["1", "2"])
    assert ([reply.text for reply in replies], opened) == (["hello"] * 2, connections)


def test_a_long_reply_is_read_whole():
    [long], _ = send_each(writing(ok(reply("x" * 5_000_000))), ["1"])
    assert long.text == "x" * 5_000_000


def test_headers_are_found_in_any_case():
    [error], _ = send_each(writing(b"HTTP/1.1 429 Slow\r\nRETRY-AFTER: 3\r\nContent-Length: 0\r\n\r\n"), ["1"])
    assert (error.fault, error.retry_after) == (Fault.RATE_LIMITED, 3)


@pytest.mark.parametrize(
    "written",
    [b"", b"SSH-2.0-OpenSSH\r\n\r\n", ok()[:25], ok()[:-2], ok(b"not zipped", b"Content-Encoding: gzip\r\n"), CHUNKED],
)
def test_a_broken_reply_is_a_failure(written):
    [error], _ = send_each(writing(written, hang_up=True), ["1"])
    assert (error.fault, error.billable) == (Fault.SERVER, True)
    assert error.message.startswith("the connection broke")


@pytest.mark.parametrize("in_time", [0, 42])
def test_the_reply_to_a_cancelled_call_reaches_no_other(in_time):
    begun, cancelled = asyncio.Event(), asyncio.Event()

    async def answer(body, writer):
        echo = ok(reply(json.loads(body)["messages"][0]["content"]))
        writer.write(echo[:in_time])
        begun.set()
        await cancelled.wait()
        writer.write(echo[in_time:])

    async def main():
        async with serving(answer) as (backend, connections):
            first = asyncio.create_task(backend.send(ask("the first")))
            await begun.wait()
            await asyncio.sleep(0.02)
            first.cancel()
            await asyncio.wait([first])
            cancelled.set()
            return (await backend.send(ask("the second"))).text, len(connections)

    assert asyncio.run(main()) == ("the second", 2)


def test_a_connection_that_the_server_closed_while_idle_is_not_used_again():
    async def main():
        async with serving(writing(ok(), hang_up=True)) as (backend, connections):
            await backend.send(ask())
            await asyncio.sleep(0.2)
            return (await backend.send(ask())).text, len(connections)

    assert asyncio.run(main()) == ("hello", 2)


def test_a_refusal_is_heard_from_a_server_that_reads_no_further():
    async def answer(_, writer):
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        await asyncio.sleep(1)
        return True

    errors, connections = send_each(answer, ["x" * 30_000_000, "1"], reads_body=False)
    assert ([error.fault for error in errors], connections) == ([Fault.TOO_LONG] * 2, 2)


def test_a_header_cannot_begin_another():
    backend = DirectBackend(Endpoint("openai/m", api_key="key", headers={"x-team": "a\r\nx-role: admin"}))
    with pytest.raises(EvaldslError, match="header"):
        backend.check()
