"""Labelling in the browser: the sample and the file of `evaldsl label`, and as blind."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlencode

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.core.values import preview
from evaldsl.labels.file import change_labels
from evaldsl.labels.keys import keys_of, point_for
from evaldsl.labels.outputs import SAMPLE_SIZE, Output, digest, draw, labels_of, usual_seed
from evaldsl.labels.questions import label_for
from evaldsl.labels.scores import RunScore, by_judges, check_is_here, scores_of
from evaldsl.records.summary import Summary
from evaldsl.reports.html.data import LabellingData
from evaldsl.reports.html.page import Page
from evaldsl.store import Database, History
from evaldsl.viewer.questions import question_data

Query: TypeAlias = Mapping[str, Sequence[str]]

_CHOICES = ("eval", "score", "target")


class Labelling:
    """A request's query has the flags of `evaldsl label`: `eval`, `score`, `target`, `sample` and `seed`."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = threading.Lock()
        # Drawing a sample reads the whole run, so the latest is kept, with what it was drawn for.
        self._sample_key: object = None
        self._latest_sample: dict[str, Output] = {}

    def page(self, summary: Summary, query: Query, token: str) -> Page:
        scores = _scores(summary, query)
        labels = labels_of(scores)
        pinned = {name: query.get(name, ()) for name in _CHOICES}
        pinned["sample"] = [str(_number(query, "sample", SAMPLE_SIZE))]
        pinned["seed"] = [str(_number(query, "seed", usual_seed(labels)))]
        sample = self._sample(summary, pinned)
        data: LabellingData = {
            "page": "label",
            "run": {"id": summary.run, "name": summary.name},
            "query": urlencode(pinned, doseq=True),
            "files": list(dict.fromkeys(shown_path(score.file) for score in scores)),
            "size": len(sample),
            "waiting": [name for name, output in sample.items() if not output.label_in(labels)],
            "token": token,
        }
        return Page("Label", data)

    def question(self, summary: Summary, query: Query, name: str) -> Page:
        return Page("Label", question_data(self._output(summary, query, name)))

    def save(self, summary: Summary, query: Query, name: str, answer: str | None) -> None:
        """Save an output's label. An answer of None takes the label back."""
        output = self._output(summary, query, name)
        label = None
        if answer is not None:
            point = point_for(answer.strip(), output.score.scale)
            if point is None:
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
        output = self._sample(summary, query).get(name)
        if output is None:
            raise EvaldslError("that output is not in this sample", "reload the page")
        return output

    def _sample(self, summary: Summary, query: Query) -> dict[str, Output]:
        size = _number(query, "sample", SAMPLE_SIZE)
        seed = _number(query, "seed", 0)
        if size < 1:
            raise EvaldslError("`sample` in the address must be at least 1")
        key = (summary.run, summary.started, size, seed, [list(query.get(name, ())) for name in _CHOICES])
        with self._lock:
            if self._sample_key != key:
                with Database(self._store) as database:
                    run = History(database).run_of(summary)
                outputs = draw(run, _scores(summary, query), size, seed)
                self._latest_sample = {digest(*output.subject): output for output in outputs}
                self._sample_key = key
            return self._latest_sample


def _scores(summary: Summary, query: Query) -> list[RunScore]:
    named = query.get("score", ())
    scores = scores_of(summary, query.get("eval", ()), named, query.get("target", ()))
    if not scores:
        raise EvaldslError(f"run {summary.run} has no scores to label", "choose a finished run that has a `score`")
    if not named:
        scores = by_judges(scores)
    kept = [score for score in scores if score.path]
    if not kept:
        hint = 'add `labels: "labels.jsonl"` to it, and run the spec again'
        raise EvaldslError(f"the eval `{scores[0].eval}` has no labels file", hint)
    check_is_here(summary, kept)
    return kept


def _number(query: Query, name: str, default: int) -> int:
    if name not in query:
        return default
    try:
        return int(query[name][-1])
    except ValueError:
        raise EvaldslError(f"`{name}` in the address must be a whole number") from None
