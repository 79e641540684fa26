"""A run's report together with its rows: counts that lead to rows, distributions, and each row in full."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.analysis.notes import headline_metrics
from evaldsl.analysis.slices import worse_slices
from evaldsl.comparison.pair import RunPair
from evaldsl.comparison.spec_changes import SpecChanges, spec_changes
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.labels.calibrations import Calibrated, calibrations_of
from evaldsl.labels.rated import Rated, rated_in_files
from evaldsl.labels.scores import scores_of
from evaldsl.records.notices import notice
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.reports.model.calibration import CalibrationReport, calibration_report
from evaldsl.reports.model.evals import EvalReport
from evaldsl.reports.model.figures import ChangeReport, MetricReport, change_report, figures_by_target
from evaldsl.reports.model.listing.counts import FigureCounts, RowSets, row_change_counts, unscored_rows
from evaldsl.reports.model.listing.distributions import latency_spreads, score_distribution
from evaldsl.reports.model.listing.entries import ListedRecord, RowLister, listed_records
from evaldsl.reports.model.listing.parts import (
    LatencySpread,
    LineCounts,
    RowChangeCounts,
    RowSetsData,
    ScoreDistribution,
    SideData,
    UnscoredRows,
)
from evaldsl.reports.model.listing.ratings import RatingIndex, labels_by_rater
from evaldsl.reports.model.listing.rereading import TwiceReadRun
from evaldsl.reports.model.listing.selection import kept_rows
from evaldsl.reports.model.listing.survey import EvalSurvey, surveys_of
from evaldsl.reports.model.notices import notes_of, notices_of
from evaldsl.reports.model.report import Report, RunHeading, run_heading
from evaldsl.stats.aggregates.plain import MEAN
from evaldsl.stats.catalog import definition_of
from evaldsl.stats.formula import Aggregate
from evaldsl.stats.metric import Metric


class ListedMetric(NamedTuple):
    figures: MetricReport
    counts: dict[tuple[str, str | None], LineCounts]  # by target and slice
    headline: str | None  # its name in headlines; of the metrics with one formula, only the first has one
    span: list[float]  # what a lone interval is plotted against
    slicing: int | None  # a place in its eval's slicings
    is_checklist: bool


class WorseSliceLine(NamedTuple):
    target: str
    metric: str
    slice: str
    is_clear: bool
    change: ChangeReport


class ListedCalibration(NamedTuple):
    report: CalibrationReport
    raters: list[tuple[str, int]]  # each with the number of outputs that they labelled


class EvalListing(NamedTuple):
    name: str
    report: EvalReport | None  # None if the run has not made its figures
    size: str
    source: str | None  # what its changes are measured from
    sides: list[SideData]
    metrics: list[ListedMetric]
    worse_slices: list[WorseSliceLine]
    row_changes: list[RowChangeCounts]
    slicings: list[str]
    scores: list[ScoreDistribution]
    unscored: list[UnscoredRows]
    notes: list[str]
    calibrations: list[ListedCalibration]
    latencies: list[LatencySpread]
    row_notes: list[str]
    sets: RowSetsData


class RunListing(NamedTuple):
    report: Report
    against: RunHeading | None
    spec_changes: SpecChanges | None
    sources: dict[str, str]
    evals: list[EvalListing]
    records: Iterator[ListedRecord]  # read from the run as they are asked for


def listing_of(report: Report, run: Run, earlier: Run | None) -> RunListing:
    """Add a run's rows to its report. `earlier` is the run that its changes are measured from, if that is at hand."""
    rows = TwiceReadRun(run)
    earlier_rows = against = edits = None
    if earlier:
        earlier = RunPair.of(earlier, run).rescored(run)
        earlier_rows = TwiceReadRun(earlier)
        against = run_heading(earlier.summary)
        edits = spec_changes(earlier, run)
    surveys = surveys_of(rows, earlier_rows)
    kept = kept_rows(surveys)
    try:
        rated = rated_in_files(run, scores_of(run.summary))
        calibrations = list(zip(calibrations_of(run, rated), rated, strict=True))
    except EvaldslError:
        rated = []
        calibrations = []
        report = _with_unread_labels(report, run.summary)
    ratings = RatingIndex(rated)
    listers = {name: RowLister(place, surveys[name], kept[name], ratings) for place, name in enumerate(surveys)}

    eval_reports = {evaluation.name: evaluation for evaluation in report.evals}
    evals = [
        _eval_listing(name, eval_reports.get(name), lister, run.summary, calibrations, has_earlier=earlier is not None)
        for name, lister in listers.items()
    ]
    return RunListing(report, against, edits, run.sources, evals, listed_records(rows, earlier_rows, listers))


def _with_unread_labels(report: Report, summary: Summary) -> Report:
    message = "people's labels could not be read, so the judge is not compared with them"
    summary = summary.model_copy(deep=True)
    summary.add_notices([notice("warning", "unread-labels", message, "`evaldsl calibrate` says why")])
    return report._replace(run=run_heading(summary), notices=notices_of(summary))


def _eval_listing(
    name: str,
    report: EvalReport | None,
    lister: RowLister,
    summary: Summary,
    calibrations: Sequence[tuple[Calibrated, Rated]],
    has_earlier: bool,
) -> EvalListing:
    survey = lister.survey
    sets = RowSets(key for key in survey.rows if key in lister.kept)
    size = f"{counted(len(survey.rows), 'row')} finished"
    metrics = []
    slices = []
    if report and survey.result:
        size = report.size
        metrics = _listed_metrics(report, survey.result, lister, sets)
        slices = _worse_slice_lines(survey.result)
    return EvalListing(
        name=name,
        report=report,
        size=size,
        source=_source(survey, summary.against),
        sides=_sides(survey),
        metrics=metrics,
        worse_slices=slices,
        row_changes=row_change_counts(survey, sets),
        slicings=[_slicing_name(by) for by in lister.slicings],
        scores=[score_distribution(survey, score, bins, sets) for score, bins in lister.bins.items()],
        unscored=[unscored_rows(survey, side, sets) for side in survey.sides.values() if side.failures],
        notes=report.notes if report else notes_of(summary, name),
        calibrations=[
            ListedCalibration(calibration_report(calibrated), labels_by_rater(rated))
            for calibrated, rated in calibrations
            if calibrated.eval == name
        ],
        latencies=latency_spreads(survey),
        row_notes=list(_row_notes(lister, summary, has_earlier)),
        sets=sets.data(),  # last, since the counts above add to it
    )


def _source(survey: EvalSurvey, against: str | None) -> str | None:
    if survey.result is None:
        return None
    if against:
        return f"run {against}"
    if len(survey.sides) > 1:
        return survey.result.baseline
    return None


def _sides(survey: EvalSurvey) -> list[SideData]:
    sides = []
    for side in survey.sides.values():
        data = SideData(target=side.target, earlier=side.earlier, reference=None, description="")
        if side.reference:
            data["reference"] = side.reference.place
        if survey.result and not side.earlier:
            data["description"] = survey.result.targets[side.target].description
        sides.append(data)
    return sides


def _slicing_name(by: tuple[str, ...]) -> str:
    return " / ".join(column.removeprefix("by ").removeprefix("share of ") for column in by)


def _listed_metrics(report: EvalReport, result: EvalResult, lister: RowLister, sets: RowSets) -> list[ListedMetric]:
    reports = {figures.name: figures for figures in report.metrics}
    headlines = {repr(metric.formula): metric.name for metric in headline_metrics(result)}
    listed = []
    for metric in _distinct_metrics(result):
        figures = reports[metric.name]
        counts: dict[tuple[str, str | None], LineCounts] = {}
        for target, figure in figures_by_target(metric, result).items():
            counter = FigureCounts(metric, lister.survey.sides[target, False], sets)
            counts[target, None] = counter.of(figure, None)
            for name, slice_figure in figure.by.items():
                if name in figures.slices:
                    counts[target, name] = counter.of(slice_figure, name)
        headline = headlines.pop(repr(metric.formula), None)
        slicing = lister.slicings.index(metric.by) if metric.by else None
        listed.append(ListedMetric(figures, counts, headline, _span(metric), slicing, metric.checklist is not None))
    return listed


def _distinct_metrics(result: EvalResult) -> list[Metric]:
    """Return the metrics, then the means of the scores that no metric already gives under a name of its own."""
    metrics = [metric for metric in result.definitions.values() if not metric.is_score]
    scores = [metric for metric in result.definitions.values() if metric.is_score]
    with_fields = {repr(score.formula) for score in scores if _has_fields(score, result)}
    # A metric with `by` has slices in place of its score's fields.
    given = [metric.formula for metric in metrics if not (metric.by and repr(metric.formula) in with_fields)]
    return metrics + [score for score in scores if score.formula not in given]


def _has_fields(score: Metric, result: EvalResult) -> bool:
    return any(score.name in target.metrics and target.metrics[score.name].by for target in result.targets.values())


def _span(metric: Metric) -> list[float]:
    """Return the ends of a mean's scale, or else zero."""
    if isinstance(metric.formula, Aggregate) and definition_of(metric.formula) is MEAN:
        column = metric.formula.columns[0]
        if column.low is not None and column.high is not None:
            return [column.low, column.high]
    return [0]


def _worse_slice_lines(result: EvalResult) -> list[WorseSliceLine]:
    lines = []
    for target, target_result in result.targets.items():
        for worse in worse_slices(result, target_result):
            change = change_report(worse.change, worse.metric.better, wording.is_whole(worse.metric))
            lines.append(WorseSliceLine(target, worse.metric.name, worse.name, worse.is_clear, change))
    return lines


def _row_notes(lister: RowLister, summary: Summary, has_earlier: bool) -> Iterator[str]:
    if len(lister.kept) < len(lister.survey.rows):
        yield (
            f"this page contains only {len(lister.kept):,} of the {len(lister.survey.rows):,} rows, chosen first "
            "from those that are unscored, changed or score worst. The figures and counts cover all rows, but "
            "search and filters cover only these. `--out rows.csv` writes all of them"
        )
    if summary.against and lister.survey.result and not has_earlier:
        yield (
            f"run {summary.against} is not in the store, so the list cannot show which rows rose or fell. "
            f"To show them, run `evaldsl report {summary.run} --against FILE.jsonl --out report.html`"
        )
