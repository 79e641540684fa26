"""One eval's audit: its real answers are scored first, and then the probes that are made from them.

The real answers come first because probes borrow from them and are measured against them. A probe is run as a kind of
target, so its answer passes through the same evaluator, calls and gates as a real one.
"""

import asyncio
from dataclasses import replace
from functools import partial

from evaldsl.audit.cases import AuditCase, CasePool, RealAnswer
from evaldsl.audit.caveats import notes_of, problems_of
from evaldsl.audit.findings import ProbeTally
from evaldsl.audit.probes import NO_ANSWER_COLUMN, PROBES, Probe
from evaldsl.audit.requirements import AnswerTally
from evaldsl.audit.results import EvalAudit, ProbeResult
from evaldsl.audit.sampling import CallCounter, LimitedActions
from evaldsl.audit.shapes import NotMade
from evaldsl.audit.stability import REPEATED, VARIATIONS, Pair, stability_of
from evaldsl.audit.subject import AuditSubject
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import stored_target
from evaldsl.compiler.spec import Spec, Target
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, to_plain
from evaldsl.data import Row
from evaldsl.data.keys import seeded_hash
from evaldsl.records.rows import RowRecord
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.earlier.rows import edited_columns
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.evaluator import Evaluator
from evaldsl.runtime.records import RowWork
from evaldsl.runtime.stack import Caller, RowCaller
from evaldsl.runtime.targets.base import TargetRunner
from evaldsl.runtime.wiring import Wiring

_NOT_MADE = "not made"


class ProbeRunner(TargetRunner[Probe]):
    pool: CasePool  # known once the real answers are scored

    async def run(self, inputs: Inputs, scope: Scope, calls: RowCaller) -> TargetOutput | Unscored:
        subject = self.pool.subject
        try:
            results = self.kind.make(self.pool.cases[calls.row[-1]], self.pool)
        except NotMade as error:
            return Unscored(str(error), _NOT_MADE)
        # A score may read a recorded answer by the name of its column.
        cells = {subject.answer_column: results.reply, subject.calls_column: to_plain(results.tool_calls)}
        scope.row = scope.row | {name: cell for name, cell in cells.items() if name}
        return results


def _runner_for(probe: Probe, subject: AuditSubject, caller: Caller) -> ProbeRunner:
    """A probe is a reply, so the target's `extract` reads it. A variation is an output already."""
    real = subject.target
    target = Target(probe.name, probe, lambda _: {}, replaces=real)
    if probe not in VARIATIONS:
        target = replace(target, extract=real.extract, sites=real.extract_sites)
    return ProbeRunner(target, caller)


def _answers_another_input(work: RowWork) -> bool:
    """A stored answer is scored against the row that it was given, if that has been edited since."""
    return not work.target.original.kind.is_recorded and bool(edited_columns(work.scope.row, work.row.values))


class EvalAuditor:
    def __init__(self, subject: AuditSubject, wiring: Wiring, earlier: EarlierRuns, call_limit: float) -> None:
        self._subject = subject
        self._context = wiring.context
        self._earlier = earlier
        self._counter = CallCounter(subject, call_limit)
        self._real = self._real_targets()
        probes = [probe for probe in PROBES if not probe.obstacle(subject)]
        if probes and subject.judged_scores and self._real_target(subject.target):
            probes += VARIATIONS
        self._runners = [_runner_for(probe, subject, wiring.caller) for probe in probes]
        plan = replace(subject.plan, targets=self._real, counts=())
        wired = wiring.wire(plan, earlier, None, self._runners)
        evaluator = replace(wired.evaluator, actions=LimitedActions(wired.evaluator.actions, self._counter))
        self.wired = replace(wired, evaluator=evaluator)
        self._pool: CasePool | None = None
        self._edited = 0  # the rows whose stored answer is to another input
        self._tallies: dict[str, ProbeTally] = {}
        self._pairs: dict[str, dict[str, list[Pair]]] = {score.name: {} for score in subject.judged_scores}
        self._cases: list[AuditCase] = []

    def _real_targets(self) -> tuple[Target, ...]:
        """Return the targets whose answers are at hand, the audited one first. With a judge, each one costs calls."""
        subject = self._subject
        stored = self._earlier.outputs.targets.get(subject.eval.name, ()) if self._earlier.outputs else ()
        prefers_stored = bool(self._context.options.outputs_from)
        found = []
        for target in dict.fromkeys([subject.target, subject.baseline, *subject.plan.targets]):
            if target.name in stored and subject.eval.has_targets and (prefers_stored or not target.kind.is_recorded):
                found.append(stored_target(target))
            elif target.kind.is_recorded and not target.sites:
                found.append(target)
        if not subject.has_judge:
            return tuple(found)
        baselines = [target for target in found[1:] if subject.needs_baseline and target.original is subject.baseline]
        return (*found[:1], *baselines)

    def _real_target(self, declared: Target) -> Target | None:
        return next((target for target in self._real if target.original is declared), None)

    async def score(self) -> None:
        if not self._runners:
            return
        probes = len(self._runners)
        rows = self._rows_by_key()
        keys = self._keys_in_order(rows)
        progress = self._context.progress
        each = len(self._real) + probes
        if self._counter.answers_left() < each:
            message = f"one row of `{self._subject.eval.name}` would pass the limit of calls of a rubric"
            raise EvaldslError(message, "say how many rows to audit, with `--sample N`")
        progress.total += int(min(len(keys), self._counter.answers_left() / each))

        cases: list[AuditCase] = []
        for wave in self._counter.waves(keys, each, reserved=lambda taken: taken * probes):
            cases += await asyncio.gather(*(self._case_of(rows[key]) for key in wave))
        cases = [case for case in cases if case.row.key not in self._counter.cut_off]
        pool = CasePool(self._subject, cases, self._context.options.seed)
        for runner in self._runners:
            runner.pool = pool
            if runner.kind not in VARIATIONS:
                self._tallies[runner.kind.name] = ProbeTally(runner.kind, pool)
        self._pool = pool

        judged = replace(self._subject.eval, steps=self._subject.eval.steps_for(self._pairs))
        of_judges = replace(self.wired.evaluator, eval=judged)
        for group in self._counter.waves(cases, probes, reserved=lambda _: 0):
            work = [(case, runner) for case in group for runner in self._runners]
            records = await asyncio.gather(*(self._record_of(case, runner, of_judges) for case, runner in work))
            for (case, runner), record in zip(work, records, strict=True):
                if case.row.key not in self._counter.cut_off:
                    self._add(case, runner.kind, record)
            self._cases += [case for case in group if case.row.key not in self._counter.cut_off]
            progress.done += len(group)
            if self._context.stop.failure:
                break

    def _rows_by_key(self) -> dict[str, dict[str, Row]]:
        """Return each of the audited target's rows, and by their names the other targets' rows with its key."""
        subject = self._subject
        targets = tuple(dict.fromkeys([subject.target, *(target.original for target in self._real)]))
        rows: dict[str, dict[str, Row]] = {}
        for row, indexes in replace(subject.plan, targets=targets, counts=()).rows():
            rows.setdefault(row.key, {}).update({targets[index].name: row for index in indexes})
        return {key: by_target for key, by_target in rows.items() if subject.target.name in by_target}

    def _keys_in_order(self, rows: dict[str, dict[str, Row]]) -> list[str]:
        """For a sample, the order is random, but the rows that have a real answer come first."""
        if not self._counter.is_limited:
            return list(rows)
        keys = sorted(rows, key=partial(seeded_hash, self._context.options.seed))
        stored = self._earlier.outputs
        if stored and self._real and self._real[0].replaces:
            keys.sort(key=lambda key: not stored.has(self._subject.eval.name, self._real[0].name, key, 1))
        return keys

    async def _case_of(self, rows: dict[str, Row]) -> AuditCase:
        subject = self._subject
        evaluator = self.wired.evaluator
        row = rows[subject.target.name]
        case = AuditCase(row, subject.expected_of(row))
        targets = [target for target in self._real if target.name in rows]
        works = [await evaluator.answer(rows[target.name], target, 1) for target in targets]
        current = [work for work in works if not _answers_another_input(work)]
        self._edited += len(current) < len(works)
        for work in current:
            if work.target.original is subject.baseline:
                case.baseline = dict(work.scope.names)
        for work in current:
            assert work.output
            if isinstance(work.output.output, Unscored):
                continue
            record = await evaluator.score(work, None if work.target.original is subject.baseline else case.baseline)
            self._counter.add(record)
            record.pop("transcript", None)
            case.answers[work.target.name] = RealAnswer(self._with_cells(work.output, work.row), record)
        return case

    def _with_cells(self, results: TargetOutput, row: Row) -> TargetOutput:
        """Add the results that the scores read from the row's columns."""
        subject = self._subject
        if not subject.eval.has_targets:
            results.output = results.reply = row.values.get(subject.answer_column or "") or ""
        if subject.calls_column and results.tool_calls is None:
            results.tool_calls = row.values.get(subject.calls_column)
        return results

    async def _record_of(self, case: AuditCase, runner: ProbeRunner, of_judges: Evaluator) -> RowRecord | str:
        """Return the record, or why the probe was not made for this row."""
        evaluator = of_judges if runner.kind in VARIATIONS else self.wired.evaluator
        repeat = 2 if runner.kind is REPEATED else 1  # which the cache keeps apart
        work = await evaluator.answer(case.row, runner.target, repeat)
        assert work.output
        if isinstance(work.output.output, Unscored) and work.output.output.cause == _NOT_MADE:
            return work.output.output.reason
        record = await evaluator.score(work, case.baseline)
        self._counter.add(record)
        return record

    def _add(self, case: AuditCase, probe: Probe, record: RowRecord | str) -> None:
        if probe not in VARIATIONS:
            if isinstance(record, str):
                self._tallies[probe.name].add_not_made(record)
            else:
                self._tallies[probe.name].add(case, record)
        elif not isinstance(record, str):
            real = case.answers[self._subject.target.name].scores
            for score, pairs in self._pairs.items():
                pairs.setdefault(probe.name, []).append((case, real[score], record["scores"][score]))

    def result(self, spec: Spec) -> EvalAudit:
        subject = self._subject
        audit = EvalAudit(rows=len(self._cases), dataset_rows=subject.dataset_rows)
        audit.requirements = [requirement.text for requirement in subject.requirements]
        if subject.eval.has_targets:
            audit.target = subject.target.name
        if self._pool and self._pool.answered:
            audit.answers_from = "recorded"
            if self._earlier.outputs and self._real[0].replaces:
                audit.answers_from = self._earlier.outputs.before.address
        baseline = self._baseline_tally()
        for probe in PROBES:
            tally = self._tallies.get(probe.name)
            if tally:
                audit.probes[probe.name] = tally.result(spec, baseline)
            else:
                audit.probes[probe.name] = ProbeResult(reason=probe.obstacle(subject))
        audit.stability = {score: stability_of(subject, score, pairs) for score, pairs in self._pairs.items() if pairs}
        if self._pool:
            audit.problems = problems_of(self._pool, audit, list(self._tallies.values()), self._counter.is_limited)
            audit.notes = list(notes_of(self._pool, audit, self._edited))
        elif not subject.has_answer:
            audit.problems = [NO_ANSWER_COLUMN]
        return audit

    def _baseline_tally(self) -> AnswerTally | None:
        """Return the answers that a change is measured from: the baseline's, or else the target's own."""
        real = self._real_target(self._subject.baseline) or self._real_target(self._subject.target)
        if not (real and self._subject.needs_baseline):
            return None
        records = (case.answers[real.name].record for case in self._cases if real.name in case.answers)
        tally = AnswerTally(self._subject, records)
        tally.finish()
        return tally if tally.rows else None
