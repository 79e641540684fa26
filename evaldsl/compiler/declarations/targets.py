"""`target` declarations. Each is compiled for the eval that runs it, against that eval's columns."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evaldsl.compiler.declarations.agents import MAX_STEPS, compile_reported, compile_user, with_turn_names
from evaldsl.compiler.declarations.fields import validated, written_fields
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
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, Origin
from evaldsl.compiler.expressions.effects import find_models
from evaldsl.compiler.expressions.inputs import rendered
from evaldsl.compiler.expressions.nodes import compile_expression, compile_test, record_of
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import MEASURED, Chat, Secrets, SimulatedUser, Target, TargetKind, digest
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature
from evaldsl.core.usercode import Function
from evaldsl.core.values import Value
from evaldsl.syntax import tree

_Built = tuple[TargetKind, dict[str, Code], str]  # what it is, its inputs, and a few words on it
# These fields leave a row's output as it is, or enter the fingerprint by their values.
_NOT_IN_FINGERPRINT = ("cache", "concurrency", "timeout", "retries", "headers", "where", "vary", "model")


@dataclass(frozen=True, eq=False)
class PythonCall(TargetKind):
    """Its one input is `args`, unless its parameters are filled from the columns."""

    name = "python"

    function: Function
    from_columns: bool = True
    parameters: tuple[Parameter, ...] | None = None  # where its source shows them
    varied: Mapping[str, Value] = dataclasses.field(default_factory=dict)  # which fill parameters as columns do

    @property
    def functions(self) -> tuple[Function, ...]:
        return (self.function,)


class TracedCall(PythonCall):
    reports = (*MEASURED, "transcript", "steps")
    is_traced = True


@dataclass(frozen=True, eq=False)
class Service(TargetKind):
    """Its inputs are `url`, `headers` and `body`."""

    name = "http"

    method: str
    secrets: Secrets
    retries: int = 0


@dataclass(frozen=True, eq=False)
class Program(TargetKind):
    """Its inputs are `command` and `stdin`."""

    name = "command"

    folder: Path


class Recorded(TargetKind):
    """Its one input is `output`."""

    name = "recorded"
    reports = ()
    is_recorded = True


@dataclass(frozen=True)
class WrittenTarget:
    declared: Declared
    written: dict[str, Written]

    def over(self, outer: Context) -> tuple[list[Target], types.Type]:
        """The targets that it makes for an eval, one for each model and combination, and the type of their output."""
        declared, field, vary = self.declared, self.written.get("model"), self.written.get("vary")
        if declared.name in declared.module.compilation.overrides.targets:
            settings = {name: it for name, it in self.written.items() if name in ("concurrency", "timeout", "trace")}
            fields = validated(settings, TargetFields, combinations_of(vary, 1)[0])
            given = given_target(declared.name, declared.module, fields.concurrency, fields.trace)
            return [replace(given, timeout=fields.timeout)], types.ANY
        models = field and find_models(field.node, replace(outer, module=field.module))
        is_listed = bool(field and isinstance(field.node, tree.ListOf))
        combinations = combinations_of(vary, len(models) if models else 1)
        made = [
            _TargetCompiler(declared, validated(self.written, TargetFields, varied), self.written).compile(
                replace(outer, varied=varied)
            )
            for varied in combinations
        ]
        if vary:
            report_unused(vary, combinations[0])
        targets = [
            as_variant(target, model, is_listed, varied)
            for model in models or (None,)
            for (target, _), varied in zip(made, combinations, strict=True)
        ]
        return targets, types.either(*(output for _, output in made))


@dataclass(frozen=True)
class _TargetCompiler:
    declared: Declared
    fields: TargetFields
    written: dict[str, Written]

    def compile(self, outer: Context) -> tuple[Target, types.Type]:
        """The target, still without its model, and the type of its output."""
        fields, name = self.fields, self.declared.name
        overrides = self.declared.module.compilation.overrides
        context = replace(outer, module=self.declared.module, place="a target", step=name, trace=Dependencies())
        reply = types.ANY
        by_turns = fields.simulated_user and not fields.model
        kind, inputs, summary = self._kind(with_turn_names(context) if by_turns else context)
        is_prompt = isinstance(kind, Chat)
        if is_prompt or kind.is_recorded:
            reply = reply_type(fields) if is_prompt else inputs["output"].type if fields.output else types.TEXT
            self._refuse_settings(kind)
        user, inputs = self._simulated_user(kind, inputs, context)
        reported = compile_reported(fields, reply, context, kind.is_recorded)
        columns = frozenset(context.trace.columns)
        context = replace(context, calls=(), place="a target with a simulated user") if by_turns else context
        extract = fields.extract and compile_extract(fields.extract, reply, context, is_prompt)
        where = fields.where and compile_test(
            fields.where.node,
            Context(fields.where.module, "`where`", columns=context.columns, plain_text=True, varied=context.varied),
        )
        target = Target(
            name,
            kind,
            record_of(inputs),
            extract.run if extract else None,
            where.run if where else None,
            tuple(context.trace.sites),
            fields.cache,
            overrides.concurrency or fields.concurrency,
            fields.timeout,
            summary,
            columns,
            user=user,
            reported=reported,
            has_state=fields.state is not None,
            fingerprint=self._fingerprint(context),
        )
        return target, extract.type if extract else reply

    def _fingerprint(self, context: Context) -> str:
        written = {name: repr(field.node) for name, field in self.written.items() if name not in _NOT_IN_FINGERPRINT}
        varied = {name: code.value for name, code in context.varied.codes.items()}
        return digest(sorted(written.items()), varied, context.trace.written, sorted(context.trace.rubrics.values()))

    def _kind(self, context: Context) -> _Built:
        fields = self.fields
        if fields.python:
            return _python(fields.python, self.written["python"], fields, context)
        if fields.http:
            return _service(fields.http, fields, context)
        if fields.command:
            return _program(fields.command, fields.stdin, context)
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
        if not (field and (compiled := compile_user(field, context))):
            return None, inputs
        user, goal = compiled
        if kind.holds_turns:
            return user, inputs | {"goal": goal}
        if kind.is_recorded:
            field.module.error(field.name.span, "a simulated user cannot talk to recorded outputs", "delete it")
        elif "messages" not in context.trace.steps:
            hint = "pass it `messages`, as in `body: { messages: messages }`, or as a function's parameter"
            field.module.error(field.name.span, "this target never receives the simulated user's messages", hint)
        opening = {"user": compile_field(self.fields.user, context)} if self.fields.user else {}
        return replace(user, turn_inputs=record_of(inputs)), opening | {"goal": goal}

    def _refuse_settings(self, kind: TargetKind) -> None:
        for name in ("cache", "concurrency", "timeout"):
            if (field := self.written.get(name)) and self.written.keys() & {"model", "output", "conversation"}:
                if kind.is_recorded:
                    field.module.error(field.name.span, f"`{name}` has no effect on recorded outputs", "delete it")
                elif name != "cache":
                    field.module.error(
                        field.name.span,
                        f"a target that calls a model uses the model's `{name}`",
                        "set it in the `model`",
                    )
                elif not self.fields.cache:
                    field.module.error(field.name.span, "a model's replies are always cached", "run with `--no-cache`")


def given_target(name: str, module: Module, concurrency: int = 8, is_traced: bool = False) -> Target:
    """A function that a program passes as a target. Wrapped, even one that has no hash can be looked up."""
    overrides = module.compilation.overrides
    given = overrides.targets[name]
    function = Function(getattr(given, "__name__", name), module.path.parent, partial(given))
    most = overrides.concurrency or concurrency
    kind = TracedCall(function) if is_traced else PythonCall(function)
    return Target(name, kind, record_of({}), concurrency=most, summary=function.name)


def compile_target(declared: Declared) -> WrittenTarget:
    return WrittenTarget(declared, written_fields(declared, TargetFields))


def _chat(fields: TargetFields, written: dict[str, Written], context: Context) -> _Built:
    inputs = conversation_inputs(fields, context)
    tools, offered = compile_tools(fields.tools, context, fields.state is not None) if fields.tools else ((), None)
    inputs |= {"tools": offered} if offered else {}
    if state := fields.state:  # data, so its texts are no templates
        inputs["state"] = compile_expression(state.node, replace(context, module=state.module))
    max_steps = fields.max_steps or (MAX_STEPS if tools else None)
    return Chat(None, reply_schema(fields, written), tools, max_steps, offered_names(offered)), inputs, ""


def _recorded(field: Written, context: Context) -> _Built:
    context = replace(context, cells=Origin.TARGET)
    output = context.or_column(compile_field(field, context))
    return Recorded(), {"output": output}, f"recorded in {field.node.span.text}"


def _python(reference: str, field: Written, fields: TargetFields, context: Context) -> _Built:
    found, args = inspect_reference(reference, field), fields.args
    parameters = found.parameters if found else None
    if args and parameters is not None and found and isinstance(args.node, tree.RecordOf):
        arguments = tuple(tree.Argument(it.span, it.name, it.value) for it in args.node.fields)
        bind(tree.Call(args.node.span, args.node, arguments), Signature(found.function.name, parameters), context)
    if not args and parameters is None:
        context.trace.steps.update(context.names)  # only loading it can show what it takes
        context.varied.used.update(context.varied.codes)
    for parameter in parameters or () if not args else ():
        if parameter.name in context.names:
            context.trace.steps.add(parameter.name)
            continue
        if parameter.name in context.varied.codes:
            context.varied.used.add(parameter.name)
            continue
        context.trace.columns.add(parameter.name)
        if context.columns and context.columns.find(parameter.name) is None and parameter.default is REQUIRED:
            message = f"no column matches the parameter `{parameter.name}` of `{reference}`"
            nearest = context.columns.no_such(parameter.name)[1]
            context.error(field.node.span, message, f"give it in `args: {{ {parameter.name}: … }}`; {nearest}")
    function = found.function if found else Function(reference, field.module.path.parent)
    varied = {name: it.value for name, it in context.varied.codes.items()}
    return (
        (TracedCall if fields.trace else PythonCall)(function, not args, parameters, varied),
        {"args": compile_field(args, context, Kind.RECORD)} if args else {},
        reference,
    )


def _service(field: Written, fields: TargetFields, context: Context) -> _Built:
    own = replace(context, module=field.module)
    address, url = compile_expression(field.node, own), BROKEN
    if isinstance(address.value, str) and address.value.startswith(("http://", "https://", "{{")):
        url = rendered(address, field.node, own, in_url=True)
    elif address is not BROKEN:
        hint = 'write it like "http://localhost:8000/ask?q={{ question }}", where a row\'s values are encoded'
        context.error(field.node.span, "`http` must be a URL written directly in the spec", hint)
    inputs, secrets = {"url": url}, SecretReader()
    if fields.body:
        inputs["body"] = compile_field(fields.body, context)
    if fields.headers:
        inputs["headers"] = secrets.headers(fields.headers.node, replace(context, module=fields.headers.module))
    method = "POST" if fields.body else "GET"
    return Service(method, secrets.found(), fields.retries), inputs, f"{method} {str(address.value).partition('?')[0]}"


def _program(field: Written, stdin: Written | None, context: Context) -> _Built:
    command = compile_field(field, context)
    first = field.node.items[0] if isinstance(field.node, tree.ListOf) and field.node.items else None
    program = compile_field(replace(field, node=first), context).value if first else None
    program = command.value[0] if isinstance(command.value, list) and command.value else program
    if command is not BROKEN and not isinstance(program, str):
        hint = (
            'write it like ["./bot", "--ask", question]; it runs without a shell, and the program\'s name cannot '
            "come from a row"
        )
        context.error(field.node.span, "`command` must be a list that starts with the program's name", hint)
    inputs = {"command": command} | ({"stdin": compile_field(stdin, context)} if stdin else {})
    return Program(field.module.path.parent), inputs, str(program)
