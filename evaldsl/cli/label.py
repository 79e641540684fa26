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
from evaldsl.labels.scores import RunScore, by_judges, check_is_here, with_labels_file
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
    if not (sheet or choices["score"]):
        scores = by_judges(scores)
    scores = with_labels_file(scores)
    if not (choices["labels"] or out):
        check_is_here(run.summary, scores)
    labels = labels_of(scores)
    if sheet:
        _take_sheet(sheet, run, scores, labels)
    else:
        if seed is None:
            seed = usual_seed(labels)
        drawn = draw(run, scores, sample, seed)
        waiting = [output for output in drawn if not output.label_in(labels)]
        if not waiting:
            show([f"The sample's {counted(len(drawn), 'label')} are all there. `--sample N` draws more than {sample}."])
        elif out:
            write_sheet(out, waiting, seed)
            show([harmless(f"Wrote {counted(len(waiting), 'output')} to {out}. Fill in its column `label`, then:")])
            show([f"  {_command_line('label', run, choices, '--from', str(out))}"])
            return
        else:
            _label_in_terminal(waiting, len(drawn), seed, scores)
    _show_next_steps(run, scores, choices)


def _show_next_steps(run: Run, scores: Sequence[RunScore], choices: dict[str, Any]) -> None:
    labelled = {(subject.eval, subject.score) for subject in labels_of(scores)}
    if labelled:
        show([f"To measure the judge: {_command_line('calibrate', run, choices)}"])
        show(correction_lines(run, [score for score in scores if (score.eval, score.name) in labelled]))


def _command_line(name: str, run: Run, choices: dict[str, Any], *more: str) -> str:
    words = ["evaldsl", name, run.address]
    for flag in ("store", "labels"):
        if choices[flag]:
            words += [f"--{flag}", str(choices[flag])]
    return harmless(shlex.join([*words, *more]))


def _take_sheet(sheet: Path, run: Run, scores: Sequence[RunScore], labels: dict[Subject, Label]) -> None:
    found, blank = read_sheet(sheet, outputs_of(run, scores))
    for path in dict.fromkeys(output.score.file for output, _ in found):
        change_labels(path, {output.subject: label for output, label in found if output.score.path == path})
    for output, label in found:
        old = labels.get(output.subject)
        if old and old.given != label.given:
            place = f"row {one_line(output.subject.key, 40)}, `{output.score.name}`"
            tell(f"warning: {place}: {preview(label.given)} replaces {preview(old.given)}")
    show([harmless(f"Took {counted(len(found), 'label')} from {sheet}; {counted(blank, 'row')} left blank.")])
    if not found:
        tell(f"warning: {sheet} contains no labels: fill in its column `label` with one of each row's `choices`")


def _label_in_terminal(waiting: Sequence[Output], sample_size: int, seed: int, scores: Sequence[RunScore]) -> None:
    done = sample_size - len(waiting)
    given = _ask(waiting, seed, done)
    message = f"Saved {counted(given, 'label')}"
    if given:
        message += " to " + ", ".join(dict.fromkeys(shown_path(score.file) for score in scores))
    show(["", harmless(f"{message}. The sample has {done + given:,} of {sample_size:,}.")])


def _ask(waiting: Sequence[Output], seed: int, done: int) -> int:
    """Asks for a label of each output, and returns the number that were saved."""
    keyboard = Keyboard()
    saved: list[bool] = []  # for each output so far, whether it got a label
    while True:
        if len(saved) == len(waiting):  # one more question, so that the last label can be undone too
            if keyboard.live:
                show(["", f"That was the last: {styled('u', 'bold')} undoes it, and any other key ends."])
            if keyboard.last_word() == "quit":
                return sum(saved)
            _undo(waiting, saved)
            continue
        output = waiting[len(saved)]
        show(_screen(output, done + len(saved) + 1, done + len(waiting)))
        answer = _answer(keyboard, output.score)
        if isinstance(answer, Point):
            change_labels(output.score.file, {output.subject: label_for(output, answer, seed)})
            saved.append(True)
        elif answer == "skip":
            saved.append(False)
        elif answer == "undo":
            _undo(waiting, saved)
        else:
            return sum(saved)


def _undo(waiting: Sequence[Output], saved: list[bool]) -> None:
    """Goes back by one output, and removes any label that it got."""
    if not saved:
        return
    had_label = saved.pop()
    if had_label:
        output = waiting[len(saved)]
        change_labels(output.score.file, {output.subject: None})


def _answer(keyboard: Keyboard, score: RunScore) -> Point | str:
    show(["", _legend(score)])
    while (answer := keyboard.answer(score)) is None:
        show([styled("That is none of those.", "yellow")])
    text = one_line(answer.label) if isinstance(answer, Point) else answer
    show([styled(f"> {text}", "green")])
    return answer


def _legend(score: RunScore) -> str:
    answers = score.answers
    if score.scale.kind == "labels":
        keys = keys_of(score.scale)
        answers = "  ".join(f"{styled(key, 'bold')} {one_line(point.label, 40)}" for key, point in keys.items())
    if not takes_one_key(score.scale):
        answers += ", then Enter"
    commands = "  ".join(f"{styled(key, 'bold')} {name}" for key, name in COMMANDS.items())
    return f"{answers}   |   {commands}"


def _screen(output: Output, number: int, total: int) -> Iterator[str]:
    question = question_of(output)
    columns = width()
    title = f"{number:,} of {total:,}: {output.score.name}, row {one_line(output.subject.key, 40)} "
    yield ""
    yield styled(f"--- {harmless(title)}".ljust(columns, "-"), "bold")
    for name, text in [("", question.instructions), *question.material.items()]:
        yield ""
        margin = ""
        if name:
            yield styled(one_line(name, 60), "cyan")
            margin = "  "
        for line in text.split("\n"):
            stripped = line.lstrip(" ")
            indent = min(len(line) - len(stripped), columns // 2)
            yield from wrapped(stripped, columns, margin + " " * indent)
