"""The language's row functions. They are pure: no I/O and no model calls."""

from evaldsl.functions import (
    checks,
    choices,
    code,
    extraction,
    likeness,
    lists,
    numbers,
    ranking,
    records,
    text,
    tool_calls,
)
from evaldsl.functions.declaring import Builtin
from evaldsl.functions.likeness import cosine
from evaldsl.functions.patterns import pattern_problem
from evaldsl.functions.schemas import schema_problem

FUNCTIONS: dict[str, Builtin] = {
    function.signature.name: function
    for module in (text, extraction, code, choices, checks, likeness, records, ranking, lists, numbers, tool_calls)
    for function in module.group.functions
}

__all__ = ["FUNCTIONS", "Builtin", "cosine", "pattern_problem", "schema_problem"]
