"""Rules about what an earlier run showed, and a comparison with it no longer covers."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from evaldsl.analysis import wording
from evaldsl.analysis.facts import EvalFacts, Figures
from evaldsl.analysis.regressions import LARGE_LOSS, comparisons_of, find_regressions
from evaldsl.comparison.names import has_same_shape
from evaldsl.comparison.pair import Partner, RunPair
from evaldsl.core.errors import counted
from evaldsl.records.notices import Notice, hash_of_loss, notice
from evaldsl.stats import compare, estimate
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Frame, field_column, field_formulas
from evaldsl.stats.frames import declared
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import ends_of, is_mean, row_values

_RESTORE = "restore it, or accept that it is gone"


def removed_evals(pair: RunPair, is_gating: bool) -> Iterator[Notice]:
    for name, result in pair.before.summary.evals.items():
        if name in pair.evals.values():
            continue
        if is_gating and result.requirements:
            message = f"the eval `{name}` had requirements in {pair.label}, and is gone"
            yield notice("blocker", "eval-removed", message, _RESTORE, subject=hash_of_loss(name))
        else:
            yield notice("note", "eval-gone", f"only {pair.label} has the eval `{name}`, so it is not compared")


def removed_targets(facts: Figures) -> Iterator[Notice]:
    if not (facts.pair and (old := facts.pair.earlier_result(facts.name))):
        return
    for name, target_result in old.targets.items():
        if name in facts.pair.targets[facts.name].values():
            continue
        if target_result.gated and isinstance(facts, EvalFacts):
            message = f"the target `{name}` had requirements in {facts.pair.label}, and is gone"
            subject = hash_of_loss(facts.name, target_result.identity or name)
            yield facts.notice("blocker", "target-removed", message, _RESTORE, subject=subject)
        else:
            yield facts.notice("note", "target-gone", f"only {facts.pair.label} has the target `{name}`")


def removed_figures(facts: Figures) -> Iterator[Notice]:
    if not (facts.pair and (old := facts.pair.earlier_result(facts.name))):
        return
    later = {
        metric.name: facts.result.definitions[name]
        for name, metric in facts.pair.earlier_definitions(facts.name).items()
    }
    gated = {name for target_result in old.targets.values() for name in target_result.gated}
    for name, metric in old.definitions.items():
        if name in later and (later[name].by or not metric.by):
            continue
        lost = f"the slices of `{name}`" if name in later else f"`{name}`"
        if name in gated and isinstance(facts, EvalFacts):
            yield _figure_removed(facts, facts.pair, lost)
        else:
            yield facts.notice("note", "figure-gone", f"only {facts.pair.label} has {lost}")


def removed_checks(facts: EvalFacts) -> Iterator[Notice]:
    """Each kind of check in `expect`, and each field of `fields_match`, is a figure of its own."""
    for target, partner in facts.partners.items():
        if not (facts.pair and partner.original):
            continue
        frame, earlier = facts.tallies[target].frame, partner.original.frame
        gated_before = facts.pair.renamed.summary.evals[facts.name].targets[target].gated
        for name, old in partner.definitions.items():
            figure = facts.result.targets[target].metrics[name]
            if not (old.is_score and old.name in gated_before) or figure.unscored > figure.n:
                continue
            kept = field_formulas(facts.result.definitions[name].formula, frame)
            for check in sorted(field_formulas(old.formula, earlier).keys() - kept.keys()):
                cells = zip(earlier.keys, earlier.columns[field_column(old.name, check)], strict=True)
                # A sample may simply lack the rows that have this check.
                if not {key for key, cell in cells if cell is not None}.isdisjoint(frame.keys):
                    yield _figure_removed(facts, facts.pair, f'`{old.name}["{check}"]`')


def _figure_removed(facts: Figures, pair: RunPair, lost: str) -> Notice:
    message = f"a requirement covered {lost} in {pair.label}, and this run has no such figure"
    return facts.notice("blocker", "figure-removed", message, _RESTORE, subject=hash_of_loss(facts.name, lost))


def removed_requirements(facts: EvalFacts) -> Iterator[Notice]:
    """A figure may lose its requirement, but not in the change that makes it clearly worse."""
    if not facts.pair:
        return
    for target, partner in facts.partners.items():
        target_result = facts.result.targets[target]
        gated_before = facts.pair.renamed.summary.evals[facts.name].targets[target].gated
        names = [name for name, old in partner.definitions.items() if old.name in gated_before]
        metrics = [facts.result.definitions[name] for name in names if name not in target_result.gated]
        # A requirement that is gone may have been all that gave the figure its direction.
        metrics = [
            replace(metric, better=metric.better or partner.definitions[metric.name].better) for metric in metrics
        ]
        frames = facts.tallies[target].frame, partner.tally.frame
        comparisons = list(comparisons_of(metrics, target_result.metrics, None, frames))
        for comparison in find_regressions(comparisons, facts.settings.regression_tests).worse:
            message = f"{comparison.with_interval()}, and the requirement that covered it in {facts.pair.label} is gone"
            subject = hash_of_loss(facts.name, comparison.metric.name)
            yield facts.notice("blocker", "requirement-removed", message, _RESTORE, target=target, subject=subject)


def worse_when_rescored(facts: Figures) -> Iterator[Notice]:
    """Today's scores or expected values may share a fault with today's system, which then looks no worse."""
    if not facts.pair:
        return
    for target, partner in facts.partners.items():
        for name, old in partner.definitions.items():
            metric = facts.result.definitions[name]
            if metric.resource:  # a new price is no fault
                continue
            if name in facts.result.unreadable or set(facts.result.rescored).isdisjoint(metric.columns):
                continue
            if not (partner.original and has_same_shape(old, metric)):
                continue
            cells = [partner.original.frame.columns[column] for column in old.columns]
            original = replace(partner.original.frame, columns=dict(zip(metric.columns, cells, strict=True)))
            change = _change_from_original(facts, metric, old, partner.tally.frame, original)
            if change.direction is None or change.direction == metric.better:
                continue
            keys = _differing_keys(partner.tally.frame, original)
            facts.result.worsened[name] = len(keys)
            message = (
                f"scoring the outputs of {facts.pair.label} again makes `{name}` {change.direction} by "
                f"{wording.number(abs(change.value or 0))}, which may hide a fall"
            )
            # Accepting a harmless relabelling must not cover a fall that comes with it.
            today = _change_from_original(facts, metric, old, facts.tallies[target].frame, original)
            has_fallen = today.direction == change.direction
            if has_fallen:
                size = wording.number(abs(today.value or 0))
                message += f"; it is now {today.direction} by {size} than that run reported"
            hint = "check the edits to its scorer and its data; what the system produces belongs in a target's output"
            if not metric.better and change.direction == "higher":
                hint = f"if higher is better, add `higher_is_better: [{name}]` to the eval"
            severity, subject = facts.severity_for(target, name), hash_of_loss(facts.name, keys, has_fallen)
            yield facts.notice(severity, "rescored-worse", message, hint, target=target, metric=name, subject=subject)


def _change_from_original(facts: Figures, metric: Metric, old: Metric, frame: Frame, original: Frame) -> Change:
    """`original` has the earlier run's own scores, under today's names."""
    options = [[part.options for part in parts_of(each.formula).values()] for each in (metric, old)]
    if options[0] == options[1]:
        return compare(metric.formula, frame, original, functions=facts.functions)
    # With another `positive` label, for one, no single formula reads both sides, so they cannot be paired.
    own_columns = dict(zip(old.columns, original.columns.values(), strict=True))
    before = estimate(old.formula, replace(original, columns=own_columns), functions=facts.functions).value
    after = estimate(metric.formula, frame, functions=facts.functions)
    if before is None or after.value is None or after.low is None or after.high is None:
        return Change()
    change = Change(value=after.value - before)
    if not after.low <= before <= after.high:
        change.direction = "higher" if after.value > before else "lower"
    return change


def _differing_keys(rescored: Frame, original: Frame) -> list[str]:
    keys = set()
    for name, cells in original.columns.items():
        for key, old, new in zip(original.keys, cells, rescored.columns[name], strict=True):
            if old != new and new is not None:
                keys.add(key)
    return sorted(keys)


def mostly_unscored_before(facts: Figures) -> Iterator[Notice]:
    """A change on the few rows that the earlier run could score says little, unless the others now do as well."""
    if not facts.pair:
        return
    for target, partner in facts.partners.items():
        for name, metric in facts.result.definitions.items():
            change = facts.result.targets[target].metrics[name].change
            if not (change and change.n) or facts.is_new(target, metric):
                continue
            scored, unscored = partner.tally.counts(metric)
            if unscored > scored and not _is_repaired(metric, facts.tallies[target].frame, partner):
                message = (
                    f"{facts.pair.label} scored `{name}` on only {scored:,} of {counted(scored + unscored, 'row')}"
                )
                severity, hint = facts.severity_for(target, name), "compare with a complete run"
                yield facts.notice(severity, "earlier-unscored", message, hint, target=target, metric=name)


def _is_repaired(metric: Metric, frame: Frame, partner: Partner) -> bool:
    """Whether the rows that only this run scored are no large loss from those that the earlier run did."""
    if not (is_mean(metric.formula) and (ends := ends_of(declared(metric.formula, frame)))):
        return False
    before = row_values(metric.formula, partner.tally.frame)
    repaired = [value for key, value in row_values(metric.formula, frame).items() if key not in before]
    if not repaired:
        return False
    loss = (metric.sign or 1) * (fmean(before.values()) - fmean(repaired))
    return loss < LARGE_LOSS * (ends[1] - ends[0])
