"""`attach(path)`. The file is read as a call is made, so once for a row however often its step is evaluated."""

from evaldsl.compiler.evaluation.scope import Scope, Site
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, compile_argument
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
    from evaldsl.libraries.project import project_folder

    trace, compilation = context.trace, context.module.compilation
    earlier_sites, earlier_origins = len(trace.sites), len(trace.origins)
    if (path := compile_argument(node, signature.parameters[0], "attach", context, compile_node)) is BROKEN:
        return BROKEN
    names = [code for it in node.walk() if isinstance(it, tree.Name) and (code := context.names.get(it.text))]
    loops_over_constant = any(not name.trace and name.source is Origin.SPEC for name in names)
    origins = trace.origins[0 if loops_over_constant else earlier_origins :]
    authors = (it for it in compilation.guarded_modules() if any(at.file is it.document.file for at in origins))
    if library := next(authors, context.module).guarded:
        error = refusal(library, "attach a file")
        return context.error(call.span, error.message, error.hint)
    folder = next(iter(compilation.modules), context.module.path).parent
    project = project_folder(folder)
    if path.constant:
        try:
            part = read_attachment(path.value, folder, project)
        except EvaldslError as error:
            return context.error(call.span, error.message, error.hint)
        trace.written.append(content_hash(part))
        if not context.calls:  # a constant, a prompt's field or a rubric's example
            return constant(part)
    elif not (context.columns and context.calls):
        hint = "attach it in a target, a `let` or a `score`, and use that value here"
        return context.error(
            call.span, f"{context.place} can attach only a path that is written directly in the spec", hint
        )
    elif len(trace.sites) > earlier_sites or any(_is_a_result(name, context) for name in names):
        message = "the path to attach must come from the row or the spec, so that it can be checked before any call"
        return context.error(
            call.span, message, "to use an image that a target made, have the target return a data URL"
        )
    effect = Attach(
        folder, project, call.span, not path.constant, path.run if all(name.trace for name in names) else None
    )
    trace.sites.append(site := Site(effect, context.step, context.conditional, context.looped))

    def run(scope: Scope) -> Value:
        written = path.run(scope)
        return written if isinstance(written, Unscored) else scope.ask(site, {"path": written})

    return Code(run, types.ATTACHMENT, source=min(path.source, Origin.DATA))


def _is_a_result(name: Code, context: Context) -> bool:
    """Whether a name may hold what a target, a model or a function gave."""
    if name.source is not Origin.OTHER:
        return name.source is Origin.TARGET
    # The variable of a comprehension has no trace, and its list is in the trace of the whole expression.
    trace = name.trace or context.trace
    return bool(trace.judges) or any(not isinstance(site.effect, Attach) for site in trace.sites)
