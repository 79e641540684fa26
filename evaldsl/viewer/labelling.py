"""Labelling in the browser: the sample and the file of `evaldsl label`, and as blind."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlencode

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.core.values import preview
from evaldsl.labels.keys import keys_of, point_for
from evaldsl.labels.outputs import SAMPLE_SIZE, draw, labels_of, tied_outputs, usual_seed
from evaldsl.labels.queue import OVERLAP, RaterQueue
from evaldsl.labels.scores import RunScore, by_judges, check_is_here, scores_of
from evaldsl.labels.session import LabelSession, default_rater, rater_name
from evaldsl.labels.votes import votes_of
from evaldsl.records.summary import Summary
from evaldsl.reports.html.data import LabellingData, SessionData
from evaldsl.reports.html.page import Page
from evaldsl.store import Database, History
from evaldsl.viewer.questions import question_data

Query: TypeAlias = Mapping[str, Sequence[str]]

_CHOICES = ("eval", "score", "target", "overlap", "disputed")


class Labelling:
    """A request's query has the flags of `evaldsl label`. Each open page has a session, under a name that it chose."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._sessions: dict[str, LabelSession] = {}

    def page(self, summary: Summary, query: Query, token: str) -> Page:
        scores = _scores(summary, query)
        pinned = {name: query.get(name, ()) for name in _CHOICES}
        pinned["sample"] = [str(_sample_size(query))]
        pinned["seed"] = [str(_number(query, "seed", usual_seed(labels_of(scores))))]
        data: LabellingData = {
            "page": "label",
            "run": {"id": summary.run, "name": summary.name},
            "query": urlencode(pinned, doseq=True),
            "files": list(dict.fromkeys(shown_path(score.file) for score in scores)),
            "defaultRater": default_rater(),
            "token": token,
        }
        return Page("Label", data)

    def state(self, name: str) -> Page:
        with self._lock:
            return Page("Label", _session_data(self._session(name)))

    def act(self, summary: Summary, query: Query, name: str, request: Any) -> None:
        """Does what a page asks of its session."""
        with self._lock:
            match request:
                case {"action": "start", "rater": str(rater)}:
                    self._start(summary, query, name, rater_name(rater))
                case {"action": "give", "output": str(output), "answer": str(answer), "note": str(note)}:
                    with self._answering(name, output) as session:
                        _give(session, answer, note)
                case {"action": "skip", "output": str(output)}:
                    with self._answering(name, output) as session:
                        session.skip()
                case {"action": "undo"}:
                    self._session(name).undo()
                case {"action": "close"}:
                    if name in self._sessions:
                        self._sessions.pop(name).close()
                case _:
                    raise EvaldslError("this request is not a label")

    def _start(self, summary: Summary, query: Query, name: str, rater: str) -> None:
        for other_name, other in self._sessions.items():
            if other_name == name or other.queue.rater == rater:  # a page that is reloaded gets its output again
                other.close()
        with Database(self._store) as database:
            run = History(database).run_of(summary)
        scores = _scores(summary, query)
        if "disputed" in query:
            self._sessions[name] = LabelSession(RaterQueue(tied_outputs(run, scores), rater, 0, settles=True), None)
            return
        seed = _number(query, "seed", 0)
        outputs = draw(run, scores, _sample_size(query), seed)
        self._sessions[name] = LabelSession(RaterQueue(outputs, rater, _overlap(query)), seed)

    def _session(self, name: str) -> LabelSession:
        if name not in self._sessions:
            raise EvaldslError("this page's session has ended", "reload the page")
        return self._sessions[name]

    @contextmanager
    def _answering(self, name: str, output: str) -> Iterator[LabelSession]:
        """A request names the output that was on the screen, so one that is sent twice cannot answer for the next."""
        session = self._session(name)
        if not session.current or session.current.id != output:
            raise EvaldslError("that output is no longer the one to label")
        try:
            yield session
        except Exception:
            if not session.current:  # choosing the next output failed, which must not look like the sample's end
                self._sessions.pop(name).queue.release()
            raise


def _give(session: LabelSession, answer: str, note: str) -> None:
    assert session.current
    score = session.current.score
    point = point_for(answer.strip(), score.scale)
    if point is None:
        hint = f"answer with {', '.join(keys_of(score.scale)) or score.answers}"
        raise EvaldslError(f"{preview(answer)} is not a label of `{score.name}`", hint)
    session.give(point, note)


def _session_data(session: LabelSession) -> SessionData:
    queue = session.queue
    data: SessionData = {
        "page": "session",
        "description": session.description,
        "passed": session.passed,
        "total": session.total,
        "skipped": session.skipped,
        "canUndo": session.can_undo,
        "question": None,
        "tiedLabels": [],
        "ties": 0,
    }
    if not session.current:
        data["ties"] = sum(votes_of(queue.labels_of(output), output.score.scale).is_tie for output in queue.outputs)
        return data
    data["question"] = question_data(session.current)
    if queue.settles:
        data["tiedLabels"] = session.tied_labels()
    return data


def _scores(summary: Summary, query: Query) -> list[RunScore]:
    named = query.get("score", ())
    scores = scores_of(summary, query.get("eval", ()), named, query.get("target", ()))
    if not scores:
        raise EvaldslError(f"run {summary.run} has no scores to label", "choose a finished run that has a `score`")
    if not (named or "disputed" in query):
        scores = by_judges(scores)
    kept = [score for score in scores if score.paths]
    if not kept:
        hint = 'add `labels: "labels.jsonl"` to it, and run the spec again'
        raise EvaldslError(f"the eval `{scores[0].eval}` has no labels file", hint)
    check_is_here(summary, kept)
    return kept


def _sample_size(query: Query) -> int:
    size = _number(query, "sample", SAMPLE_SIZE)
    if size < 1:
        raise EvaldslError("`sample` in the address must be at least 1")
    return size


def _overlap(query: Query) -> float:
    with suppress(ValueError):
        share = float(query.get("overlap", [str(OVERLAP)])[-1])
        if 0 <= share <= 1:
            return share
    raise EvaldslError("`overlap` in the address must be a number from 0 to 1")


def _number(query: Query, name: str, default: int) -> int:
    if name not in query:
        return default
    try:
        return int(query[name][-1])
    except ValueError:
        raise EvaldslError(f"`{name}` in the address must be a whole number") from None
