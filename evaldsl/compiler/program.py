"""Compiling a whole spec: every declaration of the file, used or not, and what the command line replaces."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaldsl.compiler.declarations.constants import compile_constant
from evaldsl.compiler.declarations.datasets import compile_dataset, row_diagnostic
from evaldsl.compiler.declarations.eval_targets import names_in_evals
from evaldsl.compiler.declarations.evals import compile_eval
from evaldsl.compiler.declarations.functions import compile_function
from evaldsl.compiler.declarations.models import compile_model
from evaldsl.compiler.declarations.prompts import compile_prompt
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
from evaldsl.core.redaction import Redactor
from evaldsl.data import survey
from evaldsl.libraries.library import STD
from evaldsl.syntax import tree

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


def compile_spec(
    path: Path,
    overrides: Overrides | None = None,
    runs_code: bool = False,
    fetches: bool = True,
    needs_data: bool = True,
) -> Spec:
    """The spec at a path, or SpecError with all its mistakes. Unless `runs_code`, none of the user's code runs."""
    path = path.absolute()
    environment = load_environment(path.parent)
    compilation = Compilation(BUILDERS, environment, overrides or Overrides(), runs_code, needs_data, fetches=fetches)
    return spec_of(path, compilation)


def spec_of(path: Path, compilation: Compilation) -> Spec:
    environment = compilation.environment
    with Redactor((), environment).errors():
        module = check_file(path, compilation)
        if compilation.diagnostics.failed:
            _check_rows(module)
    warnings = compilation.diagnostics.warnings(Redactor(compilation.secrets, environment))
    fingerprint, meaning = _fingerprints(compilation)
    rubrics = [declared for declared in module.of_kind("rubric") if not declared.is_only_extended]
    return Spec(
        path,
        evals={declared.name: declared.compiled() for declared in module.of_kind("eval")},
        rubrics={declared.name: declared.compiled() for declared in rubrics},
        warnings=warnings,
        sources=tuple(compilation.sources.values()),
        environment=compilation.environment,
        secrets=tuple(compilation.secrets),
        variables_read=frozenset(compilation.variables.values()),
        fingerprint=fingerprint,
        meaning=meaning,
        untrusted=frozenset(used.path for used in compilation.guarded_modules() if used.guarded is not STD),
    )


def _fingerprints(compilation: Compilation) -> tuple[str, str]:
    """Two digests of the sources and of all that was put into them: one by their text, and one by their meaning."""
    overrides = compilation.overrides
    public = {name: value for name, value in compilation.variables.items() if value not in compilation.secrets}
    given = (public, dict(overrides.constants), dict(overrides.models), overrides.backend)
    documents = {module.path: module.document for module in compilation.modules.values()}
    texts = []
    meanings = []
    for source in compilation.sources.values():
        texts.append(source.text)
        if source.path in documents:
            meanings.append(_without_limits(documents[source.path]))
        else:
            meanings.append(source.text)
    return digest(texts, *given), digest(meanings, *given)


def _without_limits(document: tree.Document) -> str:
    """What a file says, apart from its layout, its comments and the fields that only pace or price its calls."""
    declarations = []
    for declaration in document.declarations:
        if isinstance(declaration, tree.Block):
            fields = tuple(field for field in declaration.fields if field.name.text not in _LIMITS)
            declaration = replace(declaration, fields=fields)
        declarations.append(declaration)
    return repr(declarations)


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
    """Hold each library's file to the guards as a whole, whatever the spec takes from it. No dataset is opened."""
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
    """Report the bad rows of a spec that has mistakes. It gets no plan, which is where rows are otherwise checked."""
    for declared in module.of_kind("eval"):
        eval_ = declared.compiled()
        if not (eval_ and eval_.dataset.table):
            continue
        dataset = eval_.dataset
        is_filtered = dataset.where or any(target.where for target in eval_.targets)
        for problem in survey(dataset.table).problems:
            if not (is_filtered and problem.field == "key"):
                module.compilation.diagnostics.add(row_diagnostic(problem, dataset))


def _is_named_in_an_eval(declared: Declared) -> bool:
    for eval_ in declared.module.of_kind("eval"):
        for field in eval_.block.fields:
            if declared.node.name in field.value.walk():
                return True
    return False


def _check_overrides(module: Module) -> None:
    """Raise EvaldslError if the command line or a program replaces something that the spec does not declare."""
    overrides = module.compilation.overrides
    if ONLY_DATASET in overrides.datasets:
        used = names_in_evals(module, "dataset")
        if len(used) > 1:
            hint = f'name the one to replace: `rows={{"{used[0]}": …}}`'
            raise EvaldslError(f"{module.path.name} uses the datasets {listing(used)}", hint)
    for name in overrides.constants:
        _check_declared(module, "constant", name)
    for name in overrides.models:
        _check_declared(module, "model", name)
    for name in overrides.datasets:
        if name != ONLY_DATASET:
            _check_declared(module, "dataset", name)


def _check_declared(module: Module, kind: str, name: str) -> None:
    known = module.names(kind)
    readings = {name}
    if kind == "model":
        readings |= {name.removesuffix(".id"), name.removesuffix(".provider")}
    if readings.isdisjoint(known) and readings.isdisjoint(module.document.unparsed):
        hint = suggest(name, known, f"{kind}s") or f"it declares no {kind}"
        raise EvaldslError(f"{module.path.name} has no {kind} `{name}` to replace", hint)
