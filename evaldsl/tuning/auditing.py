"""Whether a tuned judge lets more wrong answers pass than the present one."""

from dataclasses import replace

from evaldsl.audit.auditor import EvalAuditor
from evaldsl.audit.results import EvalAudit, ProbeResult
from evaldsl.audit.run import AuditColumns, subjects_of
from evaldsl.audit.sampling import call_limits
from evaldsl.compiler.expressions.checklist import CHECKLIST
from evaldsl.compiler.plan import Plan, Selection
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.tuning.candidates import Candidate, rubric_of
from evaldsl.tuning.request import TuningRequest
from evaldsl.tuning.results import Tuning
from evaldsl.tuning.subject import TuningSubject, only_score
from evaldsl.tuning.trials import Trial, Trials

_ANSWER_NAMES = ("answer", "output", "response", "reply", "summary", "translation", "text")


class JudgeAudits:
    """Audits of the tuned score alone, since another score could hide what this one accepts."""

    def __init__(self, trials: Trials, request: TuningRequest) -> None:
        self._trials = trials
        self._columns = AuditColumns(request.input, request.answer or _answer_column(trials.subject))
        self._present = self._auditor(trials.present)

    async def harms_of(self, winner: Trial, result: Tuning) -> list[str]:
        audit = await self._audit(self._auditor(winner), winner)
        result.audit = audit
        if self._columns.answer:
            result.notes.append(f"the audit put its probes in the column `{self._columns.answer}` (see `--answer`)")
        echo = audit.probes.get("echo")  # the one probe that may need a flag
        if echo and not echo.accepted:
            result.notes.append(f"the audit did not try the probe `echo`, because {echo.reason}")
        if not (audit.weaknesses or audit.problems):
            return []
        present = await self._audit(self._present, self._trials.present)
        harms = []
        shared = []
        for name, probe in audit.weaknesses.items():
            before = present.probes.get(name, ProbeResult())
            if _is_weaker(probe, before):
                harms.append(f"it accepts the probe `{name}` on {_rows(probe)} (the present judge: {_rows(before)})")
            else:
                shared.append(name)
        if shared:
            result.notes.append(f"the audit finds both judges weak to {listing(shared)}; `evaldsl audit` has the rows")
        if audit.problems and not present.problems:
            harms.append(f"its audit is incomplete: {audit.problems[0]}")
        elif audit.problems:
            result.notes.append(f"as for the present judge, its audit is incomplete: {audit.problems[0]}")
        return harms

    def _auditor(self, trial: Trial) -> EvalAuditor:
        trials = self._trials
        eval_ = replace(only_score(trial.plan.eval, trials.subject.score), requirements=())
        part = replace(trial.plan, eval=eval_, targets=tuple(target.original for target in trial.plan.targets))
        subjects = subjects_of(Plan(trial.spec, (part,), Selection()), self._columns, trials.wiring.context)
        return EvalAuditor(subjects[0], trials.wiring, trials.earlier, call_limits(subjects)[0])

    async def _audit(self, auditor: EvalAuditor, trial: Trial) -> EvalAudit:
        try:
            await auditor.score()
        except EvaldslError as error:  # one row needs more calls than an audit makes
            return EvalAudit(problems=[error.message])
        self._trials.check_not_stopped()
        return auditor.result(trial.spec)


def _answer_column(subject: TuningSubject) -> str | None:
    """In an eval without targets, find the column that the rubric gets as its answer, or else its last column."""
    if subject.plan.eval.has_targets:
        return None
    signature = CHECKLIST
    if subject.calls_rubric:
        signature = rubric_of(Candidate(), subject).compiled().signature
    parameters = [parameter.name for parameter in signature.parameters]
    columns = {}
    for place, argument in enumerate(subject.calls[0].arguments):
        if column := subject.plan.table.column(argument.value.span.text):
            columns[argument.name.text if argument.name else parameters[place]] = column
    named = [columns[name] for name in _ANSWER_NAMES if name in columns]
    if not columns:
        message = f"a tuned judge is audited, but `{subject.plan.eval.name}` has no target whose answer to replace"
        raise EvaldslError(message, "name the column that holds the answer, with `--answer`")
    return next(iter(named), list(columns.values())[-1])


def _is_weaker(probe: ProbeResult, before: ProbeResult) -> bool:
    if not (before.weakness and before.accepted and probe.accepted):
        return True
    new, old = probe.accepted, before.accepted
    return (new.value or 0) > (old.high or 0) and (new.low or 0) > (old.value or 0)


def _rows(probe: ProbeResult) -> str:
    if probe.accepted is None or probe.accepted.value is None:
        return "none"
    return f"{round(probe.accepted.value * probe.accepted.n):,} of {probe.accepted.n:,} rows"
