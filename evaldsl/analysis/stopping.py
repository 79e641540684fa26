"""`--until-decided`: looks at an eval's results as they come in, and says which targets still need rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from evaldsl.analysis.decisions import ResultsSoFar
from evaldsl.analysis.facts import GateSettings
from evaldsl.comparison.pair import Partner
from evaldsl.compiler.plan import EvalPlan
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EarlyStop
from evaldsl.records.tally import Tally
from evaldsl.stats.betting import PairedBets
from evaldsl.stats.formula import Stopping
from evaldsl.stats.frames import narrowed, take
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import ends_of, row_values

_GROWTH = 1.03  # from one look to the next, so that looking takes time in proportion to the rows


@dataclass(frozen=True)
class EarlierRecords:
    """Of the run that changes are measured from."""

    partners: Mapping[str, Partner]  # by target. Each gets the earlier records of the rows that are run.
    record_for: Callable[[RowRecord], RowRecord | None]


class StoppingRule:
    """It is given the records in a seeded order, so what it decides depends on the seed alone."""

    def __init__(
        self,
        plan: EvalPlan,
        tallies: Mapping[str, Tally],
        largest_cluster: int,
        settings: GateSettings,
        earlier: EarlierRecords | None = None,
    ) -> None:
        self._plan, self._eval, self._tallies = plan, plan.eval, tallies
        self._largest, self._settings, self._earlier = largest_cluster, settings, earlier
        self._baseline = plan.targets[0].name
        ranked = [it for it in self._eval.metrics if it.name == self._eval.rank and len(tallies) > 1]
        self._elimination = _Elimination(ranked[0], tallies, largest_cluster) if ranked else None
        self._units, self._next_look = 0, 1
        self.active = set(tallies)
        for tally in tallies.values():
            tally.frame.stopping = Stopping(True, largest_cluster)

    def add(self, record: RowRecord) -> None:
        """Comes after the target's tally has the record."""
        if self._earlier and (earlier := self._earlier.record_for(record)):
            self._earlier.partners[record["target"]].tally.add(earlier)

    def is_time_to_look(self) -> bool:
        """Comes after each whole row or cluster but the last."""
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
        needed = contenders & self.active if len(contenders) > 1 else set()
        needed |= set(filter(self._is_open, self.active - needed))
        if self._baseline in self.active - needed and any(map(self._needs_baseline, needed)):
            needed.add(self._baseline)
        self.active = needed

    def _standing(self, target: str) -> ResultsSoFar:
        is_baseline = target == self._baseline
        if self._earlier:
            partner, compared = self._earlier.partners.get(target), len(self._tallies)
        else:
            partner = None if is_baseline else Partner(self._tallies[self._baseline])
            compared = max(len(self._tallies) - 1, 1)
        return ResultsSoFar(self._eval, self._tallies[target], partner, is_baseline, compared, self._settings)

    def _is_open(self, target: str) -> bool:
        standing = self._standing(target)
        requirements = (it for it in self._eval.requirements if it.covers(target))
        return not (all(map(standing.is_decided, requirements)) and standing.is_tolerance_decided())

    def _needs_baseline(self, target: str) -> bool:
        comparing = (it for it in self._eval.requirements if it.covers(target) and it.compares)
        if "baseline" in self._eval.reads:
            return True
        return not self._earlier and not all(map(self._standing(target).is_decided, comparing))

    def finish(self, seed: int) -> EarlyStop:
        """Tells each tally whether it stopped early, which decides its intervals."""
        planned = dict(zip(self._tallies, self._plan.counts, strict=True))
        calls, costs = 0.0, list[float | None]()
        for name, tally in self._tallies.items():
            tally.frame.stopping = Stopping(tally.rows < planned[name], self._largest)
            if left := planned[name] - tally.rows:
                calls += left * tally.calls / max(tally.rows, 1)
                costs.append(tally.cost and tally.cost * left * self._eval.repeats)
        return EarlyStop(
            seed=seed,
            planned=planned,
            largest_cluster=self._largest,
            calls_saved=round(calls),
            cost_saved=None if None in costs else sum(filter(None, costs)),
            beaten=self._elimination.beaten if self._elimination else [],
        )


class _Elimination:
    """Finds the targets that are clearly beaten. One that is beaten stays so."""

    def __init__(self, metric: Metric, tallies: Mapping[str, Tally], largest_cluster: int) -> None:
        low, high = ends_of(metric.formula) or (0, 1)
        self._formula, self._tallies = metric.formula, tallies
        self._scale = (-1 if metric.better == "lower" else 1) / (high - low or 1)
        self._bets, self._largest = PairedBets(len(tallies)), largest_cluster
        self._seen = dict.fromkeys(tallies, 0)  # each tally's entries that have been bet on
        self.beaten: list[str] = []

    def contenders(self) -> set[str]:
        units: dict[str, dict[str, list[float]]] = defaultdict(dict)  # by unit and row, each target's value
        for place, (name, tally) in enumerate(self._tallies.items()):
            if not (entries := range(self._seen[name], len(tally.frame.keys))):
                continue
            fresh, self._seen[name] = take(narrowed(tally.frame, self._formula), entries), entries.stop
            unit_of = dict(zip(fresh.keys, fresh.clusters or fresh.keys, strict=True))
            for key, value in row_values(self._formula, fresh).items():
                row = units[unit_of.get(key, key)].setdefault(key, [math.nan] * len(self._tallies))
                row[place] = value * self._scale
        for rows in units.values():
            self._bets.add(list(rows.values()), self._largest)
        found = [name for name, lost in zip(self._tallies, self._bets.beaten(), strict=True) if lost]
        if len(beaten := list(dict.fromkeys(self.beaten + found))) < len(self._tallies):
            self.beaten = beaten
        return set(self._tallies) - set(self.beaten)
