"""Specs that run code, and whether this machine can run them."""

import json
import shutil
import subprocess
from functools import cache


@cache
def why_no_bubblewrap():
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    trial = subprocess.run(
        ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"], capture_output=True
    )
    return f"bubblewrap is not permitted here: {trial.stderr.decode()}" if trial.returncode else None


def write_rows(project, rows, name="data.jsonl"):
    project.write(name, "".join(json.dumps(row) + "\n" for row in rows).encode())


def scored(project, score, cases, declarations="", fields=""):
    """Score the recorded column `answer` of each case, and give the score's records by the cases' names."""
    write_rows(project, [{"id": name, **row} for name, row in cases.items()])
    ran = project.run(f"""
        dataset d {{ from: "data.jsonl", key: id }}
        target t {{ output: answer }}
        {declarations}
        eval e {{
          dataset: d, targets: [t], {fields}
          score s = {score}
        }}
    """)
    assert ran.code in (0, 3), ran.err
    return {row["key"]: row["scores"]["s"] for row in project.rows()}


def outcomes(scores):
    return {name: score["value"] if score["status"] == "ok" else score["status"] for name, score in scores.items()}
