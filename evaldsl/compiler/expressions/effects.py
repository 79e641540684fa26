"""Calls that leave the expression: to a judge, a prompt or the user's function."""

import math

from evaldsl.compiler.evaluation.gaps import mark_answer
from evaldsl.compiler.evaluation.operators import PRESENT, absence, is_none
from evaldsl.compiler.evaluation.scope import Placeholder, Scope, Site
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, check_arguments, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin
from evaldsl.compiler.expressions.directions import SIGNS
from evaldsl.compiler.spec import Effect, Judgement, Model, Prompt, PromptCall, Rubric, UserFunction
from evaldsl.core.errors import suggest
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Grade, Missing, Unscored, Value, listed, missing_in, to_text
from evaldsl.judging import COMBINERS
from evaldsl.syntax import tree

JUDGE_OPTIONS = Signature(
    "a rubric",
    (
        Parameter("judge", Kind.MODEL, None),
        Parameter("samples", Kind.NUMBER, 1, option=True, bounds=(1, math.inf)),
        Parameter("combine", Kind.TEXT, "mean", option=True, choices=COMBINERS),
        Parameter("reasks", Kind.NUMBER, None, option=True, bounds=(0, math.inf)),
    ),
)
MAX_SAMPLES = 1000
KEEP_SEED = "to measure how replies vary despite a seed, give it as `extra: { seed: … }`"


def find_models(node: tree.Expression, context: Context) -> tuple[Model, ...] | None:
    """The models that a name, or a list of names, stands for. None after a mistake."""
    names = node.items if isinstance(node, tree.ListOf) else (node,)
    if not names:
        context.error(node.span, "this list names no model", suggest("", context.module.names("model"), "models"))
    found = [context.module.find(name, "model") for name in names]
    models = tuple(model for declared in found if declared and (model := declared.compiled(node.span)))
    if len(set(models)) < len(models):
        context.error(node.span, "this list names a model twice", "to ask a judge twice, write `samples: 2`")
    return models if models and len(models) == len(names) else None


def _arguments(bound: dict[str, tree.Expression], signature: Signature, compile_node: Compile) -> dict[str, Code]:
    return {p.name: compile_node(bound[p.name]) for p in signature.parameters if p.name in bound}


def compile_judgement(call: tree.Call, rubric: Rubric, context: Context, compile_node: Compile) -> Code:
    if (bound := bind(call, rubric.signature, context, JUDGE_OPTIONS)) is None:
        return check_arguments(call, context, compile_node)
    arguments = _arguments(bound, rubric.signature, compile_node)
    for name in rubric.interpolated & arguments.keys():
        if not types.is_numeric(arguments[name].type) and _reads_an_output(bound[name], context):
            message = (
                f"`{rubric.name}` inserts `{name}` into its instructions, so the judge could mistake an output for "
                "instructions"
            )
            context.module.warning(
                bound[name].span,
                message,
                f"remove `{{{{ {name} }}}}`; the value is then shown to the judge separately, inside tags",
            )
    options = [
        compile_argument(bound.get(option.name), option, rubric.name, context, compile_node)
        for option in JUDGE_OPTIONS.parameters[1:]
    ]
    judges = find_models(bound["judge"], context) if "judge" in bound else context.judges
    if judges == () and "models" in context.calls:
        context.error(
            call.callee.span,
            f"no model is named to judge `{rubric.name}`",
            "add `judge: MODEL` to the eval, or to this call",
        )
    if BROKEN in options:
        return BROKEN
    samples, combine, reasks = (option.value for option in options)
    if samples > MAX_SAMPLES:
        return context.error(bound["samples"].span, f"`samples` is above the limit of {MAX_SAMPLES:,}")
    judges = judges or ()
    weighted = [judge for judge in judges if rubric.reply_of(judge).kind == "likelihood"]
    if weighted and rubric.scale.kind == "real":
        message = (
            f"`{weighted[0].name}` uses likelihoods, which need a scale with separate points, but "
            f"`{rubric.scale.name}` is continuous"
        )
        return context.error(call.callee.span, message, "use labels or whole numbers")
    for judge in judges:
        if samples > 1 and "seed" in judge.settings:
            message = f"`{judge.name}` has a `seed`, so its {samples} samples may all be the same"
            context.error(bound["samples"].span, message, f"remove `seed` or `samples`; {KEEP_SEED}")
    context.trace.rubrics[rubric.name] = rubric.fingerprint
    context.trace.judges.update(judge.identity for judge in judges)
    averaged = bool(rubric.swap) or (samples * len(judges) > 1 and combine in ("mean", "median"))
    effect = Judgement(rubric, judges, samples, combine, rubric.reasks if reasks is None else reasks)
    type_ = types.of_verdict(rubric.scale, averaged, bool(weighted), _direction(rubric, bound, context))
    context.trace.declares_direction |= rubric.better is not None
    return call_out(call, effect, arguments, type_, context)


def _direction(rubric: Rubric, bound: dict[str, tree.Expression], context: Context) -> int:
    """The top of a pairwise scale favours the first of the two, which may be the baseline's output."""
    declared = SIGNS.get(rubric.better or "", 0)
    sides = [_results_read(bound[name], context) for name in rubric.swap or () if name in bound]
    is_baseline = ["baseline" in results for results in sides]
    if is_baseline == [False, True]:
        return declared or 1
    if is_baseline == [True, False]:
        return -(declared or 1)
    return declared


def _results_read(node: tree.Expression, context: Context) -> set[str]:
    results: set[str] = set()
    for part in node.walk():
        code = context.names.get(part.text) if isinstance(part, tree.Name) else None
        if code and code.trace:
            results |= code.trace.reads
    return results


def _reads_an_output(node: tree.Expression, context: Context) -> bool:
    return bool(_results_read(node, context) & {"output", "reply", "replies", "baseline"})


def compile_prompt_call(call: tree.Call, prompt: Prompt, context: Context, compile_node: Compile) -> Code:
    if (bound := bind(call, prompt.signature, context)) is None:
        return check_arguments(call, context, compile_node)
    arguments, name = _arguments(bound, prompt.signature, compile_node), prompt.signature.name
    model = prompt.conversation.model or next(iter(context.judges or ()), None)
    if model is None:
        if context.judges is not None:
            context.error(
                call.callee.span,
                f"no model is named to answer `{name}`",
                "add `model:` to the prompt, or `judge:` to the eval",
            )
        return BROKEN
    context.trace.rubrics[name] = prompt.fingerprint
    context.trace.judges.add(model.identity)
    return call_out(call, PromptCall(prompt, model), arguments, types.of_kind(prompt.signature.returns), context)


def compile_function_call(call: tree.Call, function: UserFunction, context: Context, compile_node: Compile) -> Code:
    if function.checked and bind(call, function.signature, context) is None:
        return check_arguments(call, context, compile_node)
    context.trace.written.append(function.function.fingerprint())
    # An argument without a name goes by its position, as a number.
    arguments = {a.name.text if a.name else str(i): compile_node(a.value) for i, a in enumerate(call.arguments)}
    return call_out(call, function, arguments, types.of_kind(function.signature.returns), context)


def call_out(call: tree.Call, effect: Effect, arguments: dict[str, Code], type_: types.Type, context: Context) -> Code:
    needs = "functions" if isinstance(effect, UserFunction) else "models"
    if needs not in context.calls:
        hint = "call it in a `let` or a `score` of the eval, and use that name"
        return context.error(call.callee.span, f"{context.place} cannot call a {needs[:-1]}", hint)
    site = Site(effect, context.step, context.conditional, context.looped)
    context.trace.sites.append(site)
    runs = [(name, code.run) for name, code in arguments.items()]
    judged = effect.rubric.name if isinstance(effect, Judgement) else None

    given = [name for name, code in arguments.items() if code.source is Origin.TARGET]
    nothing = Missing(f"`{call.callee.span.text}` has no result, because the target's result is empty")

    def ask(scope: Scope, values: dict[str, Value]) -> Value:
        answer = scope.ask(site, values)
        mark_answer(scope, answer)
        if isinstance(effect, UserFunction) and isinstance(answer := Grade.marked(answer), Grade):
            scope.reasons.setdefault(site.step, {})[site, scope.turns] = to_text(answer.get("reason"))
        # A callee may say that a row does not apply, but a target cannot bring that about by saying nothing.
        excused = given and (is_none(answer) or answer == []) and all(_is_empty(values[name]) for name in given)
        return nothing if excused else answer

    def run(scope: Scope) -> Value:
        values = {name: evaluate(scope) for name, evaluate in runs}
        if all(type(value) is str for value in values.values()):
            return ask(scope, values)
        values = {name: it.reason if isinstance(it, Placeholder) else it for name, it in values.items()}
        absent = absence(*values.values())
        if judged and absent is not None and not isinstance(absent, Unscored) and (gap := missing_in(values)):
            return Unscored(f"`{judged}` had nothing to judge: {gap.reason}", "missing")
        return ask(scope, values) if absent is PRESENT else absent

    return Code(run, type_, source=Origin.OTHER)


def _is_empty(value: Value) -> bool:
    return not value.strip() if isinstance(value := listed(value, or_text=True), str) else value in ([], {})
