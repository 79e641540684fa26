"""Checks the tool calls that were made against those that were expected."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from evaldsl.core.values import (
    Missing,
    TargetRecord,
    Value,
    is_blank,
    items_of,
    listed,
    missing_in,
    plain_name,
    preview,
)
from evaldsl.functions.declaring import CannotCompute, Group, plain

group = Group("tool calls")

_NAME = re.compile(r"(?!(?:none|null|nan)$)[^\W\d][\w.:-]*", re.IGNORECASE)
# Where other formats keep a call's arguments. To ignore these fields would compare the names alone, unnoticed.
_OTHER_ARGUMENT_FIELDS = frozenset(
    {"args", "kwargs", "argument", "input", "inputs", "tool_input", "input_parameters", "parameters", "params"}
)
_NOT_GIVEN: Value = object()


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: Value
    arguments: Value = _NOT_GIVEN


@group.declare
def called(
    calls: Value,
    expected: Value,
    ordered: bool = False,
    only: bool = False,
    arguments: Literal["exact", "partial", "ignore"] = "exact",
) -> bool | None:
    """Whether each expected call matches a separate call in `calls`.

    `called(["find", "refund"], ["refund"])` is `true`. An expected call is a name or `{ name, arguments }`. `ordered`
    requires the calls to be in the order given, and `only` allows no other calls. `arguments` is `"exact"`, `"partial"`
    (records may have extra fields, at any depth) or `"ignore"`.
    """
    if is_blank(expected):
        return None
    items = _items(expected, "expected")
    filled = [item for item in items if isinstance(item, TargetRecord) or not is_blank(_fields(item).get("name", item))]
    if items and not filled:
        return None
    compared = arguments != "ignore"
    wanted = [_expected_call(item, compared) for item in filled]
    made = read_calls(calls, compared)
    candidates = [[at for at, call in enumerate(made) if _fits(call, want, arguments == "partial")] for want in wanted]
    if only and len(made) != len(wanted):
        return False
    return _match_in_order(candidates) if ordered else _match_all(candidates)


def read_calls(calls: Value, with_arguments: bool = True) -> list[ToolCall]:
    return [_actual_call(item, with_arguments) for item in _items(calls, "calls")]


def names_of_calls(expected: Value) -> list[str]:
    """The tools that a value of `expected` names. What cannot be read is left to `called`."""
    names = []
    with suppress(CannotCompute):
        for item in _items(expected, "expected"):
            name = _fields(item).get("name", item)
            if isinstance(name, str) and _NAME.fullmatch(name.strip()):
                names.append(name.strip())
    return names


def _unreadable(parameter: str, problem: str) -> CannotCompute:
    return CannotCompute(f"`called` cannot read `{parameter}`: {problem}", "bad data")


def _parsed(text: str) -> Value:
    # Imported here to keep the data readers out of start-up.
    from evaldsl.data import parse_json

    return parse_json(text)


def _items(value: Value, parameter: str) -> list[Value]:
    """A list, a single call, or either as JSON text."""
    value = listed(value, or_text=True)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = _parsed(value)
        except ValueError as error:
            raise _unreadable(parameter, f"{preview(value)} is not valid JSON: {error}") from None
    return items_of(value) if isinstance(value, list) else [value]


def _fields(item: Value) -> dict[str, Value]:
    """The fields of a call's record, or of its `function` in OpenAI's form. Other values have none."""
    fields = {plain_name(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    return _fields(fields["function"]) if "name" not in fields and "function" in fields else fields


def _read_call(item: Value, parameter: str, compared: bool) -> ToolCall:
    """A call whose arguments are parsed, or are still text if they are not valid JSON."""
    if isinstance(item, str) and _NAME.fullmatch(item.strip()):
        return ToolCall(item.strip())
    fields = _fields(item)
    if not isinstance(fields.get("name"), str | Missing):
        advice = "; write several as a JSON list, and no calls as `[]`" if isinstance(item, str) else ""
        raise _unreadable(parameter, f"{preview(item)} is neither a tool's name nor `{{ name, arguments }}`{advice}")
    if compared and "arguments" not in fields and (other := min(_OTHER_ARGUMENT_FIELDS & fields.keys(), default="")):
        advice = f"write `[{{ name: c.name, arguments: c.{other} }} for c in …]`"
        raise _unreadable(parameter, f"a call has `{other}` in place of `arguments`; {advice}")
    arguments = fields.get("arguments", _NOT_GIVEN) if compared else _NOT_GIVEN
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = _parsed(arguments)
    return ToolCall(fields["name"], {} if is_blank(arguments) else arguments)


def _expected_call(item: Value, compared: bool) -> ToolCall:
    call = ToolCall(item) if isinstance(item, Missing) else _read_call(item, "expected", compared)
    if missing := missing_in([call.name, call.arguments]):
        raise _unreadable("expected", missing.reason)
    # A target's calls may stand as the expected ones. Bad arguments are then its own mistake, and simply differ.
    if not (call.arguments is _NOT_GIVEN or isinstance(call.arguments, dict) or isinstance(item, TargetRecord)):
        problem = f"the arguments of `{call.name}` are {preview(call.arguments)}, which is not a JSON object"
        raise _unreadable("expected", problem)
    return ToolCall(call.name.strip(), call.arguments)


def _actual_call(item: Value, compared: bool) -> ToolCall:
    """A name or an argument that is missing from a target's call equals nothing, so that call fits no other."""
    call = ToolCall(item) if isinstance(item, Missing) else _read_call(item, "calls", compared)
    if (missing := missing_in([call.name, call.arguments])) and missing.kind == "unreadable":
        raise _unreadable("calls", missing.reason)
    return call


def _fits(call: ToolCall, expected: ToolCall, partial: bool) -> bool:
    if call.name != expected.name:
        return False
    if expected.arguments is _NOT_GIVEN:
        return True
    if call.arguments is _NOT_GIVEN and expected.arguments:
        problem = f'`{call.name}` is given without its arguments; to compare names, write `arguments: "ignore"`'
        raise _unreadable("calls", problem)
    return same_json({} if call.arguments is _NOT_GIVEN else call.arguments, expected.arguments, partial)


def same_json(value: Value, expected: Value, partial: bool = False) -> bool:
    """Equality of JSON values: 1 is 1.0, but neither true nor "1"."""
    value, expected = plain(value), plain(expected)
    if isinstance(value, dict) and isinstance(expected, dict):
        has_fields = value.keys() >= expected.keys() if partial else value.keys() == expected.keys()
        return has_fields and all(same_json(value[key], item, partial) for key, item in expected.items())
    if isinstance(value, list) and isinstance(expected, list):
        pairs = zip(value, expected, strict=False)
        return len(value) == len(expected) and all(same_json(item, other, partial) for item, other in pairs)
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def _match_in_order(candidates: Sequence[Sequence[int]]) -> bool:
    """Taking the earliest call that fits leaves the most for the rest, so no other choice need be tried."""
    last = -1
    for positions in candidates:
        if (following := next((at for at in positions if at > last), None)) is None:
            return False
        last = following
    return True


def _match_all(candidates: Sequence[Sequence[int]]) -> bool:
    """Whether a bipartite matching gives each expected call one of its candidates."""
    owners: dict[int, int] = {}
    return all(_augment(expected, candidates, owners) for expected in range(len(candidates)))


def _augment(expected: int, candidates: Sequence[Sequence[int]], owners: dict[int, int]) -> bool:
    """Find a call for `expected` by a breadth-first search, moving the `owners` of calls to others if need be."""
    # For each call that was reached: which expected call would take it, and which call that one would give up.
    reached: dict[int, tuple[int, int | None]] = {}
    queue = deque[tuple[int, int | None]]([(expected, None)])
    while queue:
        taker, held = queue.popleft()
        for call in candidates[taker]:
            if call in reached:
                continue
            reached[call] = taker, held
            if call not in owners:
                free: int | None = call
                while free is not None:
                    owners[free], free = reached[free]
                return True
            queue.append((owners[call], call))
    return False
