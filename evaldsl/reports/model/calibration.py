"""How a judge compares with people, as a report shows it."""

from collections.abc import Sequence
from typing import NamedTuple

from evaldsl.analysis.wording import money, number
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.values import to_text
from evaldsl.labels.calibrations import Calibrated
from evaldsl.labels.rated import NO_NAME, HumanRating
from evaldsl.records.summary import EvalResult
from evaldsl.reports.model.calibration_conclusions import conclusion
from evaldsl.reports.model.figures import WordedValue, worded_value
from evaldsl.reports.model.repetition import recorded_columns, without_copies
from evaldsl.reports.model.rows import NamedText, RowTitle, column_text, row_title
from evaldsl.stats.calibration.judges import Calibration, Confusion
from evaldsl.stats.figures import Change, Figure

_MOST_POINTS = 12  # of a confusion matrix that is shown
_MOST_COLUMNS = 4
_MOST_KEYS = 8


class CeilingReport(NamedTuple):
    title: str
    figures: dict[str, WordedValue]


class CalibrationReport(NamedTuple):
    eval: str
    score: str
    target: str
    size: str
    left_out: list[str]  # as in "3 unscored"
    figures: dict[str, WordedValue]  # those that apply to the scale
    confusion: Confusion | None
    ceiling: CeilingReport | None  # where an output has several raters
    conclusion: str
    cost: str
    notes: Sequence[str]
    disagreement_keys: list[str]  # of the rows with the widest disagreements
    disputed_keys: list[str]  # of the first rows on which people tie


class LabelledRow(NamedTuple):
    title: RowTitle
    texts: list[NamedText]  # its first columns and its output
    label: str  # people's


def calibration_report(calibrated: Calibrated) -> CalibrationReport:
    result = calibrated.calibration
    size = f"{counted(result.n, calibrated.unit)} rated by both"
    if result.ties:
        size += f" ({counted(result.ties, 'tie')})"
    left_out = []
    if calibrated.disputed:
        left_out.append(f"{len(calibrated.disputed):,} disputed")
    if result.unscored:
        left_out.append(f"{result.unscored:,} unscored")
    if result.skipped:
        left_out.append(f"{result.skipped:,} skipped")
    confusion = None
    if result.n and result.confusion and len(result.confusion.labels) <= _MOST_POINTS:
        confusion = result.confusion
    return CalibrationReport(
        eval=calibrated.eval,
        score=calibrated.score,
        target=calibrated.target,
        size=size,
        left_out=left_out,
        figures=_named_figures(result) if result.n else {},
        confusion=confusion,
        ceiling=_ceiling_report(calibrated),
        conclusion=conclusion(calibrated),
        cost=f"Cost of judging 1,000 rows: {worded_cost(calibrated.cost)}.",
        notes=calibrated.notes,
        disagreement_keys=_first_keys(calibrated.disagreements),
        disputed_keys=_first_keys(calibrated.disputed),
    )


def _first_keys(ratings: Sequence[HumanRating]) -> list[str]:
    return list(dict.fromkeys(rating.output.record["key"] for rating in ratings))[:_MOST_KEYS]


def worded_cost(cost: Figure) -> str:
    text = money(cost.value)
    if cost.low is not None and money(cost.low) != money(cost.high):
        text += f" ({money(cost.low)} to {money(cost.high)})"
    if cost.note:
        text += f"; {cost.note}"
    return text


def labelled_row(rating: HumanRating, result: EvalResult) -> LabelledRow:
    record = without_copies(rating.output.record, recorded_columns(result))
    output = display_text(record.get("output"))
    columns = [column_text(record, name) for name in record["row"]]
    texts = [column for column in columns if column.text not in ("", output)][:_MOST_COLUMNS]
    if output:
        texts.append(NamedText("output", output))
    if rating.output.criterion is not None:
        texts.append(NamedText("criterion", rating.output.criterion))
    label = rating.votes.point.label if rating.votes.point else "a tie"
    if len(rating.labels) > 1:
        each = [f"{rater or NO_NAME}: {to_text(given)}" for rater, given in rating.labels]
        label += f" ({', '.join(each)})"
    return LabelledRow(row_title(record, result), texts, label)


def _ceiling_report(calibrated: Calibrated) -> CeilingReport | None:
    people = calibrated.people
    ceiling = calibrated.ceiling
    if not people.n:
        return None
    title = f"{counted(people.raters, 'rater')}, on {counted(people.n, calibrated.unit)} with more than one label"
    figures: dict[str, Figure | Change | None] = {}
    for name, among_people, compared in (
        ("agreement", people.agreement, ceiling and ceiling.agreement),
        ("alpha", people.alpha, ceiling and ceiling.alpha),
    ):
        figures[f"{name} between raters"] = among_people
        if not compared:
            continue
        if compared.people.n < people.n:
            figures[f"{name} between raters, where judged"] = compared.people
        figures[f"{name} of the judge with a rater"] = compared.judge
        figures[f"difference in {name}"] = compared.difference
    return CeilingReport(title, {name: worded_value(figure) for name, figure in figures.items() if figure})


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
