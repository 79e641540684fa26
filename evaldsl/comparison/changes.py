"""Paired changes: between the targets of one run, and between two runs. The frames are given by target."""

from collections.abc import Iterable, Mapping

from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import listing
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.stats import adjust, attach_change
from evaldsl.stats.catalog import user_functions_in
from evaldsl.stats.comparison import disagreement
from evaldsl.stats.figures import Change, Figure, add_note
from evaldsl.stats.formula import Frame, Functions
from evaldsl.stats.metric import Metric


def set_changes_from_baseline(result: EvalResult, frames: Mapping[str, Frame], functions: Functions) -> None:
    if result.baseline is None:
        return
    baseline = frames[result.baseline]
    others = [target for target in result.targets if target != result.baseline]
    for metric in result.definitions.values():
        if metric.needs_baseline:
            continue
        figures = {target: result.targets[target].metrics[metric.name] for target in others}
        for target, figure in figures.items():
            attach_change(figure, metric.formula, frames[target], baseline, metric.by, functions)
        _adjust(figures.values())


def set_changes_from_run(
    pair: RunPair,
    after: Run,
    name: str,
    frames: Mapping[str, Frame],
    earlier_frames: Mapping[str, Frame],
    functions: Functions,
) -> None:
    """Measure each target of one eval from its earlier frame. Where that cannot be done, `uncompared` says why."""
    result = after.summary.evals[name]
    for target, target_result in result.targets.items():
        if target not in earlier_frames:
            target_result.uncompared = dict.fromkeys(result.definitions, _why_no_partner(pair, name, target))
    if not earlier_frames:
        return
    before = pair.rescored(after).summary.evals[name]
    for metric in result.definitions.values():
        if reason := obstacle(metric, before) or _unreadable(metric, result) or _lacking_function(metric, functions):
            for target in earlier_frames:
                result.targets[target].uncompared[metric.name] = reason
            continue
        by = metric.by if _columns_kept(before) >= set(metric.by) else ()
        figures = []
        for target, earlier in earlier_frames.items():
            if metric.needs_baseline and target == result.baseline:
                continue
            figure = result.targets[target].metrics[metric.name]
            attach_change(figure, metric.formula, frames[target], earlier, by, functions)
            figures.append(figure)
        _adjust(figures)


def forget_changes(result: EvalResult) -> None:
    for target_result in result.targets.values():
        target_result.uncompared = {}
        for figure in target_result.metrics.values():
            for part in (figure, *figure.by.values()):
                part.change = None


def obstacle(metric: Metric, before: EvalResult) -> str | None:
    """Why a metric means something else in the earlier run."""
    if not _columns_kept(before) >= set(metric.columns):
        return "that run did not measure it"
    rubrics: dict[str, str] = {}
    judges: set[str] = set()
    for old in _counterparts(metric, before):
        rubrics |= old.rubrics
        judges.update(old.judges)
    if set(rubrics.values()) != set(metric.rubrics.values()):
        changed = [name for name, fingerprint in metric.rubrics.items() if fingerprint not in rubrics.values()]
        return f"the rubric {listing(changed or list(rubrics))} changed"
    if sorted(judges) != sorted(metric.judges):
        return f"the judge changed from {', '.join(sorted(judges)) or 'none'} to {', '.join(metric.judges) or 'none'}"
    return None


def _counterparts(metric: Metric, before: EvalResult) -> list[Metric]:
    """The earlier metrics that read the same columns, or else those that read some of them and no others."""
    columns = set(metric.columns)
    within = [old for old in before.definitions.values() if set(old.columns) <= columns]
    same = [old for old in within if set(old.columns) == columns]
    return same or within


def _why_no_partner(pair: RunPair, name: str, target: str) -> str:
    if name in pair.evals:
        return f"{pair.label} has no target `{target}` in `{name}`"
    return f"{pair.label} has no figures for the eval `{name}`"


def _unreadable(metric: Metric, result: EvalResult) -> str | None:
    for column in metric.columns:
        expression = result.unreadable.get(column)
        if result.dataset and expression in result.dataset.outputs:
            return f"that run has no column `{expression}`; if it was renamed, give it the old name under `columns`"
        if expression:
            return (
                f"`{expression}` finds nothing in most of that run's outputs; if their format has changed, "
                "keep the score as it was, and convert the new format in the target's `extract`"
            )
    return None


def _columns_kept(result: EvalResult) -> set[str]:
    columns: set[str] = set()
    for metric in result.definitions.values():
        columns.update(metric.columns, metric.by)
    return columns


def _lacking_function(metric: Metric, functions: Functions) -> str | None:
    for reference in user_functions_in(metric.formula):
        if reference not in functions:
            return f"your function `{reference}` is not run for stored runs; `evaldsl run --against` runs it"
    return None


def _adjust(figures: Iterable[Figure]) -> None:
    """Apply Holm's adjustment over the targets: once for the whole, and once for each slice."""
    families: dict[str | None, list[Change]] = {}
    for figure in figures:
        for name, part in [(None, figure), *figure.by.items()]:
            if part.change:
                families.setdefault(name, []).append(part.change)
    for changes in families.values():
        adjust(changes)
        for change in changes:
            if why := disagreement(change):
                add_note(change, f"the change is not reported as clear: {why}")
