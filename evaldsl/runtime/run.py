"""A whole run: compile, check, execute, summarise, and keep."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evaldsl.analysis.evals import summarise
from evaldsl.analysis.facts import GateSettings
from evaldsl.analysis.gates import status_of
from evaldsl.analysis.outline import outline_of
from evaldsl.analysis.tally import Tally
from evaldsl.compiler.clauses import NoRegression
from evaldsl.compiler.plan import Plan, make_plan
from evaldsl.compiler.program import compile_spec
from evaldsl.core.environment import exported, load_environment
from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.core.redaction import Redactor
from evaldsl.data import Table
from evaldsl.records.notices import notice
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EarlyStop, Summary
from evaldsl.runtime.context import RunContext, StopSignal
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.notices import AFTER_CALLS, BEFORE_CALLS, RunFacts
from evaldsl.runtime.options import Options
from evaldsl.runtime.preflight import check_no_batches_left, check_ready
from evaldsl.runtime.progress import Progress
from evaldsl.runtime.provenance import ResumedRun, begin_summary, check_unchanged, run_to_resume, setup_of
from evaldsl.runtime.spec_identity import spec_identity
from evaldsl.runtime.wiring import WiredEval, Wiring, label_lookup
from evaldsl.store import Database, History, StoreError, store_folder


class Watcher:
    """For whoever shows a run. This one shows nothing."""

    def planned(self, plan: Plan) -> None:
        """Called once, before any call."""

    def warned(self, warning: str) -> None:
        """Called before any call, with what cannot wait for the summary."""

    def recorded(self, record: RowRecord) -> None:
        """Called for each row, target and repeat, in the dataset's order."""

    def advanced(self, progress: Progress) -> None:
        """Called several times a second."""


async def run_spec(path: Path, options: Options, watcher: Watcher | None = None) -> Run:
    folder = store_folder(options.store, path)
    resumed = None
    if options.resume:
        with Database(folder) as database:
            resumed = run_to_resume(History(database), options.resume, path)
        options = options.resuming(resumed.setup.options)
    environment = load_environment(path.absolute().parent)
    async with exported(environment, lambda: _reads_environment(path, options)):
        spec = compile_spec(path, options.overrides, runs_code=True, fetches=not options.offline)
        plan = make_plan(spec, options.selection).with_evals()
        if options.outputs_from:
            plan = plan.with_stored_targets()
        summary = begin_summary(plan, options, resumed)
        if resumed and resumed.setup.options.get("budgeted") and options.budget is None:
            message = f"run {summary.run} had a budget, so it needs one to be resumed"
            raise EvaldslError(message, "add `--budget DOLLARS`, with the most that the rest of it may spend")
        with Database(folder, create=True) as database, Redactor(spec.secrets, environment).errors():
            return await _Runner(plan, options, database, summary, watcher or Watcher()).run(resumed)


def _reads_environment(path: Path, options: Options) -> bool:
    """Whether a run has code in this process that may look for its own variables: the user's, or a provider's."""
    spec = compile_spec(path, options.overrides, fetches=not options.offline)
    plan = make_plan(spec, options.selection)
    return (
        any(eval_.dataset.table is None for eval_ in spec.evals.values())
        or any(part.functions for part in plan.evals)
        or any(model.reads_environment for model in plan.models)
    )


def _gate_settings(plan: Plan, options: Options) -> GateSettings:
    tests = 0
    for part in plan.evals:
        compared = part.targets if options.against else part.targets[1:]
        for requirement in part.eval.requirements:
            if any(isinstance(clause, NoRegression) for clause in requirement.clauses):
                tests += sum(requirement.covers(target.name) for target in compared)
    return GateSettings(max(tests, 1), options.baseline, options.strict)


class _Runner:
    def __init__(self, plan: Plan, options: Options, database: Database, summary: Summary, watcher: Watcher) -> None:
        self._summary = summary
        self._watcher = watcher
        self._database = database
        self._history = History(database)
        self._earlier = EarlierRuns.find(self._history, options, plan)
        self._plan = plan = self._earlier.with_same_rows(plan)
        progress = Progress(summary.run, plan.records)
        self._context = RunContext.of_spec(plan.spec, options, database, progress)
        self._wiring = Wiring(self._context)
        self._data = _DataWatch([part.table for part in plan.evals], self._context.stop)
        self._settings = _gate_settings(plan, options)

    async def run(self, resumed: ResumedRun | None) -> Run:
        summary = self._summary
        plan = self._plan
        earlier = self._earlier
        evals = [self._wiring.wire(part, earlier, label_lookup(part.eval)) for part in plan.evals]
        options = earlier.pinned(self._context.options)
        earlier.note_in(summary)
        setup = setup_of(plan, options, self._context.redactor)
        summary.spec_identity = spec_identity(plan.spec.path, setup.sources)
        if resumed:
            check_unchanged(summary.run, resumed.setup, setup, options)
        check_ready(evals, self._wiring.caller)
        if not (options.batch or options.offline):
            check_no_batches_left(summary, self._database)
        self._watcher.planned(plan)
        facts = RunFacts(plan, summary, evals, self._wiring.caller, earlier)
        summary.set_notices(found for rule in BEFORE_CALLS for found in rule(facts))
        summary.add_notices(earlier.notices)
        for warning in summary.warnings:
            self._watcher.warned(self._context.redactor.text(warning))
        started = time.monotonic()
        with self._database.claimed(summary.run):
            if resumed:  # another process may have finished it since it was found
                run_to_resume(self._history, summary.run, plan.spec.path)
            async with self._wiring.opened(self._tick):
                self._history.begin(self._redacted_summary(), setup)
                self._context.cache.is_resumable = True
                self._database.set_room_aside()
                summary.stopped = "interrupted"
                try:
                    for wired in evals:
                        await self._run_eval(wired)
                    self._conclude(facts, started)
                finally:
                    self._keep()
        summary.add_notices(notice("warning", "not-closed", message) for message in self._wiring.unclosed)
        return self._history.run_of(self._redacted_summary())

    def _redacted_summary(self) -> Summary:
        fields = self._summary.model_dump()
        redacted = self._context.redactor.value(fields)
        if redacted is fields:
            return self._summary
        return Summary.model_validate(redacted)

    async def _run_eval(self, wired: WiredEval) -> None:
        """An eval whose dataset has changed gets no figures: its rows may be of two versions."""
        part = wired.plan
        eval_ = part.eval
        tallies = wired.empty_tallies()

        def emit(record: RowRecord) -> None:
            tallies[record["target"]].add(record)
            self._history.add(self._summary.run, record)
            self._watcher.recorded(record)
            if any(score["status"] == "unscored" for score in record["scores"].values()):
                self._context.progress.unscored += 1

        stop = None
        try:
            if self._context.options.until_decided and not wired.why_all_rows():
                stop = await wired.run_until_decided(emit, tallies, self._settings)
            else:
                await wired.run(emit)
        except EvaldslError:  # every row was sound when the run began
            if not self._data.changed(part.table, misread=True):
                raise
        counts = tuple(tally.rows for tally in tallies.values())
        unused = sum(part.counts) - sum(counts) if stop else 0
        self._context.progress.total -= unused * eval_.repeats
        misread = not unused and counts != part.counts
        if not self._data.changed(part.table, misread):
            self._summarise(wired, tallies, stop)

    def _summarise(self, wired: WiredEval, tallies: dict[str, Tally], stop: EarlyStop | None) -> None:
        part = wired.plan
        summary = self._summary
        result = outline_of(self._plan.spec, part.eval, part.targets)
        result.until_decided = stop
        for tally in tallies.values():
            tally.finish()
        edits = []
        if wired.outputs:
            edits.append(wired.outputs.describe(result))
        if wired.evaluator.rescoring:
            edits.append(wired.evaluator.rescoring.describe(result, tallies))
        self._context.cache.flush()
        so_far = self._history.run_of(summary.model_copy(update={"evals": {part.eval.name: result}}))
        notices = summarise(part, so_far, tallies, self._earlier.against, self._settings, edits)
        summary.evals[part.eval.name] = result
        summary.add_notices(notices)

    def _conclude(self, facts: RunFacts, started: float) -> None:
        summary = self._summary
        self._context.cache.flush()
        summary.add_notices(found for rule in AFTER_CALLS for found in rule(facts))
        summary.stopped = self._context.stop.reason
        summary.resumable = self._context.stop.resumable
        summary.seconds = round(time.monotonic() - started, 3)
        summary.status = status_of(summary)

    def _tick(self) -> None:
        self._data.check()
        self._watcher.advanced(self._context.progress)

    def _keep(self) -> None:
        """Commit what the run finished, however it ends."""
        progress = self._context.progress
        budget = self._wiring.caller.budget
        self._context.cache.flush()
        self._summary.usage = progress.usage()
        if budget:
            progress.budget = budget.to_go_on
            progress.unspent = budget.left
        self._context.cache.is_resumable = False
        try:
            self._history.finish(self._redacted_summary())
        except StoreError as error:
            self._summary.add_notices([notice("warning", "not-stored", f"this summary is not stored: {error.message}")])
        self._watcher.advanced(progress)


class _DataWatch:
    """Stops a run whose data is rewritten under it. Rows are read as needed, so they could be of two versions."""

    def __init__(self, tables: Iterable[Table], stop: StopSignal) -> None:
        self._fingerprints = {table: table.fingerprint() for table in tables if table.files}
        self._stop = stop
        self._touched: dict[Table, Path] = {}
        self._changed: set[Table] = set()

    def check(self) -> None:
        for table in self._fingerprints:
            self.changed(table)

    def changed(self, table: Table, misread: bool = False) -> bool:
        """A file that was only touched has not changed, unless its rows were `misread` meanwhile."""
        if path := table.touched():
            self._touched[table] = path
        if (misread and table in self._touched) or (path and not self._is_as_it_was(table)):
            self._changed.add(table)
            message = f"{shown_path(self._touched[table])} was changed while the run was reading it"
            self._stop.set(message, "do not change the file until the run ends", resumable=False)
        return table in self._changed

    def _is_as_it_was(self, table: Table) -> bool:
        with suppress(EvaldslError):
            return table.fingerprint() == self._fingerprints[table]
        return False
