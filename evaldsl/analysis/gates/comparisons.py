"""Checking a comparison, such as `accuracy.low >= 0.8`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product

from evaldsl.analysis import wording
from evaldsl.analysis.figures import too_many_unscored
from evaldsl.analysis.filling import Gaps
from evaldsl.analysis.gates.bounds import COUNTS, cause_of, part_of, rounded, shortfall, slice_of, unlike_finding
from evaldsl.analysis.gates.gate import AT_WORST, Checked, Gate, Rank, combined
from evaldsl.analysis.gates.projection import projected_values
from evaldsl.analysis.regressions import Comparison
from evaldsl.analysis.rules.gaps import gap_notice
from evaldsl.compiler.clauses import Clause, Reference
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.core.errors import counted, suggest
from evaldsl.records.notices import Notice
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.algebra import has_total
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.frames import slice_key, take
from evaldsl.stats.metric import Metric
from evaldsl.stats.selection import partly_skipped

_MOST_CASES = 64  # of gaps at one end or the other, in a comparison of several figures


class ComparisonGate(Gate):
    def check(self, clause: Clause) -> Checked:
        found = {text: self._part(text, reference) for text, reference in clause.references.items()}
        obstacles = [part for part in found.values() if isinstance(part, Checked)]
        if obstacles:
            return combined(obstacles)
        parts = {text: part for text, part in found.items() if not isinstance(part, Checked)}
        values = rounded(clause, {text: getattr(part, clause.references[text].part) for text, part in parts.items()})
        passed = clause.test(Scope({}, values))
        if not isinstance(passed, bool):
            return self.blocker("undefined", getattr(passed, "reason", f"`{self.requirement.text}` is undefined"))
        projected = projected_values(self.facts.result, self.target, clause, values)
        if passed:
            at_worst = self.blocked_by_gaps(lambda gate: gate._at_worst(clause, values))
            holds = Checked(Rank.HOLDS, unlike_finding(clause, parts))
            others = [*self._on_earlier_data(clause), *self._by_unpaired_rows(clause, values)]
            others += self._without_skipped_rows(clause)
            if not _holds(clause, projected):
                others.append(self._partial_total(clause, values, projected))
            return combined([holds, at_worst, *others])
        if clause.sign > 0 and _holds(clause, projected):  # more rows could reach a minimum
            partial = self._partial_total(clause, values, projected)
            return combined([partial, Checked(Rank.NOT_CHECKED, "the total covers only some rows")])
        reason = shortfall(clause, values, self.facts.result.definitions) + cause_of(clause, parts, values)
        if caveat := unlike_finding(clause, parts):
            reason += f"; {caveat}"
        return Checked(Rank.FAILS, reason)

    def _part(self, text: str, reference: Reference) -> Figure | Change | Checked:
        """What a reference reads, or why it cannot be read."""
        metric = self.facts.result.definitions[reference.metric]
        if metric.needs_baseline and self.is_baseline:
            return self.without_comparison(f"the baseline has no value for `{metric.name}`")
        obstacle = None
        if reference.change:
            obstacle = self.missing_change(metric)
        if not obstacle and reference.part not in COUNTS:
            obstacle = self.too_few_scored(metric, reference.change)
        if obstacle:
            return obstacle
        whole = self.target.figures[metric.name]
        if reason := self._why_undefined(text, reference, whole):
            return self.blocker("undefined", reason, None, metric.name)
        return part_of(whole, reference)

    def _why_undefined(self, text: str, reference: Reference, whole: Figure) -> str | None:
        figure = slice_of(whole, reference)
        if figure is None:
            hint = suggest(reference.slice or "", whole.by, "slices") or "it has no slices"
            if self.facts.result.definitions[reference.metric].is_share:
                hint += '. To gate a label that no row has, declare a score such as `x == "label"`'
            return f"`{reference.metric}` has no slice `{reference.slice}`; {hint}"
        if reference.part not in COUNTS:
            subject = f'{reference.metric}["{reference.slice}"]'
            if reason := too_many_unscored(subject, figure.n, figure.unscored, self.facts.result.tolerate):
                return reason
        part = part_of(whole, reference)
        if getattr(part, reference.part) is not None:
            return None
        if part.note:
            return f"`{text}` is undefined: {part.note}"
        return f"`{text}` is undefined"

    def _partial_total(self, clause: Clause, values: dict[str, float], projected: dict[str, float]) -> Checked:
        """The result of a test of a total that would go the other way on all the earlier run's rows."""
        total = next(text for text in values if projected[text] != values[text])
        size = wording.number(float(f"{projected[total]:.3g}"), whole=True)
        rows = counted(self.target.result.rows, "row")
        message = f"`{total}` covers only {rows}; on all the rows of {self.facts.other_side}, it would be about {size}"
        hint = "run all the rows, or require a mean instead"
        return self.blocker("partial-total", message, hint, clause.references[total].metric)

    def _on_earlier_data(self, clause: Clause) -> Iterator[Checked]:
        """Block a test that fails on the earlier run's data. A fixed limit counts only if that run met it."""
        data = self.facts.earlier_data.get(self.target.name)
        if data is None:
            return
        values = _values_in(clause, data.after)
        if values is None or _holds(clause, values):
            return
        if not any(reference.change for reference in clause.references.values()):
            before = _values_in(clause, data.before)
            if before is None or not _holds(clause, before):
                return
        yield self.helped_by_edits(shortfall(clause, values, self.facts.result.definitions))

    def _without_skipped_rows(self, clause: Clause) -> Iterator[Checked]:
        """Block a test of several totals that holds only because one of them takes skipped rows for zeros."""
        definitions = self.facts.result.definitions
        names = dict.fromkeys(part.metric for part in clause.references.values() if part.part not in COUNTS)
        metrics = [definitions[name] for name in names if has_total(definitions[name].formula)]
        frame = self.target.frame
        skipped = partly_skipped([metric.formula for metric in metrics], frame)
        if not skipped:
            return
        others = take(frame, [entry for entry in range(len(frame.keys)) if entry not in skipped])
        figures = dict(self.target.figures)
        for metric in metrics:
            figure = estimate(metric.formula, others, metric.by)
            if self.target.partner and figures[metric.name].change:
                attach_change(figure, metric.formula, others, self.target.partner.frame, metric.by)
            figures[metric.name] = figure
        values = _values_in(clause, figures)
        if values is not None and not _holds(clause, values):
            rows = counted(len({frame.keys[entry] for entry in skipped}), "skipped row")
            message = f"a total takes {rows} for 0; without them, {shortfall(clause, values, definitions)}"
            hint = "leave those rows out with `where` or, to count them as 0, write `fallback(x, 0)`"
            yield self.blocker("skipped-as-zero", message, hint, metrics[0].name)

    def _by_unpaired_rows(self, clause: Clause, values: dict[str, float]) -> Iterator[Checked]:
        """Block a test that holds only because the outputs decide which rows a figure or a slice counts."""

        def fails_with(text: str, part: Figure | Change) -> bool:
            value = getattr(part, clause.references[text].part)
            return value is not None and not _holds(clause, values | {text: value})

        def fails_by(text: str, loss: Comparison) -> bool:
            is_read = slice_key(loss.slice or "") == slice_key(clause.references[text].slice or "")
            return is_read and fails_with(text, loss.change)

        tests = self.facts.settings.regression_tests
        for text, reference in clause.references.items():
            sides = self.facts.sides(self.target, self.facts.result.definitions[reference.metric])
            if sides is None or reference.part in COUNTS:
                continue
            unmoved = sides.with_partners_slices(reference.slice) if reference.slice else None
            if unmoved and fails_with(text, part_of(unmoved, reference)):
                yield self.moved_rows(sides, text)
            elif reference.change:
                for loss in sides.losses(0, tests).suspects:
                    if fails_by(text, loss):
                        yield self.unpaired_loss(sides, loss)
                for loss in self.appended_losses(sides.metric, 0, tests):
                    if fails_by(text, loss):
                        yield self.appended_loss(loss)

    def _at_worst(self, clause: Clause, values: dict[str, float]) -> list[Notice]:
        """The blockers of a clause that holds as things are, but may not with its gaps at their worst."""
        blockers: list[Notice] = []
        cases: dict[str, list[float | None]] = {}  # by reference, what it may be
        blamed: list[Gaps] = []
        for text, reference in clause.references.items():
            metric = self.facts.result.definitions[reference.metric]
            evidence = self.evidence(metric)
            if reference.slice is not None:
                evidence = replace(evidence, slice=reference.slice)
            if reference.part in COUNTS or not evidence.open_gaps:
                continue
            for sign in _wanted_signs(clause, reference, metric):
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
            if len(moved) < len(case) or not self._holds_at_any_size(clause, values | moved):
                blockers += [gap_notice(self.facts, self.target, gaps, "blocker", AT_WORST) for gaps in blamed]
                break
        return blockers

    def _holds_at_any_size(self, clause: Clause, values: dict[str, float]) -> bool:
        projected = projected_values(self.facts.result, self.target, clause, values)
        return _holds(clause, values) and _holds(clause, projected)


def _values_in(clause: Clause, figures: Mapping[str, Figure]) -> dict[str, float] | None:
    """What a clause reads from these figures. None if they lack any of it."""
    values = {}
    for text, reference in clause.references.items():
        if reference.metric not in figures:
            return None
        value = getattr(part_of(figures[reference.metric], reference), reference.part)
        if value is None:
            return None
        values[text] = value
    return values


def _holds(clause: Clause, values: dict[str, float]) -> bool:
    return clause.test(Scope({}, rounded(clause, values))) is True


def _wanted_signs(clause: Clause, reference: Reference, metric: Metric) -> list[int]:
    """Which way the test wants a figure. Where it does not show that, both ways are tried."""
    if clause.sign:
        return [clause.sign]
    if reference.change and metric.sign:
        return [metric.sign]
    return [1, -1]
