"""The rows that an earlier run scored, and that no longer give a fair pair: the removed, skipped and edited ones."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

from evaldsl.analysis.filling import Gaps, InputEdit
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.tally import Tally
from evaldsl.records.gaps import Gap
from evaldsl.records.notices import hash_of_loss
from evaldsl.stats.algebra import growth
from evaldsl.stats.frames import slices_of
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.stats.inference.intervals import sign_test
from evaldsl.stats.metric import Metric

_MOST_PRESUMED = 0.5  # the largest share of losses that is presumed, so that each kind at most doubles a frame
# The shares of their rows that a figure without a worst value, and each of its slices, may lose. One row is always few.
_FEW_OF_FIGURE, _FEW_OF_SLICE = 0.02, 0.1


def is_one_sided(lost: int, gained: int, noisy: int = 0) -> bool:
    """Whether more rows were lost than gained, by more than chance would give.

    `noisy` is how many figures both lose and gain rows, since each of those is a chance of a false alarm.
    """
    return lost > gained and sign_test(gained, lost) < ALPHA / (1 + noisy)


def presumed_rows(all_gaps: Iterable[Gaps]) -> dict[str, str]:
    """A new key for each row that is presumed lost, with the key of a lost row whose slices it takes."""
    rows: dict[str, str] = {}
    for gaps in all_gaps:
        if not gaps.presumed:
            continue
        lost = gaps.edit.keys if gaps.edit else gaps.keys
        for key in islice(cycle(sorted(lost)), gaps.presumed):
            rows[f"{key}\0{len(rows)}"] = key
    return rows


@dataclass(frozen=True)
class LostRows:
    """Those of one target, for one metric."""

    eval_name: str
    metric: Metric
    tally: Tally
    partner: Partner | None

    @cached_property
    def scored_before(self) -> set[str] | None:
        """The rows that the earlier run scored when it was made. None where that is not known."""
        if not (self.partner and self.partner.original):
            return None
        old = self.partner.definitions.get(self.metric.name)
        if old is None:
            return set()
        return self.partner.original.scored_keys(old)

    @cached_property
    def _compared_rows(self) -> int:
        """How many of today's rows the earlier run has too. Without such a run, all of them."""
        if not (self.partner and self.partner.rows):
            return self.tally.rows
        return len(set(self.tally.frame.keys).intersection(self.partner.frame.keys))

    def removed(self) -> Iterator[Gaps]:
        """A run of a part of the earlier rows answers for as large a part of the removed ones."""
        assert self.partner
        keys = self._counted_before(self.partner.removed)
        if not keys:
            return
        kept = self.partner.kept
        part = math.ceil(len(keys) * self._compared_rows / kept) if kept else len(keys)
        subject = hash_of_loss(self.eval_name, self.partner.removed)
        presumed = self._presumed(len(keys), self.partner.rows)
        yield Gaps(Gap.ROWS_REMOVED, subject, keys[: max(part, 1)], presumed=presumed)

    def skipped(self, score: str, noisy: int, explained: set[str]) -> Iterator[Gaps]:
        """The rows that this run has but leaves out, other than those that another gap has `explained`."""
        if self.metric.is_total or not (self.partner and self.partner.original and self.scored_before):
            return
        scored = self._fully_scored(self.tally)
        before = self.scored_before - self.partner.original.partly_skipped_keys(
            self.partner.definitions[self.metric.name]
        )
        keys = before.intersection(self.tally.frame.keys) - scored - explained
        if not keys:
            return
        # A condition on the output leaves out other rows in each run. That is a loss only if it is one-sided.
        still_scored = self._fully_scored(self.partner.tally)
        by_output = keys & still_scored
        by_data = keys - by_output
        gained = scored.intersection(self.partner.frame.keys) - still_scored
        if is_one_sided(len(by_output), len(gained), noisy):
            subject = hash_of_loss(self.eval_name, sorted(by_data), score, self.partner.extent_of(by_output))
        else:
            keys = by_data
            subject = hash_of_loss(self.eval_name, sorted(by_data))
        if keys:
            presumed = self._presumed(len(keys), self._compared_rows)
            yield Gaps(Gap.ROWS_SKIPPED, subject, keys, self._entries_of(keys), self.metric.name, presumed=presumed)

    def _fully_scored(self, tally: Tally) -> set[str]:
        return tally.scored_keys(self.metric) - tally.partly_skipped_keys(self.metric)

    def edited(self, edits: Sequence[InputEdit], accepted: Collection[str]) -> Iterator[Gaps]:
        """The scored rows that now ask something else. Nothing tells a typo's correction from an easier question.

        An input that is part of the system, such as a retrieved text, is accepted by its name, for every edit.
        """
        if not edits:
            return
        # In a total, a row that `where` leaves out counts as a zero.
        scored = set(self.tally.frame.keys) if self.metric.is_total else self.tally.scored_keys(self.metric)
        for edit in edits:
            subject = edit.name if f"{Gap.INPUT_EDITED}:{edit.name}" in accepted else edit.digest
            keys = scored.intersection(edit.keys)
            presumed = self._presumed(len(self._counted_before(edit.keys)), self.partner.rows if self.partner else 0)
            if keys or presumed:
                yield Gaps(Gap.INPUT_EDITED, subject, keys, self._entries_of(keys), edit=edit, presumed=presumed)

    def are_few(self, gaps: Gaps) -> bool:
        """Whether these losses are a small part of the rows that the figure had, and of those of each slice."""
        frame = self.tally.frame
        lost = set(gaps.keys)
        counted = self.tally.scored_keys(self.metric)
        if self.partner and self.partner.rows:
            frame = self.partner.frame
            if gaps.kind is Gap.ROWS_SKIPPED:  # only the rows that were run can show this
                counted.intersection_update(frame.keys)
            else:
                lost = set(self._counted_before(gaps.edit.keys if gaps.edit else self.partner.removed))
                counted = self.scored_before or self.partner.tally.scored_keys(self.metric)
        counted = counted | lost
        if len(lost) > max(1, _FEW_OF_FIGURE * len(counted)):
            return False
        for entries in slices_of(frame, self.metric.by).values():
            keys = counted.intersection(frame.keys[entry] for entry in entries)
            if len(keys & lost) > max(1, _FEW_OF_SLICE * len(keys)):
                return False
        return True

    def _presumed(self, lost: int, rows: int) -> int:
        """How many rows at their worst give those that the earlier run lacks the same share of losses as its own.

        That run may have been a sample of the data. If it was not, added rows must still not make up for a loss.
        """
        if growth(self.metric.formula) or not rows:
            return 0
        share = min(lost / rows, _MOST_PRESUMED)
        return round((self.tally.rows - self._compared_rows) * share / (1 - share))

    def _counted_before(self, keys: Collection[str]) -> list[str]:
        """Those of these rows that the earlier run counted in the figure, or may have."""
        if not keys or self.metric.is_total or self.scored_before is None:
            return list(keys)
        return [key for key in keys if key in self.scored_before]

    def _entries_of(self, keys: set[str]) -> list[int]:
        return [entry for entry, key in enumerate(self.tally.frame.keys) if key in keys]
