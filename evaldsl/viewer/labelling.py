"""Labelling in the browser: the sample and the file of `evaldsl label`, and as blind."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlencode

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.core.values import preview
from evaldsl.labels.file import change_labels
from evaldsl.labels.keys import keys_of, point_for, takes_one_key
from evaldsl.labels.outputs import SAMPLE_SIZE, Output, digest, draw, labels_of, usual_seed
from evaldsl.labels.questions import label_for
from evaldsl.labels.scores import Score, by_judges, check_is_here, scores_of
from evaldsl.records.summary import Summary
from evaldsl.reports.html.page import Data, Page
from evaldsl.store import Database, History
from evaldsl.viewer.questions import question_data

Query: TypeAlias = Mapping[str, Sequence[str]]

_CHOICES = ("eval", "score", "target")


class Labelling:
    """A request's query has the flags of `evaldsl label`: `eval`, `score`, `target`, `sample` and `seed`."""

    def __init__(self, store: Path) -> None:
        self._store, self._lock = store, threading.Lock()
        self._latest: tuple[object, dict[str, Output]] = (None, {})  # drawing a sample reads the whole run

    def page(self, summary: Summary, query: Query) -> Page:
        scores = _scores(summary, query)
        labels = labels_of(scores)
        size, seed = _number(query, "sample", SAMPLE_SIZE), _number(query, "seed", usual_seed(labels))
        pinned = {**{name: query.get(name, ()) for name in _CHOICES}, "sample": [str(size)], "seed": [str(seed)]}
        sample = self._sample(summary, pinned)
        data = {
            "page": "label",
            "run": {"id": summary.run, "name": summary.name},
            "query": urlencode(pinned, doseq=True),
            "files": list(dict.fromkeys(shown_path(score.file) for score in scores)),
            "size": len(sample),
            "waiting": [name for name, output in sample.items() if not output.label_in(labels)],
        }
        return Page("Label", data)

    def question(self, summary: Summary, query: Query, name: str) -> Page:
        output = self._output(summary, query, name)
        about = {"page": "question", "score": output.score.name, "key": output.subject.key}
        return Page("Label", about | _answers(output.score) | question_data(output))

    def save(self, summary: Summary, query: Query, name: str, answer: str | None) -> None:
        """None takes the label back."""
        output, label = self._output(summary, query, name), None
        if answer is not None:
            if (point := point_for(answer.strip(), output.score.scale)) is None:
                hint = f"answer with {', '.join(keys_of(output.score.scale)) or output.score.answers}"
                raise EvaldslError(f"{preview(answer)} is not a label of `{output.score.name}`", hint)
            label = label_for(output, point, _number(query, "seed", 0))
        with self._lock:
            if label and output.label_in(labels_of([output.score])):
                raise EvaldslError(
                    "this output has just been labelled in another window", "skip it, or reload the page"
                )
            change_labels(output.score.file, {output.subject: label})

    def _output(self, summary: Summary, query: Query, name: str) -> Output:
        if (output := self._sample(summary, query).get(name)) is None:
            raise EvaldslError("that output is not in this sample", "reload the page")
        return output

    def _sample(self, summary: Summary, query: Query) -> dict[str, Output]:
        size, seed = _number(query, "sample", SAMPLE_SIZE), _number(query, "seed", 0)
        if size < 1:
            raise EvaldslError("`sample` in the address must be at least 1")
        wanted = (summary.run, summary.started, size, seed, [list(query.get(name, ())) for name in _CHOICES])
        with self._lock:
            if self._latest[0] != wanted:
                with Database(self._store) as database:
                    run = History(database).run_of(summary)
                self._latest = (
                    wanted,
                    {digest(*it.subject): it for it in draw(run, _scores(summary, query), size, seed)},
                )
            return self._latest[1]


def _scores(summary: Summary, query: Query) -> list[Score]:
    evals, named, targets = (query.get(name, ()) for name in _CHOICES)
    if not (scores := scores_of(summary, evals, named, targets)):
        raise EvaldslError(f"run {summary.run} has no scores to label", "choose a finished run that has a `score`")
    scores = scores if named else by_judges(scores)
    if not (kept := [score for score in scores if score.path]):
        hint = 'add `labels: "labels.jsonl"` to it, and run the spec again'
        raise EvaldslError(f"the eval `{scores[0].eval}` has no labels file", hint)
    check_is_here(summary, kept)
    return kept


def _number(query: Query, name: str, default: int) -> int:
    try:
        return int(query[name][-1]) if name in query else default
    except ValueError:
        raise EvaldslError(f"`{name}` in the address must be a whole number") from None


def _answers(score: Score) -> Data:
    keys = [{"key": key, "label": point.label, "meaning": point.meaning} for key, point in keys_of(score.scale).items()]
    return {"keys": keys, "typed": None if takes_one_key(score.scale) else "its number" if keys else score.answers}
