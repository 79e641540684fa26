"""`evaldsl.rubric`: a rubric and its judge, as a function."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from evaldsl.compiler.catalogue import Catalogue, model_of, of_file, of_reference
from evaldsl.compiler.expressions.arguments import value_problem
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS, MAX_SAMPLES, THRESHOLD
from evaldsl.compiler.expressions.judges import check_judge, check_samples, check_threshold
from evaldsl.compiler.given_judges import given_judge
from evaldsl.compiler.spec import Judge, Judgement, Model, Overrides, Rubric
from evaldsl.core.errors import EvaldslError, listing, suggest
from evaldsl.core.signatures import REQUIRED
from evaldsl.core.values import Unscored, Value, failure_in
from evaldsl.data import from_python
from evaldsl.data.paths import project_folder
from evaldsl.data.source import header_key
from evaldsl.libraries.project import Project
from evaldsl.runtime.judges import judge as ask_judges
from evaldsl.runtime.stack import Caller, RowCaller
from evaldsl.scoring.function import ScoringFunction, Variables
from evaldsl.scoring.rows import cell_of, fields_of, records_of
from evaldsl.syntax.diagnostics import warn_in_python
from evaldsl.syntax.grammar import lark_parser

_Judge: TypeAlias = str | Mapping[str, Any]
_Arguments: TypeAlias = dict[str, Value]

_IN_A_LIBRARY = re.compile(r"[\w-]+/[^:]+")
_REFERENCES = 'write "tone.eval:polite" for a file, or "acme/tone.polite" for a library'


@dataclass(frozen=True)
class JudgeVerdict:
    value: float | None  # None if the judge abstained, or the scale has no values
    label: str | None
    reasoning: str

    def __bool__(self) -> NoReturn:
        """So that `if polite(answer=text):` cannot pass an answer that the judge failed."""
        raise TypeError("a verdict is not true or false: compare its `.label` or `.value`, or test `is not None`")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str | int | float):
            raise TypeError("a verdict is not a label or a number: compare its `.label` or `.value`")
        return isinstance(other, JudgeVerdict) and vars(self) == vars(other)


def rubric(
    reference: str,
    judge: _Judge | Sequence[_Judge] | None = None,
    *,
    samples: int = 1,
    combine: str = "mean",
    reasks: int | None = None,
    threshold: float | None = None,
) -> "RubricFunction":
    """Return a rubric as a function, such as "tone.eval:polite" from a file or "acme/tone.polite" from a library.

    `judge` is a model's id, a dict of a model's fields, or the name of a model in the rubric's file. Two of those make
    a cascade, as in `{"cascade": [first, second], "sure": 0.9}`, and a list of judges is a panel.
    """
    options = {"samples": samples, "combine": combine, "reasks": reasks, "threshold": threshold}
    return _load(os.fspath(reference), Path.cwd(), from_python(judge), options)


def _load(reference: str, folder: Path, judge: Value, options: dict[str, Value]) -> "RubricFunction":
    lark_parser(uses_tables_file=False)
    catalogue, found = _find(reference, folder)
    judgement = _judgement(found, _judges(judge, catalogue), options)
    compilation = catalogue.module.compilation
    warn_in_python(compilation.diagnostics)
    secrets = compilation.secrets.union(*(model.secrets.values for model in judgement.models))
    variables = Variables(compilation.environment, secrets, frozenset(compilation.variables.values()))
    return RubricFunction(judgement, variables, partial(_load, reference, folder, judge, options))


def _find(reference: str, folder: Path) -> tuple[Catalogue, Rubric]:
    file, _, name = reference.rpartition(":")
    if reference.endswith(".eval"):
        file, name = reference, ""
    if file.endswith(".eval"):
        catalogue = of_file(folder / file, Overrides(), fetches=False)
    elif _IN_A_LIBRARY.fullmatch(reference):
        (catalogue,) = of_reference(reference, Project.at(project_folder(folder), fetches=False))
        name = reference.removeprefix(catalogue.name)[1:]
    else:
        raise EvaldslError(f"`{reference}` does not name a rubric", _REFERENCES)
    rubrics = {name: entry for name, entry in catalogue.entries.items() if isinstance(entry, Rubric)}
    if name in rubrics:
        return catalogue, rubrics[name]
    hint = suggest(name, rubrics, "rubrics")
    if not name:
        message = f"`{reference}` names a file, and not a rubric in it"
        raise EvaldslError(message, "; ".join(filter(None, [_REFERENCES, hint])))
    raise EvaldslError(f"{catalogue.name} has no rubric `{name}`", hint)


def _judges(given: Value, catalogue: Catalogue) -> tuple[Judge, ...]:
    declared = [model.name for model in catalogue.module.of_kind("model")]
    if given is None and len(declared) == 1:
        given = declared
    if not given:
        hint = 'add a model\'s id, as in `judge="openai/gpt-6-sol"`'
        if declared:
            hint += f", or name {listing(declared, 'or')}"
        raise EvaldslError("no judge was given", hint)
    if not isinstance(given, list):
        given = [given]
    return tuple(given_judge(judge, partial(_model, catalogue=catalogue, declared=declared)) for judge in given)


def _model(given: Value, catalogue: Catalogue, declared: list[str]) -> Model:
    if given in declared:
        return catalogue.model(given)
    if isinstance(given, str) and "/" not in given and (nearest := suggest(given, declared)):
        raise EvaldslError(f"{catalogue.name} has no model `{given}`", f'{nearest} Write an id as "PROVIDER/MODEL"')
    fields = given if isinstance(given, dict) else {"id": given}
    return model_of({name: value for name, value in fields.items() if value is not None}, Overrides())


def _judgement(found: Rubric, judges: tuple[Judge, ...], options: dict[str, Value]) -> Judgement:
    if options["reasks"] is None:
        options = options | {"reasks": found.reasks}
    for option in (*JUDGE_OPTIONS.parameters[1:], THRESHOLD):
        if problem := value_problem(options[option.name], option, f"`{option.name}`"):
            raise EvaldslError(*problem)
    samples = options["samples"]
    if samples > MAX_SAMPLES:
        raise EvaldslError(f"`samples` is above the limit of {MAX_SAMPLES:,}")
    check_threshold(options["threshold"], found)
    for judge in judges:
        check_judge(judge, found)
        check_samples(judge, samples)
    return Judgement(found, judges, **options)


class RubricFunction(ScoringFunction[_Arguments, JudgeVerdict]):
    """Takes the rubric's arguments, by position or by name. Raises ScoringError if there is no verdict."""

    def __init__(self, judgement: Judgement, variables: Variables, make_again: "partial[RubricFunction]") -> None:
        self._judgement = judgement
        self._signature = judgement.rubric.signature
        self._names = [parameter.name for parameter in self._signature.parameters]
        super().__init__(str(self._signature), [judgement], variables, make_again)

    def __call__(self, /, *positional: Any, **named: Any) -> JudgeVerdict:
        return self._call(self._job(self._bound(positional, named)))

    async def acall(self, /, *positional: Any, **named: Any) -> JudgeVerdict:
        return await self._acall(self._job(self._bound(positional, named)))

    def map(self, rows: Iterable[Any]) -> list[JudgeVerdict | None]:
        """Judge rows concurrently, and return their verdicts in order, with None for each failure.

        Each parameter takes the column of its name, and other columns are ignored.
        """
        jobs: list[_Arguments | Unscored] = []
        for row in records_of(rows):
            columns = fields_of(row)
            if isinstance(columns, Unscored):
                jobs.append(columns)
            else:
                jobs.append(self._job(self._matched(columns)))
        return self._map(jobs)

    def _matched(self, columns: Mapping[str, Any]) -> Mapping[str, Any]:
        """Name the columns as the parameters do. As in a dataset, case and spacing are ignored."""
        if all(name in columns for name in self._names):
            return columns
        by_key = {header_key(str(name)): value for name, value in columns.items()}
        return {name: by_key[header_key(name)] for name in self._names if header_key(name) in by_key}

    def _bound(self, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(self._names, positional, strict=False))
        if len(arguments) < len(positional):
            raise TypeError(f"too many arguments for `{self._signature}`")
        for name, value in named.items():
            if name not in self._names:
                raise TypeError(f"`{self._signature}` has no parameter `{name}`")
            if name in arguments:
                raise TypeError(f"`{name}` is given twice")
            arguments[name] = value
        for parameter in self._signature.parameters:
            if parameter.default is REQUIRED and parameter.name not in arguments:
                raise TypeError(f"`{self._signature}` needs `{parameter.name}`")
        return arguments

    def _job(self, given: Mapping[str, Any]) -> _Arguments | Unscored:
        """Return the arguments as the language's values. None stands for the default only where that is `none`."""
        arguments = {}
        for parameter in self._signature.parameters:
            name = parameter.name
            value = cell_of(name, given.get(name))
            if value is not None:
                arguments[name] = value
            elif parameter.default is REQUIRED or (name in given and parameter.default is not None):
                return Unscored(f"`{self._signature}` has nothing to judge: `{name}` is missing or None", "missing")
        return failure_in(arguments) or arguments

    async def _score(self, job: _Arguments, caller: Caller) -> JudgeVerdict | Unscored:
        verdict = await ask_judges(RowCaller(caller, cells=job), self._judgement, job, self._signature.name)
        if isinstance(verdict, Unscored):
            return verdict
        value = None if verdict.scale.is_nominal else verdict.value
        return JudgeVerdict(value, verdict.label, caller.context.redactor.value(verdict.reasoning))
