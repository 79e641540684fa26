"""`TargetOutput`: all that a target gave for one row.

To add a result, add a field here and set it where the target runs. The field gives the compiler the result's name and
type, and says which targets have it and when a record keeps it.
"""

# ruff: noqa: RUF009  (`_result` is a shorthand for `dataclasses.field`)

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, Flag, auto
from typing import Any, Literal, Self, TypeAlias, TypeVar

from typing_extensions import TypedDict  # which pydantic needs before Python 3.12

from evaldsl.core.messages import Message, ToolUse
from evaldsl.core.values import Unscored, Value, from_target, to_plain
from evaldsl.records.workspace import StoredWorkspace, Workspace

T = TypeVar("T")
# None if the target did not report it, and Unscored if it tried to and failed.
Reported: TypeAlias = T | Unscored | None
Ending: TypeAlias = Literal["answer", "tool_call", "max_steps", "user", "max_turns"]


class Feature(Flag):
    """What a target is or has, which decides the results that it can report."""

    NONE = 0
    MODEL = auto()
    APPLICATION = auto()  # a function, a service or a program
    TRACE = auto()
    CONVERSATION = auto()  # the target's `conversation` field
    SIMULATED_USER = auto()
    STATE = auto()
    WORKSPACE = auto()


_HAS_USAGE = Feature.MODEL | Feature.TRACE
_HAS_MESSAGES = Feature.MODEL | Feature.TRACE | Feature.CONVERSATION


class Kept(Enum):
    """When a row's record has a result under its own name."""

    IF_KNOWN = auto()
    EVEN_IF_EMPTY = auto()
    IF_TRUE = auto()
    IF_READ = auto()  # by the eval
    IF_EXTRACTED = auto()  # when `extract` makes the output differ from it
    IF_SEVERAL = auto()
    FOR_AGENTS = auto()
    IN_TRANSCRIPT = auto()  # never, since the record's transcript contains it


@dataclass(frozen=True)
class ResultInfo:
    reported_by: Feature | None  # None if every target has it
    kept: Kept = Kept.IF_KNOWN
    is_named: bool = True  # whether a spec can name it. A row's own checks can read the others.
    lower_is_better: bool = False
    in_tables: bool = False  # whether it is a column of a CSV report and of `rows()`
    # Whether a column or a declaration of its name always takes its place. Otherwise a column does so only for
    # recorded targets, as their result. A new result must yield, or it would change what existing specs mean.
    yields: bool = True
    given_by: str | None = None  # the field with which any target can report it
    why_unknown: str = "the target did not report it for this row"


def _result(reported_by: Feature | None, kept: Kept = Kept.IF_KNOWN, **details: Any) -> Any:
    return field(default=None, metadata={"info": ResultInfo(reported_by, kept, **details)})


def _resource(reported_by: Feature, **details: Any) -> Any:
    return _result(reported_by, lower_is_better=True, in_tables=True, yields=False, **details)


@dataclass(slots=True)
class TargetOutput:
    output: Value = None  # what is scored. The evaluator makes it from `reply`.
    reply: Value = _result(None, Kept.IF_EXTRACTED, yields=False)
    replies: Reported[list[Value]] = _result(None, Kept.IF_SEVERAL, yields=False)
    tool_calls: Reported[list[ToolUse]] = _result(_HAS_MESSAGES, yields=False, given_by="conversation")
    latency: Reported[float] = _resource(
        Feature.MODEL | Feature.APPLICATION,
        why_unknown="a reply from a batch has no `latency`: to measure it, run with `--no-cache` and without `--batch`",
    )
    tokens: Reported[int] = _resource(
        _HAS_USAGE, given_by="tokens", why_unknown="the provider did not say how many tokens it used"
    )
    cost: Reported[float] = _resource(
        _HAS_USAGE,
        given_by="cost",
        why_unknown="the cost is unknown: the provider gave no token counts, or the model needs a `price`",
    )
    transcript: Reported[list[Message]] = _result(
        _HAS_MESSAGES | Feature.SIMULATED_USER, Kept.IN_TRANSCRIPT, given_by="conversation"
    )
    steps: Reported[int] = _result(
        _HAS_MESSAGES | Feature.SIMULATED_USER, Kept.FOR_AGENTS, in_tables=True, given_by="conversation"
    )
    ended: Reported[Ending] = _result(
        Feature.MODEL | Feature.SIMULATED_USER, Kept.FOR_AGENTS, in_tables=True, given_by="simulated_user"
    )
    initial_state: Value = _result(Feature.STATE, Kept.FOR_AGENTS, is_named=False)
    final_state: Value = _result(Feature.STATE, Kept.FOR_AGENTS, given_by="state")
    workspace: Reported[Workspace] = _result(Feature.WORKSPACE, given_by="workspace")
    diff: Reported[str] = _result(Feature.WORKSPACE, in_tables=True, given_by="workspace")
    files: Reported[list[str]] = _result(Feature.WORKSPACE, Kept.EVEN_IF_EMPTY, in_tables=True, given_by="workspace")
    thinking: Reported[str] = _result(Feature.MODEL, Kept.IN_TRANSCRIPT)
    refused: Reported[bool] = _result(Feature.MODEL, Kept.IF_TRUE)
    finish_reason: Reported[str] = _result(Feature.MODEL, Kept.IF_READ, is_named=False)
    offered_tools: Reported[list[Value]] = _result(Feature.MODEL, Kept.IF_READ, is_named=False)

    @classmethod
    def failed(cls, failure: Unscored) -> Self:
        """Return an output whose every result is this failure."""
        results: dict[str, Any] = dict.fromkeys(RESULTS, failure)
        return cls(failure, **results)

    @classmethod
    def from_record(cls, record: Mapping[str, Value], absent: Callable[[str], Unscored]) -> Self:
        """Read the results that a record keeps under their own names. `absent` gives the others."""
        output = cls(record["output"])
        for name, info in RESULTS.items():
            if name in record:
                setattr(output, name, record[name])
            elif info.kept is not Kept.IF_EXTRACTED:
                setattr(output, name, absent(name))
        if "workspace" in record:
            output.workspace = Workspace(record["workspace"])
        return output

    def to_record(self, is_agent: bool, is_extracted: bool, read: Collection[str]) -> dict[str, Value]:
        """Return the results that a record keeps under their own names. `read` names those that the eval reads."""
        record = {}
        for name, info in RESULTS.items():
            value = getattr(self, name)
            if value is None or isinstance(value, Unscored):
                continue
            if _is_kept(info.kept, value, is_agent, is_extracted, name in read):
                record[name] = to_plain(value)
        return record

    def to_names(self, unreported: Mapping[str, Unscored]) -> dict[str, Value]:
        """Return the results as expressions read them, with those of `unreported` in place of any that are None."""
        names: dict[str, Value] = dict(unreported)
        names["output"] = from_target(self.output)
        for name in RESULTS:
            value = getattr(self, name)
            if value is not None:
                names[name] = from_target(value)
        return names


def total_of(amounts: Sequence[Value]) -> Value:
    """Add up the time, tokens or cost of several calls. If one amount is unknown, return that one."""
    for amount in amounts:
        if not isinstance(amount, int | float):
            return amount
    return sum(amounts)


def with_texts_replaced(result: Value, replacements: Mapping[str, str]) -> Value:
    """Replace whole plain texts, however deep in a stored result's lists and records."""
    if type(result) is str:
        return replacements.get(result, result)
    if isinstance(result, dict):
        return {name: with_texts_replaced(part, replacements) for name, part in result.items()}
    if isinstance(result, list):
        return [with_texts_replaced(part, replacements) for part in result]
    return result


def _is_kept(kept: Kept, value: Value, is_agent: bool, is_extracted: bool, is_read: bool) -> bool:
    match kept:
        case Kept.IF_KNOWN:
            return bool(value != [])
        case Kept.EVEN_IF_EMPTY:
            return True
        case Kept.IF_EXTRACTED:
            return is_extracted
        case Kept.IF_SEVERAL:
            return len(value) > 1
        case Kept.FOR_AGENTS:
            return is_agent
        case Kept.IF_TRUE:
            return value is True
        case Kept.IF_READ:
            return is_read
        case Kept.IN_TRANSCRIPT:
            return False


# Every result but `output`, by its name.
RESULTS: dict[str, ResultInfo] = {each.name: each.metadata["info"] for each in fields(TargetOutput) if each.metadata}
# For a recorded target, the dataset's columns of these names are its results.
RECORDABLE = tuple(name for name, info in RESULTS.items() if not info.yields)
WORKSPACE_RESULTS = frozenset(name for name, info in RESULTS.items() if info.reported_by is Feature.WORKSPACE)


class StoredOutput(TypedDict, total=False):
    """The types of the stored results that code reads from a record by name."""

    reply: Value
    replies: list[Value]
    tool_calls: list[dict[str, Value]]
    latency: float
    tokens: float  # a target's own field may give any amount
    cost: float
    steps: int
    ended: str
    initial_state: Value
    final_state: Value
    workspace: StoredWorkspace
    diff: str
    files: list[str]
    refused: bool
