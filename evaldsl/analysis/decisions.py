"""Whether more rows could still change a requirement's result, judged by intervals that allow for early looks."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaldsl.analysis.evidence import Evidence
from evaldsl.analysis.facts import GateSettings
from evaldsl.analysis.gates.bounds import part_of
from evaldsl.analysis.regressions import comparisons_of, find_regressions
from evaldsl.analysis.wording import FEW_ROWS
from evaldsl.comparison.pair import Partner
from evaldsl.compiler.clauses import Clause, NoRegression, Reference, Requirement
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import Eval
from evaldsl.records.tally import Tally
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.algebra import parts_of
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Column, Frame
from evaldsl.stats.frames import narrowed
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import is_mean
from evaldsl.stats.sequential import can_stop_early
from evaldsl.stats.states import FAILED, SCORED, states_of

_MANY = 10**12
_UNSCORED = Aggregate("mean", (Column("unscored", "truth", 0, 1),))


def why_all_rows(plan: EvalPlan, has_earlier: bool) -> str | None:
    """Why an eval cannot stop early. `has_earlier` says whether it is measured from an earlier run."""
    eval_ = plan.eval
    requirements = [it for it in eval_.requirements if any(it.covers(target.name) for target in plan.targets)]
    ranks = eval_.rank is not None and len(plan.targets) > 1
    if not (requirements or ranks):
        return "it has no `require` or `rank`, so there is nothing to decide"
    if len(plan.targets) == 1 and not has_earlier and any(it.compares for it in requirements):
        return "a requirement tests a change, but there is no baseline or earlier run to compare with"
    reasons = (reason for it in requirements for clause in it.clauses for reason in _obstacles(clause, it, eval_))
    ranked = (_lack_of_method(it) for it in eval_.metrics if ranks and it.name == eval_.rank)
    return next(filter(None, [*reasons, *ranked]), None)


def _obstacles(clause: Clause | NoRegression, requirement: Requirement, eval_: Eval) -> Iterator[str | None]:
    if isinstance(clause, NoRegression):
        for metric in clause.tested(eval_.metrics):
            yield _lack_of_method(metric)
            if metric.has_slices:
                yield f"`no_regression` tests each slice of `{metric.name}`, and later rows may add new slices"
        return
    if not clause.is_bound:
        yield f"`{requirement.text}` is not of the form `figure >= number`, with `<`, `<=`, `>` or `>=`"
    for text, reference in clause.references.items():
        if reference.part in ("skipped", "unscored"):
            yield f"`{text}` is a count over all rows"
        yield _lack_of_method(next(it for it in eval_.metrics if it.name == reference.metric))


def _lack_of_method(metric: Metric) -> str | None:
    if can_stop_early(metric.formula):
        return None
    if is_mean(metric.formula):
        return f"`{metric.name}` has no known minimum and maximum; use a test such as `x > 0`, or a rubric"
    return f"`{metric.name}` is not a mean, so it has no interval that allows for an early stop"


@dataclass(frozen=True)
class ResultsSoFar:
    """One target's results so far. Their frames say that they stop here."""

    eval: Eval
    tally: Tally
    partner: Partner | None  # what its changes are measured from, which the baseline lacks
    is_baseline: bool
    compared: int  # how many targets have changes
    settings: GateSettings

    def is_decided(self, requirement: Requirement) -> bool:
        outcomes = [
            self._no_regression(clause) if isinstance(clause, NoRegression) else self._clause(clause)
            for clause in requirement.clauses
        ]
        # A clause that is still undefined would leave the run incomplete, and not failed.
        return all(outcomes) or (False in outcomes and all(map(self._is_defined, requirement.clauses)))

    def _applies(self, metric: Metric, change: bool) -> bool:
        return not (self.is_baseline and metric.needs_baseline) and not (change and self.partner is None)

    def _figure(self, metric: Metric, change: bool, sliced: bool = False) -> Figure:
        frame, by = (self.tally.frame, metric.by) if sliced else (narrowed(self.tally.frame, metric.formula), ())
        figure = estimate(metric.formula, frame, by) if sliced or not change else Figure()
        if change and self.partner:
            attach_change(figure, metric.formula, frame, self.partner.tally.frame, by)
        return figure

    def _worst_case(self, metric: Metric, sign: int) -> Figure | None:
        """The figure with its gaps at their worst, if it has any."""
        scores = [score.name for score in self.eval.scores]
        evidence = Evidence(self.eval.name, metric, scores, self.tally, self.partner, self.eval.accepted)
        return evidence.worst_case(sign) if evidence.open_gaps and evidence.harmful_gaps(sign) else None

    def _part(self, reference: Reference) -> Figure | Change | None:
        """None where it does not apply to this target."""
        metric = next(it for it in self.eval.metrics if it.name == reference.metric)
        if not self._applies(metric, reference.change):
            return None
        return part_of(self._figure(metric, reference.change, reference.slice is not None), reference)

    def _is_defined(self, clause: Clause | NoRegression) -> bool:
        references = clause.references.values() if isinstance(clause, Clause) else ()
        return all(part.value is not None for part in map(self._part, references) if part)

    def _clause(self, clause: Clause) -> bool | None:
        """Its result, if that is the same for all that the figure may still turn out to be."""
        [(text, reference)] = clause.references.items()
        if (part := self._part(reference)) is None:
            return True
        result = self._result_of(clause, text, part)
        metric = next(metric for metric in self.eval.metrics if metric.name == reference.metric)
        if result and reference.part != "n" and (worst := self._worst_case(metric, clause.sign or metric.sign or 1)):
            return self._result_of(clause, text, part_of(worst, reference)) or None
        return result

    def _result_of(self, clause: Clause, text: str, part: Figure | Change) -> bool | None:
        read = clause.references[text].part
        possible: list[float | None] = [part.low, part.high]
        if read == "n":
            possible = [part.n, _MANY]
        elif isinstance(part, Change) and read in ("p", "p_adjusted"):
            # A small p is final. A large one only says that too little is known so far.
            possible = [0, part.p and part.p * (self.compared if read == "p_adjusted" else 1)]
        results = {None if value is None else clause.test(Scope({}, {text: value})) for value in possible}
        return results.pop() if results in ({True}, {False}) else None

    def _no_regression(self, clause: NoRegression) -> bool | None:
        """It holds early only once every figure is shown to be no worse."""
        metrics = [metric for metric in clause.tested(self.eval.metrics) if self._applies(metric, True)]
        if not (metrics and self.partner):
            return True
        figures = {metric.name: self._figure(metric, True) for metric in metrics}
        comparisons = list(
            comparisons_of(metrics, figures, clause.margin, [self.tally.frame, self.partner.tally.frame])
        )
        if find_regressions(comparisons, self.settings.regression_tests).worse:
            return False
        for metric in metrics:
            sign = metric.sign or 1
            if not _is_no_worse(figures[metric.name], sign, clause.margin or 0):
                return None
            worst = self._worst_case(metric, sign)
            if worst and not _is_no_worse(worst, sign, clause.margin or 0):
                return None
        return True

    def is_tolerance_decided(self) -> bool:
        """A common failure gets enough rows to show. Once one does, its share must lie on one side of `tolerate`."""
        frame = self.tally.frame
        if self.tally.rows < FEW_ROWS:
            return False
        for metric in self.eval.metrics if self.tally.health else ():
            states = [states_of(part, frame) for part in parts_of(metric.formula).values()]
            if not any(FAILED in each for each in states):
                continue
            entries = list(zip(frame.keys, zip(*states, strict=True), strict=True))
            failed = {key for key, entry in entries if FAILED in entry}
            cells = [True if key in failed else False if SCORED in entry else None for key, entry in entries]
            share = estimate(
                _UNSCORED, Frame(frame.keys, frame.repeats, frame.clusters, {"unscored": cells}, frame.stopping)
            )
            if self.eval.tolerate and (share.low or 0) <= self.eval.tolerate < (share.high or 1):
                return False
        return True


def _is_no_worse(figure: Figure, sign: int, margin: float) -> bool:
    change = figure.change or Change()
    worst_end = change.low if sign > 0 else change.high
    return worst_end is not None and -sign * worst_end <= margin
