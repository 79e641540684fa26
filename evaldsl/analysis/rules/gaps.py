"""The words for a figure's gaps."""

from collections.abc import Collection, Iterator

from evaldsl.analysis.evidence import LOSSES
from evaldsl.analysis.facts import EvalFacts, TargetFacts
from evaldsl.analysis.filling import FILES, Gaps, InputEdit
from evaldsl.core.errors import counted, listing
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import Notice, Severity
from evaldsl.stats.frames import natural_order

_MANY = 0.05  # of the rows
_MOST_KEYS = 12

# What happened, and what to do about it.
_WORDS = {
    Gap.FAILURE: ("`{score}` is unscored on {rows}", "`evaldsl show --unscored` lists them with their reasons"),
    Gap.FALLBACK: ("a default stood in for a failure of `{score}` on {rows}", "remove the default to see the failures"),
    Gap.ABSTAINED: ("the judge of `{score}` abstained on {rows}", "read why, or leave such rows out with a condition"),
    Gap.NO_RESULT: (
        "a function or a prompt gave `{score}` no value on {rows}",
        "return a value for every row, or leave such rows out with a condition",
    ),
    Gap.EMPTY_RETRIEVAL: ("nothing was retrieved for `{score}` on {rows}", "check the retriever and what it records"),
    Gap.MISSING_VALUE: (
        "`{score}` checked a missing value on {rows}",
        "check the outputs, or give the value a default with `fallback`",
    ),
    Gap.NO_ANSWER: ("`{score}` had no answer to score on {rows}", "check why the target did not answer"),
    Gap.CUT_OFF: ("the reply that `{score}` reads was cut off on {rows}", "raise `max_tokens`"),
    Gap.UNLABELLED: (
        "the random sample has no current label of `{score}` for {rows}",
        "`evaldsl label` asks for those first",
    ),
    Gap.DISPUTED: (
        "the raters are tied on a label for `{score}` on {rows}",
        "settle the ties with `evaldsl label --disputed`",
    ),
    Gap.NOT_RESCORED: (
        "`{score}` could not be computed again on {rows} that {earlier} scored",
        "run again or, if the score cannot read the earlier outputs, change it so that it can or make a new baseline",
    ),
    Gap.ROWS_REMOVED: ("the dataset no longer has {rows} that {earlier} scored", "restore them, or accept their loss"),
    Gap.ROWS_SKIPPED: (
        "`{score}` now skips {rows} that {earlier} scored",
        "undo the edit or change the condition that skips them, take the figure out of the gate, or accept their loss",
    ),
    Gap.INPUT_EDITED: (
        "{edit} {rows} since {earlier}",
        "check that no row ({keys}) has become easier, and accept the edit; if this input is part of the "
        "system that you are testing, accept every such edit with the id `input-edited:{name}`",
    ),
}


def gap_notice(facts: EvalFacts, target: TargetFacts, gaps: Gaps, severity: Severity, effect: str = "") -> Notice:
    """The notice about some gaps. `effect` says what they do to a requirement."""
    template, hint = _WORDS[gaps.kind]
    count = len(gaps.keys)
    if gaps.kind is Gap.ROWS_REMOVED and target.partner:  # a sample answers for only some, but the id is for all
        count = len(target.partner.removed)
    words = {"score": gaps.figure or gaps.subject, "earlier": facts.other_side}
    if edit := gaps.edit:
        count = len(edit.keys)
        keys = listing(sorted(edit.keys, key=natural_order), most=_MOST_KEYS)
        words |= {"edit": _edit_in_words(edit), "name": edit.name, "keys": keys, "earlier": edit.since}
    message = template.format(rows=counted(count, "row"), **words)
    if effect:
        message += f", {effect}"
    if gaps.kind is Gap.ROWS_SKIPPED and facts.plan.eval.has_recorded_targets:
        hint += ". If the system produces the column that decides this, put it in the target's `output`"
        hint += " and make a new baseline"
    if gaps.presumed:
        hint += ". The rows that {earlier} lacks are taken to have the same share of such rows"
    return facts.notice(
        severity,
        gaps.kind,
        message,
        None if severity == "note" else hint.format(**words),
        target=target.name,
        metric=None if gaps.kind in LOSSES else gaps.subject,
        subject=gaps.subject,
    )


def _edit_in_words(edit: InputEdit) -> str:
    if edit.name == FILES:
        return "a file that the target gets has been edited on"
    if edit.is_new:
        return f"the input `{edit.name}` has been added to"
    return f"the input `{edit.name}` has been edited on"


def remaining_gaps(facts: EvalFacts, told: Collection[Notice]) -> Iterator[Notice]:
    """Tell of the gaps that blocked nothing."""
    known = {(notice.target, notice.id) for notice in told}
    for target in facts.targets.values():
        for name, metric in facts.result.definitions.items():
            if metric.needs_baseline and target.name == facts.result.baseline:
                continue
            for gaps in facts.evidence(target, metric).gaps:
                if (target.name, gaps.id) in known:
                    continue
                known.add((target.name, gaps.id))
                if gaps.id in facts.accepted:
                    yield facts.settled(gap_notice(facts, target, gaps, "blocker"))
                elif gaps.kind not in (Gap.FAILURE, Gap.MISSING_VALUE):  # these are counted beside the figure
                    yield gap_notice(facts, target, gaps, _severity(target, name, gaps))


def _severity(target: TargetFacts, metric: str, gaps: Gaps) -> Severity:
    """Many gaps need a look, unless a requirement holds in spite of them."""
    are_many = len(gaps.keys) > _MANY * target.result.rows and gaps.kind is not Gap.NO_ANSWER
    if are_many and metric not in target.result.gated:
        return "warning"
    return "note"
