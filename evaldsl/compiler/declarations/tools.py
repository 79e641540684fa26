"""`tool` declarations, and the `tools` of a prompt."""

import re
from dataclasses import dataclass, replace

from evaldsl.compiler.declarations.fields import part_of, read_fields
from evaldsl.compiler.declarations.python import Inspected, inspect_reference
from evaldsl.compiler.declarations.schemas import ToolFields, Written
from evaldsl.compiler.declarations.secrets import SecretReader
from evaldsl.compiler.expressions.arguments import expect
from evaldsl.compiler.expressions.context import Code, Context, Dependencies, Origin, variable
from evaldsl.compiler.expressions.inputs import compile_input
from evaldsl.compiler.expressions.nodes import build_list, compile_expression
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import Tool
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Value, to_plain, to_text
from evaldsl.functions import schema_problem
from evaldsl.syntax import tree

_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")  # what every provider takes


@dataclass(frozen=True)
class WrittenTool:
    tool: Tool
    returns: Written | None
    takes_state: bool  # as far as its source shows

    def over(self, outer: Context) -> tuple[Tool, bool]:
        """The tool for one eval's columns, and whether it needs a `state`."""
        if not self.returns:
            return self.tool, self.takes_state
        names = {"arguments": variable("arguments", trace=Dependencies(), source=Origin.TARGET)}
        if not (outer.columns and outer.columns.table and not outer.names.get("state") and outer.columns.find("state")):
            names["state"] = variable("state", trace=Dependencies(), source=Origin.TARGET)
        context = Context(self.returns.module, "`returns`", names, outer.columns)
        code = compile_input(self.returns.node, context)
        outer.trace.columns |= context.trace.columns
        read = context.trace.steps
        return replace(self.tool, returns=code.run, reads_arguments=bool(read)), "state" in read


def compile_tool(declared: Declared) -> WrittenTool:
    fields, written = read_fields(declared, ToolFields)
    module, name = declared.module, declared.node.name
    if not (fields.mcp or _NAME.fullmatch(name.text)):
        module.error(
            name.span, "providers do not accept this as a tool name", "use up to 64 ASCII letters, digits and `_`"
        )
    if fields.parameters is not None and (problem := schema_problem(fields.parameters)):
        module.error(written["parameters"].node.span, problem)
    if isinstance(fields.mcp, str) and not fields.mcp.startswith(("http://", "https://")):
        hint = 'write a command as a list, like ["python", "server.py"]; it runs without a shell'
        module.error(written["mcp"].node.span, "`mcp` must be a command or an http or https URL", hint)
    if fields.mcp == []:
        module.error(written["mcp"].node.span, "`mcp` names no program", 'write it like ["python", "server.py"]')
    for unused in ("description",) if fields.mcp else ("cache", "concurrency", "timeout") if fields.returns else ():
        if unused in written:
            beside = "mcp" if fields.mcp else "returns"
            module.error(written[unused].name.span, f"`{unused}` has no effect with `{beside}`", "delete it")
    found: Inspected | None = inspect_reference(fields.python, written["python"]) if fields.python else None
    secrets = SecretReader()
    headers = secrets.headers(fields.headers.node, Context(module)).value if fields.headers else None
    tool = Tool(
        name.text,
        module.path.parent,
        fields.description,
        to_plain(fields.parameters),
        fields.cache,
        module.compilation.overrides.concurrency or fields.concurrency,
        fields.timeout,
        function=found.function if found else None,
        mcp=tuple(fields.mcp) if isinstance(fields.mcp, list) else fields.mcp,
        headers={header: to_text(value) for header, value in (headers or {}).items()},
        secrets=secrets.found(),
    )
    takes_state = any(parameter.name == "state" for parameter in (found.parameters if found else None) or ())
    return WrittenTool(tool, fields.returns, takes_state)


def compile_tools(field: Written, context: Context, has_state: bool) -> tuple[tuple[Tool, ...], Code | None]:
    """The declared tools, which are run, and the code for the list of those that are only offered."""
    module, node = field.module, field.node
    context = replace(context, module=module)
    items = node.items if isinstance(node, tree.ListOf) else (node,)
    named = [item for item in items if _names_a_tool(item, context)]
    tools: dict[str, Tool] = {}
    for item in named:
        if not context.columns:
            context.error(
                item.span,
                "only a target can run a tool",
                "to offer the tool to the model without running it, write it as a record",
            )
        elif declared := module.find(item, "tool"):
            tool, needs_state = declared.compiled().over(
                replace(context, names={"state": variable("state")} if has_state else {})
            )
            if needs_state and not has_state:
                context.error(
                    item.span, f"the tool `{tool.name}` reads `state`, but this target has none", "add `state: …`"
                )
            if tool.name in tools:
                context.error(item.span, f"there are two tools named `{tool.name}`", "keep one of them")
            tools[tool.name] = tool
    if not (others := [item for item in items if not any(item is it for it in named)]):
        return tuple(tools.values()), None
    codes = [compile_expression(item, context) for item in others]
    offered = build_list(node, codes, context) if isinstance(node, tree.ListOf) else codes[0]
    if not offered.type.cell and expect(offered, Kind.LIST, node, context, "`tools`"):
        for index, record in enumerate(offered.value if isinstance(offered.value, list) else ()):
            span = others[index].span if isinstance(node, tree.ListOf) else part_of(node, index).span
            if problem := offered_tool_problem(record):
                module.error(span, *problem)
    return tuple(tools.values()), offered


def offered_names(offered: Code | None) -> tuple[str, ...] | None:
    """None if the spec does not show them."""
    if offered is None:
        return ()
    if not (isinstance(offered.value, list) and all(isinstance(record, dict) for record in offered.value)):
        return None
    return tuple(to_text(offered_tool(record)["function"].get("name")) for record in offered.value)


def offered_tool(record: dict[str, Value]) -> dict[str, Value]:
    """A tool in OpenAI's shape, whether it was written in that, in Anthropic's, or as the bare function."""
    function = record["function"] if isinstance(record.get("function"), dict) else record
    function = {"parameters" if key == "input_schema" else key: it for key, it in function.items() if key != "type"}
    return {"type": "function", "function": to_plain(function)}


def offered_tool_problem(record: Value, checks_schema: bool = True) -> tuple[str, str | None] | None:
    """A message and a hint."""
    function = offered_tool(record)["function"] if isinstance(record, dict) else {}
    if not isinstance(function.get("name"), str):
        return "this tool has no `name`", "write `{ name: …, description: …, parameters: { … } }`"
    problem = checks_schema and "parameters" in function and schema_problem(function["parameters"])
    return (problem, None) if problem else None


def _names_a_tool(node: tree.Expression, context: Context) -> bool:
    """A name that means nothing else is taken for a misspelt tool's, if there are tools."""
    tools, columns = context.module.names("tool"), context.columns
    if isinstance(node, tree.Name) and tools and columns and node.text not in context.module.declared:
        return columns.find(node.text) is None
    return isinstance(node, tree.Name | tree.Attribute) and node.span.text in tools
