"""What prompt targets and `prompt` declarations have in common, and the declarations themselves."""

from dataclasses import replace

from evaldsl.compiler.declarations.fields import read_fields
from evaldsl.compiler.declarations.rubrics import parameter_context, signature_of
from evaldsl.compiler.declarations.schemas import PromptFields, Written
from evaldsl.compiler.declarations.tools import compile_tools, offered_tool
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import expect
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, Origin, constant, variable
from evaldsl.compiler.expressions.inputs import compile_input, templated
from evaldsl.compiler.expressions.nodes import compile_expression, record_of
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import Chat, Prompt, digest
from evaldsl.core.errors import EvaldslError
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Missing, Value, missing_in, to_plain
from evaldsl.data import from_python, structured
from evaldsl.functions import schema_problem
from evaldsl.syntax import tree


def compile_field(field: Written, context: Context, kind: Kind = Kind.ANY) -> Code:
    """A field that says what is sent."""
    context = replace(context, module=field.module)
    code, name = compile_input(field.node, context), field.name.text
    if missing := missing_in(code.value):
        return context.error(field.node.span, f"`{name}` is missing: {missing.reason}", "fix it, or remove the field")
    if isinstance(field.node, tree.Binary) and field.node.operator == "+" and not code.constant:
        # One blank part makes the whole none, which must not pass for a field that was left out.
        evaluate, blank = code.run, Missing(f"a part of `{field.node.span.folded}` is blank", "null")
        code = (
            code
            if code is BROKEN
            else replace(code, run=lambda scope: blank if (value := evaluate(scope)) is None else value)
        )
    return code if expect(code, kind, field.node, context, f"`{name}`") else BROKEN


def conversation_inputs(fields: PromptFields, context: Context) -> dict[str, Code]:
    given = {"system": fields.system, "user": fields.user, "turns": fields.turns, "history": fields.history}
    # A table's cell may hold a list as JSON, so only what is surely no list is refused.
    inputs = {name: compile_field(field, context) for name, field in given.items() if field}
    inputs |= {"messages": _messages(fields.messages, context)} if fields.messages else {}
    for name, field in (("turns", fields.turns), ("history", fields.history), ("messages", fields.messages)):
        if field and not inputs[name].type.cell:
            expect(inputs[name], Kind.LIST, field.node, context, f"`{name}`")
    return inputs


def _messages(field: Written, context: Context) -> Code:
    """A file of messages is parsed before its templates are filled in, so that a row's quotes cannot break it."""
    context = replace(context, module=field.module)
    text = compile_expression(field.node, replace(context, trace=Dependencies()))
    if not isinstance(text.value, str):
        return compile_field(field, context)
    import yaml

    try:
        messages = structured(text.value)
        messages = from_python(yaml.safe_load(messages)) if isinstance(messages, str) else messages
    except (yaml.YAMLError, EvaldslError, RecursionError) as error:
        return context.error(field.node.span, f"`messages` is neither JSON nor YAML: {' '.join(str(error).split())}")
    if not (isinstance(messages, list) and all(isinstance(it, dict) and it.get("role") for it in messages)):
        return context.error(field.node.span, "`messages` must be a list of `{ role, content }`")
    context.trace.written.append(messages)
    return templated(constant(messages, text.origins), field.node, context)


def reply_schema(fields: PromptFields, written: dict[str, Written]) -> Value:
    if fields.reply_schema is not None and (problem := schema_problem(fields.reply_schema)):
        written["schema"].module.error(written["schema"].node.span, problem)
    return to_plain(fields.reply_schema)


def reply_type(fields: PromptFields) -> types.Type:
    return types.TEXT if fields.reply_schema is None else types.ANY


def compile_extract(field: Written, reply: types.Type, context: Context, of_model: bool) -> Code:
    results = {"reply": reply} | ({"replies": types.list_of(reply), "tool_calls": types.TOOL_CALLS} if of_model else {})
    source = Origin.TARGET if context.columns else Origin.OTHER
    names = {**context.names, **{name: variable(name, type_, source=source) for name, type_ in results.items()}}
    hint = "in `extract` the raw result is `reply`"
    out_of_reach = {"output": ("`output` is the result of `extract`, so `extract` cannot use it", hint)}
    return compile_expression(
        field.node, replace(context, module=field.module, names=names, out_of_reach=out_of_reach, plain_text=True)
    )


def compile_prompt(declared: Declared) -> Prompt:
    fields, written = read_fields(declared, PromptFields)
    signature = signature_of(declared, Kind.ANY)
    context = parameter_context(declared, signature)
    named = fields.model and fields.model.module.find(fields.model.node, "model")
    body = Chat(named.compiled() if named else None, reply_schema(fields, written))
    codes = conversation_inputs(fields, context)
    # The tools count in the fingerprint by their value alone.
    offered = compile_tools(fields.tools, replace(context, trace=Dependencies()), False)[1] if fields.tools else None
    tools = (
        [offered_tool(it) for it in offered.value if isinstance(it, dict)]
        if offered and isinstance(offered.value, list)
        else []
    )
    inputs = record_of(codes | ({"tools": offered} if offered else {}))
    extract = compile_extract(fields.extract, reply_type(fields), context, True) if fields.extract else None
    returns = extract.type if extract else reply_type(fields)
    said = {name: repr(field.node) for name, field in sorted(written.items()) if name != "model"}
    fingerprint = digest(said, tools, body.schema, *context.trace.written)
    return Prompt(replace(signature, returns=returns.kind), body, inputs, extract.run if extract else None, fingerprint)
