"""One module for each kind of target. Each has a class `Runner`, and the kind's `name` is the module's."""

from importlib import import_module
from typing import Any

from evaldsl.compiler.spec import Target
from evaldsl.runtime.earlier.results import StoredResults
from evaldsl.runtime.stack import Caller
from evaldsl.runtime.targets.base import TargetRunner


def runner_for(target: Target, caller: Caller, stored: StoredResults | None = None) -> TargetRunner[Any]:
    runner: type[TargetRunner[Any]] = import_module(f"{__name__}.{target.kind.name}").Runner
    return runner(target, caller, stored)
