"""Each spec's one run in a session, whichever of the session's processes needs it first.

A failed outcome is written before the run starts, so a process that dies causes no second run.
"""

import pickle
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from evaldsl.analysis.wording import money
from evaldsl.cli.run import RunRequest
from evaldsl.compiler.spec import digest
from evaldsl.pytest_plugin.outcomes import SpecOutcome
from evaldsl.pytest_plugin.running import SpecRun

_KILLED = "the process that ran this spec ended before the run did"
_NOT_SHARED = "this worker shares no files with pytest's main process, so it cannot tell whether the spec has been run"


class SharedRuns:
    """Outcomes are kept in a private temporary folder, which the workers of pytest-xdist share."""

    def __init__(self, folder: Path, shows_tables: bool) -> None:
        self.folder = folder
        self._shows_tables = shows_tables

    def outcome_of(self, node_id: str, request: RunRequest) -> SpecOutcome:
        """Run a spec unless that has been tried, and wait if another process is running it."""
        if not self.folder.is_dir():
            return SpecOutcome(node_id, problem=_NOT_SHARED)
        # A link to a spec is another spec, since it reads the files beside the link.
        file = self.folder / f"{digest(str(request.spec.parent.resolve()), request.spec.name)}.outcome"
        # With a budget, specs take turns, so that each knows what is left.
        lock = file.with_suffix(".lock") if request.options.budget is None else self.folder / "budget.lock"
        with FileLock(lock):
            if not file.exists():
                self._run(node_id, request, file)
            return _read(file)

    def outcomes(self) -> list[SpecOutcome]:
        return sorted(map(_read, self.folder.glob("*.outcome")), key=lambda outcome: outcome.spec)

    def _run(self, node_id: str, request: RunRequest, file: Path) -> None:
        whole = left = request.options.budget
        if whole is not None:
            left = min([whole, *(outcome.budget_left or 0.0 for outcome in self.outcomes())])
            request = replace(request, options=replace(request.options, budget=left))
        _write(file, SpecOutcome(node_id, lines=[_KILLED], problem=_KILLED))
        outcome = SpecOutcome(node_id, budget_left=left)
        try:
            SpecRun(request, outcome, self._shows_tables).perform()
        finally:
            if left != whole and not outcome.passed:
                outcome.lines.insert(0, f"Earlier specs left {money(left)} of the budget of {money(whole)}.")
            _write(file, outcome)


def _read(file: Path) -> SpecOutcome:
    outcome: SpecOutcome = pickle.loads(file.read_bytes())
    return outcome


def _write(file: Path, outcome: SpecOutcome) -> None:
    draft = file.with_suffix(".part")
    draft.write_bytes(pickle.dumps(outcome))
    draft.replace(file)
