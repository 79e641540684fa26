"""The rules that give notices. Each is one function of an eval's facts, and stands in a list at the end of its module.

A module's `EVAL_RULES` apply to a run that has just been made. Its `COMPARISON_RULES` also apply when two stored runs
are compared.
"""

from collections.abc import Callable, Iterable

from evaldsl.analysis.facts import ComparisonFacts, EvalFacts
from evaldsl.analysis.rules import losses, pairing, scoring, silences
from evaldsl.records.notices import Notice

COMPARISON_RULES: list[Callable[[ComparisonFacts], Iterable[Notice]]] = [
    *losses.COMPARISON_RULES,
    *pairing.COMPARISON_RULES,
]
EVAL_RULES: list[Callable[[EvalFacts], Iterable[Notice]]] = [
    *scoring.EVAL_RULES,
    *losses.EVAL_RULES,
    *pairing.EVAL_RULES,
    *silences.EVAL_RULES,
    *COMPARISON_RULES,
]
