"""`attach(path)`. The file is read as a call is made, so once for a row however often its step is evaluated."""

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, compile_argument
from evaldsl.compiler.expressions.authors import untrusted_author
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, constant
from evaldsl.compiler.loading.guards import refusal
from evaldsl.compiler.spec import Attach
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Signature
from evaldsl.core.values import Unscored, Value
from evaldsl.data.attachments import content_hash, read_attachment
from evaldsl.syntax import tree


def compile_attach(
    call: tree.Call, node: tree.Expression, signature: Signature, context: Context, compile_node: Compile
) -> Code:
    trace = context.trace
    sites_before = len(trace.sites)
    origins_before = len(trace.origins)
    path = compile_argument(node, signature.parameters[0], "attach", context, compile_node)
    if path is BROKEN:
        return BROKEN
    names = context.names_in(node)
    origins = trace.origins[origins_before:]
    if any(not name.trace and name.source is Origin.SPEC for name in names):
        origins = trace.origins  # the path comes from a loop over a constant, which was compiled earlier
    if library := untrusted_author(origins, context.module):
        error = refusal(library, "attach a file")
        return context.error(call.span, error.message, error.hint)
    paths = context.module.compilation.project_paths
    if path.constant:
        try:
            part = read_attachment(path.value, paths)
        except EvaldslError as error:
            return context.error(call.span, error.message, error.hint)
        trace.written.append(content_hash(part))
        if not context.calls:  # a constant, a prompt's field or a rubric's example
            return constant(part)
    elif not (context.columns and context.calls):
        message = f"{context.place} can attach only a path that is written directly in the spec"
        return context.error(call.span, message, "attach it in a target, a `let` or a `score`, and use that value here")
    elif len(trace.sites) > sites_before or any(_is_a_result(name, context) for name in names):
        message = "the path to attach must come from the row or the spec, so that it can be checked before any call"
        hint = "to use an image that a target made, have the target return a data URL"
        return context.error(call.span, message, hint)
    reads_loop_variable = any(not name.trace for name in names)
    evaluate_path = None if reads_loop_variable else path.run
    site = context.add_site(Attach(paths, call.span, reads_row=not path.constant, path=evaluate_path))

    def run(scope: Scope) -> Value:
        written = path.run(scope)
        if isinstance(written, Unscored):
            return written
        return scope.ask(site, {"path": written})

    return Code(run, types.ATTACHMENT, source=min(path.source, Origin.DATA))


def _is_a_result(name: Code, context: Context) -> bool:
    """Whether a name may hold what a target, a model or a function gave."""
    if name.source is not Origin.OTHER:
        return name.source is Origin.TARGET
    # The variable of a comprehension has no trace, and its list is in the trace of the whole expression.
    trace = name.trace or context.trace
    return bool(trace.judges) or any(not isinstance(site.effect, Attach) for site in trace.sites)
