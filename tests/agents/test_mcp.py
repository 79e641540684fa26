"""Tools of a real MCP server."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.agents import call, scripted, write_agent
from tests.support.calls import wait_until

pytest.importorskip("mcp")

SERVER = """
    import os, sys
    from mcp.server import MCPServer

    server = MCPServer("files")

    @server.tool()
    def add(a: int, b: int) -> int:
        "Add two numbers."
        if a == 13:
            print("out of luck", file=sys.stderr, flush=True)
            os._exit(1)
        return a + b

    @server.tool()
    def broken() -> str:
        raise ValueError("no such file")

    @server.tool()
    def find(n: int) -> list[dict]:
        return [{"id": it} for it in range(n)]

    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
COMMAND = json.dumps([sys.executable, "server.py"])


def write(project, provider, where=COMMAND):
    project.write("server.py", SERVER)
    target, scores = "model: bot, user: wish, tools: [files]", "score errors = sum([it.error for it in tool_calls])"
    write_agent(project, provider.url, target, scores, f"tool files {{ mcp: {where}, timeout: 60 }}")


def test_its_tools_are_offered_and_run_and_its_errors_go_back(project, provider):
    provider.answer = scripted([call("add", a=1, b=2), call("add", a="x"), call("broken"), "Three."])
    write(project, provider)
    assert project.run().metrics()["errors"]["value"] == 2
    assert project.rows()[0]["tool_calls"][0] == {
        "name": "add",
        "arguments": {"a": 1, "b": 2},
        "result": "3",
        "error": False,
    }
    add, broken, _ = (tool["function"] for tool in provider.requests[0].body["tools"])
    assert (add["description"], add["parameters"]["required"], broken["name"]) == (
        "Add two numbers.",
        ["a", "b"],
        "broken",
    )
    assert project.run().json["usage"]["calls"] == 0
    (project.folder / "server.py").unlink()
    assert project.cli("plan", "spec.eval", "--json").json["models"]["bot"]["cached"] == 1


def test_a_server_that_dies_leaves_its_row_unscored_and_is_started_again(project, provider):
    provider.answer = lambda seen: "Done." if len(seen.messages) > 1 else call("add", a=int(seen.prompt), b=1)
    write(project, provider)
    rows = "dataset many { rows: [{ wish: n } for n in [1, 13, 2]] }\n"
    spec = (project.folder / "spec.eval").read_text().replace("dataset: cases", "dataset: many")
    assert project.run(rows + spec, "--concurrency", 1).code == 3
    assert [row["scores"]["errors"]["status"] for row in project.rows()] == ["ok", "unscored", "ok"]
    assert "out of luck" in project.rows()[1]["failure"]["reason"]


@pytest.mark.parametrize("where", ['["no-such-program"]', json.dumps([sys.executable, "missing.py"])])
def test_a_server_that_does_not_start_is_found_before_any_call(project, provider, where):
    write(project, provider, where)
    ran = project.run()
    assert (ran.code, "the MCP server `files` cannot be used" in ran.err, provider.requests) == (2, True, [])


def test_a_server_at_a_url(project, provider):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    provider.answer = scripted([call("add", a=1, b=2), "Three."])
    write(project, provider, f'"http://127.0.0.1:{port}/mcp"')

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "server.py", str(port)]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens, server)
            assert project.run().code == 0
            assert project.rows()[0]["tool_calls"][0]["result"] == "3"
        finally:
            server.kill()


def test_a_list_is_a_list_however_many_items_it_has(project, provider):
    provider.answer = scripted([*(call("find", n=n) for n in range(3)), "Done."])
    write(project, provider)
    project.run()
    assert [it["result"] for it in project.rows()[0]["tool_calls"]] == [[], [{"id": 0}], [{"id": 0}, {"id": 1}]]


def test_called_cannot_name_a_tool_that_the_server_does_not_list(project, provider):
    provider.answer = scripted([call("add", a=1, b=2), "Three."])
    project.write("server.py", SERVER)
    target, more = "model: bot, user: wish, tools: [files, look_up], state: orders", f"tool files {{ mcp: {COMMAND} }}"
    write_agent(project, provider.url, target, 'score safe = not called(tool_calls, "ad")', more)
    assert project.cli("check", "spec.eval").code == 0
    ran = project.run()
    assert (ran.code, provider.requests) == (2, [])
    assert "no target of this eval offers a tool `ad`" in ran.err
    scores = 'score s = called(tool_calls, "add") and not called(tool_calls, "look_up")'
    write_agent(project, provider.url, target, scores, more)
    assert project.run().metrics()["s"]["value"] == 1
