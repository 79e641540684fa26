"""From the work on a row to its record."""

from dataclasses import dataclass

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import FOR_CHECKS, MEASURED, Eval, Target
from evaldsl.core.messages import Message
from evaldsl.core.values import DecimalComma, SheetNumber, Spelled, Unscored, to_plain, to_text
from evaldsl.data import Row
from evaldsl.records.rows import RowRecord, failure_record, stored_value, true_numbers
from evaldsl.records.transcript import EPISODE_ROLES, transcript_record
from evaldsl.runtime.earlier.rescoring import Results
from evaldsl.runtime.scores import gap_of_step, record_of_score
from evaldsl.runtime.stack import RowCaller


@dataclass(slots=True)
class RowWork:
    """One row, target and repeat, while it is worked on."""

    row: Row
    target: Target
    calls: RowCaller
    scope: Scope
    conversation: list[Message] | None = None  # of an agent


def start_record(eval_: Eval, work: RowWork) -> RowRecord:
    """The row and the target's results, before any step can take their names."""
    names, values = work.scope.names, work.scope.row
    output = names["output"]
    record: RowRecord = {
        "eval": eval_.name,
        "target": work.target.name,
        "key": work.row.key,
        "repeat": work.calls.repeat,
        "row": values,
        "output": to_plain(output),
        "scores": {},
    }
    if cluster := eval_.dataset.cluster_of(work.row):
        record["cluster"] = cluster
    if isinstance(output, Unscored):
        record["failure"] = failure_record(output)
    elif work.scope.fallbacks:
        record["fallbacks"] = {"output": work.scope.fallbacks}
    for name in MEASURED:
        if names[name] != [] and not isinstance(names[name], Unscored):
            record[name] = names[name]  # type: ignore[literal-required]
    for name in FOR_CHECKS:
        if name in eval_.reads and name in names and not isinstance(names[name], Unscored):
            record[name] = names[name]  # type: ignore[literal-required]
    if names["refused"] is True:
        record["refused"] = True
    if work.target.original.is_agent:
        kept = (name for name in ("steps", "ended", "initial_state", "final_state") if name in names)
        episode = {name: to_plain(names[name]) for name in kept if not isinstance(names[name], Unscored)}
        record.update(work.calls.states | episode)  # type: ignore[typeddict-item]
    if work.target.original.extract and not isinstance(names["reply"], Unscored):
        record["reply"] = to_plain(names["reply"])
    if isinstance(names["replies"], list) and len(names["replies"]) > 1:
        record["replies"] = to_plain(names["replies"])
    if work.calls.reply_id:
        record["reply_id"] = work.calls.reply_id
    if work.calls.files:
        record["input_files"] = dict(work.calls.files)
    kinds = set(map(type, values.values()))
    if DecimalComma in kinds:
        record["decimal"] = ","
    if DecimalComma in kinds or Spelled in kinds:
        record["spellings"] = {name: to_text(it) for name, it in values.items() if type(it) in (DecimalComma, Spelled)}
    if SheetNumber in kinds:
        record["numbers"] = true_numbers(record)
    return record


def finish_record(record: RowRecord, eval_: Eval, work: RowWork, results: Results) -> None:
    for step in eval_.steps:
        value, fallbacks = results[step]
        if step.kind == "score":
            score = record["scores"][step.name] = record_of_score(eval_, step, value, work.scope)
            if fallbacks:
                score["fallbacks"] = fallbacks
            continue
        kept = record.setdefault("lets", {}) if step.kind == "let" else record.setdefault("measures", {})
        kept[step.name] = stored_value(value)
        if fallbacks:
            record.setdefault("fallbacks", {})[step.name] = fallbacks
        if step.kind == "measure" and (gap := gap_of_step(step, value, work.scope)):
            record.setdefault("gaps", {})[step.name] = gap.value
    if files := {path: it for path, it in work.calls.files.items() if path not in record.get("input_files", ())}:
        record["score_files"] = files
    if work.scope.missed:
        record["missed"] = list(dict.fromkeys(work.scope.missed))
    if work.scope.misses:
        record["misses"] = work.scope.misses
    if work.calls.transcript or work.conversation:
        # In the spec's order, however the replies came in. The target's are first.
        places = {step.name: place for place, step in enumerate(eval_.steps, 1)}
        events = sorted(work.calls.transcript, key=lambda it: it.role not in EPISODE_ROLES and places.get(it.step, 0))
        record["transcript"] = transcript_record(events, work.conversation)
