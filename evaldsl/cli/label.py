import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.calibrate import chosen_scores, correction_lines
from evaldsl.cli.console import show, tell
from evaldsl.cli.label_prompts import label_in_terminal
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.values import preview
from evaldsl.labels.outputs import SAMPLE_SIZE, counted_outputs, draw, labels_of, outputs_of, tied_outputs, usual_seed
from evaldsl.labels.queue import OVERLAP, RaterQueue
from evaldsl.labels.scores import RunScore, by_judges, check_is_here, with_labels_file
from evaldsl.labels.session import LabelSession, default_rater, describe_queue, rater_name
from evaldsl.labels.sheet import read_sheet, save_sheet_labels, write_sheet
from evaldsl.labels.upgrade import upgrade_labels
from evaldsl.records.run import Run
from evaldsl.reports.text import harmless, one_line


@click.command()
@click.argument("run", default="last")
@click.option("--as", "rater", metavar="NAME", help="Who is labelling. By default, git's user name or the login.")
@flags.labelled
@click.option(
    "--labels", metavar="FILE", type=flags.PATH, multiple=True, help="Save the labels in this file, not the eval's."
)
@click.option(
    "--sample", metavar="N", type=flags.COUNT, default=SAMPLE_SIZE, show_default=True, help="Rows per target."
)
@click.option("--seed", metavar="N", type=int, help="The sample's seed. By default, that of the existing labels, or 0.")
@click.option(
    "--overlap",
    metavar="SHARE",
    type=float,
    default=OVERLAP,
    show_default=True,
    help="The share to label although others already have.",
)
@click.option("--disputed", is_flag=True, help="Settle the outputs on which the raters are tied.")
@click.option("--upgrade", is_flag=True, help="Upgrade labels of format 1. RUN must be the run that was labelled.")
@click.option("--out", metavar="FILE", type=flags.PATH, help="Write the sample as a CSV for someone to label.")
@click.option("--from", "sheet", metavar="FILE", type=flags.PATH, help="Read the labels from a completed sheet.")
@flags.store
def command(
    rater: str | None,
    sample: int,
    seed: int | None,
    overlap: float,
    disputed: bool,
    upgrade: bool,
    out: Path | None,
    sheet: Path | None,
    **choices: Any,
) -> None:
    """Label a random sample of a run's outputs, without seeing the judge's verdicts or other people's labels.

    Press one key to give a label, # to write a note, u to undo, s to skip or q to quit. Each label is saved at once,
    and the same command continues where you stopped. To label in a browser, use `evaldsl view`.
    """
    _check_flags(overlap, disputed, out, sheet, choices["labels"])
    if upgrade and (disputed or out or sheet):
        raise EvaldslError(
            "`--upgrade` only changes the labels file", "give it without `--disputed`, `--out` or `--from`"
        )
    if rater is not None:
        rater = rater_name(rater)
    run, scores = chosen_scores(**choices)
    if not (sheet or disputed or upgrade or choices["score"]):
        scores = by_judges(scores)
    scores = with_labels_file(run.summary, scores)
    if not (choices["labels"] or out):
        check_is_here(run.summary, scores)
    if sheet:
        _take_sheet(sheet, run, scores, rater)
    elif upgrade:
        _upgrade(run, scores)
    elif disputed:
        _settle(RaterQueue(tied_outputs(run, scores), rater or rater_name(default_rater()), 0, settles=True))
    else:
        if seed is None:
            seed = usual_seed(labels_of(scores))
        queue = RaterQueue(draw(run, scores, sample, seed), rater or rater_name(default_rater()), overlap)
        if not (queue.needed or queue.repeats_left):
            labels = counted(len(queue.outputs), "label")
            show([f"The sample's {labels} are all there. `--sample N` draws more than {sample}."])
        elif out:
            _give_sheet(out, queue, seed, rater)
            show([f"  {_command_line('label', run, choices, '--from', str(out))}"])
            return
        else:
            label_in_terminal(LabelSession(queue, seed))
    _show_next_steps(run, scores, choices)


def _check_flags(overlap: float, disputed: bool, out: Path | None, sheet: Path | None, files: Sequence[Path]) -> None:
    if out and sheet:
        raise EvaldslError("`--out` writes a sheet, and `--from` reads one", "keep one of them")
    if disputed and (out or sheet):
        raise EvaldslError("ties cannot be settled in a sheet", "give `--disputed` without `--out` or `--from`")
    if not 0 <= overlap <= 1:
        raise EvaldslError("`--overlap` must be from 0 to 1", "for a fifth of the sample, give `--overlap 0.2`")
    if len(set(files)) > 1:
        raise EvaldslError("labels are saved in one file, but `--labels` names several", "keep one of them")


def _settle(queue: RaterQueue) -> None:
    if queue.needed:
        label_in_terminal(LabelSession(queue, None))
    else:
        show(["There are no ties to settle."])


def _upgrade(run: Run, scores: Sequence[RunScore]) -> None:
    upgraded, ambiguous = upgrade_labels(run, scores)
    show([harmless(f"Upgraded {counted(upgraded, 'label')} of format 1 with what run {run.address} shows.")])
    if ambiguous:
        show([f"Left {ambiguous:,} that could be of several different outputs. Those must be labelled again."])


def _show_next_steps(run: Run, scores: Sequence[RunScore], choices: dict[str, Any]) -> None:
    labelled = {(subject.eval, subject.score) for subject in labels_of(scores)}
    if not labelled:
        return
    if ties := tied_outputs(run, scores):
        settle = _command_line("label", run, choices, "--disputed")
        show([f"The raters are tied on {counted_outputs(ties)}. To decide: {settle}"])
    show([f"To measure the judge: {_command_line('calibrate', run, choices)}"])
    show(correction_lines(run, [score for score in scores if (score.eval, score.name) in labelled]))


def _command_line(name: str, run: Run, choices: dict[str, Any], *more: str) -> str:
    words = ["evaldsl", name, run.address]
    if choices["store"]:
        words += ["--store", str(choices["store"])]
    if choices["labels"]:
        words += ["--labels", str(choices["labels"][0])]
    return harmless(shlex.join([*words, *more]))


def _give_sheet(out: Path, queue: RaterQueue, seed: int, rater: str | None) -> None:
    description = describe_queue(queue)
    outputs = list(iter(queue.take, None))
    write_sheet(out, outputs, seed, rater or "")
    if queue.repeated:
        show([description])
    columns = "column `label`" if rater else "columns `label` and `rater`"
    show([harmless(f"Wrote {counted_outputs(outputs)} to {out}. Fill in its {columns}, then:")])


def _take_sheet(sheet: Path, run: Run, scores: Sequence[RunScore], rater: str | None) -> None:
    found, blank = read_sheet(sheet, outputs_of(run, scores), rater)
    for old, new in save_sheet_labels(sheet, found):
        place = f"row {one_line(new.subject.key, 40)}, `{new.subject.score}`"
        tell(f"warning: {place}: {preview(new.given)} replaces {preview(old.given)}")
    taken = f"Took {counted(len(found), 'label')} from {sheet}"
    if found:
        taken += " as " + ", ".join(dict.fromkeys(one_line(each.label.rater, 40) for each in found))
    show([harmless(f"{taken}; {counted(blank, 'row')} left blank.")])
    if not found:
        tell(f"warning: {sheet} contains no labels: fill in its column `label` with one of each row's `choices`")
