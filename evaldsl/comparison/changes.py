"""Paired changes: between the targets of one run, and between two runs."""

from collections.abc import Iterable, Mapping

from evaldsl.comparison.pair import Partner
from evaldsl.core.errors import listing
from evaldsl.records.summary import EvalResult
from evaldsl.records.tally import Tally
from evaldsl.stats import adjust, attach_change
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.stats.comparison import disagreement
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Functions
from evaldsl.stats.metric import Metric


def changes_from_baseline(result: EvalResult, tallies: Mapping[str, Tally], functions: Functions) -> None:
    if result.baseline is None:
        return
    others = [name for name in result.targets if name != result.baseline]
    for metric in result.definitions.values():
        figures = {} if metric.needs_baseline else {name: result.targets[name].metrics[metric.name] for name in others}
        for name, figure in figures.items():
            attach_change(
                figure, metric.formula, tallies[name].frame, tallies[result.baseline].frame, metric.by, functions
            )
        _adjust(figures.values())


def changes_from_run(
    result: EvalResult,
    tallies: Mapping[str, Tally],
    before: EvalResult,
    partners: Mapping[str, Partner],
    functions: Functions,
) -> None:
    """Measure each target that has a partner from it. Where a metric cannot be compared, `uncompared` says why."""
    for metric in result.definitions.values():
        if reason := obstacle(metric, before) or _unreadable(metric, result) or _lacking_function(metric, functions):
            for target in partners:
                result.targets[target].uncompared[metric.name] = reason
            continue
        by = metric.by if _columns_kept(before) >= set(metric.by) else ()
        targets = [target for target in partners if not (metric.needs_baseline and target == result.baseline)]
        figures = {target: result.targets[target].metrics[metric.name] for target in targets}
        for target, figure in figures.items():
            attach_change(figure, metric.formula, tallies[target].frame, partners[target].tally.frame, by, functions)
        _adjust(figures.values())


def obstacle(metric: Metric, before: EvalResult) -> str | None:
    """Why a metric means something else in the earlier run."""
    columns = set(metric.columns)
    if not _columns_kept(before) >= columns:
        return "that run did not measure it"
    sharing = [it for it in before.definitions.values() if set(it.columns) <= columns]
    olds = [it for it in sharing if set(it.columns) == columns] or sharing
    rubrics = {name: fingerprint for old in olds for name, fingerprint in old.rubrics.items()}
    judges = sorted({judge for old in olds for judge in old.judges})
    if set(rubrics.values()) != set(metric.rubrics.values()):
        changed = [name for name, it in metric.rubrics.items() if it not in rubrics.values()] or list(rubrics)
        return f"the rubric {listing(changed)} changed"
    if judges != sorted(metric.judges):
        return f"the judge changed from {', '.join(judges) or 'none'} to {', '.join(metric.judges) or 'none'}"
    return None


def _unreadable(metric: Metric, result: EvalResult) -> str | None:
    expression = next((result.unreadable[it] for it in metric.columns if it in result.unreadable), None)
    return expression and (
        f"`{expression}` finds nothing in most of that run's outputs; if their format has changed, "
        "keep the score as it was, and convert the new format in the target's `extract`"
    )


def _columns_kept(result: EvalResult) -> set[str]:
    return {name for metric in result.definitions.values() for name in (*metric.columns, *metric.by)}


def _lacking_function(metric: Metric, functions: Functions) -> str | None:
    for part in parts_of(metric.formula).values():
        if part.function not in AGGREGATES and part.function not in functions:
            return f"your function `{part.function}` is not run for stored runs; `evaldsl run --against` runs it"
    return None


def _adjust(figures: Iterable[Figure]) -> None:
    """Holm's adjustment over the targets: once for the whole, and once for each slice."""
    families: dict[str | None, list[Change]] = {}
    for figure in figures:
        for name, part in [(None, figure), *figure.by.items()]:
            if part.change:
                families.setdefault(name, []).append(part.change)
    for changes in families.values():
        adjust(changes)
        for change in changes:
            if why := disagreement(change):
                change.note = "; ".join(filter(None, [change.note, f"the change is not reported as clear: {why}"]))
