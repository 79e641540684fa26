"""How well `std/rag`'s groundedness, with a small local judge, separates what people found attributable from the rest.

    python benchmarks/std_groundedness.py PATH/TO/begin_dev_wow.tsv

The rows are from BEGIN: Dziri, Rashkin, Linzen and Reitter, "Evaluating Groundedness in Dialogue Systems".
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 0.88
SPEC = """
use "std/rag" as rag
model small { id: %s, backend: "local" }
dataset begin { from: %s }

eval begin_rows {
  dataset: begin
  judge: small
  let attributable = begin_label == "Fully attributable"
  score grounded = rag.groundedness(knowledge, response)
  metric separation = auc(grounded, attributable)
  metric agreement = mean((grounded.label == "yes") == attributable)
  require separation >= %s
}
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--model", default="google/flan-t5-base")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder) / "groundedness.eval"
        spec.write_text(SPEC % (json.dumps(given.model), json.dumps(str(given.rows.resolve())), TARGET))
        return subprocess.run([sys.executable, "-m", "evaldsl", "run", str(spec)], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
