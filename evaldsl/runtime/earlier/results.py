"""Targets' results as an earlier run stored them, for `--outputs-from` and `--against`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

from evaldsl.analysis.facts import Edits
from evaldsl.backend import Reply
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import FOR_CHECKS, OF_A_MODEL, OF_AN_EPISODE, RECORDABLE, WHOLE_ROW, Attach, Target
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.messages import Message
from evaldsl.core.values import (
    DecimalComma,
    ListCell,
    Missing,
    SheetNumber,
    Unscored,
    Value,
    from_target,
    plain_name,
    read_number,
    to_text,
)
from evaldsl.data.attachments import content_hash, read_attachment
from evaldsl.data.lists import list_cell
from evaldsl.functions.conversations import NoConversation, read_conversation, text_in
from evaldsl.records.notices import Notice, notice
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import EPISODE_ROLES, ModelEvent, conversation_of, events_of, model_events
from evaldsl.runtime.callees.pricing import Pricing
from evaldsl.runtime.callees.thinking import split_thinking
from evaldsl.runtime.stack import RowCaller

_KEEPS_NUMBERS = 3  # the first rules under which a record has the true values of a workbook's cells
RESULTS = ("output", *RECORDABLE, *OF_AN_EPISODE, *OF_A_MODEL, *FOR_CHECKS)


class StoredResults:
    """One eval of an earlier run, looked up by the rows and targets of today's."""

    def __init__(self, pair: RunPair, plan: EvalPlan, columns_of: Callable[[Target], frozenset[str]]) -> None:
        self.label, self.edits = pair.label, Edits(pair.label)
        self._pair, self._plan, self._columns_of = pair, plan, columns_of
        self._keeps_numbers = pair.before.summary.rules >= _KEEPS_NUMBERS
        self._given: dict[str, set[str]] = {}
        sites = [site for target in plan.targets for site in target.original.sites]
        sites += [site for step in plan.eval.steps for site in step.sites]
        # All of a spec's paths are relative to one folder.
        self._attach = next((site.effect for site in sites if isinstance(site.effect, Attach)), None)
        self._hashes: dict[str, str] = {}
        today = {plain_name(header): header for header in plan.table.columns}
        self._headers = {header: today.get(plain_name(header), header) for header in pair.headers(plan.eval.name)}

    def find(self, target: str, key: str, repeat: int) -> RowRecord | None:
        return self._pair.find(self._plan.eval.name, target, key, repeat)

    def take(self, scope: Scope, target: Target, calls: RowCaller) -> dict[str, Value]:
        """The target's stored results. The scope gets the row to score them against, and `calls` what made them."""
        record = self.find(target.name, calls.row[-1], calls.repeat)
        if record is None:
            return dict.fromkeys(RESULTS, Unscored(f"{self.label} has no output for this row", "not stored"))
        results = self.results_of(record, scope.row, target)
        scope.row = self.row_for(record, scope.row, target)
        calls.transcript += [event for event in events_of(record) if event.role in EPISODE_ROLES]
        calls.files, calls.reply_id = record.get("input_files", {}), record.get("reply_id")
        return results

    def stored_row(self, record: RowRecord, row: dict[str, Value]) -> dict[str, Value]:
        """Under today's headers, and with its cells read as those of today's `row` are."""
        cells = _restored(record["row"], record.get("numbers", {}).get("row"), {})
        stored = {self._headers[header]: _as_read(cell, record) for header, cell in cells.items()}
        if not self._keeps_numbers:
            stored |= {name: it for name, it in row.items() if isinstance(it, SheetNumber) and it == stored.get(name)}
        return stored | {name: list_cell(stored[name]) for name in self._plan.table.list_columns.intersection(stored)}

    def row_for(self, record: RowRecord, row: dict[str, Value], target: Target) -> dict[str, Value]:
        """Today's row with its expected values, unless the stored output answers another input than that row has."""
        stored, given = self.stored_row(record, row), self._given_to(target)
        if not self._plan.eval.has_targets:
            return stored  # its outputs are among its cells
        if target.kind.is_recorded:
            return row | {header: stored.get(header) for header in given}
        if given.isdisjoint(edited_columns(stored, row)) and not self.edited_files(record.get("input_files", {})):
            return row
        self.edits.inputs[target.name] += record["repeat"] == 1
        return stored

    def edited_files(self, hashes: dict[str, str]) -> set[str]:
        """The paths whose files no longer have these hashes."""
        return {path for path, then in hashes.items() if self._attach and self._hash_of(path) != then}

    def _hash_of(self, path: str) -> str | None:
        """None if the file is gone."""
        if self._attach and path not in self._hashes:
            with suppress(EvaldslError):
                self._hashes[path] = content_hash(read_attachment(path, self._attach.folder, self._attach.project))
        return self._hashes.get(path)

    def results_of(self, record: RowRecord, row: dict[str, Value], target: Target) -> dict[str, Value]:
        def lacking(name: str) -> Unscored:
            return Unscored(f"{self.label} has no `{name}` for this row", "not reported")

        record = self._with_cells(record, row, target)
        output, failure = _as_read(record["output"], record), record.get("failure")
        if failure:
            output = Unscored(failure["reason"], failure["cause"], failure.get("detail"))
            is_from_a_batch = target.original.kind.models and ("tokens" in record or "reply" in record)
            if "latency" not in record and not is_from_a_batch:
                return dict.fromkeys(RESULTS, output)
        elif output is None and self._plan.eval.has_targets:
            missed = record.get("missed")
            output = Missing(f"`{missed[0]}` found nothing") if missed else Unscored("the output is null", "empty")
        reply = record.get("reply", lacking("reply") if target.extract else output)
        results: dict[str, Value] = {name: record.get(name, lacking(name)) for name in RESULTS}
        results |= {"output": output, "reply": Missing("the reply is null", "null") if reply is None else reply}
        if "replies" not in record and not isinstance(reply, Unscored):
            results["replies"] = [reply]
        conversation, asked = conversation_of(record), [it for it in model_events(record) if it.role == "target"]
        if asked:
            results |= _without_thinking([event.reply for event in asked if event.reply], results)
            results["refused"] = record.get("refused", False)
            if "cost" in self._plan.eval.reads and (cost := _cost_today(asked, target, record.get("cost"))) is not None:
                results["cost"] = cost
        if conversation is None and asked and not failure:
            conversation = [*asked[-1].messages, *filter(None, [asked[-1].reply])]
            results["steps"] = len(asked)
        results["transcript"] = lacking("transcript")
        with suppress(NoConversation):
            results["transcript"] = read_conversation(conversation or [])
        if "tool_calls" not in record and "tool_calls" in target.reports and conversation:
            results["tool_calls"] = []
        results |= {"initial_state": record["initial_state"]} if "initial_state" in record else {}
        return {name: from_target(value) for name, value in results.items()}

    def _with_cells(self, record: RowRecord, row: dict[str, Value], target: Target) -> RowRecord:
        """A recorded target's results are cells, which are more than the text that was stored."""
        if not target.kind.is_recorded:
            return record
        stored, kinds = self.stored_row(record, row), ListCell if self._keeps_numbers else ListCell | SheetNumber
        cells = {cell: cell for name in sorted(self._given_to(target)) if isinstance(cell := stored.get(name), kinds)}
        if not (cells or "numbers" in record):
            return record
        results = {name: value for name, value in record.items() if name in RESULTS}
        return cast(RowRecord, record | _restored(results, record.get("numbers"), cells))

    def check(self) -> Iterator[Notice]:
        """Raises if a target has no stored output at all, and warns of rows that have none."""
        name, repeats = self._plan.eval.name, self._plan.eval.repeats
        found: Counter[int] = Counter()
        for row, indexes in self._plan.rows():
            found.update(
                index for index in indexes if self._pair.has(name, self._plan.targets[index].name, row.key, repeats)
            )
        for index, (target, rows) in enumerate(zip(self._plan.targets, self._plan.counts, strict=True)):
            if target.name not in self._pair.targets.get(name, ()):
                message = f"{self.label} has no outputs of the target `{target.name}` in the eval `{name}`"
                raise EvaldslError(message, "select the evals and targets that it has, with `--eval` and `--target`")
            if found[index] == rows:
                continue
            message = (
                f"{self.label} has no output of `{target.name}` for {rows - found[index]:,} of {counted(rows, 'row')}"
            )
            hint = "use that run's `--limit`, `--sample`, `--seed`, `--until-decided` and `repeats`"
            if not self._plan.eval.dataset.key:
                hint += ". Without a `key`, a row whose input was edited counts as a different row"
            if not found[index]:
                raise EvaldslError(message, hint)
            yield notice("warning", "outputs-missing", f"{message}, which will be unscored", hint, eval=name)

    def describe(self, result: EvalResult) -> Edits:
        """Give each target the fingerprints of what made its outputs, and say what has been edited since."""
        stored = self._pair.renamed.summary.evals[self._plan.eval.name]
        for name, today in result.targets.items():
            then = stored.targets[name]
            if then.fingerprint not in ("", today.fingerprint) or then.code not in ("", today.code):
                self.edits.targets.append(name)
                today.fingerprint, today.code = then.fingerprint, then.code
        return self.edits

    def _given_to(self, target: Target) -> set[str]:
        """The earlier dataset's columns that are a target's input or, if it is recorded, its results."""
        if target.name not in self._given:
            names = {plain_name(name) for name in self._columns_of(target)}
            names |= set(RECORDABLE) if target.kind.is_recorded else set()
            headers = self._headers.values()
            self._given[target.name] = {it for it in headers if WHOLE_ROW in names or plain_name(it) in names}
        return self._given[target.name]


def _cost_today(calls: list[ModelEvent], target: Target, stored: float | None) -> float | None:
    """What a target's stored calls would cost at today's prices, if it still has that model."""
    model = next((model for model in target.kind.models if model.id == calls[0].model), None)
    if model is None or not (stored or model.price):  # a free backend has no price in the table
        return None
    pricing = Pricing.of(model, free=False)
    costs = [pricing.cost(Reply(**call.usage)) if call.usage else None for call in calls]
    return None if None in costs else sum(filter(None, costs))


def _without_thinking(messages: list[Message], results: dict[str, Value]) -> dict[str, Value]:
    """A model's `thinking`, and its answers, in which earlier releases left the thinking that was written in tags."""
    split = [(text := text_in(it), split_thinking(Reply(text, thinking=it.get("thinking")))) for it in messages]
    answers = {
        text: reply.text or Unscored("the reply is empty", "empty") for text, reply in split if reply.text != text
    }

    def answer(value: Value) -> Value:
        return answers.get(value, value) if isinstance(value, str) else value

    replies = results["replies"]
    return {
        "thinking": "\n\n".join(reply.thinking for _, reply in split if reply.thinking),
        "output": answer(results["output"]),
        "reply": answer(results["reply"]),
        "replies": list(map(answer, replies)) if isinstance(replies, list) else replies,
    }


def edited_columns(before: dict[str, Value], after: dict[str, Value]) -> set[str]:
    """A cell that has only moved between file formats, as from 1 to "1", is not edited."""
    cells = ((header, before.get(header), after.get(header)) for header in before.keys() | after.keys())
    return {header for header, old, new in cells if _differ(old, new)}


def _differ(old: Value, new: Value) -> bool:
    if isinstance(old, SheetNumber) or isinstance(new, SheetNumber):
        return to_text(old) != to_text(new) or read_number(to_text(old)) != read_number(to_text(new))
    return bool(old != new and to_text(old) != to_text(new))


def _restored(value: Value, numbers: Value, cells: dict[Value, Value]) -> Value:
    """A stored value with its true `numbers`, and with one of `cells` in place of each text that equals it."""
    if isinstance(value, str):
        return cells.get(value, value) if numbers is None else SheetNumber.of(value, numbers)
    if isinstance(value, dict):
        return {name: _restored(part, (numbers or {}).get(name), cells) for name, part in value.items()}
    if isinstance(value, list):
        return [_restored(part, (numbers or {}).get(str(at)), cells) for at, part in enumerate(value)]
    return value


def _as_read(cell: Value, record: RowRecord) -> Value:
    """JSON does not keep which numbers have a decimal comma."""
    if "decimal" in record and type(cell) is str and read_number(DecimalComma(cell)) is not None:
        return DecimalComma(cell)
    return cell
