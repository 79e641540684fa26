"""`rank`: the targets in order, which of them may be the best, and what to choose."""

from collections.abc import Collection, Mapping
from statistics import median

from evaldsl.analysis import wording
from evaldsl.core.errors import counted, listing
from evaldsl.records.summary import EvalResult, Ranked
from evaldsl.records.tally import Tally
from evaldsl.stats import compare, estimate
from evaldsl.stats.comparison import p_beyond
from evaldsl.stats.distributions import ALPHA
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Functions
from evaldsl.stats.frames import narrowed, take

# Each target is tested against this many of the leaders. More would cost time, and hardly ever rule out another.
_LEADERS = 5
# Less than this is no reason to choose: as shares of the dearest and the slowest, and in seconds.
_CHEAPER, _FASTER, _NOTICEABLE = 0.95, 0.8, 0.01
_UNEVEN = 0.05  # with a larger gap between the shares of rows that two targets were scored on, there is no advice


class Ranking:
    """The targets are ranked on the rows that all of them scored, so that none gains by leaving out hard ones."""

    def __init__(
        self, result: EvalResult, tallies: Mapping[str, Tally], functions: Functions, unreliable: Collection[str]
    ) -> None:
        """The `unreliable` targets have too many unscored rows."""
        assert result.rank
        self._result, self._tallies, self._functions, self._unreliable = result, tallies, functions, unreliable
        self._metric = result.definitions[result.rank]
        self._sign = self._metric.sign or 1
        self._beaten = result.until_decided.beaten if result.until_decided else []
        self._figures = {name: target_result.metrics[result.rank] for name, target_result in result.targets.items()}
        self._frames = {name: tally.frame for name, tally in tallies.items()}
        if not self._metric.is_total:
            self._keep_shared_rows()

    def _keep_shared_rows(self) -> None:
        """A target that was dropped early has only the first rows, and so has no say in which are shared."""
        formula = self._metric.formula
        most = max(tally.rows for tally in self._tallies.values())
        names = [name for name, figure in self._figures.items() if figure.n and name not in self._unreliable]
        if self._result.until_decided:
            names = [name for name in names if self._tallies[name].rows == most]
        scored = {name: self._tallies[name].scored_keys(self._metric) for name in names}
        shared = set.intersection(*scored.values()) if scored else set()
        for name in (name for name in names if len(scored[name]) > len(shared)):
            frame = narrowed(self._frames[name], formula)
            self._frames[name] = take(frame, [entry for entry, key in enumerate(frame.keys) if key in shared])
            self._figures[name] = estimate(formula, self._frames[name], functions=self._functions)

    def entries(self) -> list[Ranked]:
        order = sorted(self._figures, key=self._place)
        contenders = self._contenders(order)
        entries = []
        for name in order:
            figure, tally = self._figures[name], self._tallies[name]
            entries.append(
                Ranked(
                    target=name,
                    value=figure.value,
                    low=figure.low,
                    high=figure.high,
                    may_be_best=name in contenders and name not in self._beaten,
                    cost=tally.cost,
                    latency=median(tally.latencies) if tally.latencies else None,
                )
            )
        return entries

    def _contenders(self, order: list[str]) -> set[str]:
        """Those that no other clearly beats. An unreliable one beats none: it may have failed on just the hard rows."""
        contenders, leaders = set(), list[str]()
        for name in order:
            if not any(self._beats(leader, name) for leader in leaders):
                contenders.add(name)
            if len(leaders) < _LEADERS and name not in self._unreliable and self._figures[name].value is not None:
                leaders.append(name)
        return contenders

    def _place(self, name: str) -> tuple[bool, bool, float, float]:
        """A target that was dropped has its value from fewer rows, so it follows those that went on."""
        value, cost = self._figures[name].value, self._tallies[name].cost
        return value is None, name in self._beaten, -self._sign * round(value or 0, 12), cost or 0

    def _change(self, target: str, other: str) -> Change:
        return compare(self._metric.formula, self._frames[target], self._frames[other], functions=self._functions)

    def _beats(self, leader: str, other: str) -> bool:
        """The true best could lose to any of the others, so the error rate is divided among them."""
        if any((it := self._result.stopping_of(name)) and it.early for name in (leader, other)):
            return False  # the early share of the error rate has been used to find those that are beaten
        change = self._change(leader, other)
        p = p_beyond(change, 0) if self._sign * (change.value or 0) > 0 else None
        return p is not None and p < ALPHA / max(2, len(self._figures) - 1)

    def advice(self, entries: list[Ranked]) -> str:
        name = self._metric.name
        if doubtful := [entry.target for entry in entries if entry.target in self._unreliable or entry.value is None]:
            return f"no target can be recommended, because `{name}` is not fully scored for {listing(doubtful, most=3)}"
        if len(entries) == 1:
            return f"`{entries[0].target}` is the only target, so there is nothing to choose from"
        if sparse := self._scored_on_fewer_rows():
            return f"no target can be recommended, because {sparse}, and those may be the easier ones"
        unmet = {checked.target for checked in self._result.requirements if checked.outcome in ("failed", "not shown")}
        eligible = [entry for entry in entries if entry.target not in unmet]
        if not eligible:
            return f"`{entries[0].target}` leads in `{name}`, but no target is shown to meet the requirements"
        if all(entry.target not in unmet for entry in entries if entry.may_be_best):
            return self._choice([entry for entry in entries if entry.may_be_best], "")
        contenders = self._contenders([entry.target for entry in eligible])
        choice = self._choice(
            [entry for entry in eligible if entry.target in contenders], " that meets the requirements"
        )
        if entries[0].target in unmet:
            return f"{choice}. `{entries[0].target}` has a better `{name}`, but is not shown to meet them"
        return choice

    def _scored_on_fewer_rows(self) -> str | None:
        figures = {target: result.metrics[self._metric.name] for target, result in self._result.targets.items()}
        if self._metric.is_total:
            return None
        shares = {target: figure.n / (self._tallies[target].rows or 1) for target, figure in figures.items()}
        target = min(shares, key=shares.__getitem__)
        if shares[target] >= max(shares.values()) - _UNEVEN:
            return None
        return f"`{target}` was scored on only {figures[target].n:,} of {counted(self._tallies[target].rows, 'row')}"

    def _choice(self, contenders: list[Ranked], which: str) -> str:
        """Among those that may be the best. `which` narrows the word "target", if some were left out."""
        name, best = self._metric.name, contenders[0]
        if len(contenders) == 1 and which:
            return f"`{best.target}` is the best target{which}"
        if len(contenders) == 1:
            return f"`{best.target}` is the best: every other target is clearly worse in `{name}`"
        group = f"the {len(contenders)} targets that are not clearly worse than the best{which}"
        unpriced = [entry.target for entry in contenders if entry.cost is None]
        caution = f"; the cost of {listing(unpriced, most=2)} is unknown" if 0 < len(unpriced) < len(contenders) else ""
        for word, (chosen, amount) in (("cheapest", _cheapest(contenders)), ("fastest", _fastest(contenders))):
            if chosen:
                return f"`{chosen.target}` is the {word} of {group}, at {amount}{self._risk(chosen, best)}{caution}"
        others = listing([entry.target for entry in contenders[1:]], most=2)
        among = "of the targets that meet the requirements, " if which else ""
        if len({round(entry.value or 0, 12) for entry in contenders}) == 1:
            return (
                f"{among}`{best.target}` is tied in `{name}` with {others}, so these rows give no reason to prefer one"
            )
        return f"{among}`{best.target}` leads in `{name}`, but on these rows it is not clearly better than {others}"

    def _risk(self, chosen: Ranked, best: Ranked) -> str:
        """Few rows tell nothing apart, so the advice says how much could be lost."""
        if chosen is best:
            return f", and none of them has a better `{self._metric.name}`"
        change = self._change(chosen.target, best.target)
        if (worst := change.low if self._sign > 0 else change.high) is None:
            return f"; there are too few rows to say how far it is behind `{best.target}`"
        return (
            f"; its `{self._metric.name}` may be up to {wording.number(abs(worst))} worse than that of `{best.target}`"
        )


def _cheapest(entries: list[Ranked]) -> tuple[Ranked | None, str]:
    priced = [it for it in entries if it.cost is not None]
    costs = [it.cost or 0 for it in priced]
    if not costs or min(costs) >= _CHEAPER * max(costs):
        return None, ""
    chosen = priced[costs.index(min(costs))]
    return chosen, f"{wording.money(chosen.cost)} per row"


def _fastest(entries: list[Ranked]) -> tuple[Ranked | None, str]:
    times = [it.latency for it in entries if it.latency is not None]
    if len(times) < len(entries) or min(times) >= _FASTER * max(times) - _NOTICEABLE:
        return None, ""
    chosen = entries[times.index(min(times))]
    return chosen, wording.seconds(chosen.latency)
