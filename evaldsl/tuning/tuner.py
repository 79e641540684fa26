"""The one loop of tuning: search on one half of the rows, measure the winner on the other, and look for harm."""

import math
from collections.abc import Sequence

from evaldsl.core.errors import EvaldslError, counted
from evaldsl.store import Database
from evaldsl.tuning.agreement import AgreementGoal
from evaldsl.tuning.auditing import JudgeAudits
from evaldsl.tuning.cascade import CascadeSearch
from evaldsl.tuning.goals import Goal, ScoreGoal
from evaldsl.tuning.halves import Halves, halves_of
from evaldsl.tuning.labelled import LabelledOutputs, run_score
from evaldsl.tuning.measuring import FEWEST_UNITS, WinnerMeasurement
from evaldsl.tuning.request import TuningRequest
from evaldsl.tuning.requirements import broken_requirements, check_can_run
from evaldsl.tuning.results import Tuning
from evaldsl.tuning.search import CandidateSearch
from evaldsl.tuning.trials import OutputKey, Trial, Trials

_LEAST_SAVED = 0.25  # of the second judge's calls, where costs are unknown
_MOST_SEARCHED = 200  # outputs, for a prompt. The writer has no use for more.


class Tuner:
    def __init__(self, trials: Trials, request: TuningRequest, database: Database) -> None:
        """Raises EvaldslError for a mistake. It makes no call."""
        subject = trials.subject
        self.result = Tuning(eval=subject.plan.eval.name, score=subject.score)
        self._trials = trials
        self._measurement = WinnerMeasurement(trials, self.result, database)
        self._search: CandidateSearch | CascadeSearch
        if request.cascade:
            self._search = CascadeSearch(trials, request.cascade)
        else:
            self._search = CandidateSearch(trials, request)
        self._labels = None
        self._audits = None
        if subject.target:
            self.result.target = subject.target.name
        else:
            self._labels = LabelledOutputs(trials, request, self.result.notes)
            self._audits = JudgeAudits(trials, request)
        check_can_run(trials)

    async def winner(self) -> Trial | None:
        """Return the candidate that has a clear gain, if one has."""
        outputs = await self._labels.find() if self._labels else self._trials.outputs
        halves = halves_of(outputs, self._trials)
        if isinstance(self._search, CascadeSearch):
            return await self._cascade(self._search, halves)
        self._check_can_measure(halves)
        goal = await self._goal(outputs)
        searched = halves.search if self._labels else halves.search[:_MOST_SEARCHED]
        searched = await self._measurement.comparable(goal, searched)
        self.result.figure = goal.figure_name
        self.result.search_outputs = len(searched)
        winner = await self._search.best(goal, searched, self.result)
        if winner is None:
            self.result.reasons.append("nothing did better than the present spec on the search half")
            return None
        await self._measurement.on_held_out(goal, winner, halves.held_out)
        assert self.result.change
        return winner if self.result.change.direction == self.result.better else None

    async def harms_of(self, winner: Trial) -> list[str]:
        harms = self._measurement.harms
        if self._audits and not harms:
            harms = await self._audits.harms_of(winner, self.result)
        return harms or await broken_requirements(winner, self._trials)

    async def _cascade(self, search: CascadeSearch, halves: Halves) -> Trial | None:
        """Its gain is the calls that it saves. Labels, if there are any, show what that does to the judge."""
        result = self.result
        winner = await search.best(result)
        if winner is None:
            return None
        assert self._labels
        ratings = await self._labels.ratings(halves.held_out)
        if self._measurement.units_in(list(ratings)) >= FEWEST_UNITS:
            goal = AgreementGoal(self._trials, ratings)
            await self._measurement.on_held_out(goal, winner, list(ratings))
        else:
            await self._measurement.on(ScoreGoal(self._trials), winner, search.outputs)
        before, after = (result.cost_per_1000[side].value for side in ("before", "after"))
        if before is None or after is None:
            result.notes.append("a judge has no known `price`, so only calls were compared")
            if (result.saved or 0) < _LEAST_SAVED:
                result.reasons.append("it saves too few calls to be sure of costing less; give each judge a `price`")
        elif after > before:
            result.reasons.append("it costs more than the present judge")
        return None if result.reasons else winner

    async def _goal(self, outputs: Sequence[OutputKey]) -> Goal:
        if self._labels is None:
            if not self._trials.subject.metric.sign:
                self.result.notes.append(f"a higher `{self.result.score}` is taken as better; see `lower_is_better`")
            return ScoreGoal(self._trials)
        ratings = await self._labels.ratings(outputs)
        return AgreementGoal(self._trials, ratings, self._labels.tied)

    def _check_can_measure(self, halves: Halves) -> None:
        subject = self._trials.subject
        scale = run_score(self._trials.present, subject.score).scale
        if self._labels and math.isinf(scale.high - scale.low):
            message = f"`{subject.score}` has no known range, so a missing verdict cannot count at its worst"
            raise EvaldslError(message, "tune the score that is the rubric's verdict itself")
        if min(map(self._measurement.units_in, halves)) >= FEWEST_UNITS:
            return
        count = self._measurement.units_in([*halves.search, *halves.held_out])
        noun = "cluster" if subject.plan.eval.dataset.cluster else "distinct row"
        if not self._labels:
            raise EvaldslError(f"{counted(count, noun)} cannot fill two halves", "tuning needs a larger dataset")
        hint = "add labels with `evaldsl label`, or name a column that has them with `--column`; 200 are a good start"
        if not count:
            raise EvaldslError(f"no output of `{subject.score}` has a label to measure the judge against", hint)
        raise EvaldslError(f"the labels of {counted(count, noun)} cannot fill two halves", hint)
