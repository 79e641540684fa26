"""People's labels, beside the scores that they are about."""

from collections import Counter
from collections.abc import Sequence

from evaldsl.core.values import to_text
from evaldsl.labels.rated import NO_NAME, HumanRating, Rated
from evaldsl.records.rows import RowRecord
from evaldsl.reports.model.listing.parts import PeopleLabelData, RowDetails


class RatingIndex:
    """A run's ratings by record. Where several repeats gave one output, its rating is found under the first."""

    def __init__(self, rated: Sequence[Rated]) -> None:
        self._ratings: dict[tuple[str, str, str, int], list[HumanRating]] = {}
        for group in rated:
            for rating in group.ratings:
                self._ratings.setdefault(_identity(rating.output.record), []).append(rating)

    def add_labels(self, details: RowDetails, record: RowRecord) -> None:
        for rating in self._ratings.get(_identity(record), ()):
            output = rating.output
            score = next(score for score in details["scores"] if score["name"] == output.score.name)
            if output.criterion is None:
                score["people"] = _label_data(rating)
            for item in score.get("items", ()):
                if item["criterion"] == output.criterion:
                    item["people"] = _label_data(rating)


def labels_by_rater(rated: Rated) -> list[tuple[str, int]]:
    """Count the outputs that each rater labelled, with the busiest rater first."""
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for rating in rated.ratings:
        raters = [spellings.setdefault(rater.casefold(), rater or NO_NAME) for rater, _ in rating.labels]
        counts.update(list(dict.fromkeys(raters)))
    return counts.most_common()


def _identity(record: RowRecord) -> tuple[str, str, str, int]:
    return record["eval"], record["target"], record["key"], record["repeat"]


def _label_data(rating: HumanRating) -> PeopleLabelData:
    votes = rating.votes
    label = "a tie" if votes.is_tie else "not on the scale"
    if votes.point:
        label = votes.point.label
    raters = [f"{rater or NO_NAME}: {to_text(given)}" for rater, given in rating.labels]
    return {"label": label, "raters": raters, "isDisputed": votes.is_tie}
