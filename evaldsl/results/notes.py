"""What a reader should know about how the figures came about, in words, the same in every report."""

from collections.abc import Iterator

from evaldsl.errors import counted
from evaldsl.results.summary import EvalResult, Health, Usage
from evaldsl.results.wording import money


def notes_on(result: EvalResult) -> Iterator[str]:
    """The judges' health, and each figure's caveats."""
    for target, part in result.targets.items():
        for name, health in part.health.items():
            yield from (f"{name}, {target}: {note}" for note in health_notes(health))
    said: dict[tuple[str, str], list[str]] = {}
    for target, part in result.targets.items():
        for name, figure in part.metrics.items():
            if result.definitions[name].needs_baseline and target == result.baseline:
                continue
            unmatched = figure.change.unmatched if figure.change else 0
            lone = f"{counted(unmatched, 'row')} on one side only could not be paired" if unmatched else None
            for note in filter(None, [figure.note, figure.change.note if figure.change else None, lone]):
                said.setdefault((name, note), []).append(target)
    for (name, note), targets in said.items():
        everywhere = set(targets) == result.targets.keys()
        yield f"{name}: {note}" if everywhere else f"{name}, {', '.join(dict.fromkeys(targets))}: {note}"


def health_notes(health: Health) -> Iterator[str]:
    if health.abstained:
        yield f"the judge abstained on {counted(health.abstained, 'row')}"
    if health.fallbacks:
        yield f"`fallback` stood in on {counted(health.fallbacks, 'row')}"
    if health.sampled:
        yield f"samples disagreed on {health.disagreed:,} of {counted(health.sampled, 'verdict')}"
    if health.swapped:
        first, second = health.favoured_first, health.flipped - health.favoured_first
        favoured = (
            "the first position" if first > second else "the second position" if second > first else "neither position"
        )
        leaning = f"; the judge favours {favoured} ({first:,} first, {second:,} second)" if health.flipped else ""
        yield f"the order flipped {health.flipped:,} of {counted(health.swapped, 'verdict')}{leaning}"


def usage_in_words(usage: Usage) -> str:
    parts = [f"{counted(usage.calls, 'call')} made", f"{usage.cached:,} from the cache"]
    parts += [f"{count:,} {word}" for count, word in ((usage.retries, "retried"), (usage.failed, "failed")) if count]
    if usage.calls:
        known = usage.input_tokens is not None and usage.output_tokens is not None
        parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out" if known else "tokens unknown")
        parts.append(f"cost {money(usage.cost)}")
    return ", ".join(parts)
