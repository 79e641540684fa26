"""From a spec to what one run will do: which evals, which targets, and which rows of the data, all checked."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from evaldsl.compiler.attachments import check_attachments
from evaldsl.compiler.declarations.datasets import row_diagnostic
from evaldsl.compiler.evaluation.scope import Closure, Scope, Site
from evaldsl.compiler.program import compile_spec
from evaldsl.compiler.spec import Called, Eval, Model, Overrides, Spec, Stored, Target, digest, is_named
from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.usercode import Function
from evaldsl.core.values import Unscored
from evaldsl.data import Row, Table, survey
from evaldsl.data.keys import seeded_hash
from evaldsl.syntax.diagnostics import Diagnostic, Diagnostics, SpecError


@dataclass(frozen=True)
class Selection:
    """The part of a spec to run. Empty names mean all."""

    evals: Sequence[str] = ()
    targets: Sequence[str] = ()
    limit: int | None = None
    sample: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class EvalPlan:
    eval: Eval
    table: Table
    targets: tuple[Target, ...]
    counts: tuple[int, ...] = ()  # the rows of each target
    keys: frozenset[str] | None = None  # of the rows chosen by `limit` or `sample`

    @property
    def has_baseline(self) -> bool:
        """Without the eval's own baseline, the first of several targets takes its place."""
        return len(self.targets) > 1 or self.targets[0].name == self.eval.targets[0].name

    @property
    def sites(self) -> list[Site]:
        groups = [*(target.sites for target in self.targets), *(step.sites for step in self.eval.steps)]
        return [site for group in groups for site in group]

    @property
    def callees(self) -> list[Called]:
        """All that is called for a row: the targets, and whatever expressions call out to."""
        users = (target.user for target in self.targets if target.user)
        return [*(target.kind for target in self.targets), *users, *(site.effect for site in self.sites)]

    @property
    def functions(self) -> list[Function]:
        """The user's Python that is called: targets, functions and aggregates."""
        called = (function for it in self.callees for function in it.functions)
        return [*called, *self.eval.functions.values()]

    def targets_of(self, row: Row) -> list[int]:
        """The positions of the targets that a row belongs to."""
        if not _passes(self.eval.dataset.where, row):
            return []
        return [index for index, target in enumerate(self.targets) if _passes(target.where, row)]

    def rows(self) -> Iterator[tuple[Row, list[int]]]:
        left = sum(self.counts) if self.counts else -1
        for row in self.table.rows():
            if (self.keys is None or row.key in self.keys) and (indexes := self.targets_of(row)):
                yield row, indexes
                if (left := left - len(indexes)) == 0:
                    return


@dataclass(frozen=True)
class Plan:
    spec: Spec
    evals: tuple[EvalPlan, ...]
    selection: Selection
    warnings: Diagnostics = field(default_factory=Diagnostics)

    @property
    def models(self) -> list[Model]:
        return list(dict.fromkeys(model for part in self.evals for it in part.callees for model in it.models))

    @property
    def records(self) -> int:
        """One for each row, target and repeat."""
        return sum(sum(part.counts) * part.eval.repeats for part in self.evals)

    def with_evals(self) -> "Plan":
        if not self.evals:
            message = f"{self.spec.path.name} declares no eval, so there is nothing to run"
            raise EvaldslError(message, "add `eval name { dataset: …, score … }`")
        return self

    def fingerprints(self) -> tuple[str, str]:
        """Equal for two plans that would do the same: one by the spec's text, and one by its meaning."""
        parts = [[it.eval.name, it.table.fingerprint(), [t.name for t in it.targets]] for it in self.evals]
        chosen = (parts, self.selection.limit, self.selection.sample, self.selection.seed)
        return digest(self.spec.fingerprint, *chosen), digest(self.spec.meaning, *chosen)

    def with_stored_targets(self) -> "Plan":
        """The plan in which no target is called. An eval without targets has nothing stored but its rows."""

        def stored(target: Target) -> Target:
            return Target(
                target.name, Stored(), lambda _: {}, where=target.where, summary=target.summary, replaces=target
            )

        evals = (
            replace(it, targets=tuple(map(stored, it.targets))) if it.eval.has_targets else it for it in self.evals
        )
        return replace(self, evals=tuple(evals))


def make_plan(spec: Spec, selection: Selection | None = None) -> Plan:
    """Read each dataset through once. Raises SpecError for a bad row, a repeated key or no rows at all."""
    selection = selection or Selection()
    diagnostics, plans = Diagnostics(), []
    for warning in spec.warnings:
        diagnostics.add(warning)
    for eval_, targets in _selected(spec, selection):
        if eval_.dataset.table is not None and (
            plan := _surveyed(EvalPlan(eval_, eval_.dataset.table, targets), diagnostics)
        ):
            plans.append(plan := _narrowed(plan, selection))
            rows = ((row, [plan.targets[index] for index in indexes]) for row, indexes in plan.rows())
            check_attachments(spec, eval_, plan.callees, rows, diagnostics)
    if diagnostics.failed:
        raise SpecError(diagnostics)
    return Plan(spec, tuple(plans), selection, diagnostics)


def check_spec(path: Path, overrides: Overrides | None = None) -> list[Diagnostic]:
    """Every mistake and warning of a spec and its data."""
    try:
        return list(make_plan(compile_spec(path, overrides)).warnings)
    except SpecError as error:
        return error.diagnostics


def _selected(spec: Spec, selection: Selection) -> Iterator[tuple[Eval, tuple[Target, ...]]]:
    for name in selection.evals:
        if name not in spec.evals:
            raise EvaldslError(f"{spec.path.name} has no eval `{name}`", suggest(name, spec.evals, "evals"))
    evals = [it for it in spec.evals.values() if not selection.evals or it.name in selection.evals]
    known = [target.name for eval_ in evals for target in eval_.targets]
    for name in selection.targets:
        if not any(is_named(other, name) for other in known):
            raise EvaldslError(f"there is no target `{name}` to run", suggest(name, known, "targets"))
    for eval_ in evals:
        names = selection.targets or [target.name for target in eval_.targets]
        chosen = [target for target in eval_.targets if any(is_named(target.name, name) for name in names)]
        comparing = (it for it in eval_.requirements if it.compares and any(it.covers(one.name) for one in chosen))
        needs_baseline = "baseline" in eval_.reads or any(comparing)
        if chosen:
            yield eval_, tuple(dict.fromkeys([eval_.targets[0], *chosen] if needs_baseline else chosen))


def _passes(test: Closure | None, row: Row) -> bool:
    passed = test is None or test(Scope(row.values, {}))
    if isinstance(passed, Unscored):
        raise EvaldslError(
            f"{row.place}: `where` cannot be evaluated: {passed.reason}", "fix the cell or the condition"
        )
    return passed


def _surveyed(plan: EvalPlan, diagnostics: Diagnostics) -> EvalPlan | None:
    dataset = plan.eval.dataset
    divided = any(target.where for target in plan.targets)
    try:
        found = survey(
            plan.table,
            plan.targets_of if divided else (lambda row: plan.targets_of(row)[:1]) if dataset.where else None,
        )
    except EvaldslError as error:
        diagnostics.add(row_diagnostic(error, dataset))
        return None
    for problem in found.problems:
        diagnostics.add(row_diagnostic(problem, dataset))
    if found.problems:
        return None
    counts = tuple(found.counts[index] if divided else found.rows for index in range(len(plan.targets)))
    for target, count in zip(plan.targets, counts, strict=True):
        if count == 0:
            owner = f"the target `{target.name}`" if target.where else f"the dataset `{dataset.name}`"
            diagnostics.error(
                dataset.span,
                f"no row passes the `where` of {owner}",
                "check that the values in the condition are spelt as they are in the data",
            )
    if not dataset.key and len(plan.targets) > 1 and sum(counts) == found.rows:
        message = f"the targets of `{plan.eval.name}` have different rows, which cannot be paired without a key"
        diagnostics.warning(dataset.span, message, "name the column that they share: `key: id`")
    return replace(plan, counts=counts)


def _narrowed(plan: EvalPlan, selection: Selection) -> EvalPlan:
    """A sample takes the keys with the least seeded hash, so reordering the file does not change it."""
    seeded = partial(seeded_hash, selection.seed)

    def keys_by_target() -> list[Iterator[str]]:
        """Targets that pair follow the first one's choice of rows."""
        pair = plan.eval.dataset.key or not any(target.where for target in plan.targets)
        return [_keys_of(plan, index) for index in range(1 if pair else len(plan.targets))]

    if (size := selection.sample) is not None:
        plan = _only(plan, [key for keys in keys_by_target() for key in heapq.nsmallest(size, keys, key=seeded)])
    if (limit := selection.limit) is not None:
        plan = _only(plan, [key for keys in keys_by_target() for key in islice(keys, limit)])
    return plan


def _keys_of(plan: EvalPlan, target: int) -> Iterator[str]:
    return (row.key for row, indexes in plan.rows() if target in indexes)


def _only(plan: EvalPlan, keys: list[str]) -> EvalPlan:
    plan = replace(plan, keys=frozenset(keys), counts=())
    counts = Counter(index for _, indexes in plan.rows() for index in indexes)
    return replace(plan, counts=tuple(counts[index] for index in range(len(plan.targets))))
