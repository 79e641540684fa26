import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.console import show, show_json, width
from evaldsl.core.errors import EvaldslError, counted, listing, shown_path
from evaldsl.labels.calibrations import calibrations_of
from evaldsl.labels.changes import judge_changes
from evaldsl.labels.columns import rated_in_columns
from evaldsl.labels.file import LabelsFile
from evaldsl.labels.outputs import labels_of
from evaldsl.labels.rated import Rated, rated_in_files
from evaldsl.labels.scores import RunScore, by_judges, scores_of, with_labels_file
from evaldsl.records.run import Run
from evaldsl.reports.terminal.calibration import (
    calibration_json,
    calibration_lines,
    judge_change_lines,
    with_judge_changes,
)
from evaldsl.reports.text import harmless, wrapped
from evaldsl.stats.catalog import definitions_in
from evaldsl.store import Database, History, store_folder


def _finished_run(wanted: str, store: Path | None) -> Run:
    with Database(store_folder(store)) as database:
        run = History(database).find(wanted)
    if not run.summary.evals:
        raise EvaldslError(f"run {run.address} was stopped before any eval ended", "finish it with `--resume`")
    return run


def chosen_scores(
    run: str,
    score: tuple[str, ...],
    eval: tuple[str, ...],
    target: tuple[str, ...],
    labels: tuple[Path, ...],
    store: Path | None,
) -> tuple[Run, list[RunScore]]:
    finished = _finished_run(run, store)
    scores = scores_of(finished.summary, eval, score, target, labels)
    if not scores:
        raise EvaldslError(f"run {finished.address} has no scores", "only a `score` can have labels, not a metric")
    return finished, scores


@click.command()
@click.argument("run", default="last")
@flags.labelled
@flags.labels
@click.option(
    "--worst",
    metavar="N",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    help="Show the N largest disagreements.",
)
@click.option(
    "--against",
    metavar="RUN",
    type=flags.RUN,
    help="Compare the judge with an earlier run's judge, using the same labels.",
)
@flags.store
@flags.as_json
def command(
    columns: tuple[str, ...], renamed: dict[str, str], against: str | None, worst: int, as_json: bool, **choices: Any
) -> None:
    """Measure how well a run's judges agree with human labels, and how well people agree with each other.

    The labels come from `evaldsl label`, or from columns of the dataset. RUN is an id, a name, a .jsonl file written
    by --out, or `last` (the default).
    """
    flags.check_labels(choices["labels"], columns, renamed)
    run, scores = chosen_scores(**choices)
    if columns:
        if not choices["score"]:
            scores = by_judges(scores)
        rated = rated_in_columns(run, scores, columns, renamed)
    else:
        scores = with_labels_file(run.summary, scores, " or `--column NAME`")
        rated = rated_in_files(run, scores)
        if not rated:
            raise _no_labels(run, scores)
    if against:
        _show_changes(_finished_run(against, choices["store"]), run, rated, worst, as_json)
        return
    calibrations = calibrations_of(run, rated)
    if as_json:
        show_json(calibration_json(run, calibrations, worst))
        return
    show(calibration_lines(run, calibrations, worst, width()))
    if not columns:
        labelled = {(calibration.eval, calibration.score) for calibration in calibrations}
        show(correction_lines(run, [score for score in scores if (score.eval, score.name) in labelled]))


def _show_changes(before: Run, after: Run, rated: list[Rated], worst: int, as_json: bool) -> None:
    changes = judge_changes(before, after, rated)
    calibrations = calibrations_of(after, rated)
    if as_json:
        show_json(with_judge_changes(calibration_json(after, calibrations, worst), before, changes))
    else:
        show(judge_change_lines(before, after, changes, calibrations, worst, width()))


def correction_lines(run: Run, labelled: Sequence[RunScore]) -> Iterator[str]:
    """Say how to get a rate that these scores' labels correct. A run reads only its eval's own labels file."""
    evals = run.summary.evals
    scores = [score for score in labelled if str(score.file) == evals[score.eval].labels]
    if not scores:
        return
    metrics = [metric for score in scores for metric in evals[score.eval].definitions.values()]
    steps = "score these outputs again"
    aggregates = [aggregate for metric in metrics for aggregate in definitions_in(metric.formula)]
    if not any(aggregate.has_human_labels for aggregate in aggregates):
        name = scores[0].name
        steps = f"add `metric {name}_corrected = corrected({name}, labelled.{name})` and {steps}"
    advice = f"To get the corrected rate, {steps}. The same command tries a changed rubric on them:"
    yield from wrapped(advice, width(), "", "  ")
    again = shlex.join(["evaldsl", "run", shown_path(Path(run.summary.spec)), "--outputs-from", run.address])
    yield harmless(f"  {again}")


def _no_labels(run: Run, scores: list[RunScore]) -> EvaldslError:
    hint = f"add labels with `evaldsl label {run.address}`, or use `--column` to name a column that contains them"
    files = ", ".join(map(str, scores[0].paths))
    if labels := labels_of(scores):
        hint = f"to score the labelled outputs again, run with `--outputs-from RUN`; or {hint}"
        if not all(label.shown for own in labels.values() for label in own):
            hint = f"if this is the run that was labelled, use `evaldsl label {run.address} --upgrade`; or {hint}"
        verb = "has" if len(scores[0].paths) == 1 else "have"
        count = counted(sum(map(len, labels.values())), "label")
        return EvaldslError(f"{files} {verb} {count}, but none are for this run's outputs", hint)
    subjects = [subject for path in scores[0].paths for subject in LabelsFile(path).read()]
    if others := dict.fromkeys(f"{subject.eval}.{subject.score}" for subject in subjects):
        hint = f"if you renamed an eval or a score, rename it there too; or {hint}"
        return EvaldslError(f"the labels in {files} are only for {listing(others)}", hint)
    return EvaldslError(f"there are no labels yet in {files}", hint)
