"""Rules about what a target's changes are measured from, and on which rows."""

from collections.abc import Iterable, Iterator

from evaldsl.analysis.facts import ComparisonFacts, EvalFacts, TargetFacts
from evaldsl.analysis.lost_rows import is_one_sided
from evaldsl.analysis.notes import headline_metrics
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.slices import worse_changes
from evaldsl.analysis.wording import are_few
from evaldsl.core.errors import counted, listing
from evaldsl.data.keys import is_content_key
from evaldsl.records.notices import Notice, Severity, hash_of_loss
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import counted_rows

_UNEVEN = 0.05  # of the rows


def renamed(facts: ComparisonFacts) -> Iterator[Notice]:
    if not (facts.pair and facts.name in facts.pair.evals):
        return
    names = [(facts.name, facts.pair.evals[facts.name])]
    for target, _ in facts.paired_targets():
        names.append((target.name, facts.pair.targets[facts.name][target.name]))
    for name, old in names:
        if name != old:
            message = f"`{name}` is paired with `{old}` of {facts.pair.label}"
            yield facts.notice("note", "renamed", message, subject=name)


def not_compared(facts: ComparisonFacts) -> Iterator[Notice]:
    """Tell of targets and figures that have no change. A requirement on such a figure has a notice of its own."""
    if not facts.pair:
        return
    for target in facts.targets.values():
        if target.partner is None:
            [reason] = set(target.result.uncompared.values())
            severity: Severity = "note" if facts.pair.has_partners else "warning"
            yield facts.notice(severity, "no-partner", f"{reason}, so it is not compared")
            continue
        for name, reason in target.result.uncompared.items():
            is_new = facts.is_new(target, facts.result.definitions[name])
            yield not_compared_notice(facts, "note" if is_new else "warning", target.name, name, reason)


def not_compared_notice(facts: ComparisonFacts, severity: Severity, target: str, metric: str, reason: str) -> Notice:
    """The notice of a lost comparison, whose id covers only this cause."""
    message = f"`{metric}` is not compared with {facts.other_side}: {reason}"
    subject = hash_of_loss(facts.name, metric, reason)
    return facts.notice(severity, "not-compared", message, target=target, metric=metric, subject=subject)


def rewritten_scores(facts: ComparisonFacts) -> Iterator[Notice]:
    """Warn of a score that two stored runs write differently. A new run scores the earlier outputs again instead."""
    if not (facts.pair and facts.is_stored):
        return
    for target, partner in facts.paired_targets():
        for name, old in partner.definitions.items():
            is_compared = name not in target.result.uncompared
            if is_compared and old.is_score and old.expression != facts.result.definitions[name].expression:
                message = f"`{name}` is written differently in {facts.pair.label}, which may be the cause of its change"
                yield facts.notice("warning", "rewritten", message, metric=name)


def few_pairs(facts: ComparisonFacts) -> Iterator[Notice]:
    """Tell when the two sides share few rows. That needs an action only if each has rows that the other lacks."""
    if facts.result.stopped_early:
        return
    for target, partner in facts.paired_targets():
        if partner.frame.stopping and partner.frame.stopping.early:
            continue
        if target.frame.keys == partner.frame.keys:
            continue
        ours, theirs = set(target.frame.keys), set(partner.frame.keys)
        paired = len(ours & theirs)
        most = max(len(ours), len(theirs))
        if not (ours and theirs and are_few(paired, most)):
            continue
        amount = f"only {paired:,}" if paired else "none"
        message = f"{amount} of {counted(most, 'row')} of `{facts.name}` can be paired with {facts.other_side}"
        if not are_few(paired, min(len(ours), len(theirs))):
            cause = "one side has only some of the other's rows, as after `--sample` or an edit of the data"
            yield facts.notice("note", "few-pairs", f"{message}: {cause}", target=target.name)
        elif all(map(is_content_key, ours)):
            hint = "without a `key`, a row whose input was edited counts as a different row"
            yield facts.notice("warning", "few-pairs", message, hint, target=target.name)
        else:
            hint = "the keys differ, which happens when the dataset, its `key` or the sample changes"
            yield facts.notice("warning", "few-pairs", message, hint, target=target.name)


def uneven_skips(facts: ComparisonFacts) -> Iterator[Notice]:
    """Warn when a condition leaves out rows that the other side scored, since those may be the hard ones."""
    if facts.pair and not facts.is_stored:  # such rows are then gaps
        return
    for target, partner in facts.paired_targets():
        for metric in headline_metrics(facts.result):
            figure = target.figures[metric.name]
            if metric.is_total or not figure.change or figure.n + figure.unscored == target.tally.rows:
                continue
            scored, unscored, _ = counted_rows(metric.formula, target.frame)
            skipped = _scored_by_partner(target, partner, metric) - scored - unscored
            gained = len(scored) - figure.change.n
            if len(skipped) - gained <= _UNEVEN * target.tally.rows:
                continue
            rows = counted(len(skipped), "row")
            message = f"`{metric.name}` leaves out {rows} for `{target.name}` that {facts.other_side} scored"
            hint = "check that they are not the hard ones"
            severity: Severity = "warning"
            if is_one_sided(len(skipped), gained, target.noisy):
                severity = facts.severity_for(target.name, metric.name)
            subject = hash_of_loss(facts.name, sorted(skipped))
            yield facts.notice(
                severity, "uneven-skips", message, hint, target=target.name, metric=metric.name, subject=subject
            )


def _scored_by_partner(target: TargetFacts, partner: Partner, metric: Metric) -> set[str]:
    """The target's rows that its partner scored, other than those on which the target has a gap."""
    keys = partner.tally.scored_keys(metric).intersection(target.frame.keys)
    for column in metric.columns:
        keys -= {target.frame.keys[entry] for entry in target.tally.gaps.get(column, ())}
    return keys


def repaired_rows(facts: ComparisonFacts) -> Iterator[Notice]:
    if not facts.pair:
        return
    for target, partner in facts.paired_targets():
        if not partner.tally.health:
            continue
        repaired: set[str] = set()
        for name, metric in facts.result.definitions.items():
            if target.figures[name].change:
                _, unscored, _ = counted_rows(metric.formula, partner.frame)
                if partner.original and (then := partner.definitions.get(name)):
                    unscored -= partner.original.scored_keys(then)  # it is only today's score that fails on them
                repaired |= unscored & target.tally.scored_keys(metric)
        if repaired:
            message = f"{counted(len(repaired), 'row')} that {facts.pair.label} left unscored can now be scored"
            yield facts.notice("note", "repaired", message, target=target.name)


def stopped_early(facts: ComparisonFacts) -> Iterator[Notice]:
    if not facts.pair:
        return
    old = facts.pair.earlier_result(facts.name)
    if old and old.stopped_early:
        message = f"{facts.pair.label} stopped early, so only the rows that it ran are compared"
        hint = "to get a complete baseline, run it without `--until-decided`"
        yield facts.notice("warning", "earlier-stopped", message, hint)


def edits(facts: EvalFacts) -> Iterator[Notice]:
    """Tell what has been edited since each earlier run that this one reads."""
    for edited in facts.edits:
        since = f"since {edited.label}"
        if edited.scores:
            verb = "is" if len(edited.scores) == 1 else "are"
            message = f"{listing(edited.scores)} {verb} new or changed {since}, so its outputs were scored again"
            hint = None
            if _is_worse(facts, edited.scores):
                hint = "if the outputs' wording or format changed too, make the score read both the old and the new"
            yield facts.notice("note", "rescored", message, hint)
        if edited.expected:
            columns = listing(sorted({column for column, _ in edited.expected}))
            rows = counted(max(edited.expected.values()), "row")
            message = f"{columns} changed on {rows} {since}, so its outputs were scored again"
            hint = None
            if facts.plan.eval.has_recorded_targets:
                hint = "if a target produced that column, name it in the target's `output`, and make a new baseline"
            yield facts.notice("note", "expected-edited", message, hint)
        for target in edited.targets:
            message = f"`{target}` has been edited {since}, so the stored outputs do not show it as it is now"
            if facts.severity_for(target) == "blocker":
                hint = "run without `--outputs-from`"
                yield facts.notice("blocker", "stale-outputs", message, hint, target=target, subject=target)
            else:
                yield facts.notice("note", "stale-outputs", message, target=target, subject=target)


def _is_worse(facts: EvalFacts, scores: Iterable[str]) -> bool:
    metrics = [facts.result.definitions[name] for name in scores]
    return any(any(worse_changes(metrics, target.figures)) for target in facts.targets.values())


EVAL_RULES = [edits]
COMPARISON_RULES = [renamed, not_compared, rewritten_scores, few_pairs, uneven_skips, repaired_rows, stopped_early]
