"""A new or changed step may look for a field, or a pattern, that the earlier outputs were never meant to have.

Its change would then show only that the format is new.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from evaldsl.analysis.shapes import EMPTY, present_shapes
from evaldsl.analysis.tally import Tally
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Eval, Step
from evaldsl.records.rows import RowRecord
from evaldsl.records.summary import EvalResult


class EarlierMisses:
    """What the redefined steps did not find, as the earlier outputs were scored again."""

    def __init__(self, eval_: Eval, earlier: EvalResult, redefined: Collection[Step]) -> None:
        self._eval = eval_
        self._redefined = redefined
        self._earlier_scores = {metric.name for metric in earlier.definitions.values() if metric.is_score}
        self._unseen_fields = {name for metric in eval_.metrics for name in metric.fields}
        self._outputs: Counter[str] = Counter()  # by target
        self._missed: Counter[tuple[str, str, str]] = Counter()  # by target, step and expression

    def add(self, record: RowRecord, scope: Scope) -> None:
        if not self._redefined:
            return
        if "failure" not in record:
            self._outputs[record["target"]] += 1
        if self._unseen_fields:
            self._unseen_fields -= present_shapes(record, self._unseen_fields).keys()
        for name, expressions in scope.step_missed.items():
            for expression in set(expressions).difference(record.get("missed", ())):
                self._missed[record["target"], name, expression] += 1

    def unreadable(self, tallies: Mapping[str, Tally]) -> dict[str, str]:
        """Return, by step, an expression that finds nothing in most earlier outputs, unlike today's."""
        unreadable: dict[str, str] = {}
        reading_new_fields = self._reading_new_fields(tallies)
        for (target, name, expression), count in sorted(self._missed.items()):
            if 2 * count <= self._outputs[target]:
                continue
            is_found_today = 2 * tallies[target].missed[expression] <= tallies[target].outputs
            for step in self._redefined:
                is_suspect = step.name in reading_new_fields or (is_found_today and step.name in self._earlier_scores)
                if is_suspect and any(other.name == name for other in (step, *self._eval.steps_for(step.needs))):
                    unreadable.setdefault(step.name, expression)
        return unreadable

    def _reading_new_fields(self, tallies: Mapping[str, Tally]) -> set[str]:
        """Name the steps of each figure that reads a field which only today's outputs have."""
        names: set[str] = set()
        for metric in self._eval.metrics:
            for name in self._unseen_fields.intersection(metric.fields):
                if any(set(tally.shapes[name]) - {EMPTY} for tally in tallies.values()):
                    names.update(metric.columns)
        return names
