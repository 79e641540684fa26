"""Rules about what an earlier run showed, and a comparison with it no longer covers."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from evaldsl.analysis import wording
from evaldsl.analysis.facts import ComparisonFacts, EvalFacts, Shift, TargetFacts
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.regressions import LARGE_LOSS, comparisons_of, find_regressions
from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import counted
from evaldsl.records.notices import Notice, hash_of_loss, notice
from evaldsl.stats.algebra import field_formulas
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Frame, field_column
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


def removed_targets(facts: ComparisonFacts) -> Iterator[Notice]:
    if not facts.pair:
        return
    old = facts.pair.earlier_result(facts.name)
    if not old:
        return
    for name, target_result in old.targets.items():
        if name in facts.pair.targets[facts.name].values():
            continue
        if target_result.gated and not facts.is_stored:
            message = f"the target `{name}` had requirements in {facts.pair.label}, and is gone"
            subject = hash_of_loss(facts.name, target_result.identity or name)
            yield facts.notice("blocker", "target-removed", message, _RESTORE, subject=subject)
        else:
            yield facts.notice("note", "target-gone", f"only {facts.pair.label} has the target `{name}`")


def removed_figures(facts: ComparisonFacts) -> Iterator[Notice]:
    if not facts.pair:
        return
    old = facts.pair.earlier_result(facts.name)
    if not old:
        return
    later = {}  # by the earlier names
    for name, metric in facts.pair.earlier_definitions(facts.name).items():
        later[metric.name] = facts.result.definitions[name]
    for name, metric in old.definitions.items():
        if name not in later:
            lost = f"`{name}`"
        elif metric.by and not later[name].by:
            lost = f"the slices of `{name}`"
        else:
            continue
        was_gated = any(name in target_result.gated for target_result in old.targets.values())
        if was_gated and not facts.is_stored:
            yield _figure_removed(facts, lost)
        else:
            yield facts.notice("note", "figure-gone", f"only {facts.pair.label} has {lost}")


def removed_checks(facts: EvalFacts) -> Iterator[Notice]:
    """Block on the loss of a kind of check in `expect`, or of a field of `fields_match`: each is a figure."""
    for target, partner in facts.paired_targets():
        if not partner.original:
            continue
        earlier = partner.original.frame
        for name, old in partner.definitions.items():
            figure = target.figures[name]
            if not (old.is_score and old.name in partner.gated) or figure.unscored > figure.n:
                continue
            kept = field_formulas(facts.result.definitions[name].formula, target.frame)
            for check in sorted(field_formulas(old.formula, earlier).keys() - kept.keys()):
                cells = zip(earlier.keys, earlier.columns[field_column(old.name, check)], strict=True)
                checked_rows = {key for key, cell in cells if cell is not None}
                # A sample may simply lack the rows that have this check.
                if not checked_rows.isdisjoint(target.frame.keys):
                    yield _figure_removed(facts, f'`{old.name}["{check}"]`')


def _figure_removed(facts: ComparisonFacts, lost: str) -> Notice:
    message = f"a requirement covered {lost} in {facts.other_side}, and this run has no such figure"
    return facts.notice("blocker", "figure-removed", message, _RESTORE, subject=hash_of_loss(facts.name, lost))


def removed_requirements(facts: EvalFacts) -> Iterator[Notice]:
    """Block where a figure loses its requirement in the very change that makes it clearly worse."""
    if not facts.pair:
        return
    for target, partner in facts.paired_targets():
        metrics = []
        for name, old in partner.definitions.items():
            if old.name in partner.gated and name not in target.result.gated:
                metric = facts.result.definitions[name]
                # A requirement that is gone may have been all that gave the figure its direction.
                label_signs = old.label_signs | metric.label_signs
                metrics.append(replace(metric, better=metric.better or old.better, label_signs=label_signs))
        comparisons = list(comparisons_of(metrics, target.figures, None, (target.frame, partner.frame)))
        for comparison in find_regressions(comparisons, facts.settings.regression_tests).worse:
            message = f"{comparison.with_interval()}, and the requirement that covered it in {facts.pair.label} is gone"
            subject = hash_of_loss(facts.name, comparison.metric.name)
            yield facts.notice("blocker", "requirement-removed", message, _RESTORE, target=target.name, subject=subject)


def worse_when_rescored(facts: ComparisonFacts) -> Iterator[Notice]:
    """Tell of a figure of the earlier run that scoring it again made worse.

    Today's scores or expected values may share a fault with today's system, which then looks no worse.
    """
    for target in facts.targets.values():
        for shift in target.shifts:
            name = shift.metric.name
            figure = f'{name}["{shift.label}"]' if shift.label else name
            message = (
                f"scoring the outputs of {facts.other_side} again makes `{figure}` {shift.change.direction} by "
                f"{wording.number(abs(shift.change.value or 0))}, which may hide a fall"
            )
            has_fallen = _may_have_fallen(target, shift)
            if has_fallen:
                size = wording.number(abs(shift.today.value or 0))
                message += f"; it is now {shift.change.direction} by {size} than that run reported"
            hint = (
                "accept this if the score is meant to be stricter, or if a name changed in both the system and the "
                "data; if the system produces a column that the score reads, put it in the target's `output` and "
                "make a new baseline; if rows were renumbered, restore their keys"
            )
            if not shift.metric.sign_of(shift.label) and shift.change.direction == "higher":
                hint = f"if higher is better, add `higher_is_better: [{name}]` to the eval"
            # Accepting a harmless relabelling must not cover a fall that comes with it.
            subject = hash_of_loss(facts.name, shift.keys, has_fallen)
            severity = facts.severity_for(target.name, name)
            yield facts.notice(
                severity, "rescored-worse", message, hint, target=target.name, metric=name, subject=subject
            )


def _may_have_fallen(target: TargetFacts, shift: Shift) -> bool:
    """Whether a figure is worse than the earlier run reported: clearly, or by what may be a large loss."""
    if shift.today.direction or shift.label or not target.partner:
        return shift.today.direction == shift.change.direction
    sign = 1 if shift.change.direction == "higher" else -1
    change = shift.today.value or 0
    if sign * change <= 0:
        return False
    figures = {shift.metric.name: Figure(target.figures[shift.metric.name].value, change=shift.today)}
    comparisons = list(comparisons_of([shift.metric], figures, None, (target.frame, target.partner.frame)))
    return bool(find_regressions(comparisons).inconclusive)


def mostly_unscored_before(facts: ComparisonFacts) -> Iterator[Notice]:
    """Tell of a change on the few rows that the earlier run could score, unless the others now do as well."""
    if not facts.pair:
        return
    for target, partner in facts.paired_targets():
        for name, metric in facts.result.definitions.items():
            change = target.figures[name].change
            if not (change and change.n) or facts.is_new(target, metric):
                continue
            scored, unscored = partner.tally.counts(metric)
            if unscored <= scored or _is_repaired(metric, target.frame, partner):
                continue
            message = f"{facts.pair.label} scored `{name}` on only {scored:,} of {counted(scored + unscored, 'row')}"
            hint = "compare with a complete run"
            severity = facts.severity_for(target.name, name)
            yield facts.notice(severity, "earlier-unscored", message, hint, target=target.name, metric=name)


def _is_repaired(metric: Metric, frame: Frame, partner: Partner) -> bool:
    """Whether the rows that only this run scored are no large loss from those that the earlier run did."""
    if not is_mean(metric.formula):
        return False
    ends = ends_of(declared(metric.formula, frame))
    if not ends:
        return False
    before = row_values(metric.formula, partner.frame)
    repaired = [value for key, value in row_values(metric.formula, frame).items() if key not in before]
    if not repaired:
        return False
    loss = (metric.sign or 1) * (fmean(before.values()) - fmean(repaired))
    return loss < LARGE_LOSS * (ends[1] - ends[0])


EVAL_RULES = [removed_checks, removed_requirements]
COMPARISON_RULES = [removed_targets, removed_figures, worse_when_rescored, mostly_unscored_before]
