"""What a reader should know about how the figures came about, in words, the same in every report."""

from collections.abc import Iterator

from evaldsl.analysis.slices import worse_slices
from evaldsl.analysis.wording import are_few, finding, is_whole, money, number
from evaldsl.core.errors import counted
from evaldsl.core.values import preview
from evaldsl.records.notices import Notice, notice
from evaldsl.records.summary import EarlyStop, EvalResult, Health, Summary, TargetResult, TotalUsage, Usage
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.intervals import unseen_share
from evaldsl.stats.metric import Metric

_MOST_SLICES = 2  # in a finding
_MOST_COMPARED = 2  # targets of a ranking


def figure_notes(eval_name: str, result: EvalResult, is_against: bool) -> Iterator[Notice]:
    """The judges' health, and each figure's own notes. What holds for several figures or targets is said once."""
    of_changes = _shows_changes(is_against, result)
    targets_of: dict[tuple[str, str], dict[str, None]] = {}
    for target, target_result in result.targets.items():
        notes = [(name, note) for name, health in target_result.health.items() for note in health_notes(health)]
        for name, figure in target_result.metrics.items():
            if not (result.definitions[name].needs_baseline and target == result.baseline):
                notes += [(name, note) for note in _notes_of(figure, result, of_changes)]
        for place in notes:
            targets_of.setdefault(place, {})[target] = None
    names_of: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (name, note), targets in targets_of.items():
        some = () if targets.keys() == result.targets.keys() else tuple(targets)
        names_of.setdefault((note, some), []).append(name)
    for (note, some), names in names_of.items():
        subject = ", ".join(names)
        if len(some) > 1:
            subject += f" ({', '.join(some)})"
        only_target = some[0] if len(some) == 1 else None
        only_metric = names[0] if len(names) == 1 else None
        yield notice("note", "figure", f"{subject}: {note}", eval=eval_name, target=only_target, metric=only_metric)


def _notes_of(figure: Figure, result: EvalResult, of_changes: bool) -> Iterator[str]:
    change = figure.change if figure.change and of_changes else Change()
    yield from filter(None, [figure.note, change.note])
    if change.unmatched and not result.stopped_early:
        yield f"{counted(change.unmatched, 'row')} could not be paired, counting those of both sides"


def headline_metrics(result: EvalResult) -> list[Metric]:
    """One for each formula. A metric that renames a score's mean stands for it, but not one that slices it."""
    alike: dict[str, list[Metric]] = {}
    for metric in result.definitions.values():
        alike.setdefault(repr(metric.formula), []).append(metric)
    return [min(metrics, key=lambda it: (bool(it.by), it.is_score)) for metrics in alike.values()]


def shows_changes(summary: Summary, result: EvalResult) -> bool:
    """Among many targets, a ranking takes the place of each one's change from the first."""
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
            yield notice(
                "note", "until-decided", f"{subject} {_stop_in_words(result, result.until_decided)}", subject=name
            )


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
    if dropped := sum(rows < min(most, stop.planned[target]) for target, rows in used.items()):
        done.append(f"stopped calling {dropped:,} of {counted(len(used), 'target')} before the end")
    message = f"{' and '.join(done) or 'stopped early'} (seed {stop.seed})"
    if stop.calls_saved:
        share = 1 - sum(used.values()) / sum(stop.planned.values())
        message += f", which saved about {counted(stop.calls_saved, 'call')} ({int(share * 100)}%)"
        if stop.cost_saved:
            message += f" and {money(stop.cost_saved)} of the targets' cost"
    message += ". Its intervals allow for stopping early"
    figures = [figure for target_result in result.targets.values() for figure in target_result.metrics.values()]
    unseen = unseen_share(most)
    if most < planned and unseen > max(result.tolerate, 0.01) and not any(figure.unscored for figure in figures):
        message += f". No row was unscored, but up to {unseen:.0%} of the rows that were not run might have been"
    return message


def findings_on(summary: Summary) -> Iterator[tuple[str, str]]:
    """Is it better, and by how much? For each target that is compared: what with, and its clear changes."""
    several = len(summary.evals) > 1
    for name, result in summary.evals.items():
        if result.advice:
            yield f"Advice for {name}" if several else "Advice", result.advice
        if not shows_changes(summary, result):
            continue
        other = f"run {summary.against}" if summary.against else result.baseline
        for target, target_result in result.targets.items():
            findings = list(_changes_in_words(result, target_result))
            if not summary.against:
                findings = [*_wins_in_words(result, target_result), *findings]
            if findings:
                subject = f"{target} against {other}"
                yield f"{name}, {subject}" if several else subject, "; ".join(findings)


def _wins_in_words(result: EvalResult, target_result: TargetResult) -> Iterator[str]:
    """A judge's choice between a target and the baseline has no change, but may be clearly off a tie."""
    for metric in result.definitions.values():
        figure = target_result.metrics[metric.name]
        if metric.tie is None or figure.low is None or figure.high is None or figure.low <= metric.tie <= figure.high:
            continue
        side = "above" if figure.low > metric.tie else "below"
        yield f"{metric.name} is {number(figure.value)}, clearly {side} a tie"


def _changes_in_words(result: EvalResult, target_result: TargetResult) -> Iterator[str]:
    names = [metric.name for metric in headline_metrics(result)]
    figures = target_result.metrics
    changes = {name: change for name in names if (change := figures[name].change) and change.value is not None}
    if not changes:
        return
    for name, change in changes.items():
        looks_better = change.direction == (result.definitions[name].better or "higher")
        if looks_better and name in result.worsened:
            yield f"{name} is {change.direction} than for the earlier outputs, whose score has changed"
        elif change.direction:
            yield _clear_change(result.definitions[name], change)
    if unclear := [name for name, change in changes.items() if not change.direction]:
        is_still = all(changes[name].rose == changes[name].fell == 0 for name in unclear)
        words = "no change" if is_still else "no clear change"
        if len(unclear) < len(names):
            words += f" in {', '.join(unclear)}" if len(unclear) <= 3 else " in the others"
        yield words
    yield from _worse_slices(result, target_result)
    if left_out := [name for name in names if name in target_result.uncompared]:
        yield f"{', '.join(left_out)} {'was' if len(left_out) == 1 else 'were'} not compared"
    pairs = max(change.n for change in changes.values())
    rows = max(figures[name].n + figures[name].unscored for name in changes)
    if not result.stopped_early and are_few(pairs, rows):
        yield f"this is based on only {counted(pairs, 'pair')}"


def _worse_slices(result: EvalResult, part: TargetResult) -> list[str]:
    """Those of a figure that is not itself clearly worse, which would otherwise hide them."""
    hidden = [
        it
        for it in worse_slices(result, part)
        if it.is_clear and (part.metrics[it.metric.name].change or Change()).direction != it.change.direction
    ]
    said = [f"in the slice {preview(it.name)}, {_clear_change(it.metric, it.change)}" for it in hidden[:_MOST_SLICES]]
    more = len(hidden) - len(said)
    return said + [f"{counted(more, 'more slice')} got worse"] * bool(more)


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
    if health.disagreed:
        yield f"samples disagreed on {health.disagreed:,} of {counted(health.sampled, 'verdict')}"
    elif health.sampled:
        yield "the samples agreed on every verdict"
    if health.swapped:
        first, second = health.favoured_first, health.flipped - health.favoured_first
        favoured = (
            "the first position" if first > second else "the second position" if second > first else "neither position"
        )
        leaning = f"; the judge favours {favoured} ({first:,} first, {second:,} second)" if health.flipped else ""
        yield f"swapping the order changed {health.flipped:,} of {counted(health.swapped, 'verdict')}{leaning}"


def shares_in_words(usage: TotalUsage) -> list[str]:
    """Usage by model and purpose, where that says more than the total."""
    shares = usage.by if len(usage.by) > 1 and usage.calls else []
    return [f"{share.role} {share.name} ({share.model}): {usage_in_words(share)}" for share in shares]


def usage_in_words(usage: Usage) -> str:
    parts = [f"{counted(usage.calls, 'call')} made", f"{usage.cached:,} from the cache"]
    parts += [f"{count:,} {word}" for count, word in ((usage.retries, "retried"), (usage.failed, "failed")) if count]
    if usage.calls:
        known = usage.input_tokens is not None and usage.output_tokens is not None
        parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out" if known else "tokens unknown")
        parts.append(f"cost {money(usage.cost)}")
    return ", ".join(parts)
