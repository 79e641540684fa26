"""Whether more rows could still change a requirement's result, judged by intervals that allow for early looks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaldsl.analysis.evidence import Evidence
from evaldsl.analysis.facts import GateSettings
from evaldsl.analysis.filling import InputEdit
from evaldsl.analysis.gates.bounds import part_of
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.regressions import comparisons_of, find_regressions
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.unpaired import Sides
from evaldsl.analysis.wording import FEW_ROWS
from evaldsl.compiler.clauses import Clause, NoRegression, Reference, Requirement
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.plan import EvalPlan
from evaldsl.compiler.spec import Eval
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Aggregate, Column
from evaldsl.stats.frames import narrowed
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import can_stop_early, is_mean
from evaldsl.stats.selection import states_of_parts
from evaldsl.stats.states import FAILED, SCORED, keys_in_state

_MANY = 10**12
_UNSCORED = Aggregate("mean", (Column("unscored", "truth", 0, 1),))


def why_all_rows(plan: EvalPlan, has_earlier: bool) -> str | None:
    """Why an eval cannot stop early. `has_earlier` says whether it is measured from an earlier run."""
    eval_ = plan.eval
    requirements = []
    for requirement in eval_.requirements:
        if any(requirement.covers(target.name) for target in plan.targets):
            requirements.append(requirement)
    ranks = eval_.rank is not None and len(plan.targets) > 1
    if not (requirements or ranks):
        return "it has no `require` or `rank`, so there is nothing to decide"
    if len(plan.targets) == 1 and not has_earlier and any(requirement.compares for requirement in requirements):
        return "a requirement tests a change, but there is no baseline or earlier run to compare with"
    for requirement in requirements:
        for clause in requirement.clauses:
            if reason := _obstacle(clause, requirement, eval_):
                return reason
    if eval_.rank and ranks:
        return _why_no_method(metric_named(eval_, eval_.rank))
    return None


def metric_named(eval_: Eval, name: str) -> Metric:
    return next(metric for metric in eval_.metrics if metric.name == name)


def _obstacle(clause: Clause | NoRegression, requirement: Requirement, eval_: Eval) -> str | None:
    """Why a clause needs all the rows."""
    if isinstance(clause, NoRegression):
        for metric in clause.tested(eval_.metrics):
            if reason := _why_no_method(metric):
                return reason
            if metric.has_slices:
                return f"`no_regression` tests each slice of `{metric.name}`, and later rows may add new slices"
        return None
    if not clause.is_bound:
        return f"`{requirement.text}` is not of the form `figure >= number`, with `<`, `<=`, `>` or `>=`"
    [(text, reference)] = clause.references.items()
    if reference.part in ("skipped", "unscored"):
        return f"`{text}` is a count over all rows"
    return _why_no_method(metric_named(eval_, reference.metric))


def _why_no_method(metric: Metric) -> str | None:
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
    input_edits: Sequence[InputEdit]
    is_recorded: bool

    def is_decided(self, requirement: Requirement) -> bool:
        outcomes = list(map(self._outcome, requirement.clauses))
        if all(outcomes):
            return not self.is_uneven(requirement)
        # A clause that is still undefined would leave the run incomplete, and not failed.
        return False in outcomes and all(map(self._is_defined, requirement.clauses))

    def is_uneven(self, requirement: Requirement) -> bool:
        """Whether the sides differ in the rows or the fields that they have, so that more rows may show a blocker."""
        if self.partner is None:
            return False
        if self.is_recorded and requirement.compares and self.tally.rows > self.partner.tally.rows:
            return True  # these may be appended rows
        for name in requirement.figures(self.eval.metrics):
            metric = metric_named(self.eval, name)
            if metric.needs_baseline:
                continue
            sides = Sides(metric, self.tally, self.partner.tally)
            if sides.unpaired_keys or sides.differ_in_fields:
                return True
        return False

    def _outcome(self, clause: Clause | NoRegression) -> bool | None:
        """Whether a clause holds. None while more rows could change that."""
        if isinstance(clause, NoRegression):
            return self._no_regression(clause)
        return self._comparison(clause)

    def _applies(self, metric: Metric, change: bool) -> bool:
        if self.is_baseline and metric.needs_baseline:
            return False
        return self.partner is not None or not change

    def _figure(self, metric: Metric, change: bool, sliced: bool = False) -> Figure:
        """As much of a figure as is asked for, since this is computed at every look."""
        frame = self.tally.frame
        by = metric.by
        if not sliced:
            frame = narrowed(frame, metric.formula)
            by = ()
        figure = Figure()
        if sliced or not change:
            figure = estimate(metric.formula, frame, by)
        if change and self.partner:
            attach_change(figure, metric.formula, frame, self.partner.frame, by)
        return figure

    def _worst_case(self, metric: Metric, sign: int) -> Figure | None:
        """The figure with its gaps at their worst, if it has any."""
        scores = [score.name for score in self.eval.scores]
        accepted = self.eval.accepted
        evidence = Evidence(self.eval.name, metric, scores, self.tally, self.partner, accepted, self.input_edits)
        if not (evidence.open_gaps and evidence.harmful_gaps(sign)):
            return None
        return evidence.worst_case(sign)

    def _part(self, reference: Reference) -> Figure | Change | None:
        """What a reference reads. None where it does not apply to this target."""
        metric = metric_named(self.eval, reference.metric)
        if not self._applies(metric, reference.change):
            return None
        return part_of(self._figure(metric, reference.change, reference.slice is not None), reference)

    def _is_defined(self, clause: Clause | NoRegression) -> bool:
        if isinstance(clause, NoRegression):
            return True
        return all(part.value is not None for part in map(self._part, clause.references.values()) if part)

    def _comparison(self, clause: Clause) -> bool | None:
        [(text, reference)] = clause.references.items()
        part = self._part(reference)
        if part is None:
            return True
        result = self._result_of(clause, text, part)
        if not result or reference.part == "n":
            return result
        metric = metric_named(self.eval, reference.metric)
        worst = self._worst_case(metric, clause.sign or metric.sign or 1)
        if worst and not self._result_of(clause, text, part_of(worst, reference)):
            return None
        return True

    def _result_of(self, clause: Clause, text: str, part: Figure | Change) -> bool | None:
        """A clause's result, if that is the same for all that the figure may still turn out to be."""
        results = set()
        for value in self._extremes(part, clause.references[text].part):
            if value is None:
                return None
            results.add(clause.test(Scope({}, {text: value})))
        if results == {True}:
            return True
        if results == {False}:
            return False
        return None

    def _extremes(self, part: Figure | Change, read: str) -> tuple[float | None, float | None]:
        """The least and the most that what a clause reads may still turn out to be."""
        if read == "n":
            return part.n, _MANY
        if not (isinstance(part, Change) and read in ("p", "p_adjusted")):
            return part.low, part.high
        # A small p is final. A large one only says that too little is known so far.
        if part.p and read == "p_adjusted":
            return 0, part.p * self.compared
        return 0, part.p

    def _no_regression(self, clause: NoRegression) -> bool | None:
        """The result of `no_regression`. It holds early only once every figure is shown to be no worse."""
        metrics = [metric for metric in clause.tested(self.eval.metrics) if self._applies(metric, True)]
        if not (metrics and self.partner):
            return True
        figures = {metric.name: self._figure(metric, True) for metric in metrics}
        frames = [self.tally.frame, self.partner.frame]
        comparisons = list(comparisons_of(metrics, figures, clause.margin, frames))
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
        """Whether each figure's share of unscored rows is known to lie on one side of `tolerate`.

        A common failure first gets enough rows to show.
        """
        if self.tally.rows < FEW_ROWS:
            return False
        if not (self.tally.health and self.eval.tolerate):
            return True
        for metric in self.eval.metrics:
            share = self._unscored_share(metric)
            if share and (share.low or 0) <= self.eval.tolerate < (share.high or 1):
                return False
        return True

    def _unscored_share(self, metric: Metric) -> Figure | None:
        """The share of a metric's rows that are unscored. None if no row is."""
        frame = self.tally.frame
        states = states_of_parts(metric.formula, frame)
        failed = set().union(*(keys_in_state(frame, of_part, FAILED) for of_part in states))
        if not failed:
            return None
        cells: list[bool | None] = []
        for key, entry_states in zip(frame.keys, zip(*states, strict=True), strict=True):
            if key in failed:
                cells.append(True)
            elif SCORED in entry_states:
                cells.append(False)
            else:
                cells.append(None)
        return estimate(_UNSCORED, replace(frame, columns={"unscored": cells}))


def _is_no_worse(figure: Figure, sign: int, margin: float) -> bool:
    change = figure.change or Change()
    worst_end = change.low if sign > 0 else change.high
    return worst_end is not None and -sign * worst_end <= margin
