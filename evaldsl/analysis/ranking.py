"""`rank`: the targets in order, which of them may be the best, and what to choose."""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.analysis.facts import TargetFacts
from evaldsl.core.errors import counted, listing
from evaldsl.records.summary import EvalResult, Ranked
from evaldsl.stats import compare, estimate
from evaldsl.stats.comparison import p_beyond
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Functions
from evaldsl.stats.frames import narrowed, take
from evaldsl.stats.inference.distributions import ALPHA

# Each target is tested against this many of the leaders. More would cost time, and hardly ever rule out another.
_LEADERS = 5
# Less than this is no reason to choose: as shares of the dearest and the slowest, and in seconds.
_CHEAPER, _FASTER, _NOTICEABLE = 0.95, 0.8, 0.01
_UNEVEN = 0.05  # with a larger gap between the shares of rows that two targets were scored on, there is no advice


class Advice(NamedTuple):
    text: str
    recommended: str | None = None  # the target that it chooses, if it chooses one


class Ranking:
    """The targets are ranked on the rows that all of them scored, so that none gains by leaving out hard ones."""

    def __init__(self, result: EvalResult, targets: Mapping[str, TargetFacts], functions: Functions) -> None:
        assert result.rank
        self._result = result
        self._targets = targets
        self._functions = functions
        self._unreliable = {name for name, target in targets.items() if result.rank in target.incomplete}
        self._metric = result.definitions[result.rank]
        self._sign = self._metric.sign or 1
        self._beaten = result.until_decided.beaten if result.until_decided else []
        self._figures = {name: target.figures[result.rank] for name, target in targets.items()}
        self._frames = {name: target.frame for name, target in targets.items()}
        if not self._metric.is_total:
            self._keep_shared_rows()

    def _keep_shared_rows(self) -> None:
        """Compute the figures again on the rows that all share. A target that was dropped early has no say in those."""
        formula = self._metric.formula
        most = max(target.result.rows for target in self._targets.values())
        scored = {}
        for name, target in self._targets.items():
            was_dropped = self._result.until_decided and target.result.rows < most
            if self._figures[name].n and name not in self._unreliable and not was_dropped:
                scored[name] = target.tally.scored_keys(self._metric)
        if not scored:
            return
        shared = set.intersection(*scored.values())
        for name, keys in scored.items():
            if keys == shared:
                continue
            frame = narrowed(self._frames[name], formula)
            self._frames[name] = take(frame, [entry for entry, key in enumerate(frame.keys) if key in shared])
            self._figures[name] = estimate(formula, self._frames[name], functions=self._functions)

    def entries(self) -> list[Ranked]:
        order = sorted(self._figures, key=self._place)
        contenders = self._contenders(order)
        entries = []
        for name in order:
            figure = self._figures[name]
            tally = self._targets[name].tally
            entries.append(
                Ranked(
                    target=name,
                    value=figure.value,
                    low=figure.low,
                    high=figure.high,
                    n=figure.n,
                    may_be_best=name in contenders and name not in self._beaten,
                    cost=tally.cost,
                    latency=median(tally.latencies) if tally.latencies else None,
                )
            )
        return entries

    def _contenders(self, order: list[str]) -> set[str]:
        """Those that no other clearly beats. An unreliable one beats none: it may have failed on just the hard rows."""
        contenders = set()
        leaders: list[str] = []
        for name in order:
            if not any(self._beats(leader, name) for leader in leaders):
                contenders.add(name)
            if len(leaders) < _LEADERS and name not in self._unreliable and self._figures[name].value is not None:
                leaders.append(name)
        return contenders

    def _place(self, name: str) -> tuple[bool, bool, float, float]:
        """A sort key. A target that was dropped has its value from fewer rows, so it follows those that went on."""
        value = self._figures[name].value
        cost = self._targets[name].tally.cost
        return value is None, name in self._beaten, -self._sign * round(value or 0, 12), cost or 0

    def _change(self, target: str, other: str) -> Change:
        return compare(self._metric.formula, self._frames[target], self._frames[other], functions=self._functions)

    def _beats(self, leader: str, other: str) -> bool:
        """Whether one clearly beats another. The true best could lose to any other, so they share the error rate."""
        for name in (leader, other):
            stopping = self._result.stopping_of(name)
            if stopping and stopping.early:
                return False  # the early share of the error rate has been used to find those that are beaten
        change = self._change(leader, other)
        if change.value is None or self._sign * change.value <= 0:
            return False
        p = p_beyond(change, 0)
        return p is not None and p < ALPHA / max(2, len(self._figures) - 1)

    def advice(self, entries: list[Ranked]) -> Advice:
        name = self._metric.name
        doubtful = [entry.target for entry in entries if entry.target in self._unreliable or entry.value is None]
        if doubtful:
            reason = f"`{name}` is not fully scored for {listing(doubtful, most=3)}"
            return Advice(f"no target can be recommended, because {reason}")
        if len(entries) == 1:
            return Advice(f"`{entries[0].target}` is the only target, so there is nothing to choose from")
        if sparse := self._scored_on_fewer_rows():
            return Advice(f"no target can be recommended, because {sparse}, and those may be the easier ones")
        unmet = {checked.target for checked in self._result.requirements if checked.outcome in ("failed", "not shown")}
        eligible = [entry for entry in entries if entry.target not in unmet]
        if not eligible:
            return Advice(f"`{entries[0].target}` leads in `{name}`, but no target is shown to meet the requirements")
        if all(entry.target not in unmet for entry in entries if entry.may_be_best):
            return self._choice([entry for entry in entries if entry.may_be_best], "")
        contenders = self._contenders([entry.target for entry in eligible])
        best_eligible = [entry for entry in eligible if entry.target in contenders]
        choice = self._choice(best_eligible, " that meets the requirements")
        if entries[0].target in unmet:
            caveat = f"`{entries[0].target}` has a better `{name}`, but is not shown to meet them"
            return Advice(f"{choice.text}. {caveat}", choice.recommended)
        return choice

    def _scored_on_fewer_rows(self) -> str | None:
        if self._metric.is_total:
            return None
        scored = {name: target.figures[self._metric.name].n for name, target in self._targets.items()}
        rows = {name: target.result.rows for name, target in self._targets.items()}
        shares = {name: scored[name] / (rows[name] or 1) for name in self._targets}
        least = min(shares, key=shares.__getitem__)
        if shares[least] >= max(shares.values()) - _UNEVEN:
            return None
        return f"`{least}` was scored on only {scored[least]:,} of {counted(rows[least], 'row')}"

    def _choice(self, contenders: list[Ranked], which: str) -> Advice:
        """Advise among those that may be the best. `which` narrows the word "target", if some were left out."""
        name = self._metric.name
        best = contenders[0]
        if len(contenders) == 1 and which:
            return Advice(f"`{best.target}` is the best target{which}", best.target)
        if len(contenders) == 1:
            return Advice(f"`{best.target}` is the best: every other target is clearly worse in `{name}`", best.target)
        if cheapest := _cheapest(contenders):
            return self._thrifty_choice(
                cheapest, "cheapest", f"{wording.money(cheapest.cost)} per row", contenders, which
            )
        if fastest := _fastest(contenders):
            return self._thrifty_choice(fastest, "fastest", wording.seconds(fastest.latency), contenders, which)
        others = listing([entry.target for entry in contenders[1:]], most=2)
        if len({round(entry.value or 0, 12) for entry in contenders}) == 1:
            advice = f"`{best.target}` is tied in `{name}` with {others}, so these rows give no reason to prefer one"
        else:
            advice = f"`{best.target}` leads in `{name}`, but on these rows it is not clearly better than {others}"
        if which:
            return Advice(f"of the targets that meet the requirements, {advice}")
        return Advice(advice)

    def _thrifty_choice(self, chosen: Ranked, merit: str, amount: str, contenders: list[Ranked], which: str) -> Advice:
        unpriced = [entry.target for entry in contenders if entry.cost is None]
        if merit == "cheapest" and unpriced:
            merit = "cheapest with a known price"
        group = f"the {len(contenders)} targets that are not clearly worse than the best{which}"
        advice = f"`{chosen.target}` is the {merit} of {group}, at {amount}{self._risk(chosen, contenders[0])}"
        if 0 < len(unpriced) < len(contenders):
            advice += f"; the cost of {listing(unpriced, most=2)} is unknown"
        return Advice(advice, chosen.target)

    def _risk(self, chosen: Ranked, best: Ranked) -> str:
        """How much a choice could lose. The advice says that, since few rows tell nothing apart."""
        name = self._metric.name
        if chosen is best:
            return f", and none of them has a better `{name}`"
        change = self._change(chosen.target, best.target)
        worst = change.low if self._sign > 0 else change.high
        if worst is None:
            return f"; there are too few rows to say how far it is behind `{best.target}`"
        return f"; its `{name}` may be up to {wording.number(abs(worst))} worse than that of `{best.target}`"


def _cheapest(entries: list[Ranked]) -> Ranked | None:
    """The cheapest, if it is cheaper by enough to be a reason."""
    priced = [entry for entry in entries if entry.cost is not None]
    costs = [entry.cost or 0 for entry in priced]
    if not costs or min(costs) >= _CHEAPER * max(costs):
        return None
    return priced[costs.index(min(costs))]


def _fastest(entries: list[Ranked]) -> Ranked | None:
    """The fastest, if all were timed and it is faster by enough to be a reason."""
    times = [entry.latency for entry in entries if entry.latency is not None]
    if len(times) < len(entries) or min(times) >= _FASTER * max(times) - _NOTICEABLE:
        return None
    return entries[times.index(min(times))]
