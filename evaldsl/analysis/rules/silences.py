"""Rules about a target that says less than its partner did, in ways that no figure shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from evaldsl.analysis.facts import EvalFacts, TargetFacts
from evaldsl.analysis.notes import headline_metrics
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.tally import Tally
from evaldsl.core.errors import counted
from evaldsl.records.notices import Notice, hash_of_loss
from evaldsl.stats.formula import Cell
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.stats.inference.intervals import sign_test
from evaldsl.stats.metric import Metric
from evaldsl.stats.selection import states_of_parts
from evaldsl.stats.states import EXCLUDED, NEEDS_ANY, SKIPPED, merged


def skipped_repeats(facts: EvalFacts) -> Iterator[Notice]:
    """Block a figure that leaves out more of each row's repeats than the other side's, since those may be the bad ones.

    A row counts as scored while one repeat is, so the rules about skipped rows do not see this.
    """
    for target, partner in facts.paired_targets():
        if not target.frame.repeats:
            continue
        for metric in headline_metrics(facts.result):
            if metric.is_total or not target.figures[metric.name].change:
                continue
            ours, theirs = _skipped_shares(metric, target.tally), _skipped_shares(metric, partner.tally)
            shared = ours.keys() & theirs.keys()
            lost = {key for key in shared if ours[key] > theirs[key]}
            gained = sum(ours[key] < theirs[key] for key in shared)
            if not _is_one_sided(len(lost), gained):
                continue
            rows = counted(len(lost), "row")
            message = f"`{metric.name}` leaves out repeats of {rows} for `{target.name}` that {facts.other_side} scored"
            yield facts.notice(
                facts.severity_for(target.name, metric.name),
                "uneven-skips",
                message,
                "check that they are not the bad ones",
                target=target.name,
                metric=metric.name,
                subject=hash_of_loss(facts.name, metric.name, sorted(lost)),
            )


def _skipped_shares(metric: Metric, tally: Tally) -> dict[str, float]:
    """For each scored row, the share of its repeats that a condition leaves out. A gap is no such repeat."""
    gaps = {entry for column in metric.columns for entry in tally.gaps.get(column, ())}
    states = merged(NEEDS_ANY, states_of_parts(metric.formula, tally.frame))
    skipped = Counter[str]()
    for entry, (key, state) in enumerate(zip(tally.frame.keys, states, strict=True)):
        if state in (SKIPPED, EXCLUDED) and entry not in gaps:
            skipped[key] += 1
    repeats = Counter(tally.frame.keys)
    return {key: skipped[key] / repeats[key] for key in tally.scored_keys(metric)}


def emptied_fields(facts: EvalFacts) -> Iterator[Notice]:
    """Block the figures that read a field of the output, if it has become empty and none of them shows that.

    An empty field is often right, as with an `error`. So only the other side can tell that it is a missing answer.
    """
    for target, partner in facts.paired_targets():
        for field, empty in sorted(target.tally.empty_fields.items()):
            readers = [metric for metric in facts.result.definitions.values() if field in metric.fields]
            readers = [metric for metric in readers if target.figures[metric.name].change]
            were_empty = partner.tally.empty_fields.get(field, set())
            unnoticed = empty - were_empty
            for metric in readers:
                unnoticed &= _unchanged_keys(facts, target, partner, metric)
            filled = (were_empty - empty).intersection(target.frame.keys)
            if not (readers and _is_one_sided(len(unnoticed), len(filled))):
                continue
            rows = counted(len(unnoticed), "row")
            message = f"the field `{field}` of `{target.name}` is empty on {rows} where {facts.other_side} had text"
            is_gated = any(facts.severity_for(target.name, metric.name) == "blocker" for metric in readers)
            yield facts.notice(
                "blocker" if is_gated else "warning",
                "emptied-field",
                f"{message}, and no score shows that",
                "check why the target did not fill it",
                target=target.name,
                subject=hash_of_loss(facts.name, field, sorted(unnoticed)),
            )


def _unchanged_keys(facts: EvalFacts, target: TargetFacts, partner: Partner, metric: Metric) -> set[str]:
    """The rows that have the same cells on both sides, unless those are the worst possible."""
    worst = facts.evidence(target, metric).worst_values(metric.sign or 1) or {}
    ours, theirs = _cells_by_key(metric, target.tally), _cells_by_key(metric, partner.tally)
    at_worst = {tuple(worst.get(column, True) for column in metric.columns)} if worst else None
    return {key for key, cells in ours.items() if cells == theirs.get(key) and cells != at_worst}


def _cells_by_key(metric: Metric, tally: Tally) -> dict[str, set[tuple[Cell, ...]]]:
    columns = [map(_hashable, tally.frame.columns[column]) for column in metric.columns]
    cells: dict[str, set[tuple[Cell, ...]]] = defaultdict(set)
    for key, *entry in zip(tally.frame.keys, *columns, strict=True):
        cells[key].add(tuple(entry))
    return cells


def _hashable(cell: Cell) -> Cell:
    """A user's aggregate may read lists and records."""
    return repr(cell) if isinstance(cell, list | dict) else cell


def _is_one_sided(lost: int, gained: int) -> bool:
    return lost > gained and sign_test(gained, lost) < ALPHA


EVAL_RULES = [skipped_repeats, emptied_fields]
