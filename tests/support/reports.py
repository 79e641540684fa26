"""Specs whose right reports are known, for the tests of each format."""

import json

from evaldsl.store import Database, History

# Each must stay text wherever it goes: as an output, a reasoning, a slice, a key, a column and a tag.
HOSTILE = [
    "<script>document.title = 'run'</script>",
    "</script><img src=x onerror=\"document.title = 'run'\">",
    "<!--<script>",
    "=2+3",
    "@SUM(1)",
    "-2+3",
    "a|b \\| c",
    "[red]x[/red] [link](http://127.0.0.1/) ![image](x.png)",
    "@someone #1 GH-1 :smile: $x$ www.example.invalid",
    "`tick` ``` </details> **bold**",
    "]]> &amp; \"quoted\", 'too'",
    "\x1b[31mred\x1b[0m \x00\x07 \u202eback \uffff",
    "two\n\n# lines",
    "__proto__",
    "$script ${data} {{ name }} 你好 🙂",
]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_hostile(project, provider):
    """Every text is echoed by the target and in the judge's reasoning, and leaves one score unscored."""

    def answer(seen):
        text = HOSTILE[int(seen.prompt.split()[-1])]
        return json.dumps({"reasoning": text, "verdict": "no"}) if "judge" in seen.prompt else text

    provider.answer = answer
    rows = ({"text": text, "place": place, "<b>column</b>": "cell"} for place, text in enumerate(HOSTILE))
    project.write("hostile.jsonl", jsonl(rows))
    project.write(
        "spec.eval",
        f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ from: "hostile.jsonl", key: "text" }}
        target echo {{ model: m, user: "say {{{{ place }}}}" }}
        rubric fine(place) {{ scale: yes_no, user: "judge {{{{ place }}}}", reply: structured() }}
        eval e {{
          dataset: d, targets: [echo], judge: m
          score good = fine(place, samples: 2)
          score size = row.text > 0
          metric sliced = mean(good) by row.text
          require sliced["@nobody <i>|"] > 0
        }}
        """,
    )


def write_pair(project, rows=40, require="require right.change.high >= 0", extra=""):
    """`new` gets rows 0 to 11 wrong, and `old` rows 10 to 12: ten fall and one rises. Row 20 of `new` is unscored."""

    def row(number):
        marks = {"a": int(number not in (10, 11, 12)), "b": "oops" if number == 20 else int(number > 11)}
        texts = {
            name: f"The parcel {number} is {'here' if mark == 1 else 'lost'} today:{mark}"
            for name, mark in marks.items()
        }
        return {
            "id": f"r{number}",
            "topic": ("even", "odd")[number % 2],
            "question": f"Where is parcel {number}?",
            **texts,
        }

    project.write("data.jsonl", jsonl(map(row, range(rows))))
    project.write(
        "spec.eval",
        f"""
        let second = "b"
        dataset d {{ from: "data.jsonl", key: "id" }}
        target old {{ output: a }}
        target new {{ output: b if second == "b" else a }}
        eval parcels {{
          dataset: d, targets: [old, new], tolerate: 0.1
          score right = number(split(output, ":")[-1])
          metric share = mean(right) by topic
          {require}
          {extra}
        }}
        """,
    )


def interrupt(project):
    """Leave the store as a run leaves it when it is killed: rows, but no figures."""
    with Database(project.folder / ".evaldsl") as database:
        history = History(database)
        history.finish(
            history.summary("last").model_copy(update={"evals": {}, "seconds": None, "status": "incomplete"})
        )


VARIED = """
    let version = 1
    dataset d { from: "varied.jsonl", key: id }
    dataset grouped { from: "varied.jsonl", key: id, cluster: task }
    target old { python: "app.py:answer", args: { id: id, salt: 0 }, cache: false }
    target new { python: "app.py:answer", args: { id: id, salt: version }, cache: false }
    eval single {
      dataset: d, targets: [old, new], tolerate: 1
      score right = output.mark > 0 if id > 3 else none
      score ratio = 6 / output.size
      score found = number(output.text) == 2
      score fields = fields_match(output, { mark: 1, kind: "a" })
      metric some = mean(right) where id < 20 by topic
      metric kinds = mean(right) by output.kind
      metric errors = 100 * (1 - mean(right))
      metric total = sum(output.size) where output.kind == "a"
      metric agreement = kappa(output.kind, topic)
    }
    eval repeated {
      dataset: d, targets: [old, new], repeats: 3, tolerate: 1
      score right = output.mark > 0
      metric once = pass_any(right, 3) by topic
    }
    eval clustered {
      dataset: grouped, targets: [old, new], tolerate: 1
      score right = output.mark > 0
      metric always = pass_all(right, 2)
    }
"""


def write_varied(project):
    """Every kind of count: filters, slices by the output, fields, misses, repeats, clusters and failures."""
    project.write(
        "app.py",
        """
        import collections, random
        calls = collections.Counter()

        def answer(id, salt):
            calls[id, salt] += 1
            chance = random.Random(f"{id} {salt} {calls[id, salt]}")
            if chance.random() < 0.06:
                raise ValueError("no answer today")
            text, size = chance.choice(["2", "3", "none"]), chance.choice([0, 1, 1, 2, 2, 3, 3, 3])
            return {"mark": chance.randint(0, 1), "kind": chance.choice("ab"), "size": size, "text": text}
        """,
    )
    rows = ({"id": number, "topic": "ab"[number % 2], "task": number // 3} for number in range(36))
    project.write("varied.jsonl", jsonl(rows))
    project.write("spec.eval", VARIED)
