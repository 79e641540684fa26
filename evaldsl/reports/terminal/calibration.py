"""How a judge compares with people: for the terminal, as JSON, and in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from evaldsl.analysis.wording import interval, number
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.values import Point
from evaldsl.labels.calibrations import Calibrated
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import FORMAT, EvalResult
from evaldsl.reports.repetition import without_copies
from evaldsl.reports.terminal.rows import labelled, row_title, score_in_words
from evaldsl.reports.text import harmless, one_line, styled, table, wrapped
from evaldsl.stats.calibration.judges import Calibration, Confusion
from evaldsl.stats.figures import Change, Figure

_FEW_LABELS = 30
_MOST_POINTS = 12  # of a confusion matrix that a terminal can hold
_MOST_COLUMNS = 4
_GRADES = ((0.8, "very well"), (0.6, "well"), (0.4, "moderately"), (-2, "poorly"))


def calibration_json(run: Run, found: Sequence[Calibrated], worst: int) -> dict[str, Any]:
    evals: dict[str, Any] = {}
    for it in found:
        target = evals.setdefault(it.eval, {"targets": {}})["targets"].setdefault(it.target, {"scores": {}})
        target["scores"][it.score] = asdict(it.calibration) | {
            "disagreements": len(it.disagreements),
            "worst": [
                {
                    "key": miss.record["key"],
                    "repeat": miss.record["repeat"],
                    "output": miss.record.get("output"),
                    "human": {"value": miss.human.value, "label": miss.human.label},
                    "judge": miss.record["scores"][it.score],
                }
                for miss in it.disagreements[:worst]
            ],
            "conclusion": conclusion(it),
            "notes": it.notes,
        }
    return {"format": FORMAT, "run": run.summary.run, "evals": evals}


def calibration_lines(run: Run, found: Sequence[Calibrated], worst: int, width: int) -> Iterator[str]:
    for place, it in enumerate(found):
        result = it.calibration
        left = [
            f"{count:,} {word}" for count, word in ((result.unscored, "unscored"), (result.skipped, "skipped")) if count
        ]
        counts = ", ".join([size_in_words(result), *left])
        yield from [""] * bool(place)
        yield f"{styled(harmless(f'{it.eval}: {it.score}, {it.target}'), 'bold')}: {counts}"
        if result.n:
            rows = [
                [name, number(part.value, isinstance(part, Change)), interval(part, isinstance(part, Change))]
                for name, part in figures_of(result)
            ]
            yield from ["", *table(["figure", "value", "95% interval"], rows, ["value"])]
        if result.n and result.confusion and len(result.confusion.labels) <= _MOST_POINTS:
            yield from ["", *_confusion_lines(result.confusion)]
        if misses := it.disagreements[:worst]:
            yield from ["", styled(f"Worst disagreements ({len(misses)} of {len(it.disagreements):,})", "bold")]
        for miss in misses:
            yield from labelled_row_lines(miss.record, run.summary.evals[it.eval], miss.human, width)
            yield from labelled("judge", score_in_words(miss.record["scores"][it.score]), width, 6 * width, "cyan")
        yield from ["", *wrapped(conclusion(it), width, "")]
        for note in it.notes:
            yield from wrapped(note, width, styled("warning: ", "yellow"), "  ")


def size_in_words(result: Calibration) -> str:
    size = f"{counted(result.n, 'output')} rated by both"
    return f"{size} ({counted(result.ties, 'tie')})" if result.ties else size


def labelled_row_lines(record: RowRecord, result: EvalResult, human: Point, width: int) -> Iterator[str]:
    """A row's first columns, its output and people's label."""
    record = without_copies(record, result)
    output = display_text(record.get("output"))
    yield f"  {row_title(record, result)}"
    columns = [(name, cell) for name, cell in record["row"].items() if display_text(cell) not in ("", output)]
    for name, value in [*columns[:_MOST_COLUMNS], *[("output", output)] * bool(output)]:
        yield from labelled(name, value, width, 2 * width)
    yield from labelled("people", human.label, width, width, "cyan")


def figures_of(result: Calibration) -> list[tuple[str, Figure | Change]]:
    """The figures that apply to the scale, by the names that reports give them."""
    figures = {
        "agreement": result.agreement,
        "kappa": result.kappa,
        "weighted kappa": result.weighted_kappa,
        "true positive rate": result.true_positive_rate,
        "true negative rate": result.true_negative_rate,
        "AUC": result.auc,
        **({f"agreement, cut at {number(result.cut.value)}": result.cut.agreement} if result.cut else {}),
        "Pearson": result.pearson,
        "Spearman": result.spearman,
        "Kendall": result.kendall,
        "judge's mean": result.judge_mean,
        "people's mean": result.human_mean,
        "judge minus people": result.bias,
    }
    return [(name, figure) for name, figure in figures.items() if figure]


def _confusion_lines(confusion: Confusion) -> list[str]:
    names = [one_line(label, 20) for label in confusion.labels]
    rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, confusion.counts, strict=True)]
    if confusion.ties:
        names.append("(tie)")
        rows = [[*row, f"{ties:,}"] for row, ties in zip(rows, confusion.ties, strict=True)]
    return table(["people \\ judge", *names], rows, names)


def conclusion(found: Calibrated) -> str:
    """What the figures say. It claims only what an interval supports."""
    result = found.calibration
    if not result.n:
        return "No output has both a verdict and a human label, so the judge cannot be measured."
    said = [_better_cut(found) or _agreement(result), _lean(found)]
    if result.ties:
        said.append(
            f"It gave {counted(result.ties, 'tie')}, where its two orders or its samples disagreed. A tie never "
            "counts as agreement with a side."
        )
    if result.n < _FEW_LABELS:
        said.append(f"With only {counted(result.n, 'label')}, this is only a rough estimate. Label more outputs.")
    return " ".join(filter(None, said))


def _better_cut(found: Calibrated) -> str:
    """A judge's likelihoods may rank outputs well and still lie on one side of the middle, where kappa reads them."""
    cut, plain, auc = found.calibration.cut, found.calibration.agreement, found.calibration.auc
    if not (cut and plain and auc and (auc.low or 0) > 0.5 and (cut.agreement.value or 0) > (plain.high or 1)):
        return ""
    return (
        f"The judge agrees with people on {cut.agreement.value:.0%} of outputs when read as `{found.score} > "
        f"{cut.value:.3g}`, and on only {plain.value:.0%} when the threshold is the middle of the scale."
    )


def _agreement(result: Calibration) -> str:
    candidates = (("weighted kappa", result.weighted_kappa), ("kappa", result.kappa), ("Spearman", result.spearman))
    name, figure = next(candidate for candidate in candidates if candidate[1])
    assert figure
    if figure.value is None or figure.low is None:
        return (
            "The labels or the verdicts are too few, or vary too little, to show whether the judge is better than "
            "guessing."
        )
    if figure.low <= 0 and figure.value >= _GRADES[1][0]:
        return f"There are too few labels to rule out guessing: {name} is {number(figure.value)} ({interval(figure)})."
    if figure.low <= 0:
        chance = "agrees with people less often than chance would" if (figure.high or 0) < 0 else "may be guessing"
        return f"The judge {chance}: {name} is {number(figure.value)} ({interval(figure)})."
    likely, least = (next(word for bar, word in _GRADES if it >= bar) for it in (figure.value, figure.low))
    doubt = f", though with these labels it is still possible that it agrees {'only ' * (least != 'poorly')}{least}" * (
        least != likely
    )
    return f"The judge agrees with people {likely} ({name} {number(figure.value)}){doubt}."


def _lean(found: Calibrated) -> str:
    bias = found.calibration.bias
    if bias.value is None or bias.low is None or bias.high is None:
        return ""
    if not bias.direction:
        return f"Its mean is not clearly different from people's mean (difference: {interval(bias, signed=True)})."
    return (
        f"It scores {bias.direction} than people do, by {number(abs(bias.value))}, so report "
        f"`corrected({found.score}, …)` rather than its mean."
    )
