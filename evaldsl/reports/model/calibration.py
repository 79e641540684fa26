"""How a judge compares with people, and with an earlier run's judge, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from evaldsl.analysis.wording import interval, number, rounded_up
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.values import Point
from evaldsl.labels.calibrations import Calibrated
from evaldsl.labels.changes import JudgeChange
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult
from evaldsl.reports.model.figures import WordedValue, worded_value
from evaldsl.reports.model.repetition import recorded_columns, without_copies
from evaldsl.reports.model.rows import NamedText, RowTitle, row_title
from evaldsl.stats.calibration.judges import Calibration, Confusion
from evaldsl.stats.figures import Change, Figure

_FEW_LABELS = 30
_MOST_POINTS = 12  # of a confusion matrix that is shown
_MOST_COLUMNS = 4
_MOST_DISPUTED = 8
_AGREES_WELL = 0.6
_GRADES = ((0.8, "very well"), (_AGREES_WELL, "well"), (0.4, "moderately"))


class CalibrationReport(NamedTuple):
    eval: str
    score: str
    target: str
    size: str
    left_out: list[str]  # as in "3 unscored"
    figures: dict[str, WordedValue]  # those that apply to the scale
    confusion: Confusion | None
    conclusion: str
    notes: Sequence[str]
    disputed_keys: list[str]  # of the rows with the widest disagreements


class LabelledRow(NamedTuple):
    title: RowTitle
    texts: list[NamedText]  # its first columns and its output
    label: str  # people's


def calibration_report(calibrated: Calibrated) -> CalibrationReport:
    result = calibrated.calibration
    size = f"{counted(result.n, 'output')} rated by both"
    if result.ties:
        size += f" ({counted(result.ties, 'tie')})"
    left_out = []
    if result.unscored:
        left_out.append(f"{result.unscored:,} unscored")
    if result.skipped:
        left_out.append(f"{result.skipped:,} skipped")
    confusion = None
    if result.n and result.confusion and len(result.confusion.labels) <= _MOST_POINTS:
        confusion = result.confusion
    disputed_keys = dict.fromkeys(disagreement.record["key"] for disagreement in calibrated.disagreements)
    return CalibrationReport(
        eval=calibrated.eval,
        score=calibrated.score,
        target=calibrated.target,
        size=size,
        left_out=left_out,
        figures=_named_figures(result) if result.n else {},
        confusion=confusion,
        conclusion=_conclusion(calibrated),
        notes=calibrated.notes,
        disputed_keys=list(disputed_keys)[:_MOST_DISPUTED],
    )


def labelled_row(record: RowRecord, result: EvalResult, human: Point) -> LabelledRow:
    record = without_copies(record, recorded_columns(result))
    output = display_text(record.get("output"))
    columns = [NamedText(name, display_text(cell)) for name, cell in record["row"].items()]
    texts = [column for column in columns if column.text not in ("", output)][:_MOST_COLUMNS]
    if output:
        texts.append(NamedText("output", output))
    return LabelledRow(row_title(record, result), texts, human.label)


def _named_figures(result: Calibration) -> dict[str, WordedValue]:
    figures: dict[str, Figure | Change | None] = {
        "agreement": result.agreement,
        "kappa": result.kappa,
        "weighted kappa": result.weighted_kappa,
        "true positive rate": result.true_positive_rate,
        "true negative rate": result.true_negative_rate,
        "AUC": result.auc,
    }
    if result.cut:
        figures[f"agreement, cut at {number(result.cut.value)}"] = result.cut.agreement
    figures |= {
        "Pearson": result.pearson,
        "Spearman": result.spearman,
        "Kendall": result.kendall,
        "judge's mean": result.judge_mean,
        "people's mean": result.human_mean,
        "judge minus people": result.bias,
    }
    return {name: worded_value(figure) for name, figure in figures.items() if figure}


def _conclusion(calibrated: Calibrated) -> str:
    """Say what the figures show, claiming only what an interval supports."""
    result = calibrated.calibration
    if not result.n:
        return "No output has both a verdict and a human label, so the judge cannot be measured."
    sentences = [_better_cut(calibrated) or _agreement(result), _bias(calibrated)]
    if result.ties:
        sentences.append(
            f"It gave {counted(result.ties, 'tie')}, where its two orders or its samples disagreed. A tie never "
            "counts as agreement with a side."
        )
    if result.n < _FEW_LABELS:
        sentences.append(f"With only {counted(result.n, 'label')}, this is only a rough estimate. Label more outputs.")
    return " ".join(filter(None, sentences))


def _better_cut(calibrated: Calibrated) -> str:
    """Name a threshold that clearly agrees better, if there is one.

    A judge's likelihoods may rank outputs well and still lie on one side of the middle, where kappa reads them.
    """
    result = calibrated.calibration
    if not (result.cut and result.agreement and result.auc):
        return ""
    ranks_well = (result.auc.low or 0) > 0.5
    agrees_better = (result.cut.agreement.value or 0) > (result.agreement.high or 1)
    if not (ranks_well and agrees_better):
        return ""
    return (
        f"The judge agrees with people on {result.cut.agreement.value:.0%} of outputs when read as "
        f"`{calibrated.score} > {result.cut.value:.3g}`, and on only {result.agreement.value:.0%} when the threshold "
        "is the middle of the scale."
    )


def _agreement(result: Calibration) -> str:
    name, figure = _main_figure(result)
    if figure.value is None or figure.low is None:
        return (
            "The labels or the verdicts are too few, or vary too little, to show whether the judge is better than "
            "guessing."
        )
    if figure.low <= 0:
        evidence = f"{name} is {number(figure.value)} ({interval(figure)})"
        if figure.value >= _AGREES_WELL:
            return f"There are too few labels to rule out guessing: {evidence}."
        if (figure.high or 0) < 0:
            return f"The judge agrees with people less often than chance would: {evidence}."
        return f"The judge may be guessing: {evidence}."

    likely = _grade(figure.value)
    least = _grade(figure.low)
    sentence = f"The judge agrees with people {likely} ({name} {number(figure.value)})"
    if least == likely:
        return f"{sentence}."
    if least != "poorly":
        least = f"only {least}"
    return f"{sentence}, though with these labels it is still possible that it agrees {least}."


def _main_figure(result: Calibration) -> tuple[str, Figure]:
    if result.weighted_kappa:
        return "weighted kappa", result.weighted_kappa
    if result.kappa:
        return "kappa", result.kappa
    assert result.spearman
    return "Spearman", result.spearman


def _grade(agreement: float) -> str:
    for least, grade in _GRADES:
        if agreement >= least:
            return grade
    return "poorly"


def _bias(calibrated: Calibrated) -> str:
    bias = calibrated.calibration.bias
    if bias.value is None or bias.low is None or bias.high is None:
        return ""
    if not bias.direction:
        return f"Its mean is not clearly different from people's mean (difference: {interval(bias, signed=True)})."
    return (
        f"It scores {bias.direction} than people do, by {number(abs(bias.value))}, so report "
        f"`corrected({calibrated.score}, …)` rather than its mean."
    )


def figure_title(name: str) -> str:
    """Turn the key of one of a judge's figures into its name in a sentence."""
    return name.replace("_", " ").replace("spearman", "Spearman")


def change_conclusion(change: JudgeChange) -> str:
    """Say whether the judge got better, by the first figure, and name any other that clearly says something else."""
    if not change.figures:
        return "The two judges cannot be compared."
    findings = {}  # of the figures that clearly changed
    for name, figure in change.figures.items():
        if figure.change.direction:
            findings[name] = "better" if figure.change.direction == figure.better else "worse"

    first, *others = change.figures
    moved = f"it fixed {counted(len(change.mended), 'row')} and broke {len(change.broken):,}"
    if first in findings:
        text = f"The judge now agrees {findings[first]} with these labels: {moved}."
    elif not (change.mended or change.broken):
        text = "The judge agrees with exactly the same labels as before."
    else:
        text = f"There is no clear change in {figure_title(first)}: {moved}."
        if needed := change.figures[first].change.rows_needed:
            text += f" About {counted(rounded_up(needed), 'label')} would be needed to detect a change of this size."

    for name in others:
        title = figure_title(name)
        if name in findings and findings[name] != findings.get(first):
            text += f" But its {title} is clearly {findings[name]}."
        elif findings.get(first) == "better" and (change.figures[name].change.value or 0) <= 0:
            text += f" But its {title} did not rise, so the judge may just be giving a common label more often."
    return text
