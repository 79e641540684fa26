"""From a spec to what one run will do: which evals, which targets, and which rows of the data, all checked."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from evaldsl.compiler.attachments import check_attachments
from evaldsl.compiler.declarations.datasets import row_diagnostic
from evaldsl.compiler.evaluation.scope import Closure, Scope, Site
from evaldsl.compiler.program import compile_spec
from evaldsl.compiler.spec import Called, Eval, Model, Overrides, Spec, Stored, Target, digest, is_named
from evaldsl.compiler.workspaces import check_workspaces
from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.core.redaction import Redactor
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
    preferred: Mapping[str, Collection[str]] = field(default_factory=dict)  # by eval, the keys to take before others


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
        sites: list[Site] = []
        for target in self.targets:
            sites += target.sites
        for step in self.eval.steps:
            sites += step.sites
        return sites

    @property
    def callees(self) -> list[Called]:
        """All that is called for a row: the targets, and whatever expressions call out to."""
        users = (target.user for target in self.targets if target.user)
        return [*(target.kind for target in self.targets), *users, *(site.effect for site in self.sites)]

    @property
    def functions(self) -> list[Function]:
        """The user's Python that is called: targets, functions and aggregates."""
        called = chain.from_iterable(callee.functions for callee in self.callees)
        return [*called, *self.eval.functions.values()]

    def targets_of(self, row: Row) -> list[int]:
        """The positions of the targets that a row belongs to."""
        if not _passes(self.eval.dataset.where, row):
            return []
        return [index for index, target in enumerate(self.targets) if _passes(target.where, row)]

    def rows(self) -> Iterator[tuple[Row, list[int]]]:
        """Yield each chosen row with the positions of its targets. Reading stops at the last of them."""
        total = sum(self.counts) if self.counts else None
        yielded = 0
        for row in self.table.rows():
            if self.keys is not None and row.key not in self.keys:
                continue
            indexes = self.targets_of(row)
            if not indexes:
                continue
            yield row, indexes
            yielded += len(indexes)
            if yielded == total:
                return

    def with_stored_targets(self) -> "EvalPlan":
        """The plan in which no target is called. An eval without targets has nothing stored but its rows."""
        if not self.eval.has_targets:
            return self
        return replace(self, targets=tuple(map(stored_target, self.targets)))


@dataclass(frozen=True)
class Plan:
    spec: Spec
    evals: tuple[EvalPlan, ...]
    selection: Selection
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def models(self) -> list[Model]:
        models: list[Model] = []
        for eval_plan in self.evals:
            for callee in eval_plan.callees:
                models += callee.models
        return list(dict.fromkeys(models))

    @property
    def records(self) -> int:
        """How many records the run makes: one for each row, target and repeat."""
        return sum(sum(eval_plan.counts) * eval_plan.eval.repeats for eval_plan in self.evals)

    @property
    def not_run(self) -> dict[str, list[str]]:
        """By eval, the targets that the selection leaves out."""
        chosen = {part.eval.name: {target.name for target in part.targets} for part in self.evals}
        not_run = {}
        for name, eval_ in self.spec.evals.items():
            if others := [target.name for target in eval_.targets if target.name not in chosen.get(name, ())]:
                not_run[name] = others
        return not_run

    def with_evals(self) -> "Plan":
        if not self.evals:
            message = f"{self.spec.path.name} declares no eval, so there is nothing to run"
            raise EvaldslError(message, "add `eval name { dataset: …, score … }`")
        return self

    def fingerprints(self) -> tuple[str, str]:
        """Two digests that are equal for plans that would do the same: one by the spec's text, one by its meaning."""
        parts = []
        for eval_plan in self.evals:
            target_names = [target.name for target in eval_plan.targets]
            parts.append([eval_plan.eval.name, eval_plan.table.fingerprint(), target_names])
        chosen = (parts, self.selection.limit, self.selection.sample, self.selection.seed)
        return digest(self.spec.fingerprint, *chosen), digest(self.spec.meaning, *chosen)

    def with_stored_targets(self) -> "Plan":
        """The plan in which no target is called."""
        return replace(self, evals=tuple(eval_plan.with_stored_targets() for eval_plan in self.evals))


def make_plan(spec: Spec, selection: Selection | None = None) -> Plan:
    """Read each dataset through once. Raises SpecError for a bad row, a repeated key or no rows at all."""
    selection = selection or Selection()
    diagnostics = Diagnostics()
    for warning in spec.warnings:
        diagnostics.add(warning)
    plans = []
    redactor = Redactor(spec.secrets, spec.environment)
    with redactor.errors():
        for eval_, targets in selected_evals(spec, selection):
            if eval_.dataset.table is None:
                continue
            plan = _surveyed(EvalPlan(eval_, eval_.dataset.table, targets), diagnostics)
            if plan is None:
                continue
            plan = _narrowed(plan, selection)
            plans.append(plan)
            check_attachments(eval_, plan.callees, _rows_with_targets(plan), diagnostics)
            check_workspaces(eval_, plan.callees, _rows_with_targets(plan), diagnostics)
    return Plan(spec, tuple(plans), selection, diagnostics.warnings(redactor))


def check_spec(path: Path, overrides: Overrides | None = None) -> list[Diagnostic]:
    """Every mistake and warning of a spec and its data."""
    try:
        return list(make_plan(compile_spec(path, overrides)).warnings)
    except SpecError as error:
        return error.diagnostics


def selected_evals(spec: Spec, selection: Selection) -> Iterator[tuple[Eval, tuple[Target, ...]]]:
    """The selected evals, each with the targets to run. Raises EvaldslError for a name that selects nothing."""
    for name in selection.evals:
        if name not in spec.evals:
            raise EvaldslError(f"{spec.path.name} has no eval `{name}`", suggest(name, spec.evals, "evals"))
    evals = list(spec.evals.values())
    if selection.evals:
        evals = [eval_ for eval_ in evals if eval_.name in selection.evals]
    known = [target.name for target in chain.from_iterable(eval_.targets for eval_ in evals)]
    for name in selection.targets:
        if not any(is_named(other, name) for other in known):
            raise EvaldslError(f"there is no target `{name}` to run", suggest(name, known, "targets"))
    for eval_ in evals:
        names = selection.targets or [target.name for target in eval_.targets]
        chosen = [target for target in eval_.targets if any(is_named(target.name, name) for name in names)]
        if not chosen:
            continue
        if _needs_baseline(eval_, chosen):
            chosen.insert(0, eval_.targets[0])
        yield eval_, tuple(dict.fromkeys(chosen))


def _needs_baseline(eval_: Eval, targets: list[Target]) -> bool:
    if "baseline" in eval_.reads:
        return True
    for requirement in eval_.requirements:
        if requirement.compares and any(requirement.covers(target.name) for target in targets):
            return True
    return False


def stored_target(target: Target) -> Target:
    return Target(target.name, Stored(), lambda _: {}, where=target.where, summary=target.summary, replaces=target)


def _rows_with_targets(plan: EvalPlan) -> Iterator[tuple[Row, list[Target]]]:
    for row, indexes in plan.rows():
        yield row, [plan.targets[index] for index in indexes]


def _passes(test: Closure | None, row: Row) -> bool:
    if test is None:
        return True
    passed: bool | Unscored = test(Scope(row.values, {}))
    if isinstance(passed, Unscored):
        message = f"{row.place}: `where` cannot be evaluated: {passed.reason}"
        raise EvaldslError(message, "fix the cell or the condition")
    return passed


def _surveyed(plan: EvalPlan, diagnostics: Diagnostics) -> EvalPlan | None:
    """Check every row, and give the plan with each target's count of rows. None if a row is bad."""
    dataset = plan.eval.dataset
    divided = any(target.where for target in plan.targets)
    try:
        if divided:
            found = survey(plan.table, plan.targets_of)
        elif dataset.where:
            found = survey(plan.table, lambda row: plan.targets_of(row)[:1])
        else:
            found = survey(plan.table)
    except EvaldslError as error:
        diagnostics.add(row_diagnostic(error, dataset))
        return None
    for problem in found.problems:
        diagnostics.add(row_diagnostic(problem, dataset))
    if found.problems:
        return None
    counts = (found.rows,) * len(plan.targets)
    if divided:
        counts = tuple(found.counts[index] for index in range(len(plan.targets)))
    for target, count in zip(plan.targets, counts, strict=True):
        if count == 0:
            if target.where:
                owner = f"the target `{target.name}`"
            else:
                owner = f"the dataset `{dataset.name}`"
            hint = "check that the values in the condition are spelt as they are in the data"
            diagnostics.error(dataset.span, f"no row passes the `where` of {owner}", hint)
    if not dataset.key and len(plan.targets) > 1 and sum(counts) == found.rows:
        message = f"the targets of `{plan.eval.name}` have different rows, which cannot be paired without a key"
        diagnostics.warning(dataset.span, message, "name the column that they share: `key: id`")
    return replace(plan, counts=counts)


def _narrowed(plan: EvalPlan, selection: Selection) -> EvalPlan:
    """The plan for the rows that `sample` and then `limit` choose."""
    size, limit = selection.sample, selection.limit
    preferred = selection.preferred.get(plan.eval.name, ())

    def place_in_sample(key: str) -> tuple[bool, bytes]:
        """A sample takes the keys with the least seeded hash, so reordering the file does not change it."""
        return key not in preferred, seeded_hash(selection.seed, key)

    def first_keys(keys: Iterable[str], count: int) -> Iterable[str]:
        if not preferred:
            return islice(keys, count)
        keys = list(keys)
        taken = [key for key in keys if key in preferred]
        others = (key for key in keys if key not in preferred)
        return [*taken, *islice(others, max(count - len(taken), 0))]

    if size is not None:
        plan = with_chosen_rows(plan, partial(heapq.nsmallest, size, key=place_in_sample))
    if limit is not None:
        plan = with_chosen_rows(plan, partial(first_keys, count=limit))
    return plan


def with_chosen_rows(plan: EvalPlan, choose: Callable[[Iterator[str]], Iterable[str]]) -> EvalPlan:
    """The plan for the rows that `choose` picks from each target's keys. Targets that pair follow the first one."""
    keys = set(choose(_keys_of(plan, 0)))
    are_paired = plan.eval.dataset.key or not any(target.where for target in plan.targets)
    if not are_paired:
        for index in range(1, len(plan.targets)):
            keys.update(choose(_keys_of(plan, index)))
    plan = replace(plan, keys=frozenset(keys), counts=())
    counts = Counter(chain.from_iterable(indexes for _, indexes in plan.rows()))
    return replace(plan, counts=tuple(counts[index] for index in range(len(plan.targets))))


def _keys_of(plan: EvalPlan, target: int) -> Iterator[str]:
    return (row.key for row, indexes in plan.rows() if target in indexes)
