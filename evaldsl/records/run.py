"""A finished run, whether it comes from the store or from a `.jsonl` file of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import Summary


@dataclass(frozen=True)
class Run:
    summary: Summary
    rows: Callable[[], Iterator[RowRecord]]  # in the dataset's order
    sources: dict[str, str] = field(default_factory=dict)  # the text of the spec and of the files that it uses
    address: str = ""  # what a command line calls it
    constants: dict[str, Value] = field(default_factory=dict)  # those given by `--set`
    code: dict[str, str] = field(default_factory=dict)  # each Python function's fingerprint


def check_whole(run: Run) -> None:
    """Refuse a row file that has lost lines. The store checks its own runs as it reads them."""
    if run.address == run.summary.run:
        return
    count = sum(1 for _ in run.rows())
    expected = run.summary.record_count
    if count < expected:
        message = f"{run.address} has only {count:,} of its run's {expected:,} rows, so it cannot be compared with"
        raise EvaldslError(message, "keep the file whole, as `--out` wrote it")
