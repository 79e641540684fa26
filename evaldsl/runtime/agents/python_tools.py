"""A Python function as a tool. Its signature gives the schema, and its docstring the descriptions."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Required, get_type_hints

from docstring_parser import parse as parse_docstring
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from evaldsl.compiler.spec import Tool
from evaldsl.core.errors import EvaldslError
from evaldsl.core.usercode import Function
from evaldsl.core.values import Unscored, Value, to_json, to_plain, to_text
from evaldsl.data import from_python
from evaldsl.records.transcript import ApplicationEvent, Event
from evaldsl.runtime.agents.tool_calls import ToolResult, ToolSession, described
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.callees.function_calls import call_function
from evaldsl.runtime.callees.functions import FunctionClient

STATE = "state"


class PythonTool:
    def __init__(self, tool: Tool, function: Function) -> None:
        self._tool = tool
        self._function = function
        self._takes_state = False
        self.callee = _ToolClient(function, tool)

    def check(self) -> None:
        pass

    async def describe(self, has_state: bool) -> list[dict[str, Value]]:
        name = self._tool.name
        function = self._function.load()
        try:
            parameters = inspect.signature(function).parameters
            schema = _arguments_type(function).json_schema(schema_generator=_WithoutTitles)
        except Exception as error:  # annotations are the user's code
            first_line = str(error).partition("\n")[0]
            message = f"the parameters of the tool `{name}` cannot be described: {first_line}"
            raise EvaldslError(message, "annotate them with JSON-compatible types, or with pydantic models") from None
        kinds = [parameter.kind for parameter in parameters.values()]
        if kinds == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]:
            message = f"the tool `{name}` takes only `*args` and `**kwargs`, so the model cannot be told what to pass"
            raise EvaldslError(message, "name its parameters, or use `functools.wraps` in its decorator")
        self._takes_state = STATE in parameters
        if self._takes_state and not has_state:
            message = f"the tool `{name}` takes `state`, but its target has none"
            raise EvaldslError(message, "give the target `state: …`")

        docstring = parse_docstring(inspect.getdoc(function) or "")
        meanings = {entry.arg_name: entry.description for entry in docstring.params if entry.description}
        del schema["title"]
        for parameter, part in schema["properties"].items():
            if parameter in meanings:
                part.setdefault("description", meanings[parameter])
            default = parameters[parameter].default
            if type(default) in (str, int, float, bool):
                part["default"] = default
        return [described(name, self._tool.description or (docstring.description or "").strip(), schema)]

    async def run(self, name: str, arguments: dict[str, Value], session: ToolSession) -> ToolResult | Unscored:
        given = {"arguments": to_json(arguments)}
        if self._takes_state:
            given[STATE] = session.state
        answer = await session.call(self.callee, name, {"args": given})
        if isinstance(answer, Unscored):
            return answer
        outcome = answer.value
        session.state = outcome.get(STATE, session.state)
        if "error" in outcome:
            return ToolResult.failed(outcome["error"])
        return ToolResult("null" if outcome["result"] is None else to_text(outcome["result"]))


class _ToolClient(FunctionClient):
    """The transcript shows a call without the state, which may be large."""

    def __init__(self, function: Function, tool: Tool) -> None:
        super().__init__(_ToolFunction(function.reference, function.folder), tool)
        self._tool = f"tool {tool.name}"  # two tools may have one function
        self.runs_once = not tool.cache

    def identity(self, inputs: Inputs) -> list[Value]:
        # A result that is kept only for resuming is known by its row and its number, so the state can be left out.
        return super().identity({self._tool: inputs["args"] if self.shares_cache else self.arguments(inputs)})

    def arguments(self, inputs: Inputs) -> Value:
        return inputs["args"]["arguments"]

    def note_answer(self, event: Event, value: Value) -> None:
        assert isinstance(event, ApplicationEvent)
        event.result = value.get("traceback") or value.get("error") or value["result"]


class _ToolFunction(Function):
    """Loads as a function that gives the tool's result or error, and its state. So a worker can run it too."""

    def load(self) -> Callable[..., Any]:
        function = super().load()
        return partial(_run, function, _arguments_type(function))


async def _run(function: Callable[..., Any], arguments_type: TypeAdapter[Any], arguments: str, **given: Value) -> Value:
    try:
        valid = arguments_type.validate_json(arguments)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        return {"error": f"invalid arguments: {'; '.join(problems)}"}
    except Exception as error:  # pydantic passes on what a validator raises, unless it is a ValueError
        return {"error": f"invalid arguments: {type(error).__name__}: {error}"}
    own = to_plain(given)  # the tool changes this copy
    named = valid | own
    positional = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            positional.append(named.pop(parameter.name, parameter.default))
    result = await call_function(function, "the tool", (positional, named))

    changed = {}
    try:
        if given:
            state = from_python(own[STATE])
            if state != given[STATE]:
                changed[STATE] = state
    except EvaldslError as error:
        return Unscored(f"the tool put a value in `state` that JSON cannot represent: {error.message}", "wrong type")
    if not isinstance(result, Unscored):
        return {"result": result, **changed}
    if result.cause != "raised":
        return result
    return {"error": result.reason.removeprefix("the tool raised "), "traceback": result.detail, **changed}


def _arguments_type(function: Callable[..., Any]) -> TypeAdapter[Any]:
    """What the model may pass: every parameter but `state`."""
    named: dict[str, Parameter] = {}
    takes_more = False
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is Parameter.VAR_KEYWORD:
            takes_more = True
        elif parameter.kind is not Parameter.VAR_POSITIONAL and name != STATE:
            named[name] = parameter
    annotations = {name: each.annotation for name, each in named.items() if each.annotation is not Parameter.empty}
    hints = _hints(function, annotations)
    fields = {name: _field(parameter, hints.get(name, Any)) for name, parameter in named.items()}
    record: Any = TypedDict("Arguments", fields)  # type: ignore[misc]
    return TypeAdapter(with_config(ConfigDict(extra="allow" if takes_more else "forbid"))(record))


def _field(parameter: Parameter, hint: Any) -> Any:
    default = parameter.default
    if isinstance(default, FieldInfo):  # as in `limit: int = Field(5, description="…")`
        hint = Annotated[hint, default]
        is_required = default.is_required()
    else:
        is_required = default is parameter.empty
    return Required[hint] if is_required else NotRequired[hint]


def _hints(function: Callable[..., Any], annotations: dict[str, Any]) -> dict[str, Any]:
    """Only these are resolved, since the type of `state` or of the result may be one that is never imported."""
    function = inspect.unwrap(function)
    while isinstance(function, partial):
        function = inspect.unwrap(function.func)
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    return get_type_hints(type("Parameters", (), {"__annotations__": annotations}), names, include_extras=True)


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats a parameter's name, and would be paid for at every step."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
