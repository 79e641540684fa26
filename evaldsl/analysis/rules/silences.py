"""Rules about a target that says less than its partner did, in ways that no figure shows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from evaldsl.analysis.evidence import keys_of
from evaldsl.analysis.facts import EvalFacts, TargetFacts
from evaldsl.analysis.lost_rows import is_one_sided
from evaldsl.analysis.notes import headline_metrics
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.shapes import EMPTY, EMPTY_LIST, WHOLE_RECORD, Shape, fields_read_by
from evaldsl.analysis.tally import Tally
from evaldsl.core.errors import counted
from evaldsl.records.notices import Notice, Severity, hash_of_loss
from evaldsl.stats.metric import Metric
from evaldsl.stats.selection import states_of_parts
from evaldsl.stats.states import EXCLUDED, NEEDS_ANY, SKIPPED, merged

T = TypeVar("T")

_OFTEN_EMPTY = 0.1  # of the rows


def skipped_repeats(facts: EvalFacts) -> Iterator[Notice]:
    """Block a figure that leaves out more of each row's repeats than the other side's, since those may be the bad ones.

    A row counts as scored while one repeat is, so the rules about skipped rows do not see this.
    """
    for target, partner in facts.paired_targets():
        if not target.frame.repeats:
            continue
        moves = []
        for metric in headline_metrics(facts.result):
            if metric.is_total or not target.figures[metric.name].change:
                continue
            ours, theirs = _skipped_shares(metric, target.tally), _skipped_shares(metric, partner.tally)
            shared = ours.keys() & theirs.keys()
            lost = {key for key in shared if ours[key] > theirs[key]}
            moves.append((metric, lost, sum(ours[key] < theirs[key] for key in shared)))
        noisy = sum(gained > 0 for _, _, gained in moves)
        for metric, lost, gained in moves:
            if not is_one_sided(len(lost), gained, noisy):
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
                subject=hash_of_loss(facts.name, metric.name, partner.extent_of(lost)),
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


def lost_fields(facts: EvalFacts) -> Iterator[Notice]:
    """Block the figures that read a field of the output, if it has become empty or another type and still earns marks.

    An empty field is often right, as with an `error`. So only the other side can tell that it is a missing answer.
    """
    for target, partner in facts.paired_targets():
        for field in sorted(target.tally.shapes.keys() & partner.tally.shapes.keys()):
            readers = [metric for metric in facts.result.definitions.values() if field in fields_read_by(metric)]
            readers = [metric for metric in readers if target.figures[metric.name].change]
            is_uniform = len({*target.tally.shapes[field], *partner.tally.shapes[field]}) == 1
            if readers and not is_uniform:
                yield from _lost_field(facts, target, partner, readers, field)


def _lost_field(
    facts: EvalFacts, target: TargetFacts, partner: Partner, readers: list[Metric], field: str
) -> Iterator[Notice]:
    ours, theirs = (_by_key(side, side.shapes[field]) for side in (target.tally, partner.tally))
    lost = {key for key in ours.keys() & theirs.keys() if _is_lost(ours[key], theirs[key])}
    # The readers may take the answer from another field, as with `output.text or output.answer`.
    read = {name for metric in readers for name in metric.fields if name in partner.tally.shapes}
    filled = {name: _filled_keys(name, target.tally, partner.tally) for name in read | {field}}
    lost = lost.difference(*filled.values())
    # Where the other side often has it empty too, a score that changes with it is testing just that.
    empty_rows = sum(EMPTY in shapes or EMPTY_LIST in shapes for shapes in theirs.values())
    is_optional = empty_rows > _OFTEN_EMPTY * len(theirs)
    for metric in readers:
        lost -= _counted_against(facts, target, metric)
        if is_optional:
            lost -= _changed_keys(metric, target.tally, partner.tally)
    if is_one_sided(len(lost), len(filled[field])):
        shape = min(ours[min(lost)] - theirs[min(lost)])
        yield _lost_field_notice(facts, target, readers, field, shape, lost)


def _is_lost(ours: set[Shape], theirs: set[Shape]) -> bool:
    """Whether a row's field has a new shape. To fill an empty one is no loss."""
    if EMPTY_LIST in theirs:
        ours = ours - {"a list"}
    return EMPTY not in theirs and not ours <= theirs


def _is_filled(ours: set[Shape], theirs: set[Shape]) -> bool:
    return (EMPTY in theirs and EMPTY not in ours) or (EMPTY_LIST in theirs and ours == {"a list"})


def _filled_keys(field: str, tally: Tally, other: Tally) -> set[str]:
    """The rows on which only the other side has the field empty."""
    ours, theirs = (_by_key(side, side.shapes[field]) for side in (tally, other))
    return {key for key in ours.keys() & theirs.keys() if _is_filled(ours[key], theirs[key])}


def _lost_field_notice(
    facts: EvalFacts, target: TargetFacts, readers: list[Metric], field: str, shape: Shape, keys: set[str]
) -> Notice:
    subject = "the output" if field == WHOLE_RECORD else f"the field `{field}`"
    state = "empty or absent" if shape == EMPTY else shape
    message = (
        f"{subject} of `{target.name}` is {state} on {counted(len(keys), 'row')} where it was not for "
        f"{facts.other_side}, and the scores do not count that as a failure"
    )
    is_gated = any(facts.severity_for(target.name, metric.name) == "blocker" for metric in readers)
    severity: Severity = "blocker" if is_gated else "warning"
    hint = "check the outputs; if only their format changed, convert it in the target's `extract`"
    assert target.partner
    loss = hash_of_loss(facts.name, field, target.partner.extent_of(keys))
    return facts.notice(severity, "lost-field", message, hint, target=target.name, subject=loss)


def _counted_against(facts: EvalFacts, target: TargetFacts, metric: Metric) -> set[str]:
    """The rows that are gaps of the figure, or that have the worst possible value."""
    evidence = facts.evidence(target, metric)
    keys = keys_of(evidence.gaps)
    for column, worst in (evidence.worst_values(metric.sign or 1) or {}).items():
        cells = zip(target.frame.keys, target.frame.columns[column], strict=True)
        keys.update(key for key, cell in cells if cell == worst)
    return keys


def _changed_keys(metric: Metric, tally: Tally, other: Tally) -> set[str]:
    changed: set[str] = set()
    for column in metric.columns:
        # A user's aggregate may read lists and records, which a set cannot hold.
        ours, theirs = (_by_key(side, map(repr, side.frame.columns[column])) for side in (tally, other))
        changed.update(key for key, cells in ours.items() if cells != theirs.get(key))
    return changed


def _by_key(tally: Tally, cells: Iterable[T]) -> dict[str, set[T]]:
    """What each row has over its repeats."""
    found = defaultdict[str, set[T]](set)
    for key, cell in zip(tally.frame.keys, cells, strict=True):
        found[key].add(cell)
    return dict(found)


EVAL_RULES = [skipped_repeats, lost_fields]
