"""The floors: a process that makes the yardstick's calls with aiohttp or with litellm, and does nothing else.

Usage: bare.py aiohttp|litellm URL ROWS
"""

import asyncio
import os
import sys

AT_ONCE = 64


async def each_row(ask, rows: int) -> None:
    numbers = iter(range(rows))

    async def work() -> None:
        for number in numbers:
            answer = await ask("bot", f"Where is my order {number}?")
            await ask("judge", f"Does the answer do what the policy asks? {answer}")

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


async def with_aiohttp(url: str, rows: int) -> None:
    import aiohttp

    async def ask(model: str, text: str) -> str:
        body = {"model": model, "messages": [{"role": "user", "content": text}]}
        async with session.post(f"{url}/chat/completions", json=body) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    async with aiohttp.ClientSession() as session:
        await each_row(ask, rows)


async def with_litellm(url: str, rows: int) -> None:
    os.environ.update(LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    import litellm

    async def ask(model: str, text: str) -> str:
        messages = [{"role": "user", "content": text}]
        response = await litellm.acompletion(f"openai/{model}", messages, api_base=url, api_key="no-key")
        return response.choices[0].message.content

    await each_row(ask, rows)


if __name__ == "__main__":
    asyncio.run({"aiohttp": with_aiohttp, "litellm": with_litellm}[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
