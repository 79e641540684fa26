"""Paired changes: between the targets of one run, and between two runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evaldsl.errors import listing
from evaldsl.results.run import Run
from evaldsl.results.summary import EvalResult
from evaldsl.results.tally import Tally, tallies_of
from evaldsl.stats import adjust, attach_change
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Functions
from evaldsl.stats.metric import Metric


@dataclass(frozen=True, slots=True)
class Earlier:
    """A run to measure changes from."""

    run: Run
    tallies: Mapping[tuple[str, str], Tally]

    @classmethod
    def of(cls, run: Run) -> "Earlier":
        return cls(run, tallies_of(run))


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
    name: str, result: EvalResult, tallies: Mapping[str, Tally], earlier: Earlier, functions: Functions
) -> list[str]:
    """Measure each target from the same one in an earlier run. Gives what could not be compared, and why."""
    before, label = earlier.run.summary.evals.get(name), f"run {earlier.run.address}"
    if before is None:
        return [f"{label} has no eval `{name}`, so it is not compared"]
    targets = [target for target in result.targets if target in before.targets]
    warnings = [
        f"{label} has no target `{it}` in `{name}`, so it is not compared" for it in result.targets if it not in targets
    ]
    for metric in result.definitions.values() if targets else ():
        figures = {target: result.targets[target].metrics[metric.name] for target in targets}
        kept = earlier.tallies[name, targets[0]].frame.columns.keys()
        if obstacle := _obstacle(metric, before, set(kept)):
            warnings.append(f"`{metric.name}` is not compared with {label}: {obstacle}")
            for figure in figures.values():
                figure.note = "; ".join(filter(None, [figure.note, f"not compared: {obstacle}"]))
            continue
        if (old := before.definitions.get(metric.name)) and old.is_score and old.expression != metric.expression:
            warnings.append(f"`{metric.name}` is written differently in {label}, which may be the cause of its change")
        by = metric.by if kept >= set(metric.by) else ()
        for target, figure in figures.items():
            attach_change(
                figure, metric.formula, tallies[target].frame, earlier.tallies[name, target].frame, by, functions
            )
        _adjust(figures.values())
    return warnings


def _obstacle(metric: Metric, before: EvalResult, kept: set[str]) -> str | None:
    """Why a metric means something else in the earlier run."""
    if not kept >= set(metric.columns):
        return "that run did not measure it"
    sharing = [it for it in before.definitions.values() if set(it.columns) <= set(metric.columns)]
    olds = [before.definitions[metric.name]] if metric.name in before.definitions else sharing
    rubrics = {name: fingerprint for old in olds for name, fingerprint in old.rubrics.items()}
    judges = sorted({judge for old in olds for judge in old.judges})
    if set(rubrics.values()) != set(metric.rubrics.values()):
        changed = [name for name, it in metric.rubrics.items() if it not in rubrics.values()] or list(rubrics)
        return f"the rubric {listing(changed)} changed"
    if judges != sorted(metric.judges):
        return f"the judge changed from {', '.join(judges)} to {', '.join(metric.judges)}"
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
