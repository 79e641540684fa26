"""One row through one target and the eval's steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from evaldsl.compiler.evaluation.gaps import NeverReported, without_answer
from evaldsl.compiler.evaluation.operators import is_none
from evaldsl.compiler.evaluation.scope import OF_THE_TARGET, PENDING, Closure, Scope, Site
from evaldsl.compiler.spec import MEASURED, OF_A_MODEL, OF_AN_EPISODE, Eval, Step, Target
from evaldsl.core.values import Missing, Unscored, Value, from_target, to_json, to_plain
from evaldsl.data import Row
from evaldsl.records.gaps import Gap
from evaldsl.records.rows import RowRecord
from evaldsl.runtime.answers import why_unanswered
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.earlier.rescoring import Rescoring, Results
from evaldsl.runtime.earlier.results import RESULTS
from evaldsl.runtime.effects import perform
from evaldsl.runtime.records import RowWork, finish_record, start_record
from evaldsl.runtime.stack import Caller, RowCaller, together
from evaldsl.runtime.targets.answering import answer_row
from evaldsl.runtime.targets.base import LEAVE_OUT, Outcome, TargetRunner, missing_input

# People's labels of one output, by score, given its record so far and the baseline's output.
Labels: TypeAlias = Callable[[RowRecord, Value], Mapping[str, Value]]

_UNKNOWN = {
    "latency": "a reply from a batch has no `latency`: to measure it, run with `--no-cache` and without `--batch`",
    "tokens": "the provider did not say how many tokens it used",
    "cost": "the cost is unknown: the provider gave no token counts, or the model needs a `price`",
}


class Actions(Protocol):
    """All that the evaluator does beyond computing."""

    async def run_target(self, work: RowWork, inputs: Inputs) -> Outcome | Unscored: ...

    async def perform(self, work: RowWork, site: Site, arguments: dict[str, Value]) -> Value: ...

    async def evaluated(self, work: RowWork, steps: Sequence[Step]) -> None:
        """Comes when these steps all have their values."""


@dataclass(frozen=True)
class LiveActions:
    runners: Mapping[Target, TargetRunner[Any]]

    async def run_target(self, work: RowWork, inputs: Inputs) -> Outcome | Unscored:
        return await answer_row(self.runners[work.target], inputs, work.scope, work.calls)

    async def perform(self, work: RowWork, site: Site, arguments: dict[str, Value]) -> Value:
        return await perform(site, arguments, work.calls)

    async def evaluated(self, work: RowWork, steps: Sequence[Step]) -> None:
        pass


@dataclass(frozen=True)
class Evaluator:
    eval: Eval
    caller: Caller
    actions: Actions
    labels: Labels | None = None
    rescoring: Rescoring | None = None  # of the run that changes are measured from

    async def answer(self, row: Row, target: Target, repeat: int) -> RowWork:
        """Run the target. The scope then has `output` and the other results."""
        calls = RowCaller(self.caller, (self.eval.name, target.name, row.key), repeat, cells=row.values)
        if self.eval.requirements or self.caller.context.options.against:
            calls.gated_target = target.name
        work = RowWork(row, target, calls, scope := Scope(row.values, {}))
        outcome = await self._outcome(work)
        if calls.conversation and target.original.is_agent:  # as far as it got, if it failed
            work.conversation = list(calls.conversation)
        if isinstance(outcome, Unscored):
            scope.names = dict.fromkeys(RESULTS, outcome)
            return work
        if target.original.is_agent and isinstance(messages := outcome.get("transcript"), list):
            work.conversation = list(messages)
        names = scope.names = {name: from_target(it) for name, it in {"replies": [outcome["reply"]], **outcome}.items()}
        if names["reply"] is None:
            names["reply"] = Missing("the reply is null", "null")
        for name in (*MEASURED, *OF_AN_EPISODE, *OF_A_MODEL):
            if names.get(name) is None:
                names[name] = _not_reported(target, name)
        output = (
            await self._value_of(target.extract, work) if target.extract else outcome.get("output", outcome["reply"])
        )
        if self.eval.has_targets and (is_none(output) or (isinstance(output, Missing) and output.kind == "null")):
            output = _no_output(output, target)
            names |= {name: output for name in ("reply", "replies") if not target.extract}
        names["output"] = from_target(output)
        if Gap.FALLBACK in scope.marks:
            scope.step_marks[OF_THE_TARGET] = (Gap.FALLBACK,)
        return work

    async def score(self, work: RowWork, baseline: Value) -> RowRecord:
        record = start_record(self.eval, work)
        finish_record(record, self.eval, work, await self._evaluate(self.eval.steps, work, record, baseline, {}))
        if self.rescoring and (old := self.rescoring.work_for(work.row, work.target, work.calls.repeat)):
            calls = RowCaller(self.caller, work.calls.row, work.calls.repeat, cells=old.scope.row)
            calls.files |= old.record.get("input_files", {})
            again = RowWork(work.row, work.target, calls, old.scope)
            results = await self._evaluate(old.steps, again, old.record, old.baseline, old.kept)
            if fresh := self.rescoring.note(old, {step: value for step, (value, _) in results.items()}):
                record["against"] = fresh
        return record

    async def _outcome(self, work: RowWork) -> Outcome | Unscored:
        target = work.target
        inputs = await self._value_of(target.inputs, work) if target.sites else target.inputs(work.scope)
        if isinstance(inputs, Unscored):
            return inputs
        if not target.kind.is_recorded and (gap := missing_input(inputs)):
            return gap
        return await self.actions.run_target(work, inputs)

    async def _evaluate(
        self, steps: Sequence[Step], work: RowWork, record: RowRecord, baseline: Value, kept: Results
    ) -> Results:
        """Steps that wait for a call are evaluated again once all such calls are answered."""
        scope, names = work.scope, work.scope.names
        names["baseline"] = baseline
        unanswered = why_unanswered(work.target.original, names, scope.row)
        if self.labels:
            found = self.labels(record, to_plain(baseline["output"]) if baseline else None)
            names["labelled"] = {step.name: found.get(step.name) for step in self.eval.scores}
        # A step may take the name of a result or of a column, which the steps before it still mean.
        results, given = dict(kept), dict(names)
        while True:
            if any(step.computes and step not in results for step in steps):
                await self.caller.context.compute(lambda: _run_steps(steps, scope, results, unanswered))
            else:
                _run_steps(steps, scope, results, unanswered)
            if not scope.wanted:
                await self.actions.evaluated(work, steps)
                return results
            await self._answer_wanted(work)
            names.update(given)

    async def _value_of(self, expression: Closure, work: RowWork) -> Value:
        scope, fallbacks = work.scope, work.scope.fallbacks
        while True:
            value = await self.caller.context.compute(lambda: expression(scope))
            if not scope.wanted:
                return value
            await self._answer_wanted(work)
            scope.fallbacks = fallbacks

    async def _answer_wanted(self, work: RowWork) -> None:
        wanted, work.scope.wanted = work.scope.wanted, {}
        answers = await together([self.actions.perform(work, site, it) for (site, _), it in wanted.items()])
        work.scope.answers.update(zip(wanted, answers, strict=True))


def _run_steps(steps: Sequence[Step], scope: Scope, results: Results, unanswered: str | None) -> None:
    """Adds the results of the steps that wait for no call. `unanswered` says why the row has no finished answer."""
    for step in steps:
        if step not in results:
            scope.fallbacks, scope.miss, scope.marks, wanted = 0, None, (), len(scope.wanted)
            value = step.run(scope)
            if value is not PENDING and len(scope.wanted) == wanted:
                if unanswered and step.needs_answer:
                    value = without_answer(value, step.worst, unanswered, scope)
                results[step] = (value, scope.fallbacks)
                if scope.marks:
                    scope.step_marks[step.name] = scope.marks
                if scope.miss:
                    scope.misses[step.name] = scope.miss
        if step.kind != "measure":
            scope.names[step.name] = results[step][0] if step in results else PENDING


def _not_reported(target: Target, result: str) -> Unscored:
    if reason := target.unreported(result):
        return NeverReported(reason, "not reported")
    return Unscored(_UNKNOWN[result], "not reported")


def _no_output(null: Missing | None, target: Target) -> Unscored:
    said = f"`{target.name}` has no output: {null.reason if isinstance(null, Missing) else 'it is null'}"
    if target.kind.is_recorded and len(target.columns) == 1 and (column := min(target.columns)):
        name = column if column.isidentifier() else f"row[{to_json(column)}]"
        return Unscored(f"{said}; to leave such rows out, give the target `where: {name} != none`", "empty")
    return Unscored(f"{said}; {LEAVE_OUT}", "empty")
