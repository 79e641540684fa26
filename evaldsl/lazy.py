"""Patterns that are compiled at first use. Compiling them all would slow every command's start."""

import re
from typing import Any, cast


class _Pending:
    def __init__(self, source: str, flags: int) -> None:
        self._arguments = (source, flags)

    def __getattr__(self, name: str) -> Any:
        member = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return member


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Pending(source, flags))
