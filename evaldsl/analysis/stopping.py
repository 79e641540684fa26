"""`--until-decided`: looks at an eval's results as they come in, and says which targets still need rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evaldsl.analysis.decisions import ResultsSoFar, metric_named
from evaldsl.analysis.facts import Edits, GateSettings, input_edits_of
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.tally import Tally
from evaldsl.comparison.pair import RowOverlap
from evaldsl.compiler.clauses import Requirement
from evaldsl.compiler.plan import EvalPlan
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EarlyStop
from evaldsl.stats.formula import Stopping
from evaldsl.stats.frames import narrowed, take
from evaldsl.stats.inference.betting import PairedBets
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import ends_of, row_values

_GROWTH = 1.03  # from one look to the next, so that looking takes time in proportion to the rows


@dataclass(frozen=True)
class EarlierRecords:
    """The records of the run that changes are measured from."""

    overlaps: Mapping[str, RowOverlap]  # by each target that has a partner in it
    record_for: Callable[[RowRecord], RowRecord | None]


class StoppingRule:
    """Decides which targets go on. It is given the records in a seeded order, so that depends on the seed alone."""

    def __init__(
        self,
        plan: EvalPlan,
        tallies: Mapping[str, Tally],
        largest_cluster: int,
        settings: GateSettings,
        earlier: EarlierRecords | None,
        edits: Sequence[Edits],
    ) -> None:
        self._plan = plan
        self._eval = plan.eval
        self._tallies = tallies
        self._largest = largest_cluster
        self._settings = settings
        self._earlier = earlier
        self._edits = edits
        self._baseline = plan.targets[0].name
        self._recorded = {target.name for target in plan.targets if target.original.kind.is_recorded}
        self._earlier_partners: dict[str, Partner] = {}  # each gets the earlier records of the rows that are run
        if earlier:
            for target, overlap in earlier.overlaps.items():
                tally = Tally(self._eval.metrics, self._eval.repeats, self._eval.dataset.cluster is not None)
                self._earlier_partners[target] = Partner(tally, removed=overlap.removed, rows=overlap.rows)
        self._elimination = None
        if self._eval.rank and len(tallies) > 1:
            self._elimination = _Elimination(metric_named(self._eval, self._eval.rank), tallies, largest_cluster)
        self._units = 0
        self._unused_calls: Counter[str] = Counter()  # by target, like the next
        self._unused_costs: dict[str, float] = defaultdict(float)
        self._next_look = 1
        self.active = set(tallies)
        for tally in tallies.values():
            tally.frame.stopping = Stopping(True, largest_cluster)

    def add(self, record: RowRecord) -> None:
        """Take note of a record that the target's tally already has."""
        if self._earlier is None:
            return
        if earlier := self._earlier.record_for(record):
            self._earlier_partners[record["target"]].tally.add(earlier)

    def add_unused(self, record: RowRecord) -> None:
        """Take note of a record that was begun before its target stopped. Its calls were not saved."""
        if "transcript" in record:
            self._unused_calls[record["target"]] += len(record["transcript"]["events"])
        self._unused_costs[record["target"]] += record.get("cost", 0)

    def is_time_to_look(self) -> bool:
        """Count a whole row or cluster, and say whether to look now. Call this after each but the last."""
        self._units += 1
        if self._units < self._next_look:
            return False
        self._next_look = max(self._units + 1, int(self._units * _GROWTH))
        return True

    def look(self) -> None:
        # Rows that share a reply are one observation, and how many do so is known only at the end.
        if any(tally.shares_replies() for tally in self._tallies.values()):
            return
        if not self._elimination:
            if not any(map(self._is_open, sorted(self.active))):
                self.active = set()
            return
        contenders = self._elimination.contenders()
        needed = set()
        if len(contenders) > 1:
            needed = contenders & self.active
        needed |= set(filter(self._is_open, self.active - needed))
        if self._baseline in self.active - needed and any(map(self._needs_baseline, needed)):
            needed.add(self._baseline)
        self.active = needed

    def _so_far(self, target: str) -> ResultsSoFar:
        is_baseline = target == self._baseline
        if self._earlier:
            partner = self._earlier_partners.get(target)
            compared = len(self._tallies)
        else:
            partner = None if is_baseline else Partner(self._tallies[self._baseline])
            compared = max(len(self._tallies) - 1, 1)
        edits = input_edits_of(target, self._edits)
        is_recorded = self._earlier is not None and target in self._recorded
        tally = self._tallies[target]
        return ResultsSoFar(self._eval, tally, partner, is_baseline, compared, self._settings, edits, is_recorded)

    def _requirements_of(self, target: str) -> list[Requirement]:
        return [requirement for requirement in self._eval.requirements if requirement.covers(target)]

    def _is_open(self, target: str) -> bool:
        so_far = self._so_far(target)
        return not (all(map(so_far.is_decided, self._requirements_of(target))) and so_far.is_tolerance_decided())

    def _needs_baseline(self, target: str) -> bool:
        if "baseline" in self._eval.reads:
            return True
        if self._earlier:
            return False
        so_far = self._so_far(target)
        for requirement in self._requirements_of(target):
            if (requirement.compares or so_far.is_uneven(requirement)) and not so_far.is_decided(requirement):
                return True
        return False

    def finish(self, seed: int) -> EarlyStop:
        """Say what stopping saved, and tell each tally whether it stopped early, which decides its intervals."""
        planned = dict(zip(self._tallies, self._plan.counts, strict=True))
        calls = 0.0
        calls_in_full = 0.0
        costs = []
        is_cost_known = True
        for name, tally in self._tallies.items():
            tally.frame.stopping = Stopping(tally.rows < planned[name], self._largest)
            left = planned[name] - tally.rows
            calls_per_row = tally.calls / max(tally.rows, 1)
            calls_in_full += planned[name] * calls_per_row
            if not left:
                continue
            calls += left * calls_per_row - self._unused_calls[name]
            if tally.cost is None:
                is_cost_known = False
            else:
                costs.append(tally.cost * left * self._eval.repeats - self._unused_costs[name])
        return EarlyStop(
            seed=seed,
            planned=planned,
            largest_cluster=self._largest,
            calls_planned=round(calls_in_full),
            calls_saved=max(round(calls), 0),
            cost_saved=max(sum(costs), 0) if is_cost_known else None,
            beaten=self._elimination.beaten if self._elimination else [],
        )


class _Elimination:
    """Finds the targets that are clearly beaten. One that is beaten stays so."""

    def __init__(self, metric: Metric, tallies: Mapping[str, Tally], largest_cluster: int) -> None:
        low, high = ends_of(metric.formula) or (0, 1)
        self._formula = metric.formula
        self._tallies = tallies
        self._scale = (metric.sign or 1) / (high - low or 1)
        self._bets = PairedBets(len(tallies))
        self._largest = largest_cluster
        self._seen = dict.fromkeys(tallies, 0)  # each tally's entries that have been bet on
        self.beaten: list[str] = []

    def contenders(self) -> set[str]:
        units: dict[str, dict[str, list[float]]] = defaultdict(dict)  # by unit and row, each target's value
        for place, (name, tally) in enumerate(self._tallies.items()):
            entries = range(self._seen[name], len(tally.frame.keys))
            if not entries:
                continue
            self._seen[name] = entries.stop
            fresh = take(narrowed(tally.frame, self._formula), entries)
            unit_of = dict(zip(fresh.keys, fresh.clusters or fresh.keys, strict=True))
            for key, value in row_values(self._formula, fresh).items():
                row = units[unit_of.get(key, key)].setdefault(key, [math.nan] * len(self._tallies))
                row[place] = value * self._scale
        for rows in units.values():
            self._bets.add(list(rows.values()), self._largest)
        found = [name for name, lost in zip(self._tallies, self._bets.beaten(), strict=True) if lost]
        beaten = list(dict.fromkeys(self.beaten + found))
        if len(beaten) < len(self._tallies):
            self.beaten = beaten
        return set(self._tallies) - set(self.beaten)
