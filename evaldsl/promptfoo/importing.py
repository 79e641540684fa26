"""An import from start to end."""

import os
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evaldsl.compiler.plan import check_spec
from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.promptfoo import adapters
from evaldsl.promptfoo.cases import read_cases
from evaldsl.promptfoo.document import Record, plain, texts_in
from evaldsl.promptfoo.draft import Case, Declaration, Draft, RawExpression, words_of
from evaldsl.promptfoo.files import Files, is_code
from evaldsl.promptfoo.findings import Omission, Place
from evaldsl.promptfoo.grouping import declare_targets, recorded_target
from evaldsl.promptfoo.judges import Judges
from evaldsl.promptfoo.keys import HIDDEN
from evaldsl.promptfoo.messages import attachable
from evaldsl.promptfoo.nunjucks import TAG, js_text
from evaldsl.promptfoo.options import read_options, repeats_of
from evaldsl.promptfoo.prompts import ImportedPrompt, read_prompts
from evaldsl.promptfoo.providers import read_providers
from evaldsl.promptfoo.scores import convert_score
from evaldsl.promptfoo.targets import ImportedTarget, TargetBuilder
from evaldsl.promptfoo.writing import SPEC, data_files, rows_name, spec_text, write_new


@dataclass(frozen=True)
class Imported:
    paths: list[Path]  # the spec is the first
    rows: int
    targets: list[ImportedTarget]  # none if the tests hold their outputs
    omissions: list[Omission]
    notes: list[str]


def import_config(path: Path, out: Path) -> Imported:
    """Writes a spec and its data into `out`. Raises EvaldslError, with nothing written, if the file is no config."""
    draft = Draft(Files(path), out)
    config = _read_config(path, draft)
    options = read_options(config, draft)
    draft.cases = read_cases(config, draft)
    if not draft.cases:
        draft.findings.omit(
            config.field_place("tests"), "no test is carried over", "put the rows into the dataset's file"
        )
        draft.cases = [Case(Record(config.place, [("assert", [])]), {}, {}, 0)]
    names, targets = _declare_targets(config, options, draft)
    _add_descriptions(draft)
    judges = Judges(draft)
    score = convert_score(targets, judges, draft)
    fields = {
        "dataset": draft.declare("dataset", "tests", {"from": rows_name(draft)}),
        "targets": names,
        "judge": judges.names.get("judge"),
        "repeats": repeats_of(options, draft),
    }
    description = js_text(config.get("description"))
    name = draft.name(words_of(description) or "imported", "eval")
    evaluation = Declaration("eval", name, {field: value for field, value in fields.items() if value is not None})
    paths = write_new(_files(draft, evaluation, score, description, config.place), out)
    return Imported(paths, len(draft.cases), targets, sorted(draft.findings.omissions), draft.findings.all_notes())


def _read_config(path: Path, draft: Draft) -> Record:
    if path.suffix in (".js", ".cjs", ".mjs", ".ts"):
        raise EvaldslError(f"`{shown_path(path)}` is code, which is not run", "save the config as YAML or JSON")
    config = draft.files.data(path)
    if not (isinstance(config, Record) and config.keys() & {"providers", "targets", "prompts"}):
        hint = "a config is YAML or JSON with `prompts` and `providers`"
        raise EvaldslError(f"`{shown_path(path)}` is not a promptfoo config", hint)
    return config


def _declare_targets(config: Record, options: Record, draft: Draft) -> tuple[list[RawExpression], list[ImportedTarget]]:
    """Declares the targets. Returns the names for the eval's `targets`, and each pair of a prompt and a provider."""
    prompts = read_prompts(config, draft)
    _reserve_names(prompts, draft)
    if len(prompts) == 1:
        draft.prompt_text = partial(prompts[0].text, draft=draft)
    if recorded := recorded_target(draft):
        return [recorded], []
    field = "targets" if config.get("targets") else "providers"
    providers = list(read_providers(config.get(field) or [], config.field_place(field), draft))
    assertions = [case.test["assert"] for case in draft.cases]
    types = {text.removeprefix("not-") for text in texts_in(assertions)}
    may_read_images = "python" in types or any(map(is_code, types))
    if all(provider.kind == "model" for provider in providers) and not may_read_images:
        draft.attached = attachable(prompts, draft)
    targets = TargetBuilder(draft, types, options.get("maxConcurrency")).build(prompts, providers)
    if not draft.findings.omissions:
        _report_cases_without_target(targets, draft)
    return declare_targets(targets, prompts, draft), targets


def _reserve_names(prompts: list[ImportedPrompt], draft: Draft) -> None:
    """Keeps the spec's own names apart from those of the variables, the templates and `adapters.py`."""
    draft.reserve({name for case in draft.cases for name in case.variables})
    for prompt in prompts:
        for tag in TAG.findall(prompt.template):
            draft.reserve(re.findall(r"\w+", tag))
    draft.reserve(adapters.RESERVED)


def _report_cases_without_target(targets: list[ImportedTarget], draft: Draft) -> None:
    with_target = {id(case) for target in targets for case in target.cases}
    for case in draft.cases:
        if id(case) not in with_target:
            draft.findings.omit(case.test.place, "no provider runs a prompt for this test", "declare a target for it")


def _add_descriptions(draft: Draft) -> None:
    """Adds the columns for the tests' descriptions and metadata."""
    descriptions = []
    for number, case in enumerate(draft.cases, 1):
        if description := js_text(case.test.get("description")):
            descriptions.append((case, description))
        elif not any(case.variables.values()):  # a row needs some value
            descriptions.append((case, f"Test {number}"))
    metadata = [(case, plain(case.test.record("metadata")) or None) for case in draft.cases]
    draft.test_columns["description"] = draft.add_column("description", descriptions)
    draft.test_columns["metadata"] = draft.add_column("metadata", metadata)


def _files(draft: Draft, evaluation: Declaration, score: str, description: str, start: Place) -> dict[str, bytes]:
    """The files to write. Adds an omission for each key that they lack, and for each error that `check` finds."""
    passes = draft.name("passes", "test")
    to_do = draft.name("to do", "test")
    carried_over = draft.name("carried over", "test")
    data = data_files(draft)

    def current_files() -> dict[str, bytes]:
        """The spec lists the omissions, so it changes with each one that is added."""
        scores = {passes: score}
        to_do_lists = {}
        if omissions := sorted(draft.findings.omissions):
            scores[carried_over] = f"len({to_do}) == 0"
            to_do_lists[to_do] = [f"{_relative(omission.place, draft)}: {omission.message}" for omission in omissions]
        statements = [
            "\n".join(f"score {name} = {expression}" for name, expression in scores.items()),
            "\n".join(f"require {name} == 1" for name in scores),
        ]
        spec = spec_text(draft, evaluation, statements, description, to_do_lists)
        return {SPEC: spec.encode(), **data}

    if any(HIDDEN.encode() in content for content in current_files().values()):
        for place in draft.files.keys.places or [start]:
            draft.findings.omit(
                place,
                f"this looks like a key, so it was replaced with `{HIDDEN}`",
                "use `secret()`, or put the text back if it is not a key",
            )
    if not draft.findings.omissions:
        for message, hint in _check_errors(current_files()):
            draft.findings.omit(start, f"the spec does not pass `check`: {message}", hint)
    return current_files()


def _check_errors(files: dict[str, bytes]) -> list[tuple[str, str | None]]:
    """The message and the hint of each error that `check` finds in these files."""
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            spec = write_new(files, Path(folder))[0]
            for diagnostic in check_spec(spec):
                if diagnostic.severity == "error":
                    errors.append((diagnostic.message, diagnostic.hint))
        except EvaldslError as error:
            errors = [(error.message, error.hint)]
    temporary_path = re.compile(rf"[^\s`]*{re.escape(Path(folder).name)}/")
    return [(temporary_path.sub("", message), hint) for message, hint in errors]


def _relative(place: Place, draft: Draft) -> str:
    return f"{Path(os.path.relpath(place.path, draft.files.folder)).as_posix()}:{place.line}"
