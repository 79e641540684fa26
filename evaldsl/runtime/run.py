"""A whole run: compile, check, execute, summarise, and keep."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evaldsl.analysis.evals import summarise
from evaldsl.analysis.facts import GateSettings
from evaldsl.analysis.gates import status_of
from evaldsl.analysis.outline import outline_of
from evaldsl.compiler.clauses import NoRegression
from evaldsl.compiler.plan import Plan, make_plan
from evaldsl.compiler.program import compile_spec
from evaldsl.compiler.spec import Eval
from evaldsl.core.environment import exported, load_environment
from evaldsl.core.errors import EvaldslError
from evaldsl.core.redaction import Redactor
from evaldsl.records.notices import notice
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EarlyStop, Summary
from evaldsl.records.tally import Tally
from evaldsl.runtime.context import RunContext
from evaldsl.runtime.datawatch import DataWatch
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.evaluator import Labels
from evaldsl.runtime.notices import AFTER_CALLS, BEFORE_CALLS, RunFacts
from evaldsl.runtime.options import Options
from evaldsl.runtime.preflight import check_no_batches_left, check_ready
from evaldsl.runtime.progress import Progress
from evaldsl.runtime.provenance import begin_summary, check_unchanged, run_to_resume, setup_of
from evaldsl.runtime.wiring import WiredEval, Wiring
from evaldsl.store import Database, History, Setup, StoreError, store_folder
from evaldsl.syntax.diagnostics import SpecError


class Watcher:
    """For whoever shows a run. This one shows nothing."""

    def planned(self, plan: Plan) -> None:
        """Comes once, before any call."""

    def warned(self, warning: str) -> None:
        """Comes before any call, with what cannot wait for the summary."""

    def recorded(self, record: RowRecord) -> None:
        """Comes for each row, target and repeat, in the dataset's order."""

    def advanced(self, progress: Progress) -> None:
        """Comes several times a second."""


async def run_spec(path: Path, options: Options, watcher: Watcher | None = None) -> Run:
    folder, resumed, watcher = store_folder(options.store, path), None, watcher or Watcher()
    if options.resume:
        with Database(folder) as database:
            resumed = run_to_resume(History(database), options.resume, path)
            options = options.resuming(resumed[1].options)
    environment = load_environment(path.absolute().parent)
    async with exported(environment, lambda: _reads_environment(path, options)):
        with _blotted(Redactor((), environment)):
            spec = compile_spec(path, options.overrides, runs_code=True, fetches=not options.offline)
            plan = make_plan(spec, options.selection).with_evals()
        plan = plan.with_stored_targets() if options.outputs_from else plan
        summary = begin_summary(plan, options, resumed)
        if resumed and resumed[1].options.get("budgeted") and options.budget is None:
            message = f"run {summary.run} had a budget, so it needs one to be resumed"
            raise EvaldslError(message, "add `--budget DOLLARS`, with the most that the rest of it may spend")
        with Database(folder, create=True) as database, _blotted(Redactor(spec.secrets, environment)):
            return await _Runner(plan, options, database, summary, watcher).run(resumed and resumed[1])


def _reads_environment(path: Path, options: Options) -> bool:
    """Whether a run has code in this process that may look for its own variables: the user's, or a provider's."""
    spec = compile_spec(path, options.overrides, fetches=not options.offline)
    plan = make_plan(spec, options.selection)
    return (
        any(it.dataset.table is None for it in spec.evals.values())
        or any(part.functions for part in plan.evals)
        or any(model.backend != "direct" and not model.base_url for model in plan.models)
    )


@contextmanager
def _blotted(redactor: Redactor) -> Iterator[None]:
    """An error may quote an exception in the user's code."""
    try:
        yield
    except EvaldslError as error:
        if not isinstance(error, SpecError):
            error.message, error.hint = redactor.text(error.message), error.hint and redactor.text(error.hint)
        raise


def _labels_of(eval_: Eval) -> Labels | None:
    if not eval_.labels:
        return None
    from evaldsl.labels import label_lookup

    return label_lookup(eval_.labels, eval_.name, eval_.metrics)


def _gate_settings(plan: Plan, options: Options) -> GateSettings:
    tests = 0
    for part in plan.evals:
        compared = part.targets if options.against else part.targets[1:]
        gates = [
            each for each in part.eval.requirements if any(isinstance(clause, NoRegression) for clause in each.clauses)
        ]
        tests += sum(gate.covers(target.name) for gate in gates for target in compared)
    return GateSettings(max(tests, 1), options.baseline, options.strict)


class _Runner:
    def __init__(self, plan: Plan, options: Options, database: Database, summary: Summary, watcher: Watcher) -> None:
        self._plan, self._summary, self._watcher = plan, summary, watcher
        self._database, self._history = database, History(database)
        progress = Progress(summary.run, plan.records)
        self._context = RunContext(options, plan.spec.environment, plan.spec.secrets, database, progress)
        self._context.uses_untrusted = bool(plan.spec.untrusted)
        self._wiring = Wiring(self._context)
        self._data = DataWatch([part.table for part in plan.evals], self._context.stop)
        self._earlier = EarlierRuns.find(self._history, options, plan)
        self._settings = _gate_settings(plan, options)

    async def run(self, resumed: Setup | None) -> Run:
        summary, plan, earlier = self._summary, self._plan, self._earlier
        evals = [self._wiring.wire(part, earlier, _labels_of(part.eval)) for part in plan.evals]
        options = earlier.pinned(self._context.options)
        summary.outputs_from, summary.against = earlier.ids
        setup = setup_of(plan, options, self._context.redactor)
        if resumed:
            check_unchanged(summary.run, resumed, setup, options)
        check_ready(evals, self._wiring.caller)
        if not (options.batch or options.offline):
            check_no_batches_left(summary, self._database)
        self._watcher.planned(plan)
        facts = RunFacts(plan, summary, evals, self._wiring.caller, earlier)
        summary.set_notices(found for rule in BEFORE_CALLS for found in rule(facts))
        for warning in summary.warnings:
            self._watcher.warned(warning)
        started = time.monotonic()
        with self._database.claimed(summary.run):
            async with self._wiring.opened(self._tick):
                self._history.begin(summary, setup)
                self._database.set_room_aside()
                summary.stopped = "interrupted"
                try:
                    for wired in evals:
                        await self._run_eval(wired)
                    self._conclude(facts, started)
                finally:
                    self._keep()
        summary.add_notices(notice("warning", "not-closed", message) for message in self._wiring.unclosed)
        return self._history.run_of(summary)

    async def _run_eval(self, wired: WiredEval) -> None:
        """An eval whose dataset has changed gets no figures: its rows may be of two versions."""
        part, eval_ = wired.plan, wired.plan.eval
        clustered = eval_.dataset.cluster is not None
        tallies = {target.name: Tally(eval_.metrics, eval_.repeats, clustered) for target in part.targets}

        def emit(record: RowRecord) -> None:
            tallies[record["target"]].add(record)
            self._history.add(self._summary.run, record)
            self._watcher.recorded(record)
            self._context.progress.unscored += any(it["status"] == "unscored" for it in record["scores"].values())

        stop = None
        try:
            if self._context.options.until_decided and not wired.why_all_rows():
                stop = await wired.run_until_decided(emit, tallies, self._settings)
            else:
                await wired.run(emit)
        except EvaldslError:  # every row was sound when the run began
            if not self._data.changed(part.table, misread=True):
                raise
        unused = sum(part.counts) - sum(tally.rows for tally in tallies.values()) if stop else 0
        self._context.progress.total -= unused * eval_.repeats
        misread = not unused and tuple(tally.rows for tally in tallies.values()) != part.counts
        if not self._data.changed(part.table, misread):
            self._summarise(wired, tallies, stop)

    def _summarise(self, wired: WiredEval, tallies: dict[str, Tally], stop: EarlyStop | None) -> None:
        part, summary = wired.plan, self._summary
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
        summary, stop = self._summary, self._context.stop
        self._context.cache.flush()
        summary.add_notices(found for rule in AFTER_CALLS for found in rule(facts))
        summary.stopped, summary.resumable = stop.reason, stop.resumable
        summary.seconds = round(time.monotonic() - started, 3)
        summary.status = status_of(summary)

    def _tick(self) -> None:
        self._data.check()
        self._watcher.advanced(self._context.progress)

    def _keep(self) -> None:
        """However the run ends, what it finished is committed."""
        progress, budget = self._context.progress, self._wiring.caller.budget
        self._context.cache.flush()
        self._summary.usage = progress.usage()
        progress.budget = budget.to_go_on if budget else None
        try:
            self._history.finish(self._summary)
        except StoreError as error:
            self._summary.add_notices([notice("warning", "not-stored", f"this summary is not stored: {error.message}")])
        self._watcher.advanced(progress)
