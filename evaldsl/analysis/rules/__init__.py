"""The rules that give notices. Each is one function of an eval's facts, and stands in one of these lists."""

from collections.abc import Callable, Iterable

from evaldsl.analysis.facts import EvalFacts, Figures
from evaldsl.analysis.rules import losses, pairing, scoring
from evaldsl.records.notices import Notice

# These also apply when two stored runs are compared.
COMPARISON_RULES: list[Callable[[Figures], Iterable[Notice]]] = [
    losses.removed_targets,
    losses.removed_figures,
    losses.worse_when_rescored,
    losses.mostly_unscored_before,
    pairing.renamed,
    pairing.not_compared,
    pairing.rewritten_scores,
    pairing.few_pairs,
    pairing.uneven_skips,
    pairing.repaired_rows,
    pairing.stopped_early,
]

EVAL_RULES: list[Callable[[EvalFacts], Iterable[Notice]]] = [
    scoring.unscored_rows,
    scoring.failing_tools,
    scoring.always_missing,
    scoring.extraction_misses,
    scoring.skipped_scores,
    scoring.stale_labels,
    scoring.few_rows,
    scoring.duplicate_rows,
    scoring.judges_of_themselves,
    scoring.other_baseline,
    losses.removed_checks,
    losses.removed_requirements,
    pairing.edits,
    *COMPARISON_RULES,
]
