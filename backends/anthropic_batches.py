"""Anthropic's Message Batches, through its SDK, since litellm cannot create them."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

from evaldsl.backend import BatchStatus, Request

from .litellm_batches import CLOCK_SKEW, LiteLLMBatches, Result, not_run, results_in

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from anthropic.resources.messages import AsyncBatches
    from anthropic.types.messages import MessageBatch

_ADDRESS = "https://api.anthropic.com"
# The status with which a live call gets each type of error.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_NOT_RUN = {"expired": "expired", "canceled": "cancelled"}


class AnthropicBatches(LiteLLMBatches):
    max_requests = 100_000
    max_bytes = 256_000_000
    _client: "AsyncAnthropic | None" = None

    async def encode(self, request: Request) -> tuple[str, bytes]:
        """Return the request's beta features and its body. A batch names those in one header, for all its requests."""
        sent = await self._http_request(request)
        return ",".join(sorted(sent.headers.get("anthropic-beta", "").split(","))), sent.content

    async def create(self, label: str, group: str, bodies: Mapping[str, bytes]) -> str:
        requests: Any = [{"custom_id": name, "params": json.loads(body)} for name, body in bodies.items()]
        headers = {"anthropic-beta": group} if group else {}
        with self._classified():
            batch = await self._batches.create(requests=requests, extra_headers=headers)
            return batch.id

    async def find(self, label: str, size: int, created: float) -> list[str]:
        """Return every batch of the same size, since a batch carries no label. Their results will tell."""
        found = []
        with self._classified():
            async for batch in self._batches.list(limit=100):  # the latest first
                if batch.created_at.timestamp() < created - CLOCK_SKEW:
                    break
                if batch.request_counts.processing + _done(batch) == size:
                    found.append((abs(batch.created_at.timestamp() - created), batch.id))
        return [batch for _, batch in sorted(found)]

    async def status(self, batch: str) -> BatchStatus:
        with self._classified():
            found = await self._batches.retrieve(batch)
            return BatchStatus(found.processing_status == "ended", _done(found))

    async def results(self, batch: str) -> AsyncIterator[tuple[str, Result]]:
        """Read the results line by line. The SDK's own reader would give up at a malformed one."""
        with self._classified():
            async with self._batches.with_streaming_response.results(batch) as response:
                async for result in results_in(response.iter_bytes(), _result_of):
                    yield result

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    @property
    def _batches(self) -> "AsyncBatches":
        from anthropic import AsyncAnthropic

        route = self._route
        if self._client is None:
            self._client = AsyncAnthropic(
                api_key=self._key,
                auth_token=None if self._key else route.lookup(["ANTHROPIC_AUTH_TOKEN"]),
                base_url=(route.base or _ADDRESS).removesuffix("/v1/messages").removesuffix("/v1"),
                default_headers=dict(route.endpoint.headers),
                max_retries=0,
            )
        return self._client.messages.batches


def _done(batch: "MessageBatch") -> int:
    counts = batch.request_counts
    return counts.succeeded + counts.errored + counts.canceled + counts.expired


def _result_of(entry: Mapping[str, Any]) -> Result:
    result = entry["result"]
    if result["type"] == "succeeded":
        return 200, result["message"]
    if result["type"] == "errored":
        error = result["error"].get("error", result["error"])
        return _STATUSES.get(error["type"], 500), {"type": "error", "error": error}
    return not_run(_NOT_RUN[result["type"]])
