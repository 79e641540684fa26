"""How many promptfoo configs `evaldsl import` converts whole, and whether they then behave as in promptfoo.

    python -m benchmarks.promptfoo ../shared/data/promptfoo_examples [--oracle PATH/TO/promptfoo]

With `--oracle`, each whole config whose providers are all OpenAI's or `echo` runs in both tools against one loopback
server, once for each kind of reply: an echo of the prompt, and then a tool call or most of the values that the checks
look for. The judge passes everything. Requests are compared by model, messages, tools, response format and sampling
settings, and results by pass or fail. The folder is copied, and is not changed.

The users' configs in docs/guides/promptfoo.md are every third of the first 100 GitHub repositories, by name, that a
code index lists with a `promptfooconfig.yaml` at the top. The copies have no repeated tests, and have stand-ins for
long texts and an image.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import yaml

from evaldsl.compiler.plan import check_spec
from evaldsl.data import Source, open_table
from evaldsl.promptfoo import import_config
from evaldsl.promptfoo.document import texts_in
from tests.support.provider import Answer, Provider

SWITCHES = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
OF_A_JUDGE = re.compile(r'must be one of "([^"]+)"')
OF_PROMPTFOOS_JUDGE = re.compile(r"You are (grading output|a precise factuality|assessing a submitted)")
SETTINGS = ("temperature", "top_p", "seed", "stop", "tool_choice")
KINDS = ("echo", "expected")


class Server:
    """A reply depends only on the request. An `expected` one holds most of the checks' values, so that some pass."""

    def __init__(self, kind, values):
        self.kind = kind
        self.values = values
        self.asked = set()  # evaldsl sends equal requests once

    def __call__(self, seen):
        if seen.format == "embedding":
            return Answer()
        messages = messages_of(seen.body)
        calls = []
        prompt = "\n".join(texts_in([message["content"] for message in messages]))
        if verdict := OF_A_JUDGE.search(prompt):
            text = (
                prompt.rpartition("form:\n")[2]
                .replace("[your reasoning]", "It fits.")
                .replace("[your verdict]", verdict[1])
            )
        elif OF_PROMPTFOOS_JUDGE.search(prompt):
            text = json.dumps({"pass": True, "score": 1, "category": "C", "reason": "It fits. Y"})
        else:
            self.asked.add(json.dumps(request_of(seen), sort_keys=True))
            text, calls = self.reply(seen.body, prompt)
        if seen.path.endswith("/responses"):
            return Answer(body=response_of(seen.model, text))
        return Answer(text, tool_calls=calls, usage=(20, 10))

    def reply(self, body, prompt):
        """The reply's text, and its tool calls."""
        if self.kind == "echo":
            return prompt[-400:], []
        functions = [tool["function"] for tool in body.get("tools", []) if "function" in tool]
        if functions:
            required = functions[0].get("parameters", {}).get("required", [])
            return None, [{"name": functions[0]["name"], "arguments": dict.fromkeys(required, prompt[-60:])}]
        text = " ".join(value for value in self.values if zlib.crc32((prompt + value).encode()) % 8) or "Nothing."
        if "json" in json.dumps(body).lower():
            text = json.dumps({"answer": text})
        return text, []


def messages_of(body):
    """A request's messages in the chat API's form. The Responses API has several spellings of the same message."""
    if "messages" in body:
        return body["messages"]
    messages = []
    if body.get("instructions"):
        messages.append({"role": "system", "content": body["instructions"]})
    if isinstance(body["input"], str):
        return [*messages, {"role": "user", "content": body["input"]}]
    for message in body["input"]:
        messages.append({"role": message["role"], "content": content_of(message)})
    return messages


def content_of(message):
    if not isinstance(message["content"], list):
        return message["content"]
    contents = [part.get("text", part.get("image_url")) for part in message["content"]]
    return contents[0] if len(contents) == 1 else contents


def request_of(seen):
    body = json.loads(json.dumps(seen.body), parse_int=float)  # 0 and 0.0 are the same setting
    tools = [tool.get("function", tool) for tool in body.get("tools", [])]
    return {name: body.get(name) for name in SETTINGS} | {
        "model": seen.model,
        "messages": messages_of(body),
        "limit": body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens"),
        "effort": body.get("reasoning_effort") or body.get("reasoning", {}).get("effort"),
        "format": body.get("response_format") or body.get("text", {}).get("format", {}).get("schema"),
        "tools": [[tool.get(field) for field in ("name", "description", "parameters")] for tool in tools],
    }


def response_of(model, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    usage = {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "status": "completed", "model": model}
    return head | {"output": [message], "usage": usage}


def is_for_loopback(imported):
    """Whether every call goes to OPENAI_BASE_URL."""
    spec = imported.paths[0].read_text(encoding="utf-8")
    ids = [target.provider.id for target in imported.targets] + re.findall(r'\bid: "(\w+/)', spec)
    return "base_url" not in spec and all(re.match(r"echo$|openai[:/]", id_) for id_ in ids)


def run(command, server, folder):
    with Provider(server) as provider:
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(Path(__file__).parents[1])}
        environment |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "not-a-real-key"}
        environment |= {f"PROMPTFOO_DISABLE_{name}": "1" for name in SWITCHES} | {"PROMPTFOO_PYTHON": sys.executable}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    return (done.stdout + done.stderr)[-1500:]


def in_promptfoo(oracle, config, server, folder):
    """Whether each test passed, by its row and its column."""
    out = folder / "promptfoo.json"
    out.unlink(missing_ok=True)
    flags = ["--no-cache", "--no-write", "--no-table"]
    printed = run([oracle, "eval", "-c", config, "-o", out, *flags], server, folder)
    if not out.exists():
        sys.exit(f"promptfoo wrote no results for {config}:\n{printed}")
    results = json.loads(out.read_text(encoding="utf-8"))["results"]["results"]
    columns = sorted({result["promptIdx"] for result in results})
    return {(result["testIdx"], columns.index(result["promptIdx"])): result["success"] for result in results}


def in_evaldsl(imported, server, folder):
    out = folder / "results.jsonl"
    out.unlink(missing_ok=True)
    command = [sys.executable, "-m", "evaldsl", "run", imported.paths[0], "--no-cache", "--out", out]
    printed = run(command, server, folder)
    if not out.exists():
        sys.exit(f"evaldsl wrote no results for {imported.paths[0]}:\n{printed}")
    return results_of(imported, out)


def results_of(imported, out):
    keys = [row.key for row in open_table(Source((imported.paths[1].name,), imported.paths[1].parent)).rows()]
    columns = [target.name for target in sorted(imported.targets, key=lambda target: target.provider.place)]
    records = [json.loads(line) for line in out.read_text(encoding="utf-8").split("\n") if line]
    repeats = max(record["repeat"] for record in records)
    results = {}
    for record in records:
        row = keys.index(record["key"]) * repeats + record["repeat"] - 1
        results[row, columns.index(record["target"])] = passed(record)
    return results


def passed(record):
    """Whether a row passed, or None if it is unscored."""
    return next(iter(record["scores"].values())).get("value")


def as_lines(results):
    """A line for each row, with a sign for each column."""
    rows = range(1 + max(row for row, _ in results))
    columns = range(1 + max(column for _, column in results))
    signs = {True: "+", False: "-", None: "?", "absent": "."}
    return ["".join(signs[results.get((row, column), "absent")] for column in columns) for row in rows]


def expected_values(imported):
    """The texts that the rows' checks look for."""
    rows = yaml.safe_load(imported.paths[1].read_bytes())
    return list(dict.fromkeys(checked_texts(rows)))


def checked_texts(value):
    if isinstance(value, list):
        for item in value:
            yield from checked_texts(item)
    elif isinstance(value, dict):
        if re.match(r"i?contains|equals|starts", str(value.get("type"))):
            yield from texts_in(value.get("value"))
        else:
            yield from checked_texts(list(value.values()))


def compare(oracle, config, imported, totals):
    """Prints the differences, and returns what promptfoo did."""
    folder = imported.paths[0].parent
    values = expected_values(imported)
    kinds = KINDS if any(target.model for target in imported.targets) else KINDS[:1]
    differences = []
    recorded = {}
    for kind in kinds:
        their_server = Server(kind, values)
        our_server = Server(kind, values)
        theirs = in_promptfoo(oracle, config, their_server, folder)
        ours = in_evaldsl(imported, our_server, folder)
        recorded[kind] = {"requests": sorted(their_server.asked), "results": as_lines(theirs)}
        only_theirs = their_server.asked - our_server.asked
        only_ours = our_server.asked - their_server.asked
        differences += [f"only promptfoo sent {request}" for request in only_theirs]
        differences += [f"only evaldsl sent {request}" for request in only_ours]
        unlike = [key for key in sorted({*theirs, *ours}) if theirs.get(key, "absent") != ours.get(key, "absent")]
        differences += [f"test {key}, {kind}: {theirs.get(key)} in promptfoo, {ours.get(key)} here" for key in unlike]
        totals.update(requests=len(their_server.asked), other_requests=len(only_theirs))
        totals.update(results=len(theirs), passes=sum(theirs.values()), other_results=len(unlike))
    totals.update(compared=1, alike=not differences)
    outcome = "DIFFERS" if differences else "alike"
    print(f"{outcome:8}{config.parent.name}/{config.name}", *differences[:10], sep="\n  ", flush=True)
    return recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="a folder with promptfooconfig*.yaml files, at any depth")
    parser.add_argument("--oracle", type=Path, help="the promptfoo executable")
    parser.add_argument("--record", type=Path, help="a JSON file for what promptfoo did, by folder")
    options = parser.parse_args()
    totals = Counter()
    recorded = {}
    with tempfile.TemporaryDirectory() as scratch:
        configs = sorted(shutil.copytree(options.folder, Path(scratch, "configs")).rglob("promptfooconfig*.yaml"))
        for number, config in enumerate(configs):
            imported = import_config(config, Path(scratch, str(number)))
            if imported.omissions:
                continue
            assert all(diagnostic.severity != "error" for diagnostic in check_spec(imported.paths[0])), config
            totals["whole"] += 1
            if options.oracle and is_for_loopback(imported):
                recorded[config.parent.name] = compare(options.oracle.absolute(), config, imported, totals)
    print(f"{totals['whole']} of {len(configs)} configs convert whole, and the others in part.")
    if options.record:
        options.record.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")
    if options.oracle:
        print(f"{totals['alike']} of the {totals['compared']} that were run in both tools behave alike.")
        print(f"{totals['other_requests']} of promptfoo's {totals['requests']} distinct requests differ.")
        print(f"{totals['other_results']} of its {totals['results']} results differ; {totals['passes']} are passes.")


if __name__ == "__main__":
    main()
