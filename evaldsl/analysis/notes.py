"""What a reader should know about how the figures came about, in words, the same in every report."""

from collections.abc import Iterator, Sequence

from evaldsl.analysis.cascades import cascade_note
from evaldsl.analysis.slices import worse_slices
from evaldsl.analysis.wording import are_few, finding, is_whole, money, number
from evaldsl.core.errors import counted
from evaldsl.core.values import preview
from evaldsl.records.notices import Notice, notice
from evaldsl.records.summary import EarlyStop, EvalResult, Health, Summary, TargetResult, TotalUsage, Usage
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.inference.intervals import unseen_share
from evaldsl.stats.metric import Metric

_MOST_SLICES = 2  # in a finding
_MOST_COMPARED = 2  # targets of a ranking


def figure_notes(eval_name: str, result: EvalResult, is_against: bool) -> Iterator[Notice]:
    """The judges' health, and each figure's own notes. What holds for several figures or targets is said once."""
    targets_of: dict[tuple[str, str], dict[str, None]] = {}  # by figure and note
    for target in result.targets:
        for name, note in _target_notes(result, target, _shows_changes(is_against, result)):
            targets_of.setdefault((name, note), {})[target] = None
    names_of: dict[tuple[str, tuple[str, ...]], list[str]] = {}  # by note and its targets, which are none for all
    for (name, note), targets in targets_of.items():
        named = () if targets.keys() == result.targets.keys() else tuple(targets)
        names_of.setdefault((note, named), []).append(name)
    for (note, named), names in names_of.items():
        subject = ", ".join(names)
        if len(named) > 1:
            subject += f" ({', '.join(named)})"
        yield notice("note", "figure", f"{subject}: {note}", eval=eval_name, target=_only(named), metric=_only(names))


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _target_notes(result: EvalResult, target: str, of_changes: bool) -> Iterator[tuple[str, str]]:
    """Each note on one target, after the name of its figure."""
    target_result = result.targets[target]
    for name, health in target_result.health.items():
        for note in health_notes(health):
            yield name, note
    for name, figure in target_result.metrics.items():
        if result.definitions[name].needs_baseline and target == result.baseline:
            continue
        for note in _notes_of(figure, result, of_changes):
            yield name, note


def _notes_of(figure: Figure, result: EvalResult, of_changes: bool) -> Iterator[str]:
    if figure.note:
        yield figure.note
    change = figure.change
    if not (change and of_changes):
        return
    if change.note:
        yield change.note
    if change.unmatched and not result.stopped_early:
        yield f"{counted(change.unmatched, 'row')} could not be paired, counting those of both sides"


def headline_metrics(result: EvalResult) -> list[Metric]:
    """A metric for each formula. One that renames a score's mean stands for it, but not one that slices it."""
    alike: dict[str, list[Metric]] = {}
    for metric in result.definitions.values():
        alike.setdefault(repr(metric.formula), []).append(metric)
    return [min(metrics, key=lambda metric: (bool(metric.by), metric.is_score)) for metrics in alike.values()]


def shows_changes(summary: Summary, result: EvalResult) -> bool:
    """Whether reports show changes. Among many targets, a ranking takes the place of those from the first."""
    return _shows_changes(summary.against is not None, result)


def _shows_changes(is_against: bool, result: EvalResult) -> bool:
    return is_against or len(result.ranking) <= _MOST_COMPARED


def run_notes(summary: Summary) -> Iterator[Notice]:
    """Whose outputs were reused; and for each eval that ran until it was decided, the rows used and what that saved."""
    if summary.outputs_from:
        message = f"no target was called: these are the outputs of run {summary.outputs_from}, scored again"
        yield notice("note", "outputs-reused", message)
    for name, result in summary.evals.items():
        if result.until_decided:
            subject = f"`{name}`" if len(summary.evals) > 1 else "the run"
            message = f"{subject} {_stop_in_words(result, result.until_decided)}"
            yield notice("note", "until-decided", message, subject=name)


def _stop_in_words(result: EvalResult, stop: EarlyStop) -> str:
    if not result.stopped_early:
        return (
            "was not decided before its last row; its intervals are wider because the result was checked repeatedly "
            "during the run"
        )
    used = {target: target_result.rows for target, target_result in result.targets.items()}
    most, planned = max(used.values()), max(stop.planned.values())
    done = []
    if most < planned:
        done.append(f"used {most:,} of {counted(planned, 'row')}")
    dropped = sum(rows < min(most, stop.planned[target]) for target, rows in used.items())
    if dropped:
        done.append(f"stopped calling {dropped:,} of {counted(len(used), 'target')} before the end")
    message = f"{' and '.join(done) or 'stopped early'} (seed {stop.seed})"
    if stop.calls_saved:
        message += f", which saved about {counted(stop.calls_saved, 'call')}"
        if stop.calls_planned:
            message += f" ({100 * stop.calls_saved // stop.calls_planned}%)"
        if stop.cost_saved:
            message += f" and {money(stop.cost_saved)} of the targets' cost"
    message += ". Its intervals allow for stopping early"
    unseen = unseen_share(most)
    if most < planned and unseen > max(result.tolerate, 0.01) and not _has_unscored_rows(result):
        message += f". No row was unscored, but up to {unseen:.0%} of the rows that were not run might have been"
    return message


def _has_unscored_rows(result: EvalResult) -> bool:
    for target_result in result.targets.values():
        if any(figure.unscored for figure in target_result.metrics.values()):
            return True
    return False


def findings_on(summary: Summary) -> Iterator[tuple[str, str]]:
    """The advice, and the clear changes of each target that is compared, each after its heading."""
    several = len(summary.evals) > 1
    for name, result in summary.evals.items():
        if result.advice:
            heading = f"Advice for {name}" if several else "Advice"
            yield heading, result.advice
        if not shows_changes(summary, result):
            continue
        other = f"run {summary.against}" if summary.against else result.baseline
        for target, target_result in result.targets.items():
            findings = list(_changes_in_words(result, target_result))
            if not summary.against:
                findings = [*_wins_in_words(result, target_result), *findings]
            if findings:
                if any(notice.code == "cells-differ" and notice.eval == name for notice in summary.notices):
                    findings.append("the data was edited between the runs")
                heading = f"{target} against {other}"
                if several:
                    heading = f"{name}, {heading}"
                yield heading, "; ".join(findings)


def _wins_in_words(result: EvalResult, target_result: TargetResult) -> Iterator[str]:
    """The judges' choices between a target and the baseline that are clearly off a tie. They have no change."""
    for metric in result.definitions.values():
        figure = target_result.metrics[metric.name]
        if metric.tie is None or figure.low is None or figure.high is None or figure.low <= metric.tie <= figure.high:
            continue
        side = "above" if figure.low > metric.tie else "below"
        yield f"{metric.name} is {number(figure.value)}, clearly {side} a tie"


def _changes_in_words(result: EvalResult, target_result: TargetResult) -> Iterator[str]:
    names = [metric.name for metric in headline_metrics(result)]
    figures = target_result.metrics
    changes = {}
    for name in names:
        change = figures[name].change
        if change and change.value is not None:
            changes[name] = change
    if not changes:
        return
    unclear = {}
    for name, change in changes.items():
        metric = result.definitions[name]
        if change.direction:
            yield _clear_change(metric, change)
        elif change.value and not metric.has_change_interval:
            direction = "higher" if change.value > 0 else "lower"
            yield f"{name} is {direction} by {number(abs(change.value), whole=is_whole(metric))} (not tested)"
        else:
            unclear[name] = change
    if unclear:
        yield _unclear_changes(unclear, len(names))
    yield from _worse_slices(result, target_result)
    left_out = [name for name in names if name in target_result.uncompared]
    if left_out:
        verb = "was" if len(left_out) == 1 else "were"
        yield f"{', '.join(left_out)} {verb} not compared"
    pairs = max(change.n for change in changes.values())
    rows = max(figures[name].n + figures[name].unscored for name in changes)
    if not result.stopped_early and are_few(pairs, rows):
        yield f"this is based on only {counted(pairs, 'pair')}"


def _unclear_changes(unclear: dict[str, Change], figures: int) -> str:
    words = "no clear change"
    if all(change.rose == change.fell == 0 for change in unclear.values()):
        words = "no change"
    if len(unclear) == figures:
        return words
    if len(unclear) <= 3:
        return f"{words} in {', '.join(unclear)}"
    return f"{words} in the others"


def _worse_slices(result: EvalResult, target_result: TargetResult) -> Iterator[str]:
    """The slices that are clearly worse, of figures that are not and so would hide them."""
    hidden = []
    for worse in worse_slices(result, target_result):
        overall = target_result.metrics[worse.metric.name].change or Change()
        if worse.is_clear and overall.direction != worse.change.direction:
            hidden.append(worse)
    for worse in hidden[:_MOST_SLICES]:
        yield f"in the slice {preview(worse.name)}, {_clear_change(worse.metric, worse.change)}"
    if len(hidden) > _MOST_SLICES:
        yield f"{counted(len(hidden) - _MOST_SLICES, 'more slice')} got worse"


def _clear_change(metric: Metric, change: Change) -> str:
    direction, _, worth = finding(change, metric.better).partition(" ")
    size = number(abs(change.value or 0), whole=is_whole(metric))
    if change.method == "betting":  # a run stops when the difference looks large, so its value overstates it
        least, most = sorted(abs(end or 0) for end in (change.low, change.high))
        size = f"{number(least)} to {number(most)}"
    return f"{metric.name} is {direction} by {size} {worth}".rstrip()


def health_notes(health: Health) -> Iterator[str]:
    if health.fallbacks:
        yield f"`fallback` was used on {counted(health.fallbacks, 'row')}"
    if health.cascade:
        yield cascade_note(health.cascade)
    if health.disagreed:
        yield f"samples disagreed on {health.disagreed:,} of {counted(health.sampled, 'verdict')}"
    elif health.sampled:
        yield "the samples agreed on every verdict"
    if health.swapped:
        note = f"swapping the order changed {health.flipped:,} of {counted(health.swapped, 'verdict')}"
        if health.flipped:
            note += f"; {_leaning(health.favoured_first, health.flipped - health.favoured_first)}"
        yield note


def _leaning(first: int, second: int) -> str:
    if first > second:
        favoured = "the first position"
    elif second > first:
        favoured = "the second position"
    else:
        favoured = "neither position"
    return f"the judge favours {favoured} ({first:,} first, {second:,} second)"


def shares_in_words(usage: TotalUsage) -> list[str]:
    """Usage by model and purpose, where that says more than the total."""
    if len(usage.by) <= 1 or not usage.calls:
        return []
    return [f"{share.role} {share.name} ({share.model}): {usage_in_words(share)}" for share in usage.by]


def usage_in_words(usage: Usage) -> str:
    parts = [f"{counted(usage.calls, 'call')} made", f"{usage.cached:,} from the cache"]
    if usage.retries:
        parts.append(f"{usage.retries:,} retried")
    if usage.failed:
        parts.append(f"{usage.failed:,} failed")
    if usage.calls:
        if usage.input_tokens is None or usage.output_tokens is None:
            parts.append("tokens unknown")
        else:
            parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out")
        parts.append(f"cost {money(usage.cost)}")
    return ", ".join(parts)
