"""OpenAI's Batch API, through litellm's functions for files and batches."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from evaldsl.backend import BatchStatus, Request

from .failures import failure
from .litellm_batches import CLOCK_SKEW, LiteLLMBatches, Result, not_run, results_in

T = TypeVar("T")

# Why a whole batch fails, as the status of a live call. For any other reason, its file did not pass validation.
_STATUSES = {"token_limit_exceeded": 429, "server_error": 500}
_NOT_RUN = {"batch_expired": "expired", "batch_cancelled": "cancelled"}


class OpenAIBatches(LiteLLMBatches):
    max_requests = 50_000
    max_bytes = 200_000_000

    async def encode(self, request: Request) -> tuple[str, bytes]:
        """Return the request's endpoint and its body. A batch has one endpoint."""
        sent = await self._http_request(request)
        name = sent.url.path.rpartition("/")[2]
        if name == "completions":
            name = "chat/completions"
        return f"/v1/{name}", sent.content

    async def create(self, label: str, group: str, bodies: Mapping[str, bytes]) -> str:
        import litellm

        line = b'{"custom_id":"%s","method":"POST","url":"%s","body":%s}\n'
        content = b"".join(line % (name.encode(), group.encode(), body) for name, body in bodies.items())
        with self._classified():
            file = await self._ask(litellm.create_file, file=(f"evaldsl-{label}.jsonl", content), purpose="batch")
            fields = {"input_file_id": file.id, "endpoint": group, "completion_window": "24h"}
            batch = await self._ask(litellm.create_batch, **fields, metadata={"evaldsl": label})
            return str(batch.id)

    async def find(self, label: str, size: int, created: float) -> list[str]:
        import litellm

        with self._classified():
            batches = iter(await self._ask(litellm.list_batches, limit=100))  # the latest first, page after page
            async for batch in _each_in_thread(batches):
                if (batch.metadata or {}).get("evaldsl") == label:
                    return [batch.id]
                if batch.created_at < created - CLOCK_SKEW:
                    break
        return []

    async def status(self, batch: str) -> BatchStatus:
        import litellm

        with self._classified():
            found = await self._ask(litellm.retrieve_batch, batch_id=batch)
            counts = found.request_counts
            done = counts.completed + counts.failed if counts else 0
            if found.status in _NOT_RUN.values():
                return BatchStatus(True, done, not_run(found.status))
            if found.status != "failed":
                return BatchStatus(found.status == "completed", done)
            code = "server_error"
            message = "no reason is given"
            if found.errors and found.errors.data:
                code = found.errors.data[0].code
                message = found.errors.data[0].message
            body = json.dumps({"error": {"code": code, "message": f"the batch failed: {message}"}})
            error = failure(_STATUSES.get(code, 400), body, {}, (), self._route.secrets)
            return BatchStatus(True, done, error, queue_full=code == "token_limit_exceeded")

    async def results(self, batch: str) -> AsyncIterator[tuple[str, Result]]:
        import litellm

        with self._classified():
            found = await self._ask(litellm.retrieve_batch, batch_id=batch)
            for file in filter(None, (found.output_file_id, found.error_file_id)):
                content = await self._ask(litellm.file_content, file_id=file, stream=True)
                async for result in results_in(_each_in_thread(content.stream_iterator), _result_of):
                    yield result

    async def close(self) -> None:
        """litellm makes a client for each call."""

    async def _ask(self, function: Callable[..., Any], **arguments: Any) -> Any:
        """Call litellm in a thread. Its async functions leave connections open, and download a batch to price it."""
        route = self._route
        access = {"custom_llm_provider": "openai", "api_base": route.base or route.provider.url, "api_key": self._key}
        headers = dict(route.endpoint.headers) or None
        return await _in_thread(partial(function, **arguments, **access, extra_headers=headers, max_retries=0))


async def _in_thread(work: Callable[[], T]) -> T:
    """Run in a daemon thread. After Ctrl-C, the process would wait for `asyncio.to_thread`, however long it takes."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def _each_in_thread(items: Iterator[T]) -> AsyncIterator[T]:
    while True:
        item = await _in_thread(lambda: next(items, None))
        if item is None:
            return
        yield item


def _result_of(entry: Mapping[str, Any]) -> Result:
    if response := entry.get("response"):
        return int(response["status_code"]), response["body"]
    error = entry["error"]
    if error.get("code") in _NOT_RUN:
        return not_run(_NOT_RUN[error["code"]])
    return 500, {"error": error}
