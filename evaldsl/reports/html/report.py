"""The page of one run: its report and rows, in the form that the page's script reads."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from evaldsl.reports.html.blocks import row_blocks
from evaldsl.reports.html.data import (
    CalibrationData,
    ChangeData,
    EffectData,
    EffectLevelData,
    EvalData,
    IntervalData,
    JudgeFigureData,
    LineData,
    MetricData,
    NoticeData,
    RankedData,
    RankingData,
    ReportData,
    RunData,
    UsageData,
    UsageShareData,
    WorseSliceData,
)
from evaldsl.reports.html.page import Page
from evaldsl.reports.model.figures import ChangeReport, FigureLine, RankedLine, RankingReport, WordedValue
from evaldsl.reports.model.listing.run import EvalListing, ListedCalibration, ListedMetric, RunListing, WorseSliceLine
from evaldsl.reports.model.notices import NoticeLine
from evaldsl.reports.model.report import RunHeading, UsageReport
from evaldsl.reports.text import one_line


def report_page(listing: RunListing, run: RunData | None = None) -> Page:
    """Lay out a listing. The viewer gives its own `run`, since it knows whether that is still going on."""
    report = listing.report
    run = run or run_data(report.run)
    data: ReportData = {
        "page": "report",
        "run": run,
        "against": run_data(listing.against) if listing.against else None,
        "specChanges": None,
        "blockers": [_notice_data(line) for line in report.notices.blockers],
        "acceptLines": report.notices.accept_lines,
        "accepted": [_notice_data(line) for line in report.notices.accepted],
        "warnings": [line.text for line in report.notices.warnings],
        "notes": report.notices.notes,
        "usage": _usage_data(report.usage) if report.usage.is_known else None,
        "sources": list(listing.sources.items()),
        "evals": [_eval_data(evaluation) for evaluation in listing.evals],
    }
    if edits := listing.spec_changes:
        data["specChanges"] = {
            "changes": [{"title": change.title, "lines": change.lines} for change in edits.changes],
            "note": edits.note,
        }
    name = run["name"] or ", ".join(evaluation.name for evaluation in listing.evals) or run["id"]
    return Page(f"{run['status'].capitalize()}: {one_line(name, 80)}", data, row_blocks(listing.records))


def run_data(run: RunHeading) -> RunData:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "reason": run.reason,
        "stopped": run.problem,
        "tags": run.tags,
        "spec": PureWindowsPath(run.spec).name,  # which parts at either slash; its folder is nobody else's business
        "started": run.started,
        "seconds": run.seconds,
        "commit": run.commit[:7] if run.commit else None,
    }


def interval_data(worded: WordedValue) -> IntervalData:
    return {
        "value": worded.value,
        "low": worded.low,
        "high": worded.high,
        "text": worded.text,
        "interval": worded.interval,
        "method": worded.method,
    }


def _notice_data(line: NoticeLine) -> NoticeData:
    return {"message": line.message, "hint": line.hint, "acceptIds": line.accept_ids}


def _usage_data(usage: UsageReport) -> UsageData:
    shares = []
    for line in usage.lines:
        cells = [line.cost, line.calls, line.cached, line.input_tokens, line.output_tokens]
        shares.append(UsageShareData(name=line.purpose, model=line.model, cells=cells))
    return {"text": usage.total, "shares": shares}


def _eval_data(listing: EvalListing) -> EvalData:
    data: EvalData = {
        "name": listing.name,
        "description": "",
        "size": listing.size,
        "source": listing.source,
        "sides": listing.sides,
        "requirements": [],
        "ranking": None,
        "leadsWithChanges": False,
        "metrics": [_metric_data(metric) for metric in listing.metrics],
        "worseSlices": [_worse_slice_data(line) for line in listing.worse_slices],
        "rowChanges": listing.row_changes,
        "slicings": listing.slicings,
        "scores": listing.scores,
        "health": {
            "unscored": listing.unscored,
            "notes": listing.notes,
            "calibrations": [_calibration_data(calibration) for calibration in listing.calibrations],
        },
        "latencies": listing.latencies,
        "rowNotes": listing.row_notes,
        "sets": listing.sets,
    }
    if report := listing.report:
        data["description"] = report.description
        data["leadsWithChanges"] = report.shows_changes
        data["requirements"] = [
            {"text": line.text, "target": line.target, "outcome": line.outcome, "reason": line.reason}
            for line in report.requirements
        ]
        if report.ranking:
            data["ranking"] = _ranking_data(report.ranking)
    return data


def _metric_data(metric: ListedMetric) -> MetricData:
    figures = metric.figures
    return {
        "name": figures.name,
        "text": figures.text,
        "headline": metric.headline,
        "lines": _lines_data(figures.lines, metric),
        "span": metric.span,
        "slicing": metric.slicing,
        "isChecklist": metric.is_checklist,
        "slices": [{"name": name, "lines": _lines_data(lines, metric)} for name, lines in figures.slices.items()],
        "moreSlices": figures.slice_count - len(figures.slices),
    }


def _lines_data(lines: list[FigureLine], metric: ListedMetric) -> list[LineData]:
    return [
        {
            "target": line.target,
            **interval_data(line.level),
            "scored": line.counts,
            "change": _change_data(line.change) if line.change else None,
            **metric.counts[line.target, line.slice],
        }
        for line in lines
    ]


def _change_data(change: ChangeReport) -> ChangeData:
    return {
        **interval_data(change.size),
        "p": change.p,
        "direction": change.direction,
        "tone": change.tone,
        "conclusion": change.conclusion,
    }


def _worse_slice_data(line: WorseSliceLine) -> WorseSliceData:
    return {
        "target": line.target,
        "metric": line.metric,
        "slice": line.slice,
        "clear": line.is_clear,
        "pairs": line.change.pairs,
        "change": _change_data(line.change),
    }


def _ranking_data(ranking: RankingReport) -> RankingData:
    effects = []
    for name, changes in ranking.effects.items():
        levels: list[EffectLevelData] = [{"label": label, **_change_data(change)} for label, change in changes]
        effects.append(EffectData(name=name, levels=levels))
    return {
        "metric": ranking.metric,
        "better": ranking.better,
        "advice": ranking.advice,
        "lines": [_ranked_data(line) for line in ranking.lines],
        "effects": effects,
    }


def _ranked_data(line: RankedLine) -> RankedData:
    return {
        **interval_data(line.level),
        "target": line.target,
        "scored": line.counts,
        "mayBeBest": line.may_be_best,
        "recommended": line.is_recommended,
        "cost": line.cost,
        "costText": line.cost_text,
        "latency": line.latency,
        "latencyText": line.latency_text,
    }


def _calibration_data(listed: ListedCalibration) -> CalibrationData:
    calibration = listed.report
    data: CalibrationData = {
        "score": calibration.score,
        "target": calibration.target,
        "size": ", ".join([calibration.size, *calibration.left_out]),
        "conclusion": calibration.conclusion,
        "notes": calibration.notes,
        "figures": _judge_figures(calibration.figures),
        "confusion": None,
        "ceiling": None,
        "raters": listed.raters,
        "cost": calibration.cost,
        "disagreements": calibration.disagreement_keys,
        "disputed": calibration.disputed_keys,
    }
    if ceiling := calibration.ceiling:
        data["ceiling"] = {"title": ceiling.title, "figures": _judge_figures(ceiling.figures)}
    if confusion := calibration.confusion:
        data["confusion"] = {"labels": confusion.labels, "counts": confusion.counts, "ties": confusion.ties}
    return data


def _judge_figures(figures: Mapping[str, WordedValue]) -> list[JudgeFigureData]:
    return [{"name": name, **interval_data(figure)} for name, figure in figures.items()]
