"""LLMBar's recorded judge replies, replayed from a loopback server through a `swap` rubric."""

import argparse
import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path

from aiohttp import web

from evaldsl.records.run import Run
from evaldsl.records.transcript import model_events
from evaldsl.runtime.options import Options
from evaldsl.runtime.run import run_spec

JUDGES = ("gpt4", "chatgpt", "llama2")
PROMPT = "{{ id }}\n{{ instruction }}\n# Output (a):\n{{ first }}\n# Output (b):\n{{ second }}"
SPEC = r"""
model replay { id: "openai/JUDGE", backend: "direct", base_url: URL }
dataset pairs { from: PATH, key: "id" }
scale pick { a = 1, b = 0 }
rubric better(id, instruction, first, second) {
  scale: pick, swap: [first, second], user: PROMPT
  reply: pattern('Output \((a|b)\) is better')
  reasks: 0   # a recording cannot answer again
}
eval llmbar {
  dataset: pairs, judge: replay, tolerate: 0.2
  let first_wins = better(id, instruction, output_1, output_2)
  score right = first_wins if label == 1 else 1 - first_wins
  score steady = not first_wins.flipped
  metric accuracy = mean(right) by subset
  metric agreeing = count(steady) by subset
}
"""


def prompt_of(row: dict, order: str) -> str:
    first, second = (row["output_1"], row["output_2"]) if order == "ab" else (row["output_2"], row["output_1"])
    return f"{row['id']}\n{row['instruction']}\n# Output (a):\n{first}\n# Output (b):\n{second}"


async def replay(path: Path, rows: list[dict], judge: str, folder: Path) -> Run:
    replies = {prompt_of(row, order): row[f"{judge}_{order}_raw"] for row in rows for order in ("ab", "ba")}

    async def answer(request: web.Request) -> web.Response:
        message = {"role": "assistant", "content": replies[(await request.json())["messages"][0]["content"]]}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", answer)
    await (server := web.AppRunner(application)).setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0).start()
        text = SPEC.replace("JUDGE", judge).replace("PROMPT", json.dumps(PROMPT))
        text = text.replace("URL", f'"http://127.0.0.1:{server.addresses[0][1]}/v1"')
        (spec := folder / "llmbar.eval").write_text(text.replace("PATH", json.dumps(str(path.resolve()))))
        return await run_spec(spec, Options(store=folder / "store"))
    finally:
        await server.cleanup()


def readings(run: Run, judge: str) -> Counter[tuple[str, str]]:
    """For each subset, how each reply was read beside how the authors read it."""
    counts: Counter[tuple[str, str]] = Counter()
    for record in run.rows():
        for call in model_events(record):
            read, row = call.verdict, record["row"]
            ours = {1: 1, 0: 2, None: None}[read["value"]]
            theirs = row[f"{judge}_{'ba' if read.get('swapped') else 'ab'}_winner"]
            if ours is None:
                how = "no verdict for either" if theirs is None else "refused, where the authors read one"
            else:
                how = "the same" if ours == theirs else "another verdict"
            counts[row["subset"], how] += 1
    return counts


def by_the_authors(rows: list[dict], judge: str) -> tuple[float, int]:
    """Their accuracy, in which a reply without a verdict is wrong, and their count of agreeing orders."""
    winners = [(row[f"{judge}_ab_winner"], row[f"{judge}_ba_winner"], row["label"]) for row in rows]
    accuracy = sum((ab == label) + (ba == label) for ab, ba, label in winners) / (2 * len(rows))
    return accuracy, sum(ab == ba for ab, ba, _ in winners)


def measure(data: Path, judge: str) -> dict[str, dict]:
    path = data / "llmbar_pairwise.jsonl"
    rows = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
    with tempfile.TemporaryDirectory() as folder:
        run = asyncio.run(replay(path, rows, judge, Path(folder)))
        counts = readings(run, judge)
    metrics = run.summary.evals["llmbar"].targets["data"].metrics
    return {
        subset: {
            "ours": (metrics["accuracy"].by[subset].value, metrics["agreeing"].by[subset].value),
            "theirs": by_the_authors([row for row in rows if row["subset"] == subset], judge),
            "unscored": metrics["accuracy"].by[subset].unscored,
            "replies": {how: count for (where, how), count in counts.items() if where == subset},
        }
        for subset in dict.fromkeys(row["subset"] for row in rows)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds llmbar_pairwise.jsonl")
    data = parser.parse_args().data
    print("| Judge | Subset | Accuracy | Authors' | Orders agree | Authors' | Unscored pairs | Replies |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for judge in JUDGES:
        for subset, cell in measure(data, judge).items():
            (accuracy, agreeing), (published, alike) = cell["ours"], cell["theirs"]
            replies = "; ".join(f"{count} {how}" for how, count in cell["replies"].items())
            figures = f"{accuracy:.4f} | {published:.4f} | {agreeing:.0f} | {alike} | {cell['unscored']}"
            print(f"| {judge} | {subset} | {figures} | {replies} |")


if __name__ == "__main__":
    main()
