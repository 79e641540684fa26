"""Measuring the winner against the present spec."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evaldsl.core.errors import counted
from evaldsl.stats.comparison import p_beyond
from evaldsl.stats.figures import Change
from evaldsl.stats.inference.distributions import ALPHA
from evaldsl.store import Database
from evaldsl.tuning.agreement import AgreementGoal
from evaldsl.tuning.goals import Goal, Records, check_few_failed
from evaldsl.tuning.halves import count_use
from evaldsl.tuning.results import HeldOut, Tuning
from evaldsl.tuning.trials import OutputKey, Trial, Trials, Unfinished

FEWEST_UNITS = 2  # that anything is measured on


class WinnerMeasurement:
    def __init__(self, trials: Trials, result: Tuning, database: Database) -> None:
        self.harms: list[str] = []  # that the figures have shown
        self._trials = trials
        self._result = result
        self._database = database

    def units_in(self, outputs: Sequence[OutputKey]) -> int:
        return len({self._trials.unit_of(output) for output in outputs})

    async def comparable(self, goal: Goal, outputs: Sequence[OutputKey]) -> list[OutputKey]:
        """Return the outputs on which the present spec's result is one to compare with."""
        records = await self._trials.scored(self._trials.present, outputs)
        check_few_failed(self._trials.present, records)
        kept = [OutputKey.of(record) for record in records if not goal.why_left_out(record)]
        if self.units_in(kept) < FEWEST_UNITS:
            reasons = (record["scores"][goal.score].get("reason") for record in records)
            reason = next(filter(None, reasons), "it does not apply to the others, or their labels no longer do")
            raise Unfinished(f"`{goal.score}` can be compared on {len(kept)} of {len(records):,} outputs: {reason}")
        return kept

    async def on(self, goal: Goal, winner: Trial, outputs: Sequence[OutputKey]) -> int:
        """Put the winner's figures in the result, and return the number of outputs that they rest on."""
        present = self._trials.present
        compared = await self.comparable(goal, outputs)
        before = await self._trials.scored(present, compared)
        after = await self._trials.scored(winner, compared)
        check_few_failed(winner, after)
        result = self._result
        result.other_figures = goal.compared(before, after)
        figure = result.other_figures.pop(goal.figure_name)
        result.chosen = winner.name
        result.figure = goal.figure_name
        result.better = figure.better
        result.before = figure.before
        result.after = figure.after
        result.change = figure.change
        result.cost_per_1000 = {"before": goal.cost(present, before), "after": goal.cost(winner, after)}
        causes = Counter(map(goal.why_left_out, await self._trials.scored(present, outputs)))
        for cause, count in causes.items():
            if cause:
                result.notes.append(f"left out {counted(count, 'output')} on which {cause}")
        for trial, records in ((present, before), (winner, after)):
            if count := sum(not goal.has_result(record) for record in records):
                result.notes.append(f"{trial.name} gave no result on {counted(count, 'output')}, counted as the worst")
        self.harms += _lost_results(goal, before, after)
        if isinstance(goal, AgreementGoal):
            self.harms += _losses_of_agreement(result)
        return len(compared)

    async def on_held_out(self, goal: Goal, winner: Trial, outputs: list[OutputKey]) -> None:
        count = await self.on(goal, winner, outputs)
        use = count_use(self._database, self._trials, winner, outputs)
        self._result.held_out = HeldOut(outputs=count, uses=use.uses, attempt=use.attempt)
        assert self._result.change
        _allow_for_attempts(self._result.change, use.attempt, self._result.better)


def _lost_results(goal: Goal, before: Records, after: Records) -> list[str]:
    """Say if the winner would leave a run incomplete, where the present spec does not."""
    tolerated = goal.trials.subject.plan.eval.tolerate * len(after)
    old, new = ([each["scores"][goal.score] for each in records] for records in (before, after))
    reasons = [score["reason"] for score in new if score["status"] == "unscored"]
    if sum(score["status"] == "unscored" for score in old) <= tolerated < len(reasons):
        amount = f"{len(reasons):,} of {counted(len(after), 'output')}"
        return [f"it leaves {amount} unscored, which is more than `tolerate` allows: {reasons[0]}"]
    return []


def _losses_of_agreement(result: Tuning) -> Iterator[str]:
    assert result.after and result.change
    if result.change.direction == "lower":
        yield "it agrees clearly less with people"
    elif result.sure is None and (result.after.low or 0) <= 0:
        yield "it is not clearly better than guessing; check that the labels mean what the score does"
    for name, figure in result.other_figures.items():
        # A judge that always gives the commonest label has a high agreement, so that may rightly fall.
        if name != "agreement" and figure.change.direction not in (None, figure.better):
            yield f"its {name.replace('_', ' ')} is clearly worse"


def _allow_for_attempts(change: Change, attempts: int, better: str) -> None:
    """Multiply p by the attempts, or trying again and again would find a gain by chance. A loss needs no allowance."""
    one_sided = p_beyond(change, 0)  # unlike a bootstrap's own p, it can be very small
    if change.p is None or one_sided is None or change.direction not in (None, better):
        return
    change.p_adjusted = min(1.0, max(change.p, 2 * one_sided * attempts))
    if change.p_adjusted >= ALPHA:
        change.direction = None
