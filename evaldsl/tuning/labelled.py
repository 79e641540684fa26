"""People's labels of the outputs that a judge is tuned on."""

from collections.abc import Sequence
from dataclasses import replace

from evaldsl.analysis.outline import unstored_run
from evaldsl.audit.subject import column_named
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.values import to_text
from evaldsl.labels.columns import rated_in_columns
from evaldsl.labels.outputs import labels_of, outputs_of
from evaldsl.labels.rated import HumanRating, Rated, rated_in_files
from evaldsl.labels.scores import RunScore, scores_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.tuning.request import TuningRequest
from evaldsl.tuning.trials import OutputKey, Trial, Trials

_MOST_OFF_SCALE = 0.25  # of the labels


def run_score(trial: Trial, score: str) -> RunScore:
    return scores_of(unstored_run(trial.spec, trial.plan).summary, scores=[score])[0]


class LabelledOutputs:
    def __init__(self, trials: Trials, request: TuningRequest, notes: list[str]) -> None:
        """Caveats about the labels are added to `notes`."""
        self._notes = notes
        self._trials = trials
        self._request = request
        self._score = run_score(trials.present, trials.subject.score)
        if request.labels:
            self._score = replace(self._score, paths=tuple(request.labels))
        self._baselines: list[RowRecord] = []
        self.tied: set[OutputKey] = set()  # those on which `ratings` found the raters tied

    async def find(self) -> list[OutputKey]:
        """Find the outputs that may have a label, without asking a judge."""
        trials = self._trials
        labels = {} if self._request.columns else labels_of([self._score])
        keys = self._keys_with_cells() | {subject.key for subject in labels}
        outputs = [output for output in trials.outputs if output.key in keys]
        if baseline := self._score.baseline:
            partners = {output._replace(target=baseline) for output in outputs if (baseline, output.key) in trials.rows}
            self._baselines = await trials.unscored(sorted(partners))
        if self._score.metric.checklist:  # only a scored record has its items
            return outputs
        records = await trials.unscored(outputs)
        if self._request.columns:
            return [OutputKey.of(rating.output.record) for rated in self._rated(records) for rating in rated.decided]
        found = outputs_of(self._run_of(records), [self._score])
        return [OutputKey.of(output.record) for output in found if output.subject in labels]

    async def ratings(self, outputs: Sequence[OutputKey]) -> dict[OutputKey, list[HumanRating]]:
        """Return each output's rating, or those of its checklist's items.

        A label belongs to what the present judge is shown, so that judge is asked.
        """
        ratings: dict[OutputKey, list[HumanRating]] = {}
        for rated in self._rated(await self._trials.scored(self._trials.present, outputs)):
            self._notes += rated.notes
            self.tied.update(OutputKey.of(rating.output.record) for rating in rated.ratings if rating.votes.is_tie)
            for rating in rated.decided:
                point = rating.votes.point
                if point and point.value is not None:
                    ratings.setdefault(OutputKey.of(rating.output.record), []).append(rating)
        return ratings

    def _keys_with_cells(self) -> set[str]:
        keys = set()
        for column in self._request.columns:
            header = column_named(self._trials.subject.plan, column, "--column") or ""
            keys |= {row.key for row in self._trials.rows.values() if to_text(row.values.get(header)).strip()}
        return keys

    def _run_of(self, records: Sequence[RowRecord]) -> Run:
        present = self._trials.present
        return unstored_run(present.spec, present.plan, [*self._baselines, *records])

    def _rated(self, records: Sequence[RowRecord]) -> list[Rated]:
        if not records:
            return []
        run = self._run_of(records)
        if self._request.columns:
            found = rated_in_columns(run, [self._score], self._request.columns, self._request.renamed)
        else:
            found = [rated for rated in rated_in_files(run, [self._score]) if rated.target != self._score.baseline]
        self._check_on_scale([rating for rated in found for rating in rated.ratings])
        return found

    def _check_on_scale(self, ratings: Sequence[HumanRating]) -> None:
        """Labels on another scale may fit in part, as 1 does where the score is true or false."""
        unfit = [label for rating in ratings for label in rating.votes.off_scale]
        if len(unfit) > _MOST_OFF_SCALE * sum(len(rating.labels) for rating in ratings):
            held = listing(dict.fromkeys(to_text(label)[:40] for label in unfit), most=6)
            message = f"`{self._score.name}` is {self._score.answers}, but many of the labels are {held}"
            raise EvaldslError(message, "say which label each value means, with `--map TEXT=LABEL`")
