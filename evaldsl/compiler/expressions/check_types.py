"""What a row's check may name in the spec, and what each check calls."""

from evaldsl.assertions import Check, CheckType
from evaldsl.assertions.declared import ANY_SCORE, function_check, let_check, rubric_check
from evaldsl.assertions.judged import EMBEDDER
from evaldsl.assertions.names import ALL_NAMES
from evaldsl.compiler.expressions.context import Code, Context
from evaldsl.compiler.expressions.judges import check_judge
from evaldsl.compiler.loading.modules import Module
from evaldsl.compiler.spec import Effect, Judgement, Model, Rubric, Similarity, UserFunction
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Kind
from evaldsl.libraries.library import STD


def declared_types(context: Context) -> dict[str, CheckType]:
    """The types of check that the spec declares.

    A rubric or a function takes the place of a built-in type of its name. A `let` does not.
    """
    found = {}
    for name, code in context.names.items():
        if name in context.steps and name not in ALL_NAMES and not code.type.is_nominal:
            found[name] = _of_step(name, code)
    for name in context.module.names("rubric", "function"):
        match _compiled(name, context.module):
            case Rubric() as rubric if not rubric.scale.is_nominal:
                found[name] = rubric_check(name, rubric.signature, rubric.scale, rubric.better == "lower")
            case UserFunction() as function:
                found[name] = function_check(name, function.signature if function.checked else None)
    return found


def _of_step(name: str, code: Code) -> CheckType:
    type_ = code.type
    scores = (0, 1) if type_.kind in (Kind.TRUTH, Kind.VERDICT) else ANY_SCORE
    return let_check(name, type_.scale, type_.kind is Kind.VERDICT and type_.better < 0, scores)


def _compiled(name: str, module: Module) -> Rubric | UserFunction | None:
    library, _, own_name = name.rpartition(".")
    if library:
        module = module.declared[library].compiled()
    declared = module.declared[own_name]
    if declared.is_only_extended:
        return None
    compiled: Rubric | UserFunction | None = declared.compiled()
    return compiled


def callee_of(name: str, check: Check, context: Context, embedders: tuple[Model, ...]) -> Effect | None:
    """What a check calls under this name. None where a mistake has been reported elsewhere."""
    trace = context.trace
    if name == EMBEDDER:
        if not embedders:
            hint = 'declare `model embedder { id: "…" }`, and write `expect(…, embedder: embedder)`'
            raise EvaldslError(f"the check `{check.name}` needs an embedding model", hint)
        trace.judges.add(embedders[0].identity)
        return Similarity(embedders[0])
    callee: Rubric | UserFunction | None
    if ":" in name:
        callee = _standard_rubric(name, context.module)
    else:
        callee = _compiled(name, context.module)
    if isinstance(callee, UserFunction):
        trace.written.append(callee.function.fingerprint())
        return callee
    if context.judges == ():
        raise EvaldslError(f"no model is named to judge the check `{check.name}`", "add `judge: MODEL` to the eval")
    if callee is None or context.judges is None:
        return None
    for judge in context.judges:
        check_judge(judge, callee)
    trace.rubrics[callee.name] = callee.fingerprint
    trace.judges.update(judge.identity for judge in context.judges)
    return Judgement(callee, context.judges, reasks=callee.reasks)


def _standard_rubric(reference: str, module: Module) -> Rubric | None:
    """The rubric that a reference such as `std/answers:meets_rubric` names."""
    path, _, name = reference.partition(":")
    library = module.compilation.load_from(STD, STD.file(path), path.rpartition("/")[2] + ".")
    if library is None:
        return None
    rubric: Rubric | None = library.declared[name].compiled()
    return rubric
