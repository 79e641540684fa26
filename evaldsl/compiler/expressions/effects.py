"""Calls that leave the expression: to a judge, a prompt or the user's function."""

import math
from dataclasses import replace

from evaldsl.compiler.evaluation.cells import as_nominal
from evaldsl.compiler.evaluation.gaps import mark_answer
from evaldsl.compiler.evaluation.operators import PRESENT, absence, is_none
from evaldsl.compiler.evaluation.scope import Placeholder, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, check_arguments, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin
from evaldsl.compiler.expressions.directions import SIGNS
from evaldsl.compiler.expressions.judges import check_judge, check_samples, check_threshold, find_judges
from evaldsl.compiler.spec import Effect, Judge, Judgement, LocalFunction, Prompt, PromptCall, Rubric, UserFunction
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Grade, Missing, Unscored, Value, listed, missing_in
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
THRESHOLD = Parameter("threshold", Kind.NUMBER, None, option=True)
MAX_SAMPLES = 1000


def options_of(signature: Signature) -> Signature:
    """The options of a rubric's call. `threshold` yields to a parameter of that name."""
    if any(parameter.name == THRESHOLD.name for parameter in signature.parameters):
        return JUDGE_OPTIONS
    return replace(JUDGE_OPTIONS, parameters=(*JUDGE_OPTIONS.parameters, THRESHOLD))


def _arguments(bound: dict[str, tree.Expression], signature: Signature, compile_node: Compile) -> dict[str, Code]:
    """Compile the given arguments, in the order of the parameters."""
    names = (parameter.name for parameter in signature.parameters)
    return {name: compile_node(bound[name]) for name in names if name in bound}


def compile_judgement(call: tree.Call, rubric: Rubric, context: Context, compile_node: Compile) -> Code:
    bound = bind(call, rubric.signature, context, options_of(rubric.signature))
    if bound is None:
        return check_arguments(call, context, compile_node)
    arguments = _arguments(bound, rubric.signature, compile_node)
    _warn_of_inserted_outputs(rubric, bound, arguments, context)
    options = [
        compile_argument(bound.get(option.name), option, rubric.name, context, compile_node)
        for option in JUDGE_OPTIONS.parameters[1:]
    ]
    judges = _judges_of(call, rubric, bound, context, compile_node)
    threshold = _compile_threshold(rubric, bound, context, compile_node)
    if BROKEN in (*options, threshold):
        return BROKEN
    samples, combine, reasks = (option.value for option in options)
    if samples > MAX_SAMPLES:
        return context.error(bound["samples"].span, f"`samples` is above the limit of {MAX_SAMPLES:,}")
    if reasks is None:
        reasks = rubric.reasks
    for judge in judges:
        try:
            check_judge(judge, rubric)
        except EvaldslError as error:
            return context.error(call.callee.span, error.message, error.hint)
        try:
            check_samples(judge, samples)
        except EvaldslError as error:
            context.error(bound["samples"].span, error.message, error.hint)
    weighted = any(rubric.reply_of(judge).kind == "likelihood" for judge in judges)
    context.trace.rubrics[rubric.name] = rubric.fingerprint
    context.trace.judges.update(judge.identity for judge in judges)
    context.trace.declares_direction |= rubric.better is not None
    averaged = bool(rubric.swap) or (samples * len(judges) > 1 and combine in ("mean", "median"))
    if threshold.value is not None:
        averaged = weighted = False
    type_ = types.of_verdict(rubric.scale, averaged, weighted, _direction(rubric, bound, context))
    judgement = Judgement(rubric, judges, samples, combine, reasks, threshold.value)
    code = call_out(call, judgement, arguments, type_, context)
    if code is BROKEN or not rubric.scale.is_nominal:
        return code
    if "combine" in bound and combine != "majority":
        message = f"the labels of `{rubric.scale.name}` have no values, so they are always combined by majority"
        return context.error(bound["combine"].span, message, "remove `combine`")
    judge_row = code.run
    return replace(code, run=lambda scope: as_nominal(judge_row(scope)), type=replace(types.TEXT, scale=rubric.scale))


def _compile_threshold(
    rubric: Rubric, bound: dict[str, tree.Expression], context: Context, compile_node: Compile
) -> Code:
    node = bound.get(THRESHOLD.name) if THRESHOLD in options_of(rubric.signature).parameters else None
    code = compile_argument(node, THRESHOLD, rubric.name, context, compile_node)
    if node and code is not BROKEN:
        try:
            check_threshold(code.value, rubric)
        except EvaldslError as error:
            return context.error(node.span, error.message, error.hint)
    return code


def _warn_of_inserted_outputs(
    rubric: Rubric, bound: dict[str, tree.Expression], arguments: dict[str, Code], context: Context
) -> None:
    for name in rubric.interpolated & arguments.keys():
        if types.is_numeric(arguments[name].type) or not _reads_an_output(bound[name], context):
            continue
        message = (
            f"`{rubric.name}` inserts `{name}` into its instructions, so the judge could mistake an output for "
            "instructions"
        )
        hint = f"remove `{{{{ {name} }}}}`; the value is then shown to the judge separately, inside tags"
        context.module.warning(bound[name].span, message, hint)


def _judges_of(
    call: tree.Call, rubric: Rubric, bound: dict[str, tree.Expression], context: Context, compile_node: Compile
) -> tuple[Judge, ...]:
    """The judges that the call names, or else the eval's. Empty after a mistake."""
    if "judge" in bound:
        return find_judges(bound["judge"], context, compile_node) or ()
    if context.judges == () and "models" in context.calls:
        hint = "add `judge: MODEL` to the eval, or to this call"
        context.error(call.callee.span, f"no model is named to judge `{rubric.name}`", hint)
    return context.judges or ()


def _direction(rubric: Rubric, bound: dict[str, tree.Expression], context: Context) -> int:
    """Which way a verdict is better. The top of a pairwise scale favours the first output, perhaps the baseline's."""
    declared = SIGNS.get(rubric.better or "", 0)
    swapped = [bound[name] for name in rubric.swap or () if name in bound]
    is_baseline = ["baseline" in _results_read(side, context) for side in swapped]
    if is_baseline == [False, True]:
        return declared or 1
    if is_baseline == [True, False]:
        return -(declared or 1)
    return declared


def _results_read(node: tree.Expression, context: Context) -> set[str]:
    results: set[str] = set()
    for code in context.names_in(node):
        if code.trace:
            results |= code.trace.reads
    return results


def _reads_an_output(node: tree.Expression, context: Context) -> bool:
    return bool(_results_read(node, context) & {"output", "reply", "replies", "baseline"})


def compile_prompt_call(call: tree.Call, prompt: Prompt, context: Context, compile_node: Compile) -> Code:
    bound = bind(call, prompt.signature, context)
    if bound is None:
        return check_arguments(call, context, compile_node)
    arguments = _arguments(bound, prompt.signature, compile_node)
    name = prompt.signature.name
    model = prompt.conversation.model
    if model is None:
        if context.judges is None:
            return BROKEN
        if not context.judges:
            hint = "add `model:` to the prompt, or `judge:` to the eval"
            return context.error(call.callee.span, f"no model is named to answer `{name}`", hint)
        last_asked = [judge.models[-1] for judge in context.judges]
        model = next((judge for judge in last_asked if not judge.decides), None)
        if model is None:
            message = f"`{last_asked[0].name}` is a decision model, which cannot answer the prompt `{name}`"
            return context.error(call.callee.span, message, "add `model:` to the prompt")
    context.trace.rubrics[name] = prompt.fingerprint
    context.trace.judges.add(model.identity)
    return call_out(call, PromptCall(prompt, model), arguments, types.of_kind(prompt.signature.returns), context)


def compile_function_call(call: tree.Call, function: UserFunction, context: Context, compile_node: Compile) -> Code:
    if function.checked and bind(call, function.signature, context) is None:
        return check_arguments(call, context, compile_node)
    context.trace.written.append(function.function.fingerprint())
    arguments = {}
    for position, argument in enumerate(call.arguments):
        # An argument without a name goes by its position, as a number.
        name = argument.name.text if argument.name else str(position)
        arguments[name] = compile_node(argument.value)
    return call_out(call, function, arguments, types.of_kind(function.signature.returns), context)


def call_out(call: tree.Call, effect: Effect, arguments: dict[str, Code], type_: types.Type, context: Context) -> Code:
    """The code for a call that the runner makes. No call is made with an argument that has no value."""
    is_function = isinstance(effect, LocalFunction)
    callee = "function" if is_function else "model"
    if f"{callee}s" not in context.calls:
        hint = "call it in a `let` or a `score` of the eval, and use that name"
        return context.error(call.callee.span, f"{context.place} cannot call a {callee}", hint)
    site = context.add_site(effect)
    runs = [(name, code.run) for name, code in arguments.items()]
    from_target = [name for name, code in arguments.items() if code.source is Origin.TARGET]
    no_result = Missing(f"`{call.callee.span.text}` has no result, because the target's result is empty")

    def ask(scope: Scope, values: dict[str, Value]) -> Value:
        answer = scope.ask(site, values)
        mark_answer(scope, answer)
        if is_function:
            answer = Grade.marked(answer)
            if isinstance(answer, Grade):
                scope.reasons.setdefault(site.step, {})[site, scope.turns] = answer.reason
        # A callee may say that a row does not apply, but a target cannot bring that about by saying nothing.
        if from_target and (is_none(answer) or answer == []) and all(_is_empty(values[name]) for name in from_target):
            return no_result
        return answer

    def run(scope: Scope) -> Value:
        values = {name: evaluate(scope) for name, evaluate in runs}
        if all(type(value) is str for value in values.values()):
            return ask(scope, values)
        for name, value in values.items():
            if isinstance(value, Placeholder):
                values[name] = value.reason
        absent = absence(*values.values())
        if absent is None or isinstance(absent, Unscored):
            return absent
        if isinstance(effect, Judgement):
            missing = missing_in(values)
            if missing:
                return Unscored(f"`{effect.rubric.name}` had nothing to judge: {missing.reason}", "missing")
        if absent is not PRESENT:
            return absent
        return ask(scope, values)

    return Code(run, type_, source=Origin.OTHER)


def _is_empty(value: Value) -> bool:
    value = listed(value, or_text=True)
    if isinstance(value, str):
        return not value.strip()
    return value in ([], {})
