"""All handling of the runs that earlier releases stored. No other code asks which release made a run.

A run is upgraded once, as it is opened. `read_summary` only adds to it, so it still shows what it showed, and its
labels still match. `upgrade_for_scoring` changes its outputs to what today's release would have kept.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from evaldsl.analysis.notes import figure_notes, run_notes
from evaldsl.core.messages import text_of
from evaldsl.core.thinking import split_thinking
from evaldsl.core.values import DecimalComma, SheetNumber, Value, plain_name
from evaldsl.records.notices import UNSCORED, Notice, notice
from evaldsl.records.numbers import note_numbers, restored_cells, with_decimal_comma
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.records.target_output import RECORDABLE, with_texts_replaced
from evaldsl.records.transcript import ModelEvent, conversation_of, events_of, transcript_record

if TYPE_CHECKING:
    from evaldsl.compiler.plan import EvalPlan, Plan

# The scoring rules of the second release. Runs with lower ones are upgraded as the first release's.
_SECOND_RELEASE = 3
_NO_REGRESSION_OF_ALL = re.compile(r"no_regression(?!\s*\(\s*(?!margin\s*:)[^\s)])")  # one that lists no figures


def read_summary(fields: Any) -> Summary:
    """Read a stored summary. Raises pydantic's ValidationError if the fields are not those of one."""
    summary = Summary.model_validate(fields)
    if summary.rules < _SECOND_RELEASE:
        summary.scores_earlier_outputs = False
    if "notices" not in fields:
        for result in summary.evals.values():
            _read_requirements(result)
        summary.notices = list(dict.fromkeys(_notices_of(summary)))
    return summary


def _read_requirements(result: EvalResult) -> None:
    """Set which figures each requirement gated, and whether it read a change. Only its text says so."""
    for requirement in result.requirements:
        words = set(re.findall(r"\w+", requirement.text))
        requirement.compares = "no_regression" in words or "change" in words
        target_result = result.targets.get(requirement.target)
        if target_result is None:
            continue
        covers_all = _NO_REGRESSION_OF_ALL.search(requirement.text)
        for name in result.definitions:
            if (covers_all or name in words) and name not in target_result.gated:
                target_result.gated.append(name)


def _notices_of(summary: Summary) -> Iterator[Notice]:
    """Make notices of the plain messages that a summary had in their place."""
    has_reason = False
    for name, result in summary.evals.items():
        for target, target_result in result.targets.items():
            for message in target_result.lacks:
                has_reason = True
                yield notice("blocker", UNSCORED, message, eval=name, target=target)
        for message in result.caveats:
            yield notice("warning", "caution", message, eval=name)
        yield from figure_notes(name, result, summary.against is not None)
    if summary.status == "incomplete" and summary.is_finished and not has_reason:
        yield notice("blocker", UNSCORED, "some rows are unscored")
    for message in summary.warnings:
        yield notice("warning", "caution", message)
    yield from run_notes(summary)


def upgrade_for_scoring(run: Run, plan: "Plan") -> Run:
    """Prepare an earlier release's run for `--against` and `--outputs-from`, which score its outputs with `plan`."""
    if run.summary.rules >= _SECOND_RELEASE:
        return run
    number_cells = {part.eval.name: _NumberCells(part) for part in plan.evals}
    added = number_cells.keys() - run.summary.evals.keys()
    removed = run.summary.evals.keys() - number_cells.keys()
    if len(added) == len(removed) == 1:  # an eval has been renamed
        number_cells[removed.pop()] = number_cells[added.pop()]

    def rows() -> Iterator[RowRecord]:
        for record in run.rows():
            _separate_thinking(record)
            if record["eval"] in number_cells:
                number_cells[record["eval"]].add_to(record)
            yield record

    return replace(run, rows=rows)


def _separate_thinking(record: RowRecord) -> None:
    """The first release left a model's thinking in its answer, where that was written in tags."""
    events = events_of(record)
    answers: dict[str, str] = {}  # by the text with its thinking
    for event in events:
        if not (isinstance(event, ModelEvent) and event.role == "target" and event.reply):
            continue
        whole = text_of(event.reply)
        answer, thinking = split_thinking(whole, event.reply.get("thinking"))
        if answer != whole:
            answers[whole] = answer
            event.reply = event.reply | {"content": answer, "thinking": thinking}
    if not answers:
        return
    record["transcript"] = transcript_record(events, conversation_of(record))
    _replace_texts(record, answers)
    if record["output"] == "":
        record["output"] = None
        record["failure"] = {"reason": "the reply is empty", "cause": "empty"}


class _NumberCells:
    """The first release kept only the text of a cell, so today's dataset says which number that text is.

    A workbook's cell that still shows the same text has today's true value. A column has today's decimal mark.
    """

    def __init__(self, plan: "EvalPlan") -> None:
        self._sheet_cells: dict[tuple[str, str, str], SheetNumber] = {}  # by the row's key, the column and the text
        self._comma_columns: set[str] = set()
        self._recorded: dict[str, set[str]] = {}  # by recorded target, the columns that hold its results
        for target in plan.eval.targets:
            if target.kind.is_recorded:
                self._recorded[target.name] = {*map(plain_name, target.columns), *RECORDABLE}
        for row, _ in plan.rows():
            self._note(row.key, row.values)

    def _note(self, key: str, cells: Mapping[str, Value]) -> None:
        for header, cell in cells.items():
            if isinstance(cell, SheetNumber):
                self._sheet_cells[key, plain_name(header), cell] = cell
            elif isinstance(cell, DecimalComma):
                self._comma_columns.add(plain_name(header))

    def add_to(self, record: RowRecord) -> None:
        row = restored_cells(record)
        output_columns = self._output_columns(record)
        outputs: dict[str, str] = {}
        for header, cell in row.items():
            if type(cell) is not str:
                continue
            column = plain_name(header)
            if column in self._comma_columns:
                row[header] = with_decimal_comma(cell)
            else:
                row[header] = self._sheet_cells.get((record["key"], column, cell), cell)
            if column in output_columns:
                outputs[cell] = row[header]
        record["row"] = row
        _replace_texts(record, outputs)
        note_numbers(record)

    def _output_columns(self, record: RowRecord) -> set[str]:
        if "latency" in record:  # something was called, so the output is no cell
            return set()
        if record["target"] in self._recorded:
            return self._recorded[record["target"]]
        return set().union(*self._recorded.values())  # the target has been renamed


def _replace_texts(record: RowRecord, replacements: Mapping[str, str]) -> None:
    """Replace whole texts, wherever they stand in the target's output and its replies."""
    record["output"] = with_texts_replaced(record["output"], replacements)
    if "reply" in record:
        record["reply"] = with_texts_replaced(record["reply"], replacements)
    if "replies" in record:
        record["replies"] = with_texts_replaced(record["replies"], replacements)
