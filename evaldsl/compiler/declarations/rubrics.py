"""`rubric` declarations, and the parameters that they share with prompts."""

import re
from dataclasses import asdict, replace
from functools import partial

from evaldsl.compiler.declarations.fields import ancestry, part_of, read_fields
from evaldsl.compiler.declarations.scales import BUILT_IN, WrittenScale, inline_scale
from evaldsl.compiler.declarations.schemas import RubricFields, Written
from evaldsl.compiler.evaluation.templates import Template, parse_template
from evaldsl.compiler.expressions.arguments import bind, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Context, constant, variable
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS
from evaldsl.compiler.expressions.inputs import checked_template
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import Rubric, digest
from evaldsl.core.errors import listing, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.values import Scale, Value, preview, read_number, to_text
from evaldsl.judging import FORMATS, Example, ReplyFormat
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

_OPTIONS = [option.name for option in JUDGE_OPTIONS.parameters]


def signature_of(declared: Declared, returns: Kind) -> Signature:
    """A declaration's parameters. One that extends another keeps that one's, and may give them new defaults."""
    parameters: dict[str, Parameter] = {}
    chain = ancestry(declared)
    for link in reversed(chain):
        _check_parameters(link, inherited=list(parameters))
        for written in link.block.parameters or ():
            name = written.name.text
            if written.default:
                default = compile_expression(written.default, Context(link.module))
                parameters[name] = Parameter(name, default=default.value)
            elif name not in parameters:
                parameters[name] = Parameter(name)
    comments = (link.node.span.comment_above() for link in chain)
    doc = next((comment for comment in comments if comment), "")
    return Signature(declared.name, tuple(parameters.values()), returns, doc)


def _check_parameters(declared: Declared, inherited: list[str]) -> None:
    module = declared.module
    seen = set()
    for written in declared.block.parameters or ():
        name, span = written.name.text, written.name.span
        if name in _OPTIONS and declared.kind == "rubric":
            module.error(span, f"`{name}` is an option of every call, so no parameter may have that name", "rename it")
        elif name in seen:
            module.error(span, f"the parameter `{name}` is declared twice", "rename one of them")
        elif inherited and name not in inherited:
            message = f"a rubric must use the parameters of the rubric that it extends, which has no `{name}`"
            module.error(span, message, suggest(name, inherited, "parameters"))
        seen.add(name)


def parameter_context(declared: Declared, signature: Signature) -> Context:
    """The context of a rubric's or a prompt's fields, whose names are its parameters."""
    names = {parameter.name: variable(parameter.name) for parameter in signature.parameters}
    name = declared.node.name.text
    return Context(declared.module, f"the {declared.kind} `{name}`", names, head=f"{declared.kind} {name}")


def compile_rubric(declared: Declared) -> Rubric | None:
    fields, written = read_fields(declared, RubricFields)
    if ancestry(declared)[-1].block.parent:
        return None
    signature = signature_of(declared, Kind.VERDICT)
    context = parameter_context(declared, signature)
    criteria = _template(fields.criteria, context)
    system = _template(fields.system, context)
    user = _template(fields.user, context)
    reply = _reply_format(fields.reply)
    swap = _swap(fields.swap, signature)
    if user and user.text:
        _check_parameters_shown(user, system, written["user"], context)
    written_scale = _scale(fields.scale)
    if written_scale is None:
        return None
    scale = written_scale.scale
    meanings = tuple(_meaning(written_scale, point.label, context) for point in scale.points)
    examples = _cases(fields.examples, written.get("examples"), signature, scale)
    tests = _cases(fields.tests, written.get("tests"), signature, scale)
    if reply and reply.kind == "likelihood" and scale.kind == "real":
        message = f"`likelihood()` needs a scale with separate points, but `{scale.name}` is continuous"
        written["reply"].error(message, "use labels or whole numbers")
        return None
    fingerprint = digest(
        [str(parameter) for parameter in signature.parameters],
        [scale.kind, scale.low, scale.high, [[point.label, point.value] for point in scale.points]],
        [_for_fingerprint(template) for template in (criteria, system, user, *meanings)],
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
        better=fields.better if _keeps_direction(declared) else None,
    )


def _for_fingerprint(template: Template | None) -> Value:
    if template is None:
        return None
    return [template.text, dict(template.constants)]


def _check_parameters_shown(user: Template, system: Template | None, field: Written, context: Context) -> None:
    """Report each parameter that the author's own prompt neither shows nor leaves out on purpose."""
    used = user.variables
    if system:
        used |= system.variables
    if not used <= context.names.keys() | user.constants.keys():
        return  # an unknown name may be a misspelt parameter
    for name in sorted(context.names.keys() - used):
        if not re.search(rf"\{{#-?\s*{name}\s*-?#\}}", user.text):
            message = f"this prompt never shows `{name}` to the judge"
            hint = f"write `{{{{ {name} }}}}` in it, or the comment `{{# {name} #}}` to leave it out on purpose"
            context.error(field.name.span, message, hint)


def _keeps_direction(declared: Declared) -> bool:
    """Whether `better` applies. It is about one scale, so a rubric that replaces the scale does not inherit it."""
    for link in ancestry(declared):
        given = {field.name.text for field in link.block.fields}
        if "better" in given:
            return True
        if "scale" in given:
            return False
    return False


def _template(field: Written | None, context: Context) -> Template | None:
    if field is None:
        return None
    context = replace(context, module=field.module)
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


def _cases(
    cases: list[dict[str, Value]] | None, field: Written | None, signature: Signature, scale: Scale
) -> tuple[Example, ...]:
    """A rubric's `examples` or `tests`, without those that have a mistake."""
    if not (cases and field):
        return ()
    examples = []
    for index, case in enumerate(cases):
        example = _case(case, part_of(field.node, index), field.module, signature, scale)
        if example:
            examples.append(example)
    return tuple(examples)


def _case(
    case: dict[str, Value], node: tree.Expression, module: Module, signature: Signature, scale: Scale
) -> Example | None:
    names = [parameter.name for parameter in signature.parameters]
    known = [*names, "verdict", "because"]
    for name in case:
        if name not in known:
            hint = suggest(name, known, "fields of a case")
            module.error(_span_of_key(node, name), f"`{signature.name}` has no parameter `{name}`", hint)
            return None
    needed = [parameter.name for parameter in signature.parameters if parameter.default is REQUIRED] + ["verdict"]
    if absent := [name for name in needed if name not in case]:
        module.error(node.span, f"this case needs {listing(absent)}", f"give {listing(needed)}")
        return None
    verdict = _on_scale(case["verdict"], scale)
    if verdict is None:
        hint = f"the scale goes from {scale.low} to {scale.high}"
        if scale.kind == "labels":
            hint = suggest(to_text(case["verdict"]), [point.label for point in scale.points], "labels")
        message = f"{preview(case['verdict'])} is not on the scale `{scale.name}`"
        module.error(part_of(node, "verdict").span, message, hint)
        return None
    arguments = {name: case[name] for name in names if name in case}
    return Example(arguments, verdict, to_text(case.get("because")))


def _span_of_key(node: tree.Expression, name: str) -> SourceSpan:
    """Where a record's field is named or, if the expression does not show that, the whole of it."""
    if isinstance(node, tree.RecordOf):
        for field in node.fields:
            if field.name.text == name:
                return field.name.span
    return node.span


def _on_scale(verdict: Value, scale: Scale) -> str | float | None:
    """A case's verdict as a label or, on a scale of numbers, as a number. None if it is not on the scale."""
    if scale.kind == "labels":
        return _label_of(verdict, scale)
    number = read_number(to_text(verdict))
    if number is None or not scale.low <= number <= scale.high:
        return None
    if scale.kind == "whole" and number != int(number):
        return None
    return number


def _label_of(verdict: Value, scale: Scale) -> str | None:
    if isinstance(verdict, int | float):
        return scale.label_of(verdict)
    if not isinstance(verdict, str):
        return None
    point = scale.point_named(verdict)
    return point.label if point else None
