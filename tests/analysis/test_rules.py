"""A rule that is written but not listed would give no notice, and no error."""

import importlib
import inspect
import pkgutil

from evaldsl.analysis import rules


def test_every_rule_is_listed():
    written = []
    for found in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
        module = importlib.import_module(found.name)
        for _, function in inspect.getmembers(module, inspect.isgeneratorfunction):
            if list(inspect.signature(function).parameters) == ["facts"]:
                written.append(function)
    assert set(written) == set(rules.EVAL_RULES)
