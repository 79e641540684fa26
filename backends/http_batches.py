"""The HTTP client of a provider's batch API. Its requests go where a live call goes, with the same headers.

The providers' SDKs are not used, because they choose their own API version and follow redirects with the key.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from evaldsl.backend import MAX_REPLY

from .failures import failure, lost_reply, shown, unreachable

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

_CONNECT_SECONDS = 15
_SILENT_SECONDS = 600  # a large batch takes minutes to create
_LONGEST_LINE = 2 * MAX_REPLY  # bytes; it is higher so that a reply which is too large fails only its own row


class Access(NamedTuple):
    url: str  # the batch API's paths are added to it
    headers: Mapping[str, str]


class BatchClient:
    def __init__(self, access: Callable[[], Awaitable[Access]], secrets: Sequence[str]) -> None:
        """`access` is called for each request, since a token may expire while a batch runs."""
        self._access = access
        self._secrets = secrets
        self._opened: httpx.AsyncClient | None = None

    async def ask(self, method: str, path: str, shape: type[T], **arguments: Any) -> T:
        """Make one request, and read its JSON as the dataclass `shape`. The arguments are those of httpx."""
        from pydantic import TypeAdapter, ValidationError

        async with self._response(method, path, **arguments) as response:
            body = await _body_of(response)
        try:
            return TypeAdapter(shape).validate_json(body)
        except ValidationError:
            text = shown(body.decode(errors="replace"), self._secrets)
            raise lost_reply(f"the server's answer is not that of a batch API: {text}") from None

    async def lines(self, path: str) -> AsyncIterator[bytes]:
        """Download a file, split at line feeds. httpx would also split at what a JSON string may hold, like U+2028."""
        async with self._response("GET", path, headers={"accept": "*/*"}) as response:
            line = bytearray()
            async for chunk in response.aiter_bytes():
                *endings, rest = chunk.split(b"\n")
                for ending in endings:
                    yield bytes(line + ending)
                    line.clear()
                line += rest
                if len(line) > _LONGEST_LINE:
                    raise lost_reply(f"a line of the results is longer than {_LONGEST_LINE // 10**6} MB")
            yield bytes(line)

    async def close(self) -> None:
        if self._opened:
            await self._opened.aclose()

    @property
    def _client(self) -> "httpx.AsyncClient":
        import httpx

        if self._opened is None:
            self._opened = httpx.AsyncClient(timeout=httpx.Timeout(_SILENT_SECONDS, connect=_CONNECT_SECONDS))
        return self._opened

    @asynccontextmanager
    async def _response(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **arguments: Any
    ) -> AsyncIterator["httpx.Response"]:
        """Open a successful response. Every failure is a BackendError, also one that comes while it is read."""
        import httpx

        access = await self._access()
        all_headers = {**access.headers, **(headers or {})}
        request = self._client.build_request(method, access.url + path, headers=all_headers, **arguments)
        try:
            response = await self._followed(request)
            try:
                if not response.is_success:
                    text = (await _body_of(response)).decode(errors="replace")
                    raise failure(response.status_code, text, response.headers, (), self._secrets)
                yield response
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise unreachable(error, access.url, self._secrets) from None
        except httpx.HTTPError as error:
            reason = shown(str(error) or type(error).__name__, self._secrets)
            raise lost_reply(f"the connection broke: {reason}") from None

    async def _followed(self, request: "httpx.Request") -> "httpx.Response":
        """Send a request, and follow its redirects. Only a GET goes to another server, and without our headers."""
        import httpx

        response = await self._client.send(request, stream=True)
        for _ in range(self._client.max_redirects):
            following = response.next_request
            if following is None or following.method != request.method:
                break
            if not is_same_server(request.url, following.url):
                if request.method != "GET":
                    break
                following = httpx.Request("GET", following.url, extensions=request.extensions)
            await response.aclose()
            response = await self._client.send(following, stream=True)
        return response


def is_same_server(first: "httpx.URL", second: "httpx.URL") -> bool:
    """Whether a redirect stays at its server. It may go from http to https there."""
    is_upgrade = (first.scheme, second.scheme, first.port) == ("http", "https", None)
    return (first.host, first.port) == (second.host, second.port) and (first.scheme == second.scheme or is_upgrade)


async def _body_of(response: "httpx.Response") -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY:
            raise lost_reply(f"the server's answer is longer than {MAX_REPLY // 10**6} MB")
    return bytes(body)
