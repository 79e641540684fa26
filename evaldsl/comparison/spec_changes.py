"""What was changed between two runs: the spec and its files, the models, the constants and the code."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PureWindowsPath

from evaldsl.core.messages import role_of, text_of
from evaldsl.core.values import preview
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.transcript import model_events

_MOST_LINES = 5_000  # of a file that is compared line by line, which can take quadratic time
_MOST_SEARCHED = 500  # records of each run, for a row that both have
_CONTEXT = 2


@dataclass(frozen=True)
class SpecChange:
    title: str
    lines: list[str] = field(default_factory=list)  # a unified diff, without its header


@dataclass(frozen=True)
class SpecChanges:
    changes: list[SpecChange]
    note: str | None  # what could not be compared, or that nothing differs


def spec_changes(before: Run, after: Run) -> SpecChanges:
    """`before` has the later run's names, as a `RunPair` gives it.

    Where no file shows why a prompt changed, one row's prompt stands in.
    """
    are_stored = bool(before.sources and after.sources)
    files = list(_files(before.sources, after.sources)) if are_stored else []
    changes = [*files, *_models(before, after), *(_settings(before, after) if are_stored else ())]
    changes += [] if files else _prompts(before, after)
    if not are_stored:
        return SpecChanges(changes, "a row file does not contain its spec, so only models and prompts are compared")
    return SpecChanges(changes, None if changes else "the spec, its prompt files and its models are the same")


def _files(before: dict[str, str], after: dict[str, str]) -> Iterator[SpecChange]:
    """The spec comes first in each. A file that moved is paired by its name."""
    left, specs = dict(before), (next(iter(before)), next(iter(after)))
    for name, text in after.items():
        moved = (it for it in left if it not in after and PureWindowsPath(it).name == PureWindowsPath(name).name)
        old = specs[0] if name == specs[1] else name if name in left else next(moved, None)
        if old not in left:
            yield SpecChange(f"`{name}` is new")
        elif (lines := _diff(left.pop(old), text)) != []:
            title = f"`{name}` changed" if old == name else f"`{name}` differs from `{old}`"
            yield SpecChange(title, lines) if lines else SpecChange(f"{title}; it is too long to show how")
    yield from (SpecChange(f"`{name}` is no longer used") for name in left)


def _models(before: Run, after: Run) -> Iterator[SpecChange]:
    for name, model in after.summary.models.items():
        if (old := before.summary.models.get(name, model)) != model:
            yield SpecChange(f"the model `{name}` changed from `{old}` to `{model}`")


def _settings(before: Run, after: Run) -> Iterator[SpecChange]:
    for name in before.constants | after.constants:
        old, new = (preview(it.constants[name]) if name in it.constants else "its default" for it in (before, after))
        if before.constants.get(name, ()) != after.constants.get(name, ()):
            yield SpecChange(f"`--set` changed the constant `{name}` from {old} to {new}")
    for reference, code in after.code.items():
        if before.code.get(reference, code) != code:
            yield SpecChange(f"the code of `{reference}` changed")


def _prompts(before: Run, after: Run) -> Iterator[SpecChange]:
    """For each target, its first request on the first row that is the same in both runs."""
    earlier = {
        (it["eval"], it["target"], it["key"]): it for it in islice(before.rows(), _MOST_SEARCHED) if it["repeat"] == 1
    }
    shown = set()
    for record in islice(after.rows(), _MOST_SEARCHED):
        name, target, key = record["eval"], record["target"], record["key"]
        old = None if (name, target) in shown else earlier.get((name, target, key))
        if old and old["row"] == record["row"] and all(prompts := (_prompt_of(old), _prompt_of(record))):
            shown.add((name, target))
            if lines := _diff(*prompts):
                yield SpecChange(f"the prompt of `{target}` changed, as on row {key}", lines)


def _prompt_of(record: RowRecord) -> str:
    first = next((event.messages for event in model_events(record) if event.role == "target"), [])
    return "\n".join(f"{role_of(message)}:\n{text_of(message)}" for message in first)


def _diff(before: str, after: str) -> list[str] | None:
    """None if they differ and are too long."""
    old, new = before.splitlines(), after.splitlines()
    if old != new and max(len(old), len(new)) > _MOST_LINES:
        return None
    return list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]
