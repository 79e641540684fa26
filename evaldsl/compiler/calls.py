"""Calls in expressions: built-in functions, and those that call out to a model or to the user's code."""

import math
from collections.abc import Callable
from dataclasses import replace

from evaldsl.compiler import types
from evaldsl.compiler.arguments import Compile, bind, compile_argument
from evaldsl.compiler.bounds import bounded
from evaldsl.compiler.context import BROKEN, Code, Context, constant
from evaldsl.compiler.guards import check_path
from evaldsl.compiler.operators import PRESENT, absence
from evaldsl.compiler.scope import PENDING, Run, Scope, Site, Unknown
from evaldsl.compiler.spec import Effect, Judgement, Model, Prompt, PromptCall, Rubric, Similarity, UserFunction
from evaldsl.errors import EvaldslError, suggest
from evaldsl.functions import FUNCTIONS, Builtin, schema_problem
from evaldsl.judging import COMBINERS
from evaldsl.signatures import Kind, Parameter, Signature
from evaldsl.stats.catalog import AGGREGATES
from evaldsl.syntax import tree
from evaldsl.syntax.source import Span
from evaldsl.values import Missing, Unscored, Value, missing_in

_NAME = Parameter("name", Kind.TEXT, option=True)

# Functions that the compiler itself carries out, since they need more than their arguments' values.
INTRINSICS = {
    signature.name: signature
    for signature in (
        Signature(
            "fallback",
            (Parameter("value"), Parameter("otherwise")),
            doc="`value`, or `otherwise` where it is none, missing or unscored. The report says how often.",
            group="absent values",
        ),
        Signature(
            "similarity",
            (Parameter("a", Kind.TEXT), Parameter("b", Kind.TEXT), Parameter("model", Kind.MODEL)),
            Kind.NUMBER,
            "The cosine of two texts' embeddings, from -1 to 1: `similarity(output, answer, model: embedder)`.",
            "likeness",
        ),
        Signature(
            "env",
            (_NAME, Parameter("default", default=None, option=True)),
            Kind.TEXT,
            "A variable of the environment or of `.env`. Without a default, one that is not set is an error.",
            "outside the spec",
        ),
        Signature(
            "secret",
            (_NAME,),
            Kind.TEXT,
            "Like `env`, for keys. It may stand only in `api_key` and `headers`, and is never stored or shown.",
            "outside the spec",
        ),
        Signature(
            "file",
            (Parameter("path", Kind.TEXT, option=True),),
            Kind.TEXT,
            "A file's text, which is a template where one is expected. The path is relative to the spec.",
            "outside the spec",
        ),
    )
}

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


def compile_call(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    callee, module = call.callee, context.module
    name = callee.text if isinstance(callee, tree.Name) else ""
    declared = module.declared.get(name)
    if not (declared and declared.kind in ("rubric", "prompt", "function")):
        if name in FUNCTIONS:
            return _builtin(call, FUNCTIONS[name], context, compile_node)
        if name in INTRINSICS:
            return _intrinsic(call, INTRINSICS[name], context, compile_node)
        if name in AGGREGATES:
            hint = f"write it in a metric: `metric m = {name}(…)`"
            return context.error(
                callee.span, f"`{name}` works over all rows, so it cannot stand in {context.place}", hint
            )
        if isinstance(callee, tree.Attribute) and not module.is_qualified(callee) and callee.name.text in FUNCTIONS:
            return context.error(
                callee.name.span, "values have no methods", f"write `{callee.name.text}({callee.base.span.text})`"
            )
    declared = module.find(callee, "function", "rubric", "prompt", also=(*FUNCTIONS, *INTRINSICS))
    match declared.compiled(callee.span) if declared else None:
        case Rubric() as rubric:
            return _judgement(call, rubric, context, compile_node)
        case Prompt() as prompt:
            return _prompt(call, prompt, context, compile_node)
        case UserFunction() as function:
            return _user_function(call, function, context, compile_node)
    return _only_arguments(call, context, compile_node)


def _only_arguments(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    """The arguments of a call that is wrong may have mistakes of their own."""
    for argument in call.arguments:
        if not (argument.name and argument.name.text in ("judge", "model")) and not _names_a_model(argument, context):
            compile_node(argument.value)
    return BROKEN


def _names_a_model(argument: tree.Argument, context: Context) -> bool:
    return argument.value.span.text in context.module.names("model")


def watched(
    node: tree.Node, arguments: Callable[[Scope], list[Value]], call: Callable[..., Value], context: Context
) -> Run:
    """A call that notes when it finds nothing, so that a run can warn if that happens on every row."""
    text = () if context.looped else (node.span.folded,)

    def run(scope: Scope) -> Value:
        values = arguments(scope)
        result = call(*values)
        if type(result) is Missing and not any(value is result for value in values):
            scope.missed += text
        return result

    return run


def _builtin(call: tree.Call, builtin: Builtin, context: Context, compile_node: Compile) -> Code:
    signature = builtin.signature
    if (bound := bind(call, signature, context)) is None:
        return _only_arguments(call, context, compile_node)
    codes = [
        compile_argument(bound.get(p.name), p, signature.name, context, compile_node) for p in signature.parameters
    ]
    if "schema" in bound and codes[-1].value is not None and (problem := schema_problem(codes[-1].value)):
        return context.error(bound["schema"].span, problem)
    runs = [code.run for code in codes]
    run = watched(
        call, lambda scope: [evaluate(scope) for evaluate in runs], bounded(signature.name, builtin.call), context
    )
    return context.build(call, run, _result_type(signature, codes[0].type), codes)


def _result_type(signature: Signature, first: types.Type) -> types.Type:
    if signature.name in ("mean", "min", "max") and first.item:
        exact = signature.name != "mean" and first.item.level == "truth"
        return replace(types.as_measured(first.item), level="truth" if exact else "number")
    if signature.returns is Kind.NUMBER and signature.group in ("likeness", "text") and signature.name != "number":
        return types.FRACTION if signature.group == "likeness" else types.AMOUNT
    return types.list_of(types.TEXT) if signature.returns is Kind.LIST else types.of_kind(signature.returns)


def _intrinsic(call: tree.Call, signature: Signature, context: Context, compile_node: Compile) -> Code:
    if signature.name == "secret":
        hint = 'write `api_key: secret("NAME")`, or `"Bearer " + secret("NAME")` as a header'
        return context.error(call.span, "`secret()` may stand only in `api_key` and `headers`", hint)
    if (bound := bind(call, signature, context)) is None:
        return _only_arguments(call, context, compile_node)
    parameters = [parameter for parameter in signature.parameters if parameter.kind is not Kind.MODEL]
    codes = [compile_argument(bound.get(p.name), p, signature.name, context, compile_node) for p in parameters]
    if BROKEN in codes:
        return BROKEN
    if signature.name == "similarity":
        if not (models := find_models(bound["model"], context)):
            return BROKEN
        context.trace.judges.add(models[0].identity)
        type_ = replace(types.NUMBER, low=-1, high=1)
        return _call_out(call, Similarity(models[0]), {"a": codes[0], "b": codes[1]}, type_, context)
    if signature.name == "fallback":
        return _fallback(call, codes[0], codes[1], context)
    name = str(codes[0].value)
    code = (
        _env(call, name, codes[1] if "default" in bound else None, context)
        if signature.name == "env"
        else _file(bound["path"], name, context)
    )
    context.trace.written.append(code.value)
    return code


def _fallback(call: tree.Call, value: Code, otherwise: Code, context: Context) -> Code:
    first, second = value.run, otherwise.run

    def run(scope: Scope) -> Value:
        wanted = len(scope.wanted)
        found = first(scope)
        if found is PENDING or len(scope.wanted) > wanted:
            return PENDING
        if isinstance(found, Unknown) or absence(found) is PRESENT:
            return found
        scope.fallbacks += 1
        return second(scope)

    return context.build(call, run, types.either(value.type, otherwise.type), [value, otherwise])


def _env(call: tree.Call, name: str, default: Code | None, context: Context) -> Code:
    compilation = context.module.compilation
    if name in compilation.environment:
        compilation.variables[name] = compilation.environment[name]
        return constant(compilation.environment[name], (call.span,))
    hint = f'set it in the environment or in `.env`, or give a default: `env("{name}", "…")`'
    return default or context.error(call.span, f"the variable `{name}` is not set", hint)


def _file(node: tree.Expression, name: str, context: Context) -> Code:
    module = context.module
    try:
        if module.guarded:
            check_path(module.guarded, module.path.parent / name, name)
        source = module.compilation.source(module.path.parent / name)
    except EvaldslError as error:
        return context.error(node.span, error.message, error.hint)
    return constant(source.text, (Span(source, 0, len(source.text)),))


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


def _judgement(call: tree.Call, rubric: Rubric, context: Context, compile_node: Compile) -> Code:
    if (bound := bind(call, rubric.signature, context, JUDGE_OPTIONS)) is None:
        return _only_arguments(call, context, compile_node)
    arguments = _arguments(bound, rubric.signature, compile_node)
    for name in rubric.interpolated & arguments.keys():
        if not types.is_numeric(arguments[name].type) and _reads_an_output(bound[name], context):
            message = f"`{rubric.name}` writes `{name}` into its instructions, where an output can pass for them"
            context.module.warning(bound[name].span, message, f"drop `{{{{ {name} }}}}`: it is then shown, fenced")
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
            f"`{weighted[0].name}` judges by likelihood, but the scale `{rubric.scale.name}` has no points to weigh"
        )
        return context.error(call.callee.span, message, "use labels or whole numbers")
    for judge in judges:
        if samples > 1 and "seed" in judge.settings:
            message = f"`{judge.name}` has a `seed`, so its {samples} samples may all be the same"
            context.module.warning(bound["samples"].span, message, "drop the `seed`, or `samples`")
    context.trace.rubrics[rubric.name] = rubric.fingerprint
    context.trace.judges.update(judge.identity for judge in judges)
    averaged = bool(rubric.swap) or (samples * len(judges) > 1 and combine in ("mean", "median"))
    effect = Judgement(rubric, judges, samples, combine, rubric.reasks if reasks is None else reasks)
    return _call_out(call, effect, arguments, types.of_verdict(rubric.scale, averaged, bool(weighted)), context)


def _reads_an_output(node: tree.Expression, context: Context) -> bool:
    codes = (context.names.get(part.text) for part in node.walk() if isinstance(part, tree.Name))
    return any(code and code.trace and code.trace.reads & {"output", "reply", "replies", "baseline"} for code in codes)


def _prompt(call: tree.Call, prompt: Prompt, context: Context, compile_node: Compile) -> Code:
    if (bound := bind(call, prompt.signature, context)) is None:
        return _only_arguments(call, context, compile_node)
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
    return _call_out(call, PromptCall(prompt, model), arguments, types.of_kind(prompt.signature.returns), context)


def _user_function(call: tree.Call, function: UserFunction, context: Context, compile_node: Compile) -> Code:
    if function.checked and bind(call, function.signature, context) is None:
        return _only_arguments(call, context, compile_node)
    # An argument without a name goes by its position, as a number.
    arguments = {a.name.text if a.name else str(i): compile_node(a.value) for i, a in enumerate(call.arguments)}
    return _call_out(call, function, arguments, types.of_kind(function.signature.returns), context)


def _call_out(call: tree.Call, effect: Effect, arguments: dict[str, Code], type_: types.Type, context: Context) -> Code:
    needs = "functions" if isinstance(effect, UserFunction) else "models"
    if needs not in context.calls:
        hint = "call it in a `let` or a `score` of the eval, and use that name"
        return context.error(call.callee.span, f"{context.place} cannot call a {needs[:-1]}", hint)
    site = Site(effect, context.step, context.conditional, context.looped)
    context.trace.sites.append(site)
    runs = [(name, code.run) for name, code in arguments.items()]
    judged = effect.rubric.name if isinstance(effect, Judgement) else None

    def run(scope: Scope) -> Value:
        values = {name: evaluate(scope) for name, evaluate in runs}
        absent = absence(*(value for value in values.values() if type(value) is not Unknown))
        if judged and absent is not None and not isinstance(absent, Unscored) and (gap := missing_in(values)):
            return Unscored(f"`{judged}` had nothing to judge: {gap.reason}", "missing")
        return scope.ask(site, values) if absent is PRESENT else absent

    return Code(run, type_)
