"""From the work on a row to its record."""

from dataclasses import dataclass
from typing import cast

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Eval, Target
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, to_plain
from evaldsl.data import Row
from evaldsl.records.numbers import note_numbers
from evaldsl.records.rows import RowRecord, failure_record, stored_value
from evaldsl.records.target_output import TargetOutput
from evaldsl.records.transcript import EPISODE_ROLES, Event, transcript_record
from evaldsl.runtime.scores import StepValues, gap_of_step, record_of_score
from evaldsl.runtime.stack import RowCaller


@dataclass(slots=True)
class RowWork:
    """One row, target and repeat, while it is worked on."""

    row: Row
    target: Target
    calls: RowCaller
    scope: Scope
    output: TargetOutput | None = None  # once the target has run


def start_record(eval_: Eval, work: RowWork) -> RowRecord:
    """Make a record of the row and the target's results, with no scores yet."""
    assert work.output
    target = work.target.original
    output = work.output.output
    record: RowRecord = {
        "eval": eval_.name,
        "target": work.target.name,
        "key": work.row.key,
        "repeat": work.calls.repeat,
        "row": work.scope.row,
        "output": to_plain(output),
        "scores": {},
    }
    if cluster := eval_.dataset.cluster_of(work.row):
        record["cluster"] = cluster
    if isinstance(output, Unscored):
        record["failure"] = failure_record(output)
    elif work.scope.fallbacks:
        record["fallbacks"] = {"output": work.scope.fallbacks}
    results = work.output.to_record(target.is_agent, target.extract is not None, eval_.reads)
    record.update(cast(RowRecord, work.calls.states | results))
    if work.calls.reply_id:
        record["reply_id"] = work.calls.reply_id
    if work.calls.files:
        record["input_files"] = dict(work.calls.files)
    note_numbers(record)
    return record


def finish_record(record: RowRecord, eval_: Eval, work: RowWork, values: StepValues) -> None:
    """Add the steps' values, and the calls that were made for the row."""
    _add_steps(record, eval_, work.scope, values)
    input_files = record.get("input_files", ())
    score_files = {path: digest for path, digest in work.calls.files.items() if path not in input_files}
    if score_files:
        record["score_files"] = score_files
    if work.scope.missed:
        record["missed"] = list(dict.fromkeys(work.scope.missed))
    if work.scope.misses:
        record["misses"] = work.scope.misses
    conversation = _conversation_of(work)
    if work.calls.transcript or conversation:
        record["transcript"] = transcript_record(_in_spec_order(work.calls.transcript, eval_), conversation)


def _add_steps(record: RowRecord, eval_: Eval, scope: Scope, values: StepValues) -> None:
    for step in eval_.steps:
        value, fallbacks = values[step]
        if step.kind == "score":
            score = record_of_score(eval_, step, value, scope)
            if fallbacks:
                score["fallbacks"] = fallbacks
            record["scores"][step.name] = score
            continue
        if step.kind == "let":
            record.setdefault("lets", {})[step.name] = stored_value(value)
        else:
            record.setdefault("measures", {})[step.name] = stored_value(value)
        if fallbacks:
            record.setdefault("fallbacks", {})[step.name] = fallbacks
        if step.kind == "measure" and (gap := gap_of_step(step, value, scope)):
            record.setdefault("gaps", {})[step.name] = gap.value


def _conversation_of(work: RowWork) -> list[Message] | None:
    """Return an agent's messages. If it failed, they go as far as it got."""
    if not work.target.original.is_agent:
        return None
    if work.output and isinstance(work.output.transcript, list):
        return work.output.transcript
    return work.calls.conversation or None


def _in_spec_order(events: list[Event], eval_: Eval) -> list[Event]:
    """Sort the calls by their steps, however the replies came in. The target's are first."""
    places = {step.name: place for place, step in enumerate(eval_.steps, 1)}

    def place_of(event: Event) -> int:
        if event.role in EPISODE_ROLES:
            return 0
        return places.get(event.step, 0)

    return sorted(events, key=place_of)
