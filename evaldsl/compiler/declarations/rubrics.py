"""`rubric` declarations."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

from evaldsl.compiler.declarations.cases import CaseReader
from evaldsl.compiler.declarations.fields import ancestry, read_fields
from evaldsl.compiler.declarations.parameters import check_added_defaults, parameter_context, signature_of
from evaldsl.compiler.declarations.scales import BUILT_IN, WrittenScale, inline_scale
from evaldsl.compiler.declarations.schemas import RubricFields, Written
from evaldsl.compiler.evaluation.templates import Template, parse_template
from evaldsl.compiler.expressions.arguments import bind, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Context, constant
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.expressions.templates import checked_template
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import Rubric, digest
from evaldsl.core.errors import listing, suggest
from evaldsl.core.signatures import Kind, Signature
from evaldsl.core.values import Value, preview
from evaldsl.judging import FORMATS, ReplyFormat
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan


def compile_rubric(declared: Declared) -> Rubric | None:
    context = parameter_context(declared)
    fields, written = read_fields(declared, RubricFields, context)
    if ancestry(declared)[-1].block.parent:
        return None
    signature = signature_of(declared, Kind.VERDICT)
    criteria = _template(fields.criteria, context)
    system = _template(fields.system, context)
    user = _template(fields.user, context)
    reply = _reply_format(fields.reply)
    swap = _swap(fields.swap, signature)
    if user and user.text:
        _check_parameters_shown(user, system, written["user"], declared, context)
    written_scale = _scale(fields.scale)
    if written_scale is None:
        return None
    scale = written_scale.scale
    of_scale = context.of(written["scale"].author)
    meanings = tuple(_meaning(written_scale, point.label, of_scale) for point in scale.points)
    templates = (criteria, system, user, *meanings)
    in_templates = {name for template in templates if template for name in template.variables}
    check_added_defaults(declared, signature, in_templates)
    cases = CaseReader(signature, scale, context)
    examples = cases.examples(fields.examples, written.get("examples"))
    tests = cases.tests(fields.tests, written.get("tests"), in_templates)
    if reply and reply.kind == "likelihood" and scale.kind == "real":
        message = f"`likelihood()` needs a scale with separate points, but `{scale.name}` is continuous"
        written["reply"].error(message, "use labels or whole numbers")
        return None
    for name in ("swap", "better"):
        if scale.is_nominal and name in written:
            message = f"`{name}` needs a scale with values, and the labels of `{scale.name}` have none"
            written[name].error(message, "give each label a value, as in `good = 1`")
            return None
    fingerprint = digest(
        [str(parameter) for parameter in signature.parameters],
        [scale.kind, scale.low, scale.high, [[point.label, point.value] for point in scale.points]],
        [_for_fingerprint(template) for template in templates],
        [asdict(example) for example in examples],
        asdict(reply) if reply else None,
        swap,
    )
    return Rubric(
        signature=signature,
        scale=scale,
        meanings=meanings,
        criteria=criteria,
        system=system,
        user=user,
        examples=examples,
        tests=tests,
        reply=reply,
        swap=swap,
        reasks=fields.reasks,
        fingerprint=fingerprint,
        better=fields.better if _keeps_direction(declared, written) else None,
    )


def _for_fingerprint(template: Template | None) -> Value:
    if template is None:
        return None
    return [template.text, dict(template.constants), *_constants_of_parts(template)]


def _constants_of_parts(template: Template) -> Iterator[Value]:
    for part in template.parts.values():
        if part.constants:
            yield dict(part.constants)
        yield from _constants_of_parts(part)


def _check_parameters_shown(
    user: Template, system: Template | None, field: Written, declared: Declared, context: Context
) -> None:
    """Report each parameter that the author's own prompt neither shows nor leaves out on purpose."""
    used = user.variables
    if system:
        used |= system.variables
    if not used <= context.names.keys():
        return  # an unknown name may be a misspelt parameter
    for name in sorted(context.names.keys() - used):
        if name not in context.of(field.author).names:
            message = f"the inherited prompt never shows `{name}` to the judge"
            hint = f'add it: `user: inherited + "\\n\\n{{{{ {name} }}}}"`'
            context.error(_where_added(name, declared), message, hint)
        elif not re.search(rf"\{{#-?\s*{name}\s*-?#\}}", user.text):
            message = f"this prompt never shows `{name}` to the judge"
            hint = f"write `{{{{ {name} }}}}` in it, or the comment `{{# {name} #}}` to leave it out on purpose"
            context.error(field.name.span, message, hint)


def _where_added(name: str, declared: Declared) -> SourceSpan:
    parameters = (written for link in reversed(ancestry(declared)) for written in link.block.parameters or ())
    return next(written.name.span for written in parameters if written.name.text == name)


def _keeps_direction(declared: Declared, written: dict[str, Written]) -> bool:
    """Whether `better` applies. It is about one scale, so a rubric that replaces the scale does not inherit it."""
    if "better" not in written:
        return False
    if any(field.name.text == "better" for field in declared.block.fields):
        return True
    chain = ancestry(declared)
    return chain.index(written["better"].author) <= chain.index(written["scale"].author)


def _template(field: Written | None, context: Context) -> Template | None:
    if field is None:
        return None
    context = context.of(field.author)
    code = compile_expression(field.node, context)
    if isinstance(code.value, str):
        template, _ = checked_template(code, field.node, context, strict=True)
        return template
    if code is not BROKEN:
        hint = 'write it in quotes, with parameters as variables: "… {{ name }} …"'
        field.error(f"`{field.name.text}` must be a template", hint)
    return parse_template("")


def _scale(field: Written | None) -> WrittenScale | None:
    if field is None:
        return None
    if isinstance(field.node, tree.Range):
        return inline_scale(field.node, field.module)
    if isinstance(field.node, tree.Name) and field.node.text in BUILT_IN.keys() - field.module.names("scale"):
        return BUILT_IN[field.node.text]
    declared = field.module.find(field.node, "scale", also=tuple(BUILT_IN))
    return declared.compiled() if declared else None


def _meaning(scale: WrittenScale, label: str, context: Context) -> Template:
    written = scale.meanings.get(label)
    if not (scale.module and written):
        return parse_template("")
    code = constant(written.value, (written.span,))
    template, _ = checked_template(code, written, replace(context, module=scale.module), strict=True)
    return template


def _reply_format(field: Written | None) -> ReplyFormat | None:
    if field is None or isinstance(field.node, tree.Hole):
        return None
    context = Context(field.module, "`reply`")
    call = field.node
    if not isinstance(call, tree.Call):
        call = tree.Call(call.span, call, ())  # `tags` means `tags()`
    name = call.callee.text if isinstance(call.callee, tree.Name) else ""
    if name not in FORMATS:
        hint = suggest(name, FORMATS) or f"write one of {listing((f'{kind}()' for kind in FORMATS), 'or')}"
        context.error(call.callee.span, f"`{call.callee.span.text}` is not a reply format", hint)
        return None
    bound = bind(call, FORMATS[name], context)
    if bound is None:
        return None
    compile_node = partial(compile_expression, context=context)
    options = {}
    for parameter in FORMATS[name].parameters:
        options[parameter.name] = compile_argument(bound.get(parameter.name), parameter, name, context, compile_node)
    for option, code in options.items():
        if not code.constant:
            return None
        if option == "reasoning" and code.value is None:
            continue
        if not (isinstance(code.value, str) and code.value.strip()):
            context.error(bound[option].span, f"`{option}` of `{name}` needs a name, not {preview(code.value)}")
            return None
    if name == "pattern" and "(" not in options["pattern"].value:
        hint = r"put the verdict in parentheses: 'Rating: (\d)'"
        context.error(bound["pattern"].span, "this pattern has no group", hint)
    return ReplyFormat(name, **{option: code.value for option, code in options.items()})  # type: ignore[arg-type]


def _swap(field: Written | None, signature: Signature) -> tuple[str, str] | None:
    if field is None:
        return None
    items = field.node.items if isinstance(field.node, tree.ListOf) else ()
    names = [item.span.text.strip("\"'") for item in items]
    if len(names) != 2 or names[0] == names[1]:
        field.error("`swap` must name two parameters", "write `swap: [first, second]`")
        return None
    known = [parameter.name for parameter in signature.parameters]
    for item, name in zip(items, names, strict=True):
        if name not in known:
            hint = suggest(name, known, "parameters")
            field.module.error(item.span, f"`{signature.name}` has no parameter `{name}`", hint)
    return names[0], names[1]
