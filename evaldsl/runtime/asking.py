"""One row's calls to models, each noted as it goes so that the run can show its exact prompts."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from evaldsl.backend import Request
from evaldsl.compiler.spec import Model
from evaldsl.results.rows import CallRecord
from evaldsl.runtime.pipeline import Answer, Pipeline
from evaldsl.runtime.progress import Purpose
from evaldsl.values import Unscored

T = TypeVar("T")


async def together(calls: Sequence[Awaitable[T]]) -> list[T]:
    """Await them side by side. One alone needs no task of its own."""
    return [await calls[0]] if len(calls) == 1 else list(await asyncio.gather(*calls))


@dataclass(slots=True)
class Asker:
    pipeline: Pipeline
    repeat: int
    calls: list[CallRecord] = field(default_factory=list)

    async def ask(
        self,
        model: Model,
        request: Request,
        role: Literal["target", "judge", "prompt"],
        name: str,
        step: str,
        sample: int = 1,
        reask: int = 0,
    ) -> tuple[Answer | Unscored, CallRecord]:
        request.settings, request.extra = model.settings, model.extra
        record = CallRecord(step=step, role=role, model=model.id, messages=list(request.messages), reply=None)
        self.calls.append(record)
        answer = await self.pipeline.ask(model, request, (self.repeat, sample, reask), Purpose(role, name))
        if isinstance(answer, Unscored):
            record["reason"] = answer.reason
            return answer, record
        record["reply"] = answer.reply.text
        if answer.reply.finish == "length":
            record["truncated"] = True
        if answer.reply.thinking:
            record["thinking"] = answer.reply.thinking
        if answer.reply.tool_calls:
            record["tool_calls"] = list(answer.reply.tool_calls)
        return answer, record
