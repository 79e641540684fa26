"""One row through one target and the eval's steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

from evaldsl.compiler.evaluation.gaps import without_answer
from evaldsl.compiler.evaluation.operators import is_none
from evaldsl.compiler.evaluation.scope import OF_THE_TARGET, PENDING, Closure, Scope, Site
from evaldsl.compiler.spec import Eval, Step, Target
from evaldsl.core.values import Missing, Unscored, Value, from_target, is_blank_text, preview, to_json, to_plain
from evaldsl.data import Row
from evaldsl.functions.conversations import final_answer
from evaldsl.labels.lookup import LabelLookup
from evaldsl.records.gaps import Gap
from evaldsl.records.rows import RowRecord
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.earlier.rescoring import Rescoring, SecondScoring
from evaldsl.runtime.effects import perform
from evaldsl.runtime.records import RowWork, finish_record, start_record
from evaldsl.runtime.scores import StepValues
from evaldsl.runtime.stack import Caller, RowCaller, together
from evaldsl.runtime.targets.answering import answer_row
from evaldsl.runtime.targets.base import LEAVE_OUT, TargetRunner, missing_input


class _Labelled(dict[str, Value]):
    """The value of `labelled`. A tie is `none`, and marks the step that reads it."""

    def __init__(self, values: Mapping[str, Value], tied: set[str], scope: Scope) -> None:
        super().__init__(values)
        self._tied = tied
        self._scope = scope

    def __getitem__(self, score: str) -> Value:
        if score in self._tied:
            self._scope.marks += (Gap.DISPUTED,)
        return super().__getitem__(score)

    def items(self) -> Any:
        return {score: self[score] for score in self}.items()


class Actions(Protocol):
    """All that the evaluator does beyond computing."""

    async def run_target(self, work: RowWork, inputs: Inputs) -> TargetOutput | Unscored: ...

    async def perform(self, work: RowWork, site: Site, arguments: dict[str, Value]) -> Value: ...

    async def evaluated(self, work: RowWork, steps: Sequence[Step]) -> None:
        """Called when these steps all have their values."""


@dataclass(frozen=True)
class LiveActions:
    runners: Mapping[Target, TargetRunner[Any]]

    async def run_target(self, work: RowWork, inputs: Inputs) -> TargetOutput | Unscored:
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
    labels: LabelLookup | None = None
    rescoring: Rescoring | None = None  # of the run that changes are measured from

    async def answer(self, row: Row, target: Target, repeat: int) -> RowWork:
        """Run the target. The work's scope then has `output` and the other results."""
        calls = RowCaller(self.caller, (self.eval.name, target.name, row.key), repeat, cells=row.values)
        if self.eval.requirements or self.caller.context.options.against:
            calls.gated_target = target.name
        work = RowWork(row, target, calls, Scope(row.values, {}))
        result = await self._run_target(work)
        if isinstance(result, Unscored):
            work.output = TargetOutput.failed(result)
            work.scope.names = work.output.to_names({})
            return work
        work.output = result
        await self._make_output(work, result)
        if Gap.FALLBACK in work.scope.marks:
            work.scope.step_marks[OF_THE_TARGET] = (Gap.FALLBACK,)
        return work

    async def score(self, work: RowWork, baseline: Value) -> RowRecord:
        record = start_record(self.eval, work)
        values: StepValues = {}
        with_calls = record
        if self._before_labels and self.labels and self.labels.has_row(record):
            given = dict(work.scope.names)
            values = await self._evaluate(self._before_labels.steps, work, baseline, {})
            work.scope.names.update(given)
            with_calls = start_record(self.eval, work)
            finish_record(with_calls, self._before_labels, work, values)
        self._set_labels(work.scope, with_calls, baseline)
        results = work.scope.names | {"baseline": baseline} if self.rescoring else {}  # before steps take their names
        values = await self._evaluate(self.eval.steps, work, baseline, values)
        finish_record(record, self.eval, work, values)
        if self.rescoring:
            await self._compare(self.rescoring, work, record, Scope(work.scope.row, results))
        return self._redacted(record)

    @cached_property
    def _before_labels(self) -> Eval | None:
        """The eval without the steps that read labels, or None if no step does.

        The other steps come first, since a label belongs to what the judge is shown.
        """
        steps = tuple(step for step in self.eval.steps if "labelled" not in step.reads)
        if len(steps) == len(self.eval.steps):
            return None
        return replace(self.eval, steps=steps)

    def _set_labels(self, scope: Scope, record: RowRecord, baseline: Value) -> None:
        if not self._before_labels:
            return
        values = dict.fromkeys(step.name for step in self.eval.scores)
        scope.names["labelled"] = values
        if self.labels and self.labels.has_row(record):
            baseline_output = self.caller.context.redactor.value(to_plain(baseline["output"]) if baseline else None)
            found, tied = self.labels.look_up(self._redacted(record), baseline_output)
            scope.names["labelled"] = _Labelled(values | found, tied, scope)

    def _redacted(self, record: RowRecord) -> RowRecord:
        """The scores see a row as it is. Its record is all of it that is stored, shown or exported."""
        return cast(RowRecord, self.caller.context.redactor.value(record))

    async def _run_target(self, work: RowWork) -> TargetOutput | Unscored:
        target = work.target
        if target.sites:
            inputs = await self._value_of(target.inputs, work)
        else:
            inputs = target.inputs(work.scope)
        if isinstance(inputs, Unscored):
            return inputs
        if not target.kind.is_recorded and (failure := missing_input(inputs)):
            return failure
        return await self.actions.run_target(work, inputs)

    async def _make_output(self, work: RowWork, result: TargetOutput) -> None:
        """Make `output` from the reply, and put all of the results in the scope."""
        target = work.target
        if result.output is None:  # only a stored result has one already
            result.output = result.reply
        if result.replies is None:
            result.replies = [result.reply]
        if result.reply is None:
            result.reply = Missing("the reply is null", "null")
        names = work.scope.names = result.to_names(target.absent_results)
        if target.extract:
            result.output = await self._value_of(target.extract, work)
            names["output"] = from_target(result.output)
        if self.eval.has_targets and _is_null(result.output):
            failure = _no_output(result.output, target)
            result.output = names["output"] = failure
            if not target.extract:
                result.reply = names["reply"] = failure
                result.replies = names["replies"] = failure

    async def _compare(self, rescoring: Rescoring, work: RowWork, record: RowRecord, results: Scope) -> None:
        """Add the scores that a comparison with the earlier run needs, where the stored ones may no longer hold."""
        earlier = rescoring.partner_of(record)
        if earlier is None:
            return
        target = work.target.original
        done = []
        for scoring in rescoring.work_for(earlier, work.row, target):
            self._set_labels(scoring.scope, earlier, scoring.baseline)
            done.append((scoring, await self._score_again(scoring, work)))
        if done and (fresh := rescoring.note(done)):
            record["against"] = fresh
        if both := rescoring.unedited_work(earlier, record, results, target):
            ours, theirs = both
            self._set_labels(theirs.scope, earlier, theirs.baseline)
            record["unedited"] = {
                "own": rescoring.scores_of(ours, await self._score_again(ours, work)),
                "against": rescoring.scores_of(theirs, await self._score_again(theirs, work)),
            }

    async def _score_again(self, scoring: SecondScoring, work: RowWork) -> StepValues:
        calls = RowCaller(self.caller, work.calls.row, work.calls.repeat, cells=scoring.scope.row)
        calls.files |= scoring.record.get("input_files", {})
        again = RowWork(work.row, work.target, calls, scoring.scope)
        return await self._evaluate(scoring.steps, again, scoring.baseline, scoring.kept)

    async def _evaluate(self, steps: Sequence[Step], work: RowWork, baseline: Value, kept: StepValues) -> StepValues:
        """Evaluate the steps. Those that wait for a call are evaluated again once all such calls are answered."""
        scope = work.scope
        scope.names["baseline"] = baseline
        unanswered = _why_unanswered(work.target.original, scope)
        # A step may take the name of a result or of a column, which the steps before it still mean.
        given = dict(scope.names)
        values = dict(kept)
        while True:
            if any(step.computes and step not in values for step in steps):
                await self.caller.context.compute(lambda: _run_steps(steps, scope, values, unanswered))
            else:
                _run_steps(steps, scope, values, unanswered)
            if not scope.wanted:
                await self.actions.evaluated(work, steps)
                return values
            await self._make_wanted_calls(work)
            scope.names.update(given)

    async def _value_of(self, expression: Closure, work: RowWork) -> Value:
        scope = work.scope
        fallbacks = scope.fallbacks
        while True:
            value = await self.caller.context.compute(lambda: expression(scope))
            if not scope.wanted:
                return value
            await self._make_wanted_calls(work)
            scope.fallbacks = fallbacks

    async def _make_wanted_calls(self, work: RowWork) -> None:
        wanted = work.scope.wanted
        work.scope.wanted = {}
        calls = [self.actions.perform(work, site, arguments) for (site, _), arguments in wanted.items()]
        answers = await together(calls)
        work.scope.answers.update(zip(wanted, answers, strict=True))


def _run_steps(steps: Sequence[Step], scope: Scope, values: StepValues, unanswered: str | None) -> None:
    """Add the values of the steps that wait for no call. `unanswered` says why the row has no finished answer."""
    for step in steps:
        if step not in values:
            _run_step(step, scope, values, unanswered)
        if step.kind != "measure":
            scope.names[step.name] = values[step][0] if step in values else PENDING


def _run_step(step: Step, scope: Scope, values: StepValues, unanswered: str | None) -> None:
    scope.fallbacks = 0
    scope.miss = None
    scope.marks = ()
    wanted_before = len(scope.wanted)
    missed_before = len(scope.missed)
    value = step.run(scope)
    if len(scope.missed) > missed_before:
        scope.step_missed[step.name] = scope.step_missed.get(step.name, ()) + scope.missed[missed_before:]
    if value is PENDING or len(scope.wanted) != wanted_before:
        return
    if unanswered and step.needs_answer:
        value = without_answer(value, step.worst, unanswered, scope)
    values[step] = (value, scope.fallbacks)
    if scope.marks:
        scope.step_marks[step.name] = scope.marks
    if scope.miss:
        scope.misses[step.name] = scope.miss


def _is_null(output: Value) -> bool:
    return is_none(output) or (isinstance(output, Missing) and output.kind == "null")


def _no_output(null: Missing | None, target: Target) -> Unscored:
    why = null.reason if isinstance(null, Missing) else "it is null"
    advice = LEAVE_OUT
    if target.kind.is_recorded and len(target.columns) == 1 and (column := min(target.columns)):
        name = column if column.isidentifier() else f"row[{to_json(column)}]"
        advice = f"to leave such rows out, give the target `where: {name} != none`"
    return Unscored(f"`{target.name}` has no output: {why}; {advice}", "empty")


def _why_unanswered(target: Target, scope: Scope) -> str | None:
    """Say why a row has no finished answer, although the target did not fail on it."""
    output = scope.names["output"]
    ended = scope.names.get("ended")
    if isinstance(output, Missing):
        return f"there is no answer: {output.reason}"
    if ended == "max_steps":
        return "there is no answer: the agent ran out of steps"
    if target.kind.is_recorded and scope.row.get("trace_id") and scope.row.get("error"):
        return f"there is no answer: the request failed with {preview(scope.row['error'])}"
    # A call of a tool that is only offered is the answer that was asked for.
    if not is_blank_text(output) or ended == "tool_call":
        return None
    transcript = scope.names.get("transcript")
    if target.kind.is_recorded and isinstance(transcript, list) and final_answer(transcript) is None:
        return "there is no answer: the conversation ends without one"
    return "there is no answer: the output is empty"
