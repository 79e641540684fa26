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
class ParsedCall:
    """A call as it is compared: it has no id, and its arguments are parsed. Either field may be missing."""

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
    filled = [item for item in items if isinstance(item, TargetRecord) or not is_blank(_name_in(item))]
    if items and not filled:
        return None
    compared = arguments != "ignore"
    wanted = [_expected_call(item, compared) for item in filled]
    made = read_calls(calls, compared)
    candidates = [_fitting(made, call, arguments == "partial") for call in wanted]
    if only and len(made) != len(wanted):
        return False
    if ordered:
        return _match_in_order(candidates)
    return _match_all(candidates)


def read_calls(calls: Value, with_arguments: bool = True) -> list[ParsedCall]:
    return [_actual_call(item, with_arguments) for item in _items(calls, "calls")]


def names_of_calls(expected: Value) -> list[str]:
    """Return the tools that a value of `expected` names. What cannot be read is left to `called`."""
    names = []
    with suppress(CannotCompute):
        for item in _items(expected, "expected"):
            name = _name_in(item)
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
    """Read a list of calls, a single call, or either as JSON text."""
    value = listed(value, or_text=True)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = _parsed(value)
        except ValueError as error:
            raise _unreadable(parameter, f"{preview(value)} is not valid JSON: {error}") from None
    if isinstance(value, list):
        return items_of(value)
    return [value]


def _fields(item: Value) -> dict[str, Value]:
    """Return the fields of a call's record, or of its `function` in OpenAI's form. Other values have none."""
    if not isinstance(item, dict):
        return {}
    fields = {plain_name(key): value for key, value in item.items()}
    if "name" not in fields and "function" in fields:
        return _fields(fields["function"])
    return fields


def _name_in(item: Value) -> Value:
    return _fields(item).get("name", item)


def _read_call(item: Value, parameter: str, compared: bool) -> ParsedCall:
    """Read a call. If they are `compared`, its arguments are parsed, or stay text if they are not valid JSON."""
    if isinstance(item, Missing):
        return ParsedCall(item)
    if isinstance(item, str) and _NAME.fullmatch(item.strip()):
        return ParsedCall(item.strip())
    fields = _fields(item)
    if not isinstance(fields.get("name"), str | Missing):
        problem = f"{preview(item)} is neither a tool's name nor `{{ name, arguments }}`"
        if isinstance(item, str):
            problem += "; write several as a JSON list, and no calls as `[]`"
        raise _unreadable(parameter, problem)
    if not compared:
        return ParsedCall(fields["name"])
    if "arguments" not in fields:
        if others := _OTHER_ARGUMENT_FIELDS & fields.keys():
            other = min(others)
            advice = f"write `[{{ name: c.name, arguments: c.{other} }} for c in …]`"
            raise _unreadable(parameter, f"a call has `{other}` in place of `arguments`; {advice}")
        return ParsedCall(fields["name"])
    arguments = fields["arguments"]
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = _parsed(arguments)
    if is_blank(arguments):
        arguments = {}
    return ParsedCall(fields["name"], arguments)


def _expected_call(item: Value, compared: bool) -> ParsedCall:
    call = _read_call(item, "expected", compared)
    if missing := missing_in([call.name, call.arguments]):
        raise _unreadable("expected", missing.reason)
    # A target's calls may stand as the expected ones. Bad arguments are then its own mistake, and simply differ.
    if not (call.arguments is _NOT_GIVEN or isinstance(call.arguments, dict) or isinstance(item, TargetRecord)):
        problem = f"the arguments of `{call.name}` are {preview(call.arguments)}, which is not a JSON object"
        raise _unreadable("expected", problem)
    return ParsedCall(call.name.strip(), call.arguments)


def _actual_call(item: Value, compared: bool) -> ParsedCall:
    """Read a target's call. A name or an argument that is missing from it equals nothing, so it fits no other call."""
    call = _read_call(item, "calls", compared)
    missing = missing_in([call.name, call.arguments])
    if missing and missing.kind == "unreadable":
        raise _unreadable("calls", missing.reason)
    return call


def _fitting(calls: list[ParsedCall], expected: ParsedCall, partial: bool) -> list[int]:
    """Return the positions of the calls that could be the expected one."""
    return [position for position, call in enumerate(calls) if _fits(call, expected, partial)]


def _fits(call: ParsedCall, expected: ParsedCall, partial: bool) -> bool:
    if call.name != expected.name:
        return False
    if expected.arguments is _NOT_GIVEN:
        return True
    if call.arguments is not _NOT_GIVEN:
        return same_json(call.arguments, expected.arguments, partial)
    if expected.arguments:
        problem = f'`{call.name}` is given without its arguments; to compare names, write `arguments: "ignore"`'
        raise _unreadable("calls", problem)
    return same_json({}, expected.arguments, partial)


def same_json(value: Value, expected: Value, partial: bool = False) -> bool:
    """Whether two JSON values are equal: 1 is 1.0, but neither true nor "1"."""
    value, expected = plain(value), plain(expected)
    if isinstance(value, dict) and isinstance(expected, dict):
        has_fields = value.keys() >= expected.keys() if partial else value.keys() == expected.keys()
        return has_fields and all(same_json(value[key], item, partial) for key, item in expected.items())
    if isinstance(value, list) and isinstance(expected, list):
        pairs = zip(value, expected, strict=False)
        return len(value) == len(expected) and all(same_json(item, other, partial) for item, other in pairs)
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def _match_in_order(candidates: Sequence[Sequence[int]]) -> bool:
    """Whether the expected calls can take candidates in order.

    Taking the earliest call that fits leaves the most for the rest, so no other choice need be tried.
    """
    last = -1
    for positions in candidates:
        following = next((position for position in positions if position > last), None)
        if following is None:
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
                    new_owner, given_up = reached[free]
                    owners[free] = new_owner
                    free = given_up
                return True
            queue.append((owners[call], call))
    return False
