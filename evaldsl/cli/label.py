import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from evaldsl.cli import flags
from evaldsl.cli.calibrate import chosen_scores, correction_lines, score_choices
from evaldsl.cli.console import show, tell, width
from evaldsl.core.errors import EvaldslError, counted, shown_path
from evaldsl.core.values import Point, preview
from evaldsl.labels.file import Label, Subject, change_labels
from evaldsl.labels.keys import COMMANDS, Keyboard, keys_of, takes_one_key
from evaldsl.labels.outputs import SAMPLE_SIZE, Output, draw, labels_of, outputs_of, usual_seed
from evaldsl.labels.questions import label_for, question_of
from evaldsl.labels.scores import Score, by_judges, check_is_here, with_labels_file
from evaldsl.labels.sheet import read_sheet, write_sheet
from evaldsl.records.run import Run
from evaldsl.reports.text import harmless, one_line, styled, wrapped


@click.command()
@score_choices
@click.option(
    "--sample", metavar="N", type=flags.COUNT, default=SAMPLE_SIZE, show_default=True, help="Rows per target."
)
@click.option("--seed", metavar="N", type=int, help="The sample's seed. By default, that of the existing labels, or 0.")
@click.option("--out", metavar="FILE", type=flags.PATH, help="Write the sample as a CSV for others to label.")
@click.option(
    "--from", "sheet", metavar="FILE", type=flags.PATH, help="Read the labels from a sheet that was filled in."
)
def command(sample: int, seed: int | None, out: Path | None, sheet: Path | None, **choices: Any) -> None:
    """Label a random sample of a run's outputs, without seeing the judge's verdicts.

    Press one key to give a label, u to undo, s to skip or q to quit. Each label is saved at once, and the same command
    continues where you stopped. To label in a browser, use `evaldsl view`.
    """
    if out and sheet:
        raise EvaldslError("`--out` writes a sheet, and `--from` reads one", "keep one of them")
    run, scores = chosen_scores(**choices)
    scores = with_labels_file(scores if sheet or choices["score"] else by_judges(scores))
    if not (choices["labels"] or out):
        check_is_here(run.summary, scores)
    labels = labels_of(scores)
    if sheet:
        _take_sheet(sheet, run, scores, labels)
    else:
        seed = usual_seed(labels) if seed is None else seed
        drawn = draw(run, scores, sample, seed)
        if not (waiting := [output for output in drawn if not output.label_in(labels)]):
            show([f"The sample's {counted(len(drawn), 'label')} are all there. `--sample N` draws more than {sample}."])
        elif out:
            write_sheet(out, waiting, seed)
            show([harmless(f"Wrote {counted(len(waiting), 'output')} to {out}. Fill in its column `label`, then:")])
            show([f"  {_command_line('label', run, choices, '--from', str(out))}"])
            return
        else:
            done = len(drawn) - len(waiting)
            given = _ask(waiting, seed, done)
            files = ", ".join(dict.fromkeys(shown_path(score.file) for score in scores))
            saved = f"Saved {counted(given, 'label')}{f' to {files}' if given else ''}"
            show(["", harmless(f"{saved}. The sample has {done + given:,} of {len(drawn):,}.")])
    if labels := labels_of(scores):
        show([f"To measure the judge: {_command_line('calibrate', run, choices)}"])
        labelled = {(subject.eval, subject.score) for subject in labels}
        show(correction_lines(run, [it for it in scores if (it.eval, it.name) in labelled]))


def _command_line(name: str, run: Run, choices: dict[str, Any], *more: str) -> str:
    given = (word for flag in ("store", "labels") if choices[flag] for word in (f"--{flag}", str(choices[flag])))
    return harmless(shlex.join(["evaldsl", name, run.address, *given, *more]))


def _take_sheet(sheet: Path, run: Run, scores: Sequence[Score], labels: dict[Subject, Label]) -> None:
    found, blank = read_sheet(sheet, outputs_of(run, scores))
    for path in dict.fromkeys(output.score.file for output, _ in found):
        change_labels(path, {output.subject: label for output, label in found if output.score.path == path})
    for output, label in found:
        if (old := labels.get(output.subject)) and old.given != label.given:
            place = f"row {one_line(output.subject.key, 40)}, `{output.score.name}`"
            tell(f"warning: {place}: {preview(label.given)} replaces {preview(old.given)}")
    show([harmless(f"Took {counted(len(found), 'label')} from {sheet}; {counted(blank, 'row')} left blank.")])
    if not found:
        tell(f"warning: {sheet} contains no labels: fill in its column `label` with one of each row's `choices`")


def _ask(waiting: Sequence[Output], seed: int, done: int) -> int:
    """Gives the number of labels that were saved."""
    keyboard, saved = Keyboard(), list[bool]()  # for each output so far, whether it got a label
    # At the end there is one more question, so that the last label can be undone too.
    while True:
        if output := waiting[len(saved)] if len(saved) < len(waiting) else None:
            show(_screen(output, done + len(saved) + 1, done + len(waiting)))
            answer = _answer(keyboard, output.score)
        else:
            show(["", f"That was the last: {styled('u', 'bold')} undoes it, and any other key ends."] * keyboard.live)
            answer = keyboard.last_word()
        if answer == "undo":
            if saved and saved.pop():
                change_labels(waiting[len(saved)].score.file, {waiting[len(saved)].subject: None})
        elif answer == "quit" or not output:
            return sum(saved)
        else:
            if isinstance(answer, Point):
                change_labels(output.score.file, {output.subject: label_for(output, answer, seed)})
            saved.append(isinstance(answer, Point))


def _answer(keyboard: Keyboard, score: Score) -> Point | str:
    typed = not takes_one_key(score.scale)
    keys = [f"{styled(key, 'bold')} {one_line(point.label, 40)}" for key, point in keys_of(score.scale).items()]
    commands = "  ".join(f"{styled(key, 'bold')} {name}" for key, name in COMMANDS.items())
    legend = "  ".join(keys) if score.scale.kind == "labels" else score.answers
    show(["", f"{legend}{', then Enter' * typed}   |   {commands}"])
    while (answer := keyboard.answer(score)) is None:
        show([styled("That is none of those.", "yellow")])
    show([styled(f"> {one_line(answer.label) if isinstance(answer, Point) else answer}", "green")])
    return answer


def _screen(output: Output, number: int, total: int) -> Iterator[str]:
    question, columns = question_of(output), width()
    title = f"{number:,} of {total:,}: {output.score.name}, row {one_line(output.subject.key, 40)} "
    yield from ("", styled(f"--- {harmless(title)}".ljust(columns, "-"), "bold"))
    for name, text in [("", question.instructions), *question.material.items()]:
        yield from ("", styled(one_line(name, 60), "cyan")) if name else ("",)
        for line in text.split("\n"):
            text = line.lstrip(" ")
            yield from wrapped(text, columns, ("  " if name else "") + " " * min(len(line) - len(text), columns // 2))
