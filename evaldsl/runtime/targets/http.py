"""An HTTP service as a target."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from evaldsl.backend import BackendError, Fault, retry_after_in
from evaldsl.compiler.declarations.targets import Service
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Target
from evaldsl.core.values import Unscored, Value, to_json, to_text
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.callees.applications import Application, Inputs, read_reply
from evaldsl.runtime.callees.models import check_secrets
from evaldsl.runtime.calls.call import TOO_LARGE, Callee
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import TargetRunner
from evaldsl.runtime.targets.http_bodies import on_one_line, read_body

if TYPE_CHECKING:
    import aiohttp


class ServiceRunner(TargetRunner[Service]):
    @cached_property
    def callees(self) -> Sequence[Callee]:
        return [ServiceClient(self.target, self.kind)]

    def check(self) -> None:
        if not self.caller.context.options.offline:
            check_secrets(self.kind.secrets, f"the target `{self.target.name}`")

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        return await self.call_once(self.callees[0], inputs, calls)


class ServiceClient(Application):
    works_offline = False
    _session: "aiohttp.ClientSession | None" = None

    def __init__(self, target: Target, service: Service) -> None:
        super().__init__(target.name, target.summary, target)
        self._service = service
        self.limits = replace(self.limits, retries=service.retries)

    @property
    def may_change(self) -> bool:
        return True

    def identity(self, inputs: Inputs) -> list[Value]:
        given = inputs.get("headers") or {}
        headers = {name: value for name, value in given.items() if name not in self._service.secrets.names}
        return [self._service.method, to_json(inputs | {"headers": headers})]

    def arguments(self, inputs: Inputs) -> Value:
        return {name: value for name, value in inputs.items() if name != "headers"}

    async def start(self) -> None:
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),  # one row must not sway the next
            trust_env=True,
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def send(self, request: Inputs) -> Value:
        import aiohttp
        from yarl import URL

        assert self._session, "start() comes first"
        headers = {name: to_text(value) for name, value in (request.get("headers") or {}).items()}
        for name, header in headers.items():
            if not header.isprintable():
                return Unscored(f"the header `{name}` would contain a line break or a control character", "bad value")
        body = None
        if "body" in request:
            body = to_json(request["body"]).encode(errors="replace")
            if "content-type" not in map(str.lower, headers):
                headers["Content-Type"] = "application/json"
        try:
            # As it stands, so that a row's `..` or `%2F` is not resolved. A redirect could take the headers elsewhere.
            url = URL(request["url"].replace(" ", "%20"), encoded=request["url"].isascii())
            async with self._session.request(
                self._service.method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                data = await read_reply(response.content)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            reason = f"the service could not be reached: {error or type(error).__name__}"
            if self.limits.retries and not isinstance(error, ValueError):
                is_down = isinstance(error, aiohttp.ClientConnectorError)
                raise BackendError(Fault.UNREACHABLE if is_down else Fault.SERVER, reason) from None
            return Unscored(reason, "unreachable")
        if data is None:
            return TOO_LARGE
        value = _value_of(data, response.status, response.charset or "UTF-8", response.content_type)
        if self.limits.retries and (response.status in (408, 429) or response.status >= 500):
            fault = Fault.RATE_LIMITED if response.status == 429 else Fault.SERVER
            raise BackendError(fault, value.reason, retry_after_in(response.headers))
        return value

    def timed_out(self) -> Unscored:
        if self.limits.retries:
            raise BackendError(Fault.TIMEOUT, f"no reply in {self.limits.timeout:g} s: raise its `timeout`")
        return super().timed_out()


def _value_of(data: bytes, status: int, charset: str, media_type: str) -> Value:
    try:
        text = data.decode(charset, "strict" if status < 300 else "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        reason = f"the service answered {status} with a body that is not {charset}"
        return Unscored(f"{reason}: make the service name the right charset in its `Content-Type`", "bad encoding")
    if status >= 300:
        return Unscored(f"the service answered {status}: {on_one_line(text)}", "bad status")
    return read_body(text, media_type)
