"""A target's output, read back from the record that an earlier run stored."""

from collections.abc import Sequence
from contextlib import suppress

from evaldsl.backend import Reply
from evaldsl.compiler.spec import Eval, Target
from evaldsl.core.messages import Message
from evaldsl.core.values import DecimalComma, ListCell, Missing, Unscored, Value
from evaldsl.functions.conversations import NoConversation, read_conversation
from evaldsl.records.numbers import restored_results, with_decimal_comma
from evaldsl.records.rows import RowRecord
from evaldsl.records.target_output import RESULTS, TargetOutput, with_texts_replaced
from evaldsl.records.transcript import ModelEvent, conversation_of, model_events
from evaldsl.runtime.callees.pricing import Pricing


def stored_output(record: RowRecord, cells: Sequence[Value], target: Target, eval_: Eval, label: str) -> TargetOutput:
    """`cells` are those that the target was given, and `label` is what a message calls the earlier run."""

    def absent(name: str) -> Unscored:
        return Unscored(f"{label} has no `{name}` for this row", "not reported")

    result = TargetOutput.from_record(restored_results(record), absent)
    _restore_cells(result, record, cells, target)
    if failure := record.get("failure"):
        result.output = Unscored(failure["reason"], failure["cause"], failure.get("detail"))
        if not _has_answered(record, target):
            return TargetOutput.failed(result.output)
    elif result.output is None and eval_.has_targets:
        result.output = _null_output(record)

    if "reply" not in record:
        result.reply = absent("reply") if target.extract else result.output
    if "replies" not in record and not isinstance(result.reply, Unscored):
        result.replies = [result.reply]
    if result.reply is None:
        result.reply = Missing("the reply is null", "null")
    _add_from_transcript(result, record, target, eval_)
    return result


def _restore_cells(result: TargetOutput, record: RowRecord, cells: Sequence[Value], target: Target) -> None:
    """A result that came from a cell is more than the text that was stored: a list, or a number with a comma."""
    if "decimal" in record and type(result.output) is str and not target.kind.models:
        is_cell = any(isinstance(cell, DecimalComma) and cell == result.output for cell in cells)
        if is_cell or target.kind.is_recorded:
            result.output = with_decimal_comma(result.output)
    lists: dict[str, ListCell] = {cell: cell for cell in cells if isinstance(cell, ListCell)}
    if lists and target.kind.is_recorded:
        for name in ("output", *RESULTS):
            setattr(result, name, with_texts_replaced(getattr(result, name), lists))


def _has_answered(record: RowRecord, target: Target) -> bool:
    """Whether a failure came after the target's answer, as in `extract`, so that its other results are there."""
    if "latency" in record:
        return True
    # A reply from a batch has no latency.
    return bool(target.kind.models) and ("tokens" in record or "reply" in record)


def _null_output(record: RowRecord) -> Missing | Unscored:
    if missed := record.get("missed"):
        return Missing(f"`{missed[0]}` found nothing")
    return Unscored("the output is null", "empty")


def _add_from_transcript(result: TargetOutput, record: RowRecord, target: Target, eval_: Eval) -> None:
    """Add the results that a record does not keep by name, since its calls and its conversation contain them."""
    calls = [event for event in model_events(record) if event.role == "target"]
    conversation = conversation_of(record)
    if calls:
        thoughts = [call.reply["thinking"] for call in calls if call.reply and call.reply.get("thinking")]
        result.thinking = "\n\n".join(thoughts)
        result.refused = record.get("refused", False)
        if "cost" in eval_.reads:
            cost = _cost_today(calls, target, record.get("cost"))
            if cost is not None:
                result.cost = cost
        if conversation is None and "failure" not in record:
            conversation = _conversation_in(calls[-1])
            result.steps = len(calls)
            result.ended = "tool_call" if conversation[-1].get("tool_calls") else "answer"
    if not conversation:
        return
    if "tool_calls" not in record and "tool_calls" in target.reports:
        result.tool_calls = []
    with suppress(NoConversation):
        result.transcript = read_conversation(conversation)


def _conversation_in(call: ModelEvent) -> list[Message]:
    if call.reply is None:
        return call.messages
    return [*call.messages, call.reply]


def _cost_today(calls: list[ModelEvent], target: Target, stored: float | None) -> float | None:
    """Return what a target's stored calls would cost at today's prices, if it still has that model."""
    model = next((model for model in target.kind.models if model.id == calls[0].model), None)
    if model is None or not (stored or model.price):  # a free backend has no price in the table
        return None
    pricing = Pricing.of(model, free=False)
    costs = []
    for call in calls:
        cost = pricing.cost(Reply(**call.usage)) if call.usage else None
        if cost is None:
            return None
        costs.append(cost)
    return sum(costs)
