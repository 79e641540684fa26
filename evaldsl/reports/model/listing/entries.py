"""The second pass over a run's records: each one that is listed, as an entry to filter by and in full."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from evaldsl.records.rows import Failure, RowRecord, ScoreRecord, restored_value
from evaldsl.reports.model.listing.details import row_details
from evaldsl.reports.model.listing.distributions import ScoreBins, bins_of
from evaldsl.reports.model.listing.parts import EntryScore, RowDetails, RowEntry
from evaldsl.reports.model.listing.ratings import RatingIndex
from evaldsl.reports.model.listing.rereading import TwiceReadRun
from evaldsl.reports.model.listing.survey import EvalSurvey, SurveySide, failures_in, number_of
from evaldsl.reports.model.repetition import recorded_columns, without_copies
from evaldsl.reports.model.rows import score_value
from evaldsl.stats.frames import slice_key, slice_names

ListedRecord: TypeAlias = tuple[RowEntry, RowDetails]


class RowLister:
    """Lists one eval's records. What all of them need is worked out once."""

    def __init__(self, place: int, survey: EvalSurvey, kept: set[str], ratings: RatingIndex) -> None:
        self.survey = survey
        self.kept = kept
        self.bins = {score: bins_of(survey, score) for score in survey.scores}
        self.slicings = list(dict.fromkeys(_slicings(survey)))
        self._place = place
        self._ratings = ratings
        self._may_repeat = survey.result is None or survey.result.repeats > 1
        self._recorded = recorded_columns(survey.result)
        self._slice_spellings = _slice_spellings(survey)

    def listed(self, record: RowRecord, is_earlier: bool) -> ListedRecord | None:
        """Return a record's entry and details, unless it is left out."""
        side = self.survey.sides.get((record["target"], is_earlier))
        if side is None or record["key"] not in self.kept:
            return None
        record = without_copies(record, self._recorded)
        failures = failures_in(record)
        details = row_details(record, failures, self._recorded if self.survey.result else None)
        if not is_earlier:
            self._ratings.add_labels(details, record)
        return self._entry(record, side, failures), details

    def _entry(self, record: RowRecord, side: SurveySide, failures: Mapping[str, Failure]) -> RowEntry:
        key = record["key"]
        row = self.survey.rows[key].place
        entry = RowEntry(eval=self._place, key=key, side=side.place, repeat=record["repeat"], scores=[])
        if side.is_reworded(row):
            entry["reworded"] = True
        if self._may_repeat:
            entry["shortfall"] = round(self.survey.shortfall_of(record), 6)
        if self.slicings:
            entry["slices"] = [self._slices_of(record, by) for by in self.slicings]

        moves = side.moves_of(key)
        changes = side.status_changes(row)
        for name, bins in self.bins.items():
            if name not in record["scores"]:
                entry["scores"].append(None)
                continue
            score = _entry_score(record["scores"][name], bins)
            if name in moves:
                score["move"] = moves[name]
                if sign := self.survey.definitions[name].sign:
                    score["gain"] = sign * moves[name]
            if name in changes:
                score["change"] = changes[name]
            entry["scores"].append(score)
        # What a metric failed to read counts as a further score, so that the row is found among the unscored.
        for name in failures:
            if name not in record["scores"]:
                entry["scores"].append({"value": None, "unscored": True})
        return entry

    def _slices_of(self, record: RowRecord, by: tuple[str, ...]) -> list[str]:
        """Name the slices that a record is in, as the figures spell them."""
        measures = record.get("measures", {})
        names = slice_names([restored_value(measures.get(column)) for column in by])
        return [self._slice_spellings.get((by, slice_key(name)), name) for name in names]


def listed_records(
    run: TwiceReadRun, earlier: TwiceReadRun | None, listers: Mapping[str, RowLister]
) -> Iterator[ListedRecord]:
    yield from _listed_in(run, listers, is_earlier=False)
    if earlier:
        yield from _listed_in(earlier, listers, is_earlier=True)


def _listed_in(run: TwiceReadRun, listers: Mapping[str, RowLister], is_earlier: bool) -> Iterator[ListedRecord]:
    for record in run.second_reading():
        if record["eval"] not in listers:
            continue
        if listed := listers[record["eval"]].listed(record, is_earlier):
            yield listed


def _slicings(survey: EvalSurvey) -> Iterator[tuple[str, ...]]:
    """Yield the columns by which rows can be filtered: each `by`, and the labels that a share counts."""
    for metric in survey.definitions.values():
        if metric.by:
            yield metric.by
        if metric.is_share:
            yield (metric.columns[0],)


def _slice_spellings(survey: EvalSurvey) -> dict[tuple[tuple[str, ...], str], str]:
    """Return each slice's name in the figures, by its slicing and its key."""
    if survey.result is None:
        return {}
    spellings = {}
    for target_result in survey.result.targets.values():
        for metric_name, figure in target_result.metrics.items():
            metric = survey.definitions[metric_name]
            slicing = (metric.columns[0],) if metric.is_share else metric.by
            for name in figure.by:
                spellings[slicing, slice_key(name)] = name
    return spellings


def _entry_score(score: ScoreRecord, bins: ScoreBins) -> EntryScore:
    listed: EntryScore = {"value": score["value"], "text": score_value(score), "bin": bins.place_of(number_of(score))}
    if "samples" in score:
        values = {sample["value"] for sample in score["samples"] if "reason" not in sample}
        if len(values) > 1:
            listed["split"] = True
    if score["status"] == "unscored":
        listed["unscored"] = True
    return listed
