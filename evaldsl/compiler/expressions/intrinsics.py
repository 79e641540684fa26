"""Functions that the compiler itself carries out, since they need more than their arguments' values."""

from dataclasses import replace

from evaldsl.compiler.evaluation.gaps import mark_default
from evaldsl.compiler.evaluation.operators import PRESENT, absence
from evaldsl.compiler.evaluation.scope import PENDING, Pending, Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, check_arguments, compile_argument
from evaldsl.compiler.expressions.attach import compile_attach
from evaldsl.compiler.expressions.checklist import CHECKLIST, compile_checklist
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, constant
from evaldsl.compiler.expressions.directions import direction_of_match
from evaldsl.compiler.expressions.effects import call_out
from evaldsl.compiler.expressions.expect import EXPECT, compile_expect
from evaldsl.compiler.expressions.judges import find_models
from evaldsl.compiler.expressions.sandboxed_calls import PASSES_TESTS, SAME_ROWS, compile_code_check
from evaldsl.compiler.loading.guards import check_path
from evaldsl.compiler.spec import Similarity
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Value
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

_NAME = Parameter("name", Kind.TEXT, option=True)

INTRINSICS = {
    signature.name: signature
    for signature in (
        Signature(
            "fallback",
            (Parameter("value"), Parameter("otherwise")),
            doc=(
                "Returns `value`, or `otherwise` if `value` is none, missing or unscored. The report says how often "
                "`otherwise` was used. Where it replaces a failure, the row is a [gap](gates.md#gaps)."
            ),
            group="absent values",
        ),
        Signature(
            "similarity",
            (Parameter("a", Kind.TEXT), Parameter("b", Kind.TEXT), Parameter("model", Kind.MODEL)),
            Kind.NUMBER,
            "The cosine similarity of two texts' embeddings, from -1 to 1: `similarity(output, answer, model: "
            "embedder)`.",
            "likeness",
        ),
        EXPECT,
        CHECKLIST,
        PASSES_TESTS,
        SAME_ROWS,
        Signature(
            "env",
            (_NAME, Parameter("default", default=None, option=True)),
            Kind.TEXT,
            "The value of a variable from the environment or from `.env`. It is an error if the variable is not set "
            "and there is no `default`.",
            "outside the spec",
        ),
        Signature(
            "secret",
            (_NAME,),
            Kind.TEXT,
            "Like `env`, but for API keys. It can be used only in `api_key`, `headers` and `env`, and its value is "
            "never stored or shown.",
            "outside the spec",
        ),
        Signature(
            "file",
            (Parameter("path", Kind.TEXT, option=True),),
            Kind.TEXT,
            "The text of a file. In a field that takes a template, the text is used as a template. The path is "
            "relative to the spec.",
            "outside the spec",
        ),
        Signature(
            "attach",
            (Parameter("path", Kind.TEXT),),
            Kind.RECORD,
            'Attaches an image or a PDF to a message: `user: ["What is the total?", attach(path)]`. The path is '
            "relative to the spec, and the file must be inside the project's folder.",
            "outside the spec",
        ),
    )
}


def compile_intrinsic(call: tree.Call, signature: Signature, context: Context, compile_node: Compile) -> Code:
    if signature.name == "secret":
        hint = 'write `api_key: secret("NAME")`, or `"Bearer " + secret("NAME")` as a header'
        return context.error(call.span, "`secret()` can be used only in `api_key`, `headers` and `env`", hint)
    if signature is CHECKLIST:
        return compile_checklist(call, context, compile_node)
    bound = bind(call, signature, context)
    if bound is None:
        return check_arguments(call, context, compile_node)
    if signature is EXPECT:
        return compile_expect(call, bound, context, compile_node)
    if signature.name == "attach":
        return compile_attach(call, bound["path"], signature, context, compile_node)
    arguments = {}
    for parameter in signature.parameters:
        if parameter.kind is not Kind.MODEL:
            node = bound.get(parameter.name)
            arguments[parameter.name] = compile_argument(node, parameter, signature.name, context, compile_node)
    if BROKEN in arguments.values():
        return BROKEN
    if signature in (PASSES_TESTS, SAME_ROWS):
        return compile_code_check(call, signature, bound, arguments, context)
    if signature.name == "similarity":
        return _similarity(call, arguments, bound["model"], context)
    if signature.name == "fallback":
        return _fallback(call, arguments["value"], arguments["otherwise"], context)
    if signature.name == "env":
        default = arguments["default"] if "default" in bound else None
        code = _env(call, str(arguments["name"].value), default, context)
    else:
        code = _file(bound["path"], str(arguments["path"].value), context)
    context.trace.written.append(code.value)
    return code


def _similarity(call: tree.Call, texts: dict[str, Code], model: tree.Expression, context: Context) -> Code:
    models = find_models(model, context)
    if not models:
        return BROKEN
    context.trace.judges.add(models[0].identity)
    type_ = replace(types.NUMBER, low=-1, high=1, better=direction_of_match(list(texts.values())))
    return call_out(call, Similarity(models[0]), texts, type_, context)


def _fallback(call: tree.Call, value: Code, otherwise: Code, context: Context) -> Code:
    first, second = value.run, otherwise.run

    def run(scope: Scope) -> Value:
        wanted_before = len(scope.wanted)
        marks_before = len(scope.marks)
        earlier_misses = scope.miss, scope.missed
        found = first(scope)
        if found is PENDING or len(scope.wanted) > wanted_before:
            return PENDING
        if isinstance(found, Pending) or absence(found) is PRESENT:
            return found
        scope.fallbacks += 1
        mark_default(scope, found, marks_before)
        if not otherwise.constant:  # a second try, which has a miss of its own if it fails too
            scope.miss, scope.missed = earlier_misses
        return second(scope)

    return context.build(call, run, types.either(value.type, otherwise.type), [value, otherwise])


def _env(call: tree.Call, name: str, default: Code | None, context: Context) -> Code:
    compilation = context.module.compilation
    if name in compilation.environment:
        compilation.variables[name] = compilation.environment[name]
        return constant(compilation.environment[name], (call.span,))
    if default:
        return default
    hint = f'set it in the environment or in `.env`, or give a default: `env("{name}", "…")`'
    return context.error(call.span, f"the variable `{name}` is not set", hint)


def _file(node: tree.Expression, name: str, context: Context) -> Code:
    module = context.module
    try:
        if module.guarded:
            check_path(module.guarded, module.path.parent / name, name)
        source = module.compilation.source(module.path.parent / name)
    except EvaldslError as error:
        return context.error(node.span, error.message, error.hint)
    return constant(source.text, (SourceSpan(source, 0, len(source.text)),))
