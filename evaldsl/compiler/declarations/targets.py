"""`target` declarations. Each is compiled for the eval that runs it, against that eval's columns."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evaldsl.compiler.declarations.agents import MAX_STEPS, compile_reported, compile_user, with_turn_names
from evaldsl.compiler.declarations.commands import compile_command, compile_workspace_program
from evaldsl.compiler.declarations.fields import each_with_inherited, validated, written_fields
from evaldsl.compiler.declarations.inheritance import earliest_part, with_inherited
from evaldsl.compiler.declarations.prompts import (
    compile_extract,
    compile_field,
    conversation_inputs,
    reply_schema,
    reply_type,
)
from evaldsl.compiler.declarations.python import inspect_reference
from evaldsl.compiler.declarations.schemas import TargetFields, Written
from evaldsl.compiler.declarations.secrets import SecretReader
from evaldsl.compiler.declarations.tools import compile_tools, offered_names
from evaldsl.compiler.declarations.variants import as_variant, combinations_of, report_unused
from evaldsl.compiler.evaluation.scope import Closure
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, Origin
from evaldsl.compiler.expressions.inputs import rendered
from evaldsl.compiler.expressions.judges import find_models
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test, record_of
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import Chat, Secrets, SimulatedUser, Target, TargetKind, Tool, digest
from evaldsl.core.redaction import keys_in_url, without_keys_in_urls
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.usercode import Function
from evaldsl.core.values import Value
from evaldsl.records.target_output import Feature
from evaldsl.syntax import tree

_Built = tuple[TargetKind, dict[str, Code], str]  # what it is, its inputs, and a few words on it
# These fields leave a row's output as it is, or enter the fingerprint by their values.
_NOT_IN_FINGERPRINT = ("cache", "concurrency", "timeout", "retries", "headers", "where", "vary", "model", "env")


@dataclass(frozen=True, eq=False)
class PythonCall(TargetKind):
    """Its one input is `args`, unless its parameters are filled from the columns."""

    function: Function
    from_columns: bool = True
    parameters: tuple[Parameter, ...] | None = None  # where its source shows them
    varied: Mapping[str, Value] = dataclasses.field(default_factory=dict)  # which fill parameters as columns do

    @property
    def functions(self) -> tuple[Function, ...]:
        return (self.function,)


class TracedCall(PythonCall):
    features = Feature.APPLICATION | Feature.TRACE
    is_traced = True


@dataclass(frozen=True, eq=False)
class Service(TargetKind):
    """Its inputs are `url`, `headers` and `body`."""

    method: str
    secrets: Secrets
    retries: int = 0


@dataclass(frozen=True, eq=False)
class Program(TargetKind):
    """Its inputs are `command` and `stdin`."""

    folder: Path


class Recorded(TargetKind):
    """Its one input is `output`."""

    features = Feature.NONE
    is_recorded = True


@dataclass(frozen=True)
class WrittenTarget:
    declared: Declared
    written: dict[str, Written]

    def over(self, outer: Context) -> tuple[list[Target], types.Type]:
        """The targets that it makes for an eval, one for each model and combination, and the type of their output."""
        declared = self.declared
        if declared.name in declared.module.compilation.overrides.targets:
            return [self._given_by_program()], types.ANY
        model_field = self._field("model")
        vary = self._field("vary")
        models = None
        if model_field:
            models = find_models(model_field.node, replace(outer, module=model_field.module))
        combinations = combinations_of(vary, len(models) if models else 1)
        others = {name: field for name, field in self.written.items() if name not in ("model", "vary")}
        written = self.written | each_with_inherited(others, TargetFields, replace(outer, varied=combinations[0]))

        compiled = []
        outputs = []
        for varied in combinations:
            compiler = _TargetCompiler(declared, validated(written, TargetFields, varied), written)
            target, output = compiler.compile(replace(outer, varied=varied))
            compiled.append((target, varied))
            outputs.append(output)
        if vary:
            report_unused(vary, combinations[0])

        is_listed = bool(model_field and isinstance(model_field.node, tree.ListOf))
        targets = []
        for model in models or (None,):
            for target, varied in compiled:
                targets.append(as_variant(target, model, is_listed, varied))
        return targets, types.either(*outputs)

    def _field(self, name: str) -> Written | None:
        """A field that is read before any row, and so sees no column."""
        if name not in self.written:
            return None
        return with_inherited(self.written[name], Context(self.declared.module))

    def _given_by_program(self) -> Target:
        """Return the function that a program passes under this name, with the declaration's settings."""
        settings = {name: field for name, field in self.written.items() if name in ("concurrency", "timeout", "trace")}
        context = Context(self.declared.module, varied=combinations_of(self._field("vary"), 1)[0])
        fields = validated(each_with_inherited(settings, TargetFields, context), TargetFields, context.varied)
        given = given_target(self.declared.name, self.declared.module, fields.concurrency, fields.trace)
        return replace(given, timeout=fields.timeout)


@dataclass(frozen=True)
class _TargetCompiler:
    declared: Declared
    fields: TargetFields
    written: dict[str, Written]

    def compile(self, outer: Context) -> tuple[Target, types.Type]:
        """The target, still without its model, and the type of its output."""
        fields = self.fields
        module = self.declared.module
        context = replace(outer, module=module, place="a target", step=self.declared.name, trace=Dependencies())
        is_called_each_turn = fields.simulated_user and not fields.model
        kind, inputs, summary = self._kind(with_turn_names(context) if is_called_each_turn else context)
        reply = self._reply_type(kind, inputs)
        self._refuse_settings(kind)
        user, inputs = self._simulated_user(kind, inputs, context)
        reported = compile_reported(fields, reply, context, kind.is_recorded)
        columns = frozenset(context.trace.columns)
        input_sites = len(context.trace.sites)

        if is_called_each_turn:
            context = replace(context, calls=(), place="a target with a simulated user")
        extract = None
        output = reply
        if fields.extract:
            code = compile_extract(fields.extract, reply, context, isinstance(kind, Chat))
            extract = code.run
            output = code.type
        where = self._where(context)
        target = Target(
            name=self.declared.name,
            kind=kind,
            inputs=record_of(inputs),
            extract=extract,
            extract_node=fields.extract.node if fields.extract else None,
            extract_sites=tuple(context.trace.sites[input_sites:]),
            where=where,
            sites=tuple(context.trace.sites),
            cache=fields.cache,
            concurrency=module.compilation.overrides.concurrency or fields.concurrency,
            timeout=fields.timeout,
            summary=summary,
            columns=columns,
            user=user,
            reported=reported,
            has_state=fields.state is not None,
            fingerprint=self._fingerprint(context),
        )
        return target, output

    def _reply_type(self, kind: TargetKind, inputs: dict[str, Code]) -> types.Type:
        if isinstance(kind, Chat):
            return reply_type(self.fields)
        if not kind.is_recorded:
            return types.ANY
        return inputs["output"].type if self.fields.output else types.TEXT

    def _where(self, outer: Context) -> Closure | None:
        field = self.fields.where
        if not field:
            return None
        context = Context(field.module, "`where`", columns=outer.columns, plain_text=True, varied=outer.varied)
        return compile_test(field.node, context).run

    def _fingerprint(self, context: Context) -> str:
        written = {name: repr(field.node) for name, field in self.written.items() if name not in _NOT_IN_FINGERPRINT}
        varied = {name: code.value for name, code in context.varied.codes.items()}
        return digest(sorted(written.items()), varied, context.trace.written, sorted(context.trace.rubrics.values()))

    def _kind(self, context: Context) -> _Built:
        fields = self.fields
        if fields.python:
            return _python(fields.python, earliest_part(self.written["python"], context.varied), fields, context)
        if fields.http:
            return _service(fields.http, fields, context)
        if fields.command:
            return _program(fields.command, fields, self.written, context)
        if fields.output:
            return _recorded(fields.output, context)
        if fields.conversation and not fields.model:
            return Recorded(), {}, f"recorded in {fields.conversation.node.span.text}"
        return _chat(fields, self.written, context)

    def _simulated_user(
        self, kind: TargetKind, inputs: dict[str, Code], context: Context
    ) -> tuple[SimulatedUser | None, dict[str, Code]]:
        """The user, and the inputs that are evaluated once for a row."""
        field = self.fields.simulated_user
        if not field:
            return None, inputs
        compiled = compile_user(field, context)
        if not compiled:
            return None, inputs
        user, goal = compiled
        if kind.holds_turns:
            return user, inputs | {"goal": goal}
        if kind.is_recorded:
            field.module.error(field.name.span, "a simulated user cannot talk to recorded outputs", "delete it")
        elif "messages" not in context.trace.steps:
            hint = "pass it `messages`, as in `body: { messages: messages }`, or as a function's parameter"
            field.module.error(field.name.span, "this target never receives the simulated user's messages", hint)
        once = {}
        if self.fields.user:
            once["user"] = compile_field(self.fields.user, context)
        once["goal"] = goal
        return replace(user, turn_inputs=record_of(inputs)), once

    def _refuse_settings(self, kind: TargetKind) -> None:
        """Report the settings that only a function, a service or a program can have."""
        is_application = not (isinstance(kind, Chat) or kind.is_recorded)
        if is_application or self.written.keys().isdisjoint(("model", "output", "conversation")):
            return
        for name in ("cache", "concurrency", "timeout"):
            field = self.written.get(name)
            if not field:
                continue
            span = field.name.span
            if kind.is_recorded:
                field.module.error(span, f"`{name}` has no effect on recorded outputs", "delete it")
            elif name != "cache":
                message = f"a target that calls a model uses the model's `{name}`"
                field.module.error(span, message, "set it in the `model`")
            elif not self.fields.cache:
                field.module.error(span, "a model's replies are always cached", "run with `--no-cache`")


def given_target(name: str, module: Module, concurrency: int = 8, is_traced: bool = False) -> Target:
    """A function that a program passes as a target. Wrapped, even one that has no hash can be looked up."""
    overrides = module.compilation.overrides
    given = overrides.targets[name]
    function = Function(getattr(given, "__name__", name), module.path.parent, partial(given))
    concurrency = overrides.concurrency or concurrency
    kind = TracedCall(function) if is_traced else PythonCall(function)
    return Target(name, kind, record_of({}), concurrency=concurrency, summary=function.name)


def compile_target(declared: Declared) -> WrittenTarget:
    return WrittenTarget(declared, written_fields(declared, TargetFields))


def _chat(fields: TargetFields, written: dict[str, Written], context: Context) -> _Built:
    inputs = conversation_inputs(fields, context)
    tools: tuple[Tool, ...] = ()
    offered = None
    if fields.tools:
        tools, offered = compile_tools(fields.tools, context, fields.state is not None)
    if offered:
        inputs["tools"] = offered
    if state := fields.state:  # data, so its texts are no templates
        inputs["state"] = compile_expression(state.node, replace(context, module=state.module))
    max_steps = fields.max_steps
    if tools and not max_steps:
        max_steps = MAX_STEPS
    return Chat(None, reply_schema(fields, written), tools, max_steps, offered_names(offered)), inputs, ""


def _recorded(field: Written, context: Context) -> _Built:
    context = replace(context, cells=Origin.TARGET)
    output = context.or_column(compile_field(field, context))
    return Recorded(), {"output": output}, f"recorded in {field.node.span.text}"


def _python(reference: str, field: Written, fields: TargetFields, context: Context) -> _Built:
    found = inspect_reference(reference, field)
    function = Function(reference, field.module.path.parent)
    parameters = None
    if found:
        function = found.function
        parameters = found.parameters

    inputs = {}
    if fields.args:
        if parameters is not None:
            _check_arguments(fields.args.node, Signature(function.name, parameters), context)
        inputs["args"] = compile_field(fields.args, context, Kind.RECORD)
    elif parameters is None:  # only loading it can show what it takes
        context.trace.steps.update(context.names)
        context.varied.used.update(context.varied.codes)
    else:
        for parameter in parameters:
            _find_argument(parameter, reference, field, context)

    varied = {name: code.value for name, code in context.varied.codes.items()}
    kind = TracedCall if fields.trace else PythonCall
    return kind(function, not fields.args, parameters, varied), inputs, reference


def _check_arguments(node: tree.Expression, signature: Signature, context: Context) -> None:
    if isinstance(node, tree.RecordOf):
        arguments = tuple(tree.Argument(field.span, field.name, field.value) for field in node.fields)
        bind(tree.Call(node.span, node, arguments), signature, context)


def _find_argument(parameter: Parameter, reference: str, field: Written, context: Context) -> None:
    """Note what fills a parameter where there is no `args`: a turn's name, a varied name or a column."""
    if parameter.name in context.names:
        context.trace.steps.add(parameter.name)
        return
    if parameter.name in context.varied.codes:
        context.varied.used.add(parameter.name)
        return
    context.trace.columns.add(parameter.name)
    if context.columns and context.columns.find(parameter.name) is None and parameter.default is REQUIRED:
        message = f"no column matches the parameter `{parameter.name}` of `{reference}`"
        nearest = context.columns.no_such(parameter.name)[1]
        context.error(field.node.span, message, f"give it in `args: {{ {parameter.name}: … }}`; {nearest}")


def _service(field: Written, fields: TargetFields, context: Context) -> _Built:
    own = replace(context, module=field.module)
    address = compile_expression(field.node, own)
    url = BROKEN
    if isinstance(address.value, str) and address.value.startswith(("http://", "https://", "{{")):
        url = rendered(address, field.node, own, in_url=True)
        context.module.compilation.secrets.update(keys_in_url(address.value))
    elif address is not BROKEN:
        hint = 'write it like "http://localhost:8000/ask?q={{ question }}", where a row\'s values are encoded'
        context.error(field.node.span, "`http` must be a URL written directly in the spec", hint)
    inputs = {"url": url}
    secrets = SecretReader()
    if fields.body:
        inputs["body"] = compile_field(fields.body, context)
    if fields.headers:
        inputs["headers"] = secrets.headers(fields.headers.node, replace(context, module=fields.headers.module))
    method = "POST" if fields.body else "GET"
    shown = without_keys_in_urls(str(address.value).partition("?")[0])
    return Service(method, secrets.found(), fields.retries), inputs, f"{method} {shown}"


def _program(field: Written, fields: TargetFields, written: dict[str, Written], context: Context) -> _Built:
    folder = earliest_part(field, context.varied).module.path.parent
    if fields.workspace:
        kind, inputs = compile_workspace_program(fields, written, folder, context)
        return kind, inputs, kind.command.program
    command, words = compile_command(field, context)
    inputs = {"command": command}
    if fields.stdin:
        inputs["stdin"] = compile_field(fields.stdin, context)
    return Program(folder), inputs, words[0]
