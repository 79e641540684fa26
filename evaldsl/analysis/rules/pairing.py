"""Rules about what a target's changes are measured from, and on which rows."""

from collections.abc import Iterator

from evaldsl.analysis.facts import EvalFacts, Figures
from evaldsl.analysis.notes import headline_metrics
from evaldsl.analysis.wording import are_few
from evaldsl.comparison.pair import RunPair
from evaldsl.core.errors import counted, listing
from evaldsl.data.keys import is_content_key
from evaldsl.records.notices import Notice, Severity, hash_of_loss
from evaldsl.stats.distributions import ALPHA
from evaldsl.stats.intervals import sign_test
from evaldsl.stats.rowwise import counted_rows

_UNEVEN = 0.05  # of the rows


def renamed(facts: Figures) -> Iterator[Notice]:
    if not (facts.pair and facts.name in facts.pair.evals):
        return
    targets = facts.pair.targets[facts.name]
    pairs = [(facts.name, facts.pair.evals[facts.name]), *((name, targets[name]) for name in facts.partners)]
    for name, old in pairs:
        if name != old:
            yield facts.notice(
                "note", "renamed", f"`{name}` is paired with `{old}` of {facts.pair.label}", subject=name
            )


def not_compared(facts: Figures) -> Iterator[Notice]:
    """A requirement on such a figure has a notice of its own."""
    if not facts.pair:
        return
    for target, target_result in facts.result.targets.items():
        if target not in facts.partners:
            [reason] = set(target_result.uncompared.values())
            severity: Severity = "note" if any(facts.pair.targets.values()) else "warning"
            yield facts.notice(severity, "no-partner", f"{reason}, so it is not compared")
            continue
        for name, reason in target_result.uncompared.items():
            severity = "note" if facts.is_new(target, facts.result.definitions[name]) else "warning"
            yield not_compared_notice(facts, facts.pair, severity, target, name, reason)


def not_compared_notice(
    facts: Figures, pair: RunPair, severity: Severity, target: str, metric: str, reason: str
) -> Notice:
    """A comparison is lost, so its id covers only this cause."""
    message = f"`{metric}` is not compared with {pair.label}: {reason}"
    subject = hash_of_loss(facts.name, metric, reason)
    return facts.notice(severity, "not-compared", message, target=target, metric=metric, subject=subject)


def rewritten_scores(facts: Figures) -> Iterator[Notice]:
    """Only where the earlier outputs were not scored again."""
    if not facts.pair or isinstance(facts, EvalFacts):
        return
    for target, partner in facts.partners.items():
        for name, old in partner.definitions.items():
            is_compared = name not in facts.result.targets[target].uncompared
            if is_compared and old.is_score and old.expression != facts.result.definitions[name].expression:
                message = f"`{name}` is written differently in {facts.pair.label}, which may be the cause of its change"
                yield facts.notice("warning", "rewritten", message, metric=name)


def few_pairs(facts: Figures) -> Iterator[Notice]:
    """New rows and samples need no action. Rows that neither run shares with the other do."""
    for target, partner in facts.partners.items():
        if facts.result.stopped_early or (partner.tally.frame.stopping and partner.tally.frame.stopping.early):
            continue
        if facts.tallies[target].frame.keys == partner.tally.frame.keys:
            continue
        ours, theirs = set(facts.tallies[target].frame.keys), set(partner.tally.frame.keys)
        paired, most = len(ours & theirs), max(len(ours), len(theirs))
        if not (ours and theirs and are_few(paired, most)):
            continue
        other = facts.pair.label if facts.pair else f"`{facts.result.baseline}`"
        amount = f"only {paired:,}" if paired else "none"
        message = f"{amount} of {counted(most, 'row')} of `{facts.name}` can be paired with {other}"
        if not are_few(paired, min(len(ours), len(theirs))):
            cause = "one side has only some of the other's rows, as after `--sample` or an edit of the data"
            yield facts.notice("note", "few-pairs", f"{message}: {cause}", target=target)
        elif all(map(is_content_key, ours)):
            hint = "without a `key`, a row whose input was edited counts as a different row"
            yield facts.notice("warning", "few-pairs", message, hint, target=target)
        else:
            hint = "the keys differ, which happens when the dataset, its `key` or the sample changes"
            yield facts.notice("warning", "few-pairs", message, hint, target=target)


def uneven_skips(facts: Figures) -> Iterator[Notice]:
    """A condition that leaves out rows which the other side scored may be leaving out the hard ones."""
    if facts.pair and isinstance(facts, EvalFacts):  # such rows are then gaps
        return
    other = facts.pair.label if facts.pair else f"`{facts.result.baseline}`"
    for target, partner in facts.partners.items():
        tally = facts.tallies[target]
        for metric in headline_metrics(facts.result):
            figure = facts.result.targets[target].metrics[metric.name]
            if metric.is_total or not figure.change or figure.n + figure.unscored == tally.rows:
                continue
            scored, unscored, _ = counted_rows(metric.formula, tally.frame)
            gaps = {tally.frame.keys[entry] for column in metric.columns for entry in tally.gaps.get(column, ())}
            skipped = partner.tally.scored_keys(metric).intersection(tally.frame.keys) - scored - unscored - gaps
            gained = len(scored) - figure.change.n
            if len(skipped) - gained > _UNEVEN * tally.rows:
                message = (
                    f"`{metric.name}` leaves out {counted(len(skipped), 'row')} for `{target}` that {other} scored"
                )
                is_clear = sign_test(gained, len(skipped)) < ALPHA
                severity = facts.severity_for(target, metric.name) if is_clear else "warning"
                hint, subject = "check that they are not the hard ones", hash_of_loss(facts.name, sorted(skipped))
                yield facts.notice(
                    severity, "uneven-skips", message, hint, target=target, metric=metric.name, subject=subject
                )


def repaired_rows(facts: Figures) -> Iterator[Notice]:
    if not facts.pair:
        return
    for target, partner in facts.partners.items():
        repaired: set[str] = set()
        if not partner.tally.health:
            continue
        for metric in facts.result.definitions.values():
            if facts.result.targets[target].metrics[metric.name].change:
                unscored = counted_rows(metric.formula, partner.tally.frame)[1]
                repaired |= unscored & facts.tallies[target].scored_keys(metric)
        if repaired:
            message = f"{counted(len(repaired), 'row')} that {facts.pair.label} left unscored can now be scored"
            yield facts.notice("note", "repaired", message, target=target)


def stopped_early(facts: Figures) -> Iterator[Notice]:
    if facts.pair and (old := facts.pair.earlier_result(facts.name)) and old.stopped_early:
        message = f"{facts.pair.label} stopped early, so only the rows that it ran are compared"
        hint = "to get a complete baseline, run it without `--until-decided`"
        yield facts.notice("warning", "earlier-stopped", message, hint)


def edits(facts: EvalFacts) -> Iterator[Notice]:
    for found in facts.edits:
        if found.scores:
            verb = "is" if len(found.scores) == 1 else "are"
            message = (
                f"{listing(found.scores)} {verb} new or changed since {found.label}, so its outputs were scored again"
            )
            yield facts.notice("note", "rescored", message)
        if found.expected:
            columns = listing(sorted({column for column, _ in found.expected}))
            rows = counted(max(found.expected.values()), "row")
            message = f"{columns} changed on {rows} since {found.label}, so its outputs were scored again"
            is_recorded = any(target.kind.is_recorded for target in facts.plan.eval.targets)
            hint = "if a target produced that column, name it in the target's `output`" if is_recorded else None
            yield facts.notice("note", "expected-edited", message, hint)
        for target, count in (+found.inputs).items():
            message = (
                f"the input of `{target}` has been edited on {counted(count, 'row')} since {found.label}, so that "
                "run's outputs for those rows are scored against the old rows"
            )
            yield facts.notice("note", "input-edited", message)
        for target in found.targets:
            message = (
                f"`{target}` has been edited since {found.label}, so the stored outputs do not show it as it is now"
            )
            is_gated = facts.severity_for(target) == "blocker"
            severity: Severity = "blocker" if is_gated else "note"
            hint = "run without `--outputs-from`" if is_gated else None
            yield facts.notice(severity, "stale-outputs", message, hint, target=target, subject=target)
