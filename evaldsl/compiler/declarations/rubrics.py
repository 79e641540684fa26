"""`rubric` declarations, and the parameters that they share with prompts."""

import re
from dataclasses import asdict, replace

from evaldsl.compiler.declarations.fields import ancestry, part_of, read_fields
from evaldsl.compiler.declarations.scales import BUILT_IN, WrittenScale, inline_scale
from evaldsl.compiler.declarations.schemas import RubricFields, Written
from evaldsl.compiler.evaluation.templates import Template, parse_template
from evaldsl.compiler.expressions.arguments import bind, compile_argument
from evaldsl.compiler.expressions.context import BROKEN, Context, constant, variable
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS
from evaldsl.compiler.expressions.inputs import checked_template
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import Rubric, digest
from evaldsl.core.errors import listing, suggest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.values import Scale, Value, preview, read_number, to_text
from evaldsl.judging import FORMATS, Example, ReplyFormat
from evaldsl.syntax import tree

_OPTIONS = [option.name for option in JUDGE_OPTIONS.parameters]


def signature_of(declared: Declared, returns: Kind) -> Signature:
    """A declaration's parameters. One that extends another keeps that one's, and may give them new defaults."""
    parameters: dict[str, Parameter] = {}
    chain = ancestry(declared)
    for link in reversed(chain):
        inherited, seen = dict(parameters), set()
        for written in link.block.parameters or ():
            name = written.name.text
            if name in _OPTIONS and declared.kind == "rubric":
                link.module.error(
                    written.name.span,
                    f"`{name}` is an option of every call, so no parameter may have that name",
                    "rename it",
                )
            elif name in seen:
                link.module.error(written.name.span, f"the parameter `{name}` is declared twice", "rename one of them")
            elif inherited and name not in inherited:
                message = f"a rubric must use the parameters of the rubric that it extends, which has no `{name}`"
                link.module.error(written.name.span, message, suggest(name, inherited, "parameters"))
            seen.add(name)
            if written.default:
                parameters[name] = Parameter(
                    name, default=compile_expression(written.default, Context(link.module)).value
                )
            parameters.setdefault(name, Parameter(name))
    doc = next(filter(None, (link.node.span.comment_above() for link in chain)), "")
    return Signature(declared.name, tuple(parameters.values()), returns, doc)


def parameter_context(declared: Declared, signature: Signature) -> Context:
    names = {parameter.name: variable(parameter.name) for parameter in signature.parameters}
    kind, name = declared.kind, declared.node.name.text
    return Context(declared.module, f"the {kind} `{name}`", names, head=f"{kind} {name}")


def compile_rubric(declared: Declared) -> Rubric | None:
    fields, written = read_fields(declared, RubricFields)
    if ancestry(declared)[-1].block.parent:
        return None
    signature = signature_of(declared, Kind.VERDICT)
    context = parameter_context(declared, signature)
    criteria, system, user = (
        _template(it, context) if it else None for it in (fields.criteria, fields.system, fields.user)
    )
    reply = _reply_format(fields.reply) if fields.reply else None
    swap = _swap(fields.swap, signature) if fields.swap else None
    if user and user.text:
        used = user.variables | (system.variables if system else frozenset())
        for name in sorted(context.names.keys() - used) if used <= context.names.keys() | user.constants.keys() else ():
            if not re.search(rf"\{{#-?\s*{name}\s*-?#\}}", user.text):
                message = f"this prompt never shows `{name}` to the judge"
                hint = f"write `{{{{ {name} }}}}` in it, or the comment `{{# {name} #}}` to leave it out on purpose"
                declared.module.error(written["user"].name.span, message, hint)
    if not (found := _scale(fields.scale) if fields.scale else None):
        return None
    scale = found.scale
    meanings = tuple(_meaning(found, point.label, context) for point in scale.points)
    examples, tests = (
        tuple(_cases(cases, written[name], signature, scale)) if cases else ()
        for name, cases in (("examples", fields.examples), ("tests", fields.tests))
    )
    if reply and reply.kind == "likelihood" and scale.kind == "real":
        message = f"`likelihood()` needs a scale with separate points, but `{scale.name}` is continuous"
        declared.module.error(written["reply"].node.span, message, "use labels or whole numbers")
        return None
    fingerprint = digest(
        [str(parameter) for parameter in signature.parameters],
        [scale.kind, scale.low, scale.high, [[point.label, point.value] for point in scale.points]],
        [[it.text, dict(it.constants)] if it else None for it in (criteria, system, user, *meanings)],
        [asdict(example) for example in examples],
        asdict(reply) if reply else None,
        swap,
    )
    better = fields.better if _keeps_direction(declared) else None
    parts = (meanings, criteria, system, user, examples, tests, reply, swap)
    return Rubric(signature, scale, *parts, fields.reasks, fingerprint, better)


def _keeps_direction(declared: Declared) -> bool:
    """`better` is about one scale, so a rubric that replaces the scale does not inherit it."""
    given = ({field.name.text for field in link.block.fields} for link in ancestry(declared))
    return "better" in next((names for names in given if names & {"better", "scale"}), ())


def _template(field: Written, context: Context) -> Template:
    context = replace(context, module=field.module)
    code = compile_expression(field.node, context)
    if isinstance(code.value, str):
        return checked_template(code, field.node, context, strict=True)[0]
    if code is not BROKEN:
        hint = 'write it in quotes, with parameters as variables: "… {{ name }} …"'
        context.error(field.node.span, f"`{field.name.text}` must be a template", hint)
    return parse_template("")


def _scale(field: Written) -> WrittenScale | None:
    if isinstance(field.node, tree.Range):
        return inline_scale(field.node, field.module)
    if isinstance(field.node, tree.Name) and field.node.text in BUILT_IN.keys() - field.module.names("scale"):
        return BUILT_IN[field.node.text]
    declared = field.module.find(field.node, "scale", also=tuple(BUILT_IN))
    return declared.compiled() if declared else None


def _meaning(scale: WrittenScale, label: str, context: Context) -> Template:
    if not (scale.module and (written := scale.meanings.get(label))):
        return parse_template("")
    code = constant(written.value, (written.span,))
    return checked_template(code, written, replace(context, module=scale.module), strict=True)[0]


def _reply_format(field: Written) -> ReplyFormat | None:
    context, node = Context(field.module, "`reply`"), field.node
    call = node if isinstance(node, tree.Call) else tree.Call(node.span, node, ())
    name = call.callee.text if isinstance(call.callee, tree.Name) else ""
    if name not in FORMATS:
        if not isinstance(node, tree.Hole):
            hint = suggest(name, FORMATS) or f"write one of {listing((f'{kind}()' for kind in FORMATS), 'or')}"
            context.error(call.callee.span, f"`{call.callee.span.text}` is not a reply format", hint)
        return None
    if (bound := bind(call, FORMATS[name], context)) is None:
        return None
    options = {
        p.name: compile_argument(bound.get(p.name), p, name, context, lambda part: compile_expression(part, context))
        for p in FORMATS[name].parameters
    }
    for option, code in options.items():
        if not code.constant:
            return None
        if not (isinstance(code.value, str) and code.value.strip()) and (option, code.value) != ("reasoning", None):
            context.error(bound[option].span, f"`{option}` of `{name}` needs a name, not {preview(code.value)}")
            return None
    if name == "pattern" and "(" not in options["pattern"].value:
        context.error(
            bound["pattern"].span, "this pattern has no group", r"put the verdict in parentheses: 'Rating: (\d)'"
        )
    return ReplyFormat(name, **{option: code.value for option, code in options.items()})  # type: ignore[arg-type]


def _swap(field: Written, signature: Signature) -> tuple[str, str] | None:
    known = [parameter.name for parameter in signature.parameters]
    items = field.node.items if isinstance(field.node, tree.ListOf) else ()
    names = [item.span.text.strip("\"'") for item in items]
    if len(set(names)) != 2 or len(names) != 2:
        field.module.error(field.node.span, "`swap` must name two parameters", "write `swap: [first, second]`")
        return None
    for item, name in zip(items, names, strict=True):
        if name not in known:
            field.module.error(
                item.span, f"`{signature.name}` has no parameter `{name}`", suggest(name, known, "parameters")
            )
    return names[0], names[1]


def _cases(cases: list[dict[str, Value]], field: Written, signature: Signature, scale: Scale) -> list[Example]:
    """A rubric's `examples` or `tests`."""
    names = [parameter.name for parameter in signature.parameters]
    needed = [*(p.name for p in signature.parameters if p.default is REQUIRED), "verdict"]
    sound = []
    for index, case in enumerate(cases):
        node = part_of(field.node, index)
        if unknown := [name for name in case if name not in (*names, "verdict", "because")]:
            keys = (
                [it.name for it in node.fields if it.name.text == unknown[0]] if isinstance(node, tree.RecordOf) else []
            )
            hint = suggest(unknown[0], [*names, "verdict", "because"], "fields of a case")
            field.module.error(
                keys[0].span if keys else node.span, f"`{signature.name}` has no parameter `{unknown[0]}`", hint
            )
        elif lacking := [name for name in needed if name not in case]:
            field.module.error(node.span, f"this case needs {listing(lacking)}", f"give {listing(needed)}")
        elif (verdict := _on_scale(case["verdict"], scale)) is None:
            labels = (point.label for point in scale.points if scale.kind == "labels")
            hint = (
                suggest(to_text(case["verdict"]), labels, "labels")
                or f"the scale goes from {scale.low} to {scale.high}"
            )
            message = f"{preview(case['verdict'])} is not on the scale `{scale.name}`"
            field.module.error(part_of(node, "verdict").span, message, hint)
        else:
            arguments = {name: case[name] for name in names if name in case}
            sound.append(Example(arguments, verdict, to_text(case.get("because"))))
    return sound


def _on_scale(verdict: Value, scale: Scale) -> str | float | None:
    """A case's verdict as a label or, on a scale of numbers, as a number."""
    if scale.kind == "labels":
        point = scale.point_named(verdict) if isinstance(verdict, str) else None
        return point.label if point else scale.label_of(verdict) if isinstance(verdict, int | float) else None
    number = read_number(to_text(verdict))
    if number is None or not scale.low <= number <= scale.high:
        return None
    return number if scale.kind == "real" or number == int(number) else None
