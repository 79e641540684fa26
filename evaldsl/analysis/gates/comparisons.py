"""Checking a comparison, such as `accuracy.low >= 0.8`."""

from itertools import islice, product

from evaldsl.analysis.gates.bounds import COUNTS, cause_of, part_of, rounded, shortfall, unlike_finding
from evaldsl.analysis.gates.gate import AT_WORST, Checked, Gate, Rank, combined
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.analysis.rules.scoring import too_many_unscored
from evaldsl.compiler.clauses import Clause, Reference
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.core.errors import suggest
from evaldsl.records.gaps import Gaps
from evaldsl.records.notices import Notice
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.frames import slice_named

_MOST_CASES = 64  # of gaps at one end or the other, in a comparison of several figures


class ComparisonGate(Gate):
    def check(self, clause: Clause) -> Checked:
        found = {text: self._part(text, reference) for text, reference in clause.references.items()}
        if obstacles := [part for part in found.values() if isinstance(part, Checked)]:
            return combined(obstacles)
        parts = {text: part for text, part in found.items() if not isinstance(part, Checked)}
        values = rounded(clause, {text: getattr(part, clause.references[text].part) for text, part in parts.items()})
        passed = clause.test(Scope({}, values))
        if not isinstance(passed, bool):
            return self.blocker("undefined", getattr(passed, "reason", f"`{self.requirement.text}` is undefined"))
        if passed:
            at_worst = self.blocked_by_gaps(lambda gate: gate._at_worst(clause, values))
            return combined([Checked(Rank.HOLDS, unlike_finding(clause, parts)), at_worst])
        reason = shortfall(clause, values, self.facts.result.definitions) + cause_of(clause, parts, values)
        return Checked(Rank.FAILS, "; ".join(filter(None, [reason, unlike_finding(clause, parts)])))

    def _part(self, text: str, reference: Reference) -> Figure | Change | Checked:
        """What a reference reads, or why it cannot be read."""
        metric = self.facts.result.definitions[reference.metric]
        if metric.needs_baseline and self.target == self.facts.result.baseline:
            return self.without_comparison(f"the baseline has no value for `{metric.name}`")
        if reference.change and (obstacle := self.lack_of_change(metric)):
            return obstacle
        whole = self.figures[metric.name]
        figure = whole if reference.slice is None else slice_named(whole.by, reference.slice)
        if reference.part not in COUNTS and (obstacle := self.lack_of_rows(metric, reference.change)):
            return obstacle
        if figure is None:
            hint = suggest(reference.slice or "", whole.by, "slices") or "it has no slices"
            return self.blocker(
                "undefined", f"`{metric.name}` has no slice `{reference.slice}`; {hint}", None, metric.name
            )
        subject = f'{metric.name}["{reference.slice}"]'
        if reference.part not in COUNTS and (
            reason := too_many_unscored(subject, figure.n, figure.unscored, self.facts.result.tolerate)
        ):
            return self.blocker("undefined", reason, None, metric.name)
        part = (figure.change or Change()) if reference.change else figure
        if getattr(part, reference.part) is None:
            message = f"`{text}` is undefined: {part.note}" if part.note else f"`{text}` is undefined"
            return self.blocker("undefined", message, None, metric.name)
        return part

    def _at_worst(self, clause: Clause, values: dict[str, float]) -> list[Notice]:
        blockers: list[Notice] = []
        cases: dict[str, list[float | None]] = {}  # by reference, what it may be
        blamed: list[Gaps] = []
        for text, reference in clause.references.items():
            metric = self.facts.result.definitions[reference.metric]
            evidence = self.evidence(metric)
            if reference.part in COUNTS or not evidence.open_gaps:
                continue
            # Where the test does not show which end it fears, both are tried.
            wanted = clause.sign or (metric.sign if reference.change else 0)
            signs = [wanted] if wanted else [1, -1]
            for sign in signs:
                if evidence.worst_values(sign) is None:
                    blockers += self.beyond_tolerance(evidence)
                elif harmful := evidence.harmful_gaps(sign):
                    worst = part_of(evidence.worst_case(sign), reference)
                    cases.setdefault(text, []).append(getattr(worst, reference.part))
                    blamed += harmful
        if not cases:
            return blockers
        for case in islice(product(*cases.values()), _MOST_CASES):
            moved = {text: value for text, value in zip(cases, case, strict=True) if value is not None}
            if len(moved) < len(case) or clause.test(Scope({}, rounded(clause, values | moved))) is not True:
                blockers += [gap_notice(self.facts, self.target, gaps, "blocker", AT_WORST) for gaps in blamed]
                break
        return blockers
