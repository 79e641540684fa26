"""Compiling a whole spec: every declaration of the file, used or not, and what the command line replaces."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaldsl.compiler.declarations.constants import compile_constant
from evaldsl.compiler.declarations.datasets import compile_dataset, row_diagnostic
from evaldsl.compiler.declarations.evals import compile_eval, names_in_evals
from evaldsl.compiler.declarations.models import compile_model
from evaldsl.compiler.declarations.prompts import compile_prompt
from evaldsl.compiler.declarations.python import compile_function
from evaldsl.compiler.declarations.rubrics import compile_rubric
from evaldsl.compiler.declarations.scales import compile_scale
from evaldsl.compiler.declarations.targets import compile_target
from evaldsl.compiler.declarations.tools import compile_tool
from evaldsl.compiler.expressions.columns import KnownColumns
from evaldsl.compiler.expressions.context import Context
from evaldsl.compiler.loading.modules import Compilation, Declared, Module
from evaldsl.compiler.loading.uses import compile_use
from evaldsl.compiler.spec import ONLY_DATASET, Overrides, Spec, digest
from evaldsl.core.environment import load_environment
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.data import survey
from evaldsl.libraries.library import STD
from evaldsl.syntax import tree
from evaldsl.syntax.diagnostics import SpecError

_LIMITS = ("rpm", "tpm", "concurrency", "timeout", "retries", "price")

BUILDERS: dict[str, Callable[[Declared], Any]] = {
    "library": compile_use,
    "constant": compile_constant,
    "model": compile_model,
    "scale": compile_scale,
    "rubric": compile_rubric,
    "prompt": compile_prompt,
    "function": compile_function,
    "tool": compile_tool,
    "dataset": compile_dataset,
    "target": compile_target,
    "eval": compile_eval,
}


def compile_spec(path: Path, overrides: Overrides | None = None, runs_code: bool = False, fetches: bool = True) -> Spec:
    """The spec at a path, or SpecError with all its mistakes. Unless `runs_code`, none of the user's code runs."""
    path = path.absolute()
    compilation = Compilation(
        BUILDERS, load_environment(path.parent), overrides or Overrides(), runs_code, fetches=fetches
    )
    module = check_file(path, compilation)
    if compilation.diagnostics.failed:
        _check_rows(module)
        raise SpecError(compilation.diagnostics)
    sources, replaced = tuple(compilation.sources.values()), compilation.overrides
    public = {name: value for name, value in compilation.variables.items() if value not in compilation.secrets}
    given = (public, dict(replaced.constants), dict(replaced.models), replaced.backend)
    trees = {it.document.file.path: it.document for it in compilation.modules.values()}
    return Spec(
        path,
        evals={declared.name: declared.compiled() for declared in module.of_kind("eval")},
        rubrics={it.name: it.compiled() for it in module.of_kind("rubric") if not it.is_only_extended},
        warnings=tuple(compilation.diagnostics),
        sources=sources,
        environment=compilation.environment,
        secrets=tuple(compilation.secrets),
        fingerprint=digest([it.text for it in sources], *given),
        meaning=digest([_without_limits(trees[it.path]) if it.path in trees else it.text for it in sources], *given),
        untrusted=frozenset(it.path for it in compilation.guarded_modules() if it.guarded is not STD),
    )


def _without_limits(document: tree.Document) -> str:
    """What a file says, apart from its layout, its comments and the fields that only pace or price its calls."""
    declarations = (
        replace(it, fields=tuple(field for field in it.fields if field.name.text not in _LIMITS))
        if isinstance(it, tree.Block)
        else it
        for it in document.declarations
    )
    return repr(list(declarations))


def check_file(path: Path, compilation: Compilation) -> Module:
    """Compile every declaration of a file. Its mistakes are left in the compilation's diagnostics."""
    try:
        module = compilation.load(path)
        _check_overrides(module)
        for declared in module.of_kind(*BUILDERS):
            if not declared.is_only_extended:
                _check(declared)
        check_libraries(compilation)
    except RecursionError:
        raise EvaldslError(f"{path.name} is nested too deeply to compile", "simplify its longest expressions") from None
    return module


def check_libraries(compilation: Compilation) -> None:
    """A library's file is held to the guards as a whole, whatever the spec takes from it. No dataset is opened."""
    for module in compilation.guarded_modules():
        for declared in module.of_kind(*BUILDERS):
            if not declared.is_only_extended:
                declared.compiled()


def _check(declared: Declared) -> None:
    compiled = declared.compiled()
    # An eval checks its dataset and targets against each other. Those that no eval names are checked alone.
    if declared.kind == "dataset" and not _is_named_in_an_eval(declared):
        compiled.over(KnownColumns())
    if declared.kind == "tool":
        compiled.over(Context(declared.module, columns=KnownColumns()))
    if declared.kind == "target" and not _is_named_in_an_eval(declared):
        compiled.over(Context(declared.module, columns=KnownColumns(), calls=("models", "functions"), judges=None))


def _check_rows(module: Module) -> None:
    """A spec with mistakes gets no plan, which is where rows are checked. Theirs still belong in this one pass."""
    for eval_ in filter(None, (declared.compiled() for declared in module.of_kind("eval"))):
        dataset, filtered = eval_.dataset, eval_.dataset.where or any(target.where for target in eval_.targets)
        for problem in survey(dataset.table).problems if dataset.table else ():
            if not (filtered and problem.field == "key"):
                module.compilation.diagnostics.add(row_diagnostic(problem, dataset))


def _is_named_in_an_eval(declared: Declared) -> bool:
    fields = (field for it in declared.module.of_kind("eval") for field in it.block.fields)
    return any(node == declared.node.name for field in fields for node in field.value.walk())


def _check_overrides(module: Module) -> None:
    overrides = module.compilation.overrides
    given: tuple[tuple[str, Mapping[str, Any]], ...] = (
        ("constant", overrides.constants),
        ("model", overrides.models),
        ("dataset", {name: it for name, it in overrides.datasets.items() if name != ONLY_DATASET}),
    )
    if ONLY_DATASET in overrides.datasets and len(used := names_in_evals(module, "dataset")) > 1:
        hint = f'name the one to replace: `rows={{"{used[0]}": …}}`'
        raise EvaldslError(f"{module.path.name} uses the datasets {listing(used)}", hint)
    for kind, names in given:
        known = module.names(kind) if names else []
        for name in names:
            named = {name, name.removesuffix(".id"), name.removesuffix(".provider")} if kind == "model" else {name}
            if named.isdisjoint(known) and named.isdisjoint(module.document.unparsed):
                hint = suggest(name, known, f"{kind}s") or f"it declares no {kind}"
                raise EvaldslError(f"{module.path.name} has no {kind} `{name}` to replace", hint)
