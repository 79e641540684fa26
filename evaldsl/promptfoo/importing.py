"""An import from start to end."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from evaldsl.compiler.plan import check_spec
from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.promptfoo import adapters
from evaldsl.promptfoo.cases import read_cases
from evaldsl.promptfoo.document import Record, plain, texts_in
from evaldsl.promptfoo.draft import Case, Declaration, Draft, RawExpression, words_of
from evaldsl.promptfoo.files import Files
from evaldsl.promptfoo.findings import Omission, Place
from evaldsl.promptfoo.grouping import declare_targets, recorded_target
from evaldsl.promptfoo.judges import Judges
from evaldsl.promptfoo.keys import HIDDEN
from evaldsl.promptfoo.messages import attachable
from evaldsl.promptfoo.nunjucks import TAG, js_text
from evaldsl.promptfoo.options import read_options, repeats_of
from evaldsl.promptfoo.prompts import read_prompts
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
    draft = Draft(Files(path.parent), out)
    config = _read_config(path, draft)
    options = read_options(config, draft)
    draft.cases = read_cases(config, draft)
    if not draft.cases:
        draft.findings.omit(config.at("tests"), "no test is carried over", "put the rows into the dataset's file")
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
    evaluation = Declaration("eval", name, {name: value for name, value in fields.items() if value is not None})
    paths = write_new(_files(draft, evaluation, score, description, config.place), out)
    return Imported(paths, len(draft.cases), targets, sorted(draft.findings.omissions), list(draft.findings.notes))


def _read_config(path: Path, draft: Draft) -> Record:
    if path.suffix in (".js", ".cjs", ".mjs", ".ts"):
        raise EvaldslError(f"`{shown_path(path)}` is code, which is not run", "save the config as YAML or JSON")
    config = draft.files.data(path)
    if not (isinstance(config, Record) and config.keys() & {"providers", "targets", "prompts"}):
        hint = "a config is YAML or JSON with `prompts` and `providers`"
        raise EvaldslError(f"`{shown_path(path)}` is not a promptfoo config", hint)
    return config


def _declare_targets(config: Record, options: Record, draft: Draft) -> tuple[list[RawExpression], list[ImportedTarget]]:
    prompts, field = read_prompts(config, draft), "targets" if config.get("targets") else "providers"
    in_templates = (word for it in prompts for tag in TAG.findall(it.template) for word in re.findall(r"\w+", tag))
    draft.reserve([*{name for case in draft.cases for name in case.variables}, *in_templates, *adapters.RESERVED])
    if recorded := recorded_target(draft):
        return [recorded], []
    providers = list(read_providers(config.get(field) or [], config.at(field), draft))
    written = {text for case in draft.cases for text in texts_in(case.test["assert"])}
    types = {text.removeprefix("not-") for text in written}
    if all(provider.kind == "model" for provider in providers) and "python" not in types:
        draft.attached = attachable(prompts, draft)
    targets = TargetBuilder(draft, types, options.get("maxConcurrency")).build(prompts, providers)
    run = {id(case) for target in targets for case in target.cases}
    for case in [case for case in draft.cases if id(case) not in run and not draft.findings.omissions]:
        draft.findings.omit(case.test.place, "no provider runs a prompt for this test", "declare a target for it")
    return declare_targets(targets, prompts, draft), targets


def _add_descriptions(draft: Draft) -> None:
    """A row needs some value, so a test without any gets its number."""
    descriptions = [
        js_text(case.test.get("description")) or (None if any(case.variables.values()) else f"Test {number}")
        for number, case in enumerate(draft.cases, 1)
    ]
    draft.add_column("description", zip(draft.cases, descriptions, strict=True))
    draft.add_column("metadata", ((case, plain(case.test.record("metadata")) or None) for case in draft.cases))


def _files(draft: Draft, evaluation: Declaration, score: str, description: str, start: Place) -> dict[str, bytes]:
    """With an omission for each key that they lack, and for each error that `check` finds in them."""
    passes, to_do, done = (draft.name(wish, "test") for wish in ("passes", "to do", "carried over"))
    data, omit = data_files(draft), draft.findings.omit

    def files() -> dict[str, bytes]:
        listed = [f"{_relative(it.place, draft)}: {it.message}" for it in sorted(draft.findings.omissions)]
        scores = {passes: score} | ({done: f"len({to_do}) == 0"} if listed else {})
        statements = [
            "\n".join(f"score {it} = {scores[it]}" for it in scores),
            "\n".join(f"require {it} == 1" for it in scores),
        ]
        return {
            SPEC: spec_text(draft, evaluation, statements, description, {to_do: listed} if listed else {}).encode()
        } | data

    if any(HIDDEN.encode() in content for content in files().values()):
        for place in draft.files.keys.places or [start]:
            omit(
                place,
                f"this looks like a key, so it was replaced with `{HIDDEN}`",
                "use `secret()`, or put the text back if it is not a key",
            )
    if not draft.findings.omissions:
        for message, hint in _errors(files()):
            omit(start, f"the spec does not pass `check`: {message}", hint)
    return files()


def _errors(files: dict[str, bytes]) -> list[tuple[str, str | None]]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            found = [
                (it.message, it.hint) for it in check_spec(write_new(files, Path(folder))[0]) if it.severity == "error"
            ]
        except EvaldslError as error:
            found = [(error.message, error.hint)]
        return [(re.sub(rf"[^\s`]*{re.escape(Path(folder).name)}/", "", message), hint) for message, hint in found]


def _relative(place: Place, draft: Draft) -> str:
    return f"{Path(os.path.relpath(place.path, draft.files.folder)).as_posix()}:{place.line}"
