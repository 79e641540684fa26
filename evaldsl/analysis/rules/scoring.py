"""Rules about how an eval's own rows were scored."""

from collections.abc import Iterator, Mapping

from evaldsl.analysis.facts import EvalFacts
from evaldsl.analysis.misses import miss_warnings
from evaldsl.analysis.wording import FEW_ROWS
from evaldsl.compiler.spec import Judgement
from evaldsl.core.errors import counted, listing
from evaldsl.data.keys import is_repeated_key
from evaldsl.labels.lookup import gap_warning
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import UNSCORED, Notice
from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.metric import Metric

_FAILED_CALLS = {"rate limited", "server error", "timed out", "unreachable", "bad status"}
_TOLERANCES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)  # past a half, the cause needs fixing
_MANY_DUPLICATES, _MOST_SKIPPED = 0.1, 0.8  # as shares of the rows
_BROKEN_TOOL = 0.9  # the share of its calls that fail
_FEWEST_TOOL_CALLS = 3  # with fewer, the agent's arguments may be to blame


def unscored_rows(facts: EvalFacts) -> Iterator[Notice]:
    """More rows are unscored than the eval tolerates. One failure often costs several scores, and is told once."""
    for target, tally in facts.tallies.items():
        target_result, told = facts.result.targets[target], set[tuple[str, int, str]]()
        hint = _remedies(facts.result, target_result)
        for name, reason in incomplete_figures(facts, target).items():
            metric = facts.result.definitions[name]
            healths = [tally.health[column] for column in (*metric.columns, *metric.by) if column in tally.health]
            troubles = {
                (trouble.cause, trouble.count, trouble.key) for health in healths for trouble in health.unscored
            }
            if not (troubles and troubles <= told):
                yield facts.notice("blocker", UNSCORED, reason, hint, target=target, metric=name)
            told |= troubles
        if not (tally.outputs or tally.health):  # no score noticed, since none reads the output
            yield facts.notice("blocker", UNSCORED, "the target failed on every row", target=target)


def incomplete_figures(facts: EvalFacts, target: str) -> dict[str, str]:
    """By metric, why its figure cannot be relied on. A comparison with the baseline counts for the other target."""
    eval_, result, tally = facts.plan.eval, facts.result, facts.tallies[target]
    reasons = {}
    for metric in eval_.metrics:
        if metric.needs_baseline and target == result.baseline:
            continue
        figure, unsliced = result.targets[target].metrics[metric.name], tally.unsliced(metric)
        if reason := too_many_unscored(metric.name, figure.n, figure.unscored, eval_.tolerate):
            reasons[metric.name] = reason
        elif figure.n and figure.value is None and _is_users_own(metric, eval_.functions):
            reasons[metric.name] = f"`{metric.name}` has no value: {figure.note}"
        elif too_many_unscored(metric.name, tally.rows - unsliced, unsliced, eval_.tolerate):
            reason = f"the `by` of `{metric.name}` failed on {unsliced:,} of {counted(tally.rows, 'row')}"
            reasons[metric.name] = f"{reason}, more than `tolerate` allows" if eval_.tolerate else reason
    return reasons


def too_many_unscored(name: str, scored: int, unscored: int, tolerate: float) -> str | None:
    """The rows are counted as they are beside the figure."""
    if unscored <= tolerate * (scored + unscored) + 1e-9:
        return None
    reason = f"`{name}` has {scored:,} of {scored + unscored:,} scored"
    return f"{reason}, fewer than `tolerate` allows" if tolerate else reason


def _is_users_own(metric: Metric, functions: Mapping[str, object]) -> bool:
    return any(part.function in functions for part in parts_of(metric.formula).values())


def _remedies(result: EvalResult, target_result: TargetResult) -> str | None:
    causes = {trouble.cause for health in target_result.health.values() for trouble in health.unscored}
    remedies = []
    if causes & _FAILED_CALLS:
        remedies.append("a new run tries the failed calls again")
    if "not cached" in causes:
        remedies.append("to make the calls that are not cached, run without `--offline`")
    if "unreadable" in causes:
        remedies.append(
            "unreadable verdicts are cached: to ask again, raise `reasks` in the score, or use `--no-cache`"
        )
    if causes - {"not cached"} and "stopped" not in causes and (tolerance := _tolerance(result)):
        remedies.append(
            f"to allow this many unscored rows, set `tolerate: {tolerance}` in the eval, though requirements will "
            "count them at their worst"
        )
    return "; ".join(remedies) or None


def _tolerance(result: EvalResult) -> float | None:
    """The least round share that covers every figure's unscored rows, if the eval's own does not."""
    figures = [figure for target in result.targets.values() for figure in target.metrics.values() if figure.unscored]
    share = max((figure.unscored / (figure.n + figure.unscored) for figure in figures), default=0)
    return next((tolerance for tolerance in _TOLERANCES if tolerance >= share > result.tolerate), None)


def failing_tools(facts: EvalFacts) -> Iterator[Notice]:
    for target, tally in facts.tallies.items():
        for tool, calls in tally.tool_calls.items():
            errors = tally.tool_errors[tool]
            if errors >= _BROKEN_TOOL * calls and calls >= min(_FEWEST_TOOL_CALLS, tally.rows):
                message = f"the tool `{tool}` failed on {errors:,} of {counted(calls, 'call')}"
                hint = "the agent was not tested with a working tool; `evaldsl show --row KEY` has the error"
                yield facts.notice(
                    facts.severity_for(target), "tool-failed", message, hint, target=target, subject=tool
                )


def always_missing(facts: EvalFacts) -> Iterator[Notice]:
    for target, tally in facts.tallies.items():
        for expression, count in tally.missed.items():
            if count >= tally.outputs:
                message = f"`{expression}` is missing on every row of `{target}`"
                yield facts.notice("warning", "always-missing", message)


def extraction_misses(facts: EvalFacts) -> Iterator[Notice]:
    for message in miss_warnings(facts.result, facts.tallies):
        yield facts.notice("warning", "extraction-misses", message)


def skipped_scores(facts: EvalFacts) -> Iterator[Notice]:
    for name, metric in facts.result.definitions.items():
        if not metric.is_score or metric.needs_baseline:
            continue
        figures = {target: target_result.metrics[name] for target, target_result in facts.result.targets.items()}
        if not any(figure.n or figure.unscored for figure in figures.values()):
            message = f"`{name}` is skipped on every row, so it measures nothing"
            yield facts.notice("warning", "never-scored", message, "a column that it reads may be blank", metric=name)
        for target, figure in figures.items():
            rows = facts.tallies[target].rows
            if figure.n and figure.skipped > _MOST_SKIPPED * rows:
                message = f"`{name}` is skipped on {figure.skipped:,} of {counted(rows, 'row')}"
                yield facts.notice("note", "mostly-skipped", message, target=target, metric=name)


def stale_labels(facts: EvalFacts) -> Iterator[Notice]:
    """For `corrected`, a sampled row without a label is a gap. Other figures of labels are only less sure."""
    for score in facts.labels.unmatched:
        message = f"no label of `{score}` matches this run's outputs: they or their rows have changed since"
        hint = "to score the labelled outputs again, use `--outputs-from RUN`"
        yield facts.notice("warning", "unmatched-labels", message, hint, metric=score)
    for target, by_score in facts.labels.unlabelled.items():
        for score, keys in by_score.items():
            yield facts.notice(
                "warning", Gap.UNLABELLED, f"`{score}`: {gap_warning(len(keys))}", target=target, metric=score
            )


def few_rows(facts: EvalFacts) -> Iterator[Notice]:
    if facts.result.stopped_early:
        return
    tallies = facts.tallies.values()
    units = min(len(set(tally.frame.clusters)) if tally.frame.clusters else tally.rows for tally in tallies)
    if units < FEW_ROWS:
        noun = "cluster" if facts.result.clustered else "row"
        if not facts.result.clustered and any(tally.shared_rows for tally in tallies):
            noun = "distinct request"
        yield facts.notice(
            "note", "few-rows", f"`{facts.name}` has only {counted(units, noun)}, so its intervals are wide"
        )


def duplicate_rows(facts: EvalFacts) -> Iterator[Notice]:
    """A `key` says that rows are distinct, and a `cluster` how they depend on each other."""
    for target, tally in facts.tallies.items():
        if tally.shared_rows:
            message = (
                f"{tally.shared_rows:,} of {counted(tally.rows, 'row')} sent the same request as another row and got "
                "its reply, so the intervals count them as one"
            )
            hint = "for a new reply to the same request, use `repeats`"
            yield facts.notice("note", "shared-replies", message, hint, target=target)
    tally = next(iter(facts.tallies.values()))
    if tally.frame.clusters:
        return
    copies = sum(map(is_repeated_key, tally.frame.keys)) // facts.result.repeats
    if copies > _MANY_DUPLICATES * tally.rows:
        message = (
            f"{copies:,} of {counted(tally.rows, 'row')} are duplicates, and the intervals take them as independent"
        )
        yield facts.notice("note", "duplicate-rows", message, "if they are not, remove them or set `cluster`")


def judges_of_themselves(facts: EvalFacts) -> Iterator[Notice]:
    effects = [site.effect for site in facts.plan.sites]
    judges = {judge.id for effect in effects if isinstance(effect, Judgement) for judge in effect.judges}
    for judge in sorted(judges):
        own = [
            target.name for target in facts.plan.targets if judge in (model.id for model in target.original.kind.models)
        ]
        if own:
            message = f"{judge} judges its own outputs in {listing(own)}, and may favour them"
            yield facts.notice("note", "judges-itself", message)


def other_baseline(facts: EvalFacts) -> Iterator[Notice]:
    first, baseline = facts.plan.eval.targets[0].name, facts.result.baseline
    if facts.pair is None and baseline and baseline != first:
        yield facts.notice(
            "note", "other-baseline", f"`{first}` was not run, so changes are measured from `{baseline}`"
        )
