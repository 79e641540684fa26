"""What OpenAI's and Anthropic's batches share: litellm writes each request and reads each result.

It does so in the code that serves a live call, but with an HTTP client that reaches no network. To encode a request,
that client keeps what it is asked to send. To decode a result, it answers with that result.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from evaldsl.backend import BackendError, Fault, Reply, Request

from .failures import causes_of, failure, lost_reply, shown, unreachable
from .litellm_internals import goes_to_responses, http_handler
from .litellm_replies import CURRENT
from .litellm_requests import input_of
from .providers import Route

if TYPE_CHECKING:
    import httpx

# The backend's way from a request to a reply, given the function that hands its arguments to litellm.
Send: TypeAlias = Callable[[Request, Callable[[Request, dict[str, Any]], Awaitable[Any]]], Awaitable[Reply]]
# The status and the body that a live call would have got, or why the request was not run.
Result: TypeAlias = tuple[int, Any] | BackendError

CLOCK_SKEW = 3600  # seconds by which the provider's clock may be behind ours
_NO_KEY = "not-sent"  # if litellm ever ignored the client, the provider would refuse the call and bill nothing


class _Captured(BaseException):
    """It is no Exception, so that it passes litellm's handling of errors, which is slow."""

    def __init__(self, request: "httpx.Request") -> None:
        self.request = request


class LiteLLMBatches:
    def __init__(self, route: Route, key: str | None, send: Send) -> None:
        self._route = route
        self._key = key
        self._send = send
        self._response: tuple[int, Any] | None = None  # to the request that litellm is about to make

    async def decode(self, request: Request, result: Result) -> Reply:
        if isinstance(result, BackendError):
            raise result
        self._response = result
        return await self._send(request, self._call)

    async def _http_request(self, request: Request) -> "httpx.Request":
        self._response = None
        try:
            await self._send(request, self._call)
        except _Captured as captured:
            return captured.request
        raise BackendError(Fault.UNSUPPORTED, "litellm answered the request itself, so it cannot go in a batch")

    async def _call(self, request: Request, arguments: dict[str, Any]) -> Any:
        """Call litellm without waiting. Its async functions would drop the client on the way to the Responses API."""
        import litellm

        route = self._route
        is_chat = request.kind != "embedding"
        if route.prefix != "openai" or (is_chat and goes_to_responses(route.name, "openai", arguments)):
            client = self._handler
        else:
            client = self._sdk
        headers = {name: value for name, value in route.endpoint.headers.items() if name.lower() == "anthropic-beta"}
        arguments |= {"client": client, "api_key": _NO_KEY, "extra_headers": headers or None}
        if is_chat:
            return litellm.completion(**input_of(request), **arguments)
        return litellm.embedding(**input_of(request), **arguments)

    @cached_property
    def _sdk(self) -> Any:
        """The client of the routes that litellm calls through OpenAI's SDK."""
        import openai

        return openai.OpenAI(api_key=_NO_KEY, base_url=self._route.base, http_client=self._http, max_retries=0)

    @cached_property
    def _handler(self) -> Any:
        """The client of the other routes."""
        return http_handler(self._http)

    @cached_property
    def _http(self) -> "httpx.Client":
        import httpx

        return httpx.Client(transport=httpx.MockTransport(self._respond))

    def _respond(self, request: "httpx.Request") -> "httpx.Response":
        import httpx

        if self._response is None:
            raise _Captured(request)
        status, body = self._response
        content = json.dumps(body).encode()
        CURRENT.get().received = content
        return httpx.Response(status, content=content, headers={"content-type": "application/json"})

    @contextmanager
    def _classified(self) -> Iterator[None]:
        """Classify the errors of the batch API itself. Each SDK has its own classes, and its own copy of httpx."""
        try:
            yield
        except Exception as error:
            secrets = self._route.secrets
            for cause in reversed(list(causes_of(error))):
                if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
                    raise unreachable(cause, self._route.address or "the provider", secrets) from None
                response = getattr(cause, "response", None)
                if response is not None and response.status_code >= 300:
                    raise failure(response.status_code, response.text, response.headers, (), secrets) from None
            raise lost_reply(shown(f"{type(error).__name__}: {error}", secrets)) from None


def not_run(why: str) -> BackendError:
    """Return the error of an `expired` or `cancelled` request. Whoever cancels a batch does not want it sent again."""
    if why == "cancelled":
        return BackendError(Fault.REJECTED, "the batch was cancelled at the provider")
    error = BackendError(Fault.TIMEOUT, "the batch expired before the request was run")
    error.billable = False
    return error


async def results_in(chunks: AsyncIterator[bytes], read: Callable[[Any], Result]) -> AsyncIterator[tuple[str, Result]]:
    """The results in a stream of JSON Lines. A line that is no result is left out."""
    async for line in _lines_of(chunks):
        with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
            entry = json.loads(line)
            yield str(entry["custom_id"]), read(entry)


async def _lines_of(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Split at line feeds only. The SDKs' `iter_lines` also splits at what a JSON string may hold, such as U+2028."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
    yield rest
