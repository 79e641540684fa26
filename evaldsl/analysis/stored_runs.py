"""A stored run, analysed again against another one, as `compare`, `report --against` and the viewer show it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from evaldsl.analysis.changes import measure_changes
from evaldsl.analysis.facts import ComparisonFacts
from evaldsl.analysis.notes import figure_notes
from evaldsl.analysis.rules import COMPARISON_RULES
from evaldsl.analysis.rules.losses import removed_evals
from evaldsl.analysis.tally import tallies_of
from evaldsl.comparison.changes import forget_changes
from evaldsl.comparison.expected import differing_cells, renamed_columns
from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import counted, listing
from evaldsl.records.notices import Notice, notice
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.stats import estimate
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.figures import Figure


def compared(pair: RunPair, after: Run) -> Run:
    """The later run, with its changes measured from the earlier one. Its verdict stays as it was when it ran."""
    if after.summary.against == pair.before.summary.run:
        return after
    summary = compare_runs(pair, after)
    summary.add_notices(found for found in after.summary.notices if found.blocks or found.accepted)
    if summary.requirements:
        message = f"the requirements were checked when run {summary.run} was made, not on these changes"
        summary.add_notices([notice("warning", "other-changes", message)])
    return replace(after, summary=summary)


def compare_runs(pair: RunPair, after: Run) -> Summary:
    """A copy of the later summary, with the changes from the earlier run and the notices about them.

    Its status and requirements stay as they were checked when it ran.
    """
    summary = after.summary.model_copy(deep=True)
    tallies = tallies_of(after)
    notices = [*_about_the_runs(pair, after), *_edited_data(pair, after)]
    for name, result in summary.evals.items():
        forget_changes(result)
        if summary.against != pair.before.summary.run:
            _forget_rescoring(result)
        targets = measure_changes(name, replace(after, summary=summary), tallies[name], pair, {})
        facts = ComparisonFacts(name=name, result=result, targets=targets, pair=pair)
        notices += figure_notes(name, result, is_against=True)
        for rule in COMPARISON_RULES:
            notices += rule(facts)
    summary.against = pair.before.summary.run
    summary.set_notices([*notices, *removed_evals(pair, is_gating=False)])
    return summary


def with_fresh_figures(before: Run) -> Summary:
    """The earlier run's summary, with figures made anew from the scores that a later run gave its outputs."""
    summary = before.summary.model_copy(deep=True)
    if not any(result.rescored for result in summary.evals.values()):
        return summary
    for name, tallies in tallies_of(before).items():
        result = summary.evals[name]
        for target, tally in tallies.items():
            figures = result.targets[target].metrics
            for metric in result.definitions.values():
                if metric.name in figures and set(result.rescored).isdisjoint((*metric.columns, *metric.by)):
                    continue
                if user_functions_in(metric.formula):
                    figures[metric.name] = Figure()
                else:
                    figures[metric.name] = estimate(metric.formula, tally.frame, metric.by)
    return summary


def _forget_rescoring(result: EvalResult) -> None:
    """Drop what the result says about the outputs of the run that it was made against."""
    result.rescored = []
    result.worsened = {}
    result.unreadable = {}


def _about_the_runs(pair: RunPair, after: Run) -> Iterator[Notice]:
    before = pair.before
    if before.summary.run == after.summary.run:
        yield notice("warning", "same-run", f"both sides are the same run, {after.summary.run}")
    for name, result in after.summary.evals.items():
        scores = [score for score in result.rescored if score in result.definitions]
        if scores and after.summary.against == before.summary.run:
            message = (
                f"the earlier values of {listing(scores, most=3)} are not those that run {before.address} reported: "
                f"run {after.address} scored its outputs again"
            )
            yield notice("note", "rescored", message, eval=name)
        if result.stopped_early:
            message = f"run {after.address} stopped early, so only its rows are compared, with wider intervals"
            yield notice("note", "later-stopped", message, eval=name)
    for run in (before, after):
        if not run.summary.has_all_results:
            message = f"run {run.address} is incomplete, and only the rows scored in both runs are compared"
            yield notice("warning", "incomplete-run", message)


def _edited_data(pair: RunPair, after: Run) -> Iterator[Notice]:
    """Tell of the cells that differ between paired rows. Only a run can tell their effect from the system's."""
    columns: dict[str, set[str]] = {}  # by eval
    for name, result in after.summary.evals.items():
        if result.dataset:
            columns[name] = set(result.dataset.inputs)
            if not pair.was_rescored_by(after):
                columns[name].update(result.dataset.tested, *result.dataset.expected.values())
    if not any(columns.values()):
        return
    olds = pair.renamed.summary.evals
    renamed = {name: renamed_columns(old, after.summary.evals[name]) for name, old in olds.items()}
    edited: dict[tuple[str, str], set[str]] = defaultdict(set)  # by eval and column, the rows
    compared = set()  # the evals and columns that have such a row in a change
    for earlier, record in pair.rows(after):
        name = record["eval"]
        for column in differing_cells(earlier, record["row"], columns.get(name, ()), renamed[name]):
            edited[name, column].add(record["key"])
            if _is_compared(earlier, column, after.summary.evals[name]):
                compared.add((name, column))
    for (name, column), keys in sorted(edited.items()):
        effect = "which may be the cause of a change" if (name, column) in compared else "so changes leave those out"
        hint = None
        if not pair.was_rescored_by(after):
            hint = f"to score both sides alike, use `evaldsl run --against {pair.before.address}`"
        message = f"`{column}` differs on {counted(len(keys), 'row')}, {effect}"
        yield notice("warning", "cells-differ", message, hint, eval=name, subject=column)


def _is_compared(earlier: RowRecord, column: str, result: EvalResult) -> bool:
    """Whether the column is an input, or the earlier record still has a value that rests on it."""
    assert result.dataset
    readers = {name for name, read in result.dataset.expected.items() if column in read}
    return not readers or not readers.isdisjoint((*earlier["scores"], *earlier.get("measures", {})))
