"""The tools of an MCP server, through the official SDK. One connection serves all the rows of a target."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from importlib.util import find_spec
from typing import Any

from evaldsl.compiler.spec import Tool
from evaldsl.core.errors import EvaldslError, MissingExtra
from evaldsl.core.values import Unscored, Value, to_json, to_plain
from evaldsl.data import structured
from evaldsl.runtime.agents.tool_calls import ToolResult, ToolSession, described
from evaldsl.runtime.callees.applications import Application, Inputs
from evaldsl.runtime.callees.models import check_secrets
from evaldsl.runtime.stack import Caller


class McpTools:
    def __init__(self, tool: Tool, caller: Caller) -> None:
        self._tool = tool
        self._caller = caller
        self.callee = McpClient(tool, dict(caller.context.environment))

    def check(self) -> None:
        if self._caller.reaches(self.callee):
            check_secrets(self._tool.secrets, f"the tool `{self._tool.name}`")
            if not find_spec("mcp"):
                raise MissingExtra(f"the tool `{self._tool.name}`", "mcp")

    async def describe(self, has_state: bool) -> list[dict[str, Value]]:
        """A plan and an offline run cannot ask the server, so they use what it listed last."""
        context = self._caller.context
        client = self.callee
        key = context.cache.key(["mcp tools", *client.identity({})])
        if not self._caller.reaches(client):
            return list(context.cache.get(key) or [])
        try:
            async with asyncio.timeout(self._tool.timeout):
                tools: list[dict[str, Value]] = context.redactor.value(await client.list_tools())
        except Exception as error:
            reason = context.redactor.message(client.failure(error))
            raise EvaldslError(f"the MCP server {client.name} cannot be used: {reason}", "check its `mcp`") from None
        if not tools:
            raise EvaldslError(f"the MCP server {client.name} has no tools")
        context.cache.put(key, context.redactor.text(client.label), tools)
        return tools

    async def run(self, name: str, arguments: dict[str, Value], session: ToolSession) -> ToolResult | Unscored:
        episode = to_json([*session.calls.row, session.calls.repeat])
        answer = await session.call(self.callee, name, {"name": name, "arguments": arguments, "episode": episode})
        if isinstance(answer, Unscored):
            return answer
        if answer.value["error"]:
            return ToolResult.failed(answer.value["text"])
        return ToolResult(answer.value["text"])


class McpClient(Application):
    """A server that ends is started again for the episodes that had not used it."""

    def __init__(self, tool: Tool, environment: dict[str, str]) -> None:
        label = tool.mcp.partition("?")[0] if isinstance(tool.mcp, str) else " ".join(tool.mcp or ())
        super().__init__(tool.name, label, tool)
        self._tool = tool
        self._environment = environment
        self.works_offline = not isinstance(tool.mcp, str)
        self._connection: _Connection | None = None
        self._connecting = asyncio.Lock()
        self._used: dict[str, _Connection] = {}  # by episode

    def identity(self, inputs: Inputs) -> list[Value]:
        return [str(self._tool.folder), self._tool.mcp, to_json(self.arguments(inputs))]

    def arguments(self, inputs: Inputs) -> Value:
        return {name: value for name, value in inputs.items() if name != "episode"}

    async def list_tools(self) -> list[dict[str, Value]]:
        connection = await self._connected()
        client = await connection.client()
        tools: list[dict[str, Value]] = []
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += [described(tool.name, tool.description, tool.input_schema) for tool in page.tools]
            cursor = page.next_cursor
            if not cursor:
                return tools

    async def send(self, request: Inputs) -> Value:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS

        connection = await self._connected()
        if self._used.setdefault(request["episode"], connection) is not connection:
            return Unscored(f"the MCP server {self.name} ended during this episode", "tool")
        try:
            client = await connection.client()
            result = await client.call_tool(request["name"], to_plain(request["arguments"]))
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return {"text": error.message, "error": True}
            connection.lost = connection.lost or not await connection.answers()
            return Unscored(f"the MCP server {self.name} failed: {self.failure(error)}", "tool")
        return {"text": _result_text(result), "error": bool(result.is_error)}

    def failure(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        reason = str(error) or type(error).__name__
        if isinstance(error, TimeoutError):
            reason = "it did not answer in time"
        if self._connection and (printed := self._connection.last_line()):
            reason += f"; it last printed: {printed}"
        return reason

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _connected(self) -> "_Connection":
        async with self._connecting:
            if self._connection is None or self._connection.lost:
                await self.close()
                self._connection = _Connection(self._tool, self._environment)
            return self._connection


class _Connection:
    """The SDK's client must be opened and closed in one task, so it has a task of its own."""

    def __init__(self, tool: Tool, environment: dict[str, str]) -> None:
        self.lost = False
        self._errors: Any = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._client: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold(tool, environment))

    async def client(self) -> Any:
        client = await asyncio.shield(self._client)
        if isinstance(client, Exception):
            raise client
        return client

    async def answers(self) -> bool:
        try:
            client = await self.client()
            await client.list_tools(cache_mode="bypass")
        except Exception:
            return False
        return True

    def last_line(self) -> str:
        self._errors.seek(0)
        last = ""
        for line in self._errors:
            last = line.strip() or last
        return last

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._errors.close()

    async def _hold(self, tool: Tool, environment: dict[str, str]) -> None:
        try:
            async with AsyncExitStack() as stack:
                from mcp import Client

                transport = await self._transport(tool, environment, stack)
                self._client.set_result(await stack.enter_async_context(Client(transport)))
                await self._closing.wait()
        except Exception as error:
            if not self._client.done():
                self._client.set_result(error)
        finally:
            self.lost = True

    async def _transport(self, tool: Tool, environment: dict[str, str], stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if isinstance(tool.mcp, str):
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=dict(tool.headers), timeout=None))
            return streamable_http_client(tool.mcp, http_client=http)
        program, *arguments = tool.mcp or ()
        server = StdioServerParameters(command=program, args=arguments, env=environment, cwd=tool.folder)
        return stdio_client(server, self._errors)


def _result_text(result: Any) -> str:
    """The SDK sends a list as a text for each item, so only its structured copy shows that it is a list."""
    text = "\n".join(map(_text_of, result.content))
    whole = result.structured_content
    is_wrapped = isinstance(whole, dict) and list(whole) == ["result"] and structured(text) != whole
    if is_wrapped and isinstance(whole["result"], list | None):
        return to_json(whole["result"])
    return text or to_json(whole)


def _text_of(part: Any) -> str:
    text = getattr(getattr(part, "resource", part), "text", None)
    return text if isinstance(text, str) else f"({part.type} not shown)"
