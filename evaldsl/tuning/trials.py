"""Scoring outputs with the present spec and with candidates, all through one stack of calls.

All versions of the spec therefore share their models, one set of limits and one budget.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from evaldsl.compiler.plan import EvalPlan, stored_target
from evaldsl.compiler.spec import WHOLE_ROW, Eval, Judgement, Spec, digest
from evaldsl.core.values import Value
from evaldsl.data import Row
from evaldsl.data.keys import seeded_hash
from evaldsl.records.rows import RowRecord
from evaldsl.runtime.earlier.runs import EarlierRuns
from evaldsl.runtime.preflight import check_ready
from evaldsl.runtime.records import RowWork
from evaldsl.runtime.targets import runner_for
from evaldsl.runtime.wiring import WiredEval, Wiring
from evaldsl.tuning.candidates import Candidate, text_of
from evaldsl.tuning.compiling import SpecVersions
from evaldsl.tuning.subject import TuningSubject, only_score

_AT_ONCE = 512  # outputs


class Unfinished(Exception):
    """No conclusion can be reached, for the reason given."""


class OutputKey(NamedTuple):
    target: str
    key: str
    repeat: int

    @classmethod
    def of(cls, record: RowRecord) -> "OutputKey":
        return cls(record["target"], record["key"], record["repeat"])


@dataclass(eq=False)
class Trial:
    """One version of the spec, with the records that it has made so far."""

    name: str
    text: str
    spec: Spec
    plan: EvalPlan  # of the whole eval
    wired: WiredEval  # for the score alone
    records: dict[OutputKey, RowRecord] = field(default_factory=dict)

    @property
    def judgements(self) -> list[Judgement]:
        """The calls of rubrics that the score needs."""
        effects = (site.effect for step in self.wired.plan.eval.steps for site in step.sites)
        return [effect for effect in effects if isinstance(effect, Judgement)]


class Trials:
    def __init__(self, versions: SpecVersions, subject: TuningSubject, wiring: Wiring, earlier: EarlierRuns) -> None:
        self.subject = subject
        self.wiring = wiring
        self.earlier = earlier
        self._versions = versions
        self._by_text: dict[str, Trial] = {}
        self.rows: dict[tuple[str, str], Row] = {}  # by target and key
        for row, indexes in subject.plan.rows():
            self.rows |= {(subject.plan.targets[index].name, row.key): row for index in indexes}
        self.present = self._trial("the present spec", subject.module.document.file.text)

    def of(self, candidate: Candidate) -> Trial:
        """Compile a candidate, and check that its models are ready. It makes no call."""
        return self._trial(candidate.name, text_of(candidate, self.subject))

    def _trial(self, name: str, text: str) -> Trial:
        if text not in self._by_text:
            spec = self._versions.compiled(text)
            plan = self._plan_for(spec.evals[self.subject.plan.eval.name])
            wired = self.wiring.wire(replace(plan, eval=only_score(plan.eval, self.subject.score)), self.earlier, None)
            check_ready([wired], self.wiring.caller)
            self._by_text[text] = Trial(name, text, spec, plan, wired)
        return self._by_text[text]

    def _plan_for(self, eval_: Eval) -> EvalPlan:
        declared = {target.name: target for target in eval_.targets}
        targets = []
        for target in self.subject.plan.targets:
            own = declared[target.name]
            targets.append(stored_target(own) if target.replaces else own)
        return replace(self.subject.plan, eval=eval_, targets=tuple(targets))

    @property
    def outputs(self) -> list[OutputKey]:
        """All that the score applies to, in a random order that depends only on their keys."""
        eval_ = self.subject.plan.eval
        names = {target.name for target in self.subject.plan.targets}
        if self.subject.target:
            names = {self.subject.target.name}
        if self.subject.metric.needs_baseline:
            names.discard(eval_.targets[0].name)
        outputs = []
        for target, key in self.rows:
            if target in names:
                outputs += [OutputKey(target, key, repeat) for repeat in range(1, eval_.repeats + 1)]
        return sorted(outputs, key=lambda output: (seeded_hash(0, output.key), output))

    def unit_of(self, output: OutputKey) -> str:
        """Return its cluster or else its row's key. Outputs of one unit are not independent."""
        cluster = self.subject.plan.eval.dataset.cluster_of(self.rows[output.target, output.key])
        return cluster or self._first_copies[output.key]

    @cached_property
    def _first_copies(self) -> dict[str, str]:
        """For each key, the least of those whose rows look the same to the targets and to the score."""
        plan = self.present.wired.plan
        names = {name for step in plan.eval.steps for name in step.columns}
        for target in plan.targets:
            names |= runner_for(target.original, self.wiring.caller).columns()
        headers = [header for header in plan.table.columns if header != plan.table.key_column]
        if WHOLE_ROW not in names:
            headers = sorted(filter(None, map(plan.table.column, names)))
        contents: dict[str, str] = {}
        for (_, key), row in self.rows.items():
            contents[key] = digest(contents.get(key), [row.values.get(header) for header in headers] or key)
        first: dict[str, str] = {}
        return {key: first.setdefault(contents[key], key) for key in sorted(contents)}

    async def scored(self, trial: Trial, outputs: Sequence[OutputKey]) -> list[RowRecord]:
        missing = [output for output in outputs if output not in trial.records]
        progress = self.wiring.context.progress

        async def score(output: OutputKey) -> None:
            baseline = await self._baseline_of(output, trial)
            work = await self._answered(output, trial)
            trial.records[output] = await trial.wired.evaluator.score(work, baseline)
            progress.done += 1

        await self.wiring.prepare()
        progress.total += len(missing)
        for start in range(0, len(missing), _AT_ONCE):
            await asyncio.gather(*map(score, missing[start : start + _AT_ONCE]))
            self.check_not_stopped()
        return [trial.records[output] for output in outputs]

    async def unscored(self, outputs: Sequence[OutputKey]) -> list[RowRecord]:
        """Return the records of recorded or stored outputs, without any score."""
        wired = self.present.wired
        evaluator = replace(wired.evaluator, eval=replace(wired.plan.eval, steps=()))
        return [await evaluator.score(await self._answered(output, self.present), None) for output in outputs]

    async def _answered(self, output: OutputKey, trial: Trial) -> RowWork:
        target = next(target for target in trial.plan.targets if target.name == output.target)
        return await trial.wired.evaluator.answer(self.rows[output.target, output.key], target, output.repeat)

    async def _baseline_of(self, output: OutputKey, trial: Trial) -> Value:
        """Return the first target's results for the same row, if the score reads them."""
        first = trial.plan.targets[0].name
        if not (self.subject.metric.needs_baseline and (first, output.key) in self.rows):
            return None
        work = await self._answered(output._replace(target=first), trial)
        return dict(work.scope.names)

    def check_not_stopped(self) -> None:
        if reason := self.wiring.context.stop.reason:
            raise Unfinished(reason)
