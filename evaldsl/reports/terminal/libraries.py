"""Libraries' rubrics in words: in a line, in full, and as the difference between two versions."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff

from evaldsl.compiler.catalogue import Catalogue
from evaldsl.compiler.spec import Prompt, Rubric
from evaldsl.core.content import display_text
from evaldsl.core.signatures import REQUIRED
from evaldsl.core.values import Point, Scale, Unscored, to_json, to_text
from evaldsl.judging import DEFAULT_FORMAT
from evaldsl.reports.text import block, harmless, styled, wrapped
from evaldsl.runtime.judge_requests import judge_prompt

_DIFF_STYLES = {"+": "green", "-": "red", " ": "dim"}


def brief_lines(catalogue: Catalogue, width: int) -> Iterator[str]:
    for name, entry in catalogue.entries.items():
        gives = _scale_in_brief(entry.scale) if isinstance(entry, Rubric) else "a prompt"
        yield f"  {styled(harmless(_heading(catalogue, name)), 'cyan')}: {harmless(gives)}"
        if entry.signature.doc:
            yield from wrapped(entry.signature.doc, width, "      ")


def full_lines(catalogue: Catalogue, width: int) -> Iterator[str]:
    for name, entry in catalogue.entries.items():
        yield styled(harmless(_heading(catalogue, name)), "bold")
        if entry.signature.doc:
            yield from wrapped(entry.signature.doc, width)
        facts = f"  fingerprint: {entry.fingerprint}"
        if isinstance(entry, Rubric):
            facts += f", tests: {len(entry.tests)}"
        yield styled(facts, "dim")
        yield from block("\n".join(["", *_definition(catalogue, name), ""]), "  ")


def change_lines(before: Mapping[str, Catalogue], after: Mapping[str, Catalogue]) -> Iterator[str]:
    """List the rubrics and prompts that were added, removed or changed, from two versions' catalogues by name."""
    old = _catalogues_by_entry(before)
    new = _catalogues_by_entry(after)
    for file, name in sorted(old.keys() | new.keys()):
        title = harmless(f"{file}.{name}")
        was = old.get((file, name))
        now = new.get((file, name))
        if was is None:
            yield f"  {styled('added', 'green')} {title}"
        elif now is None:
            yield f"  {styled('removed', 'red')} {title}"
        elif was.entries[name].fingerprint != now.entries[name].fingerprint:
            yield f"  {styled('changed', 'yellow')} {title}: {_what_changed(was, now, name)}"
            yield from _diff_lines(was, now, name)


def _catalogues_by_entry(catalogues: Mapping[str, Catalogue]) -> dict[tuple[str, str], Catalogue]:
    return {(catalogue.name, name): catalogue for catalogue in catalogues.values() for name in catalogue.entries}


def _diff_lines(was: Catalogue, now: Catalogue, name: str) -> Iterator[str]:
    old = [_heading(was, name), *_definition(was, name)]
    new = [_heading(now, name), *_definition(now, name)]
    for line in list(unified_diff(old, new, n=0, lineterm=""))[2:]:
        if line[0] in _DIFF_STYLES:
            yield "    " + styled(harmless(f"{line[0]} {line[1:].strip()}"), _DIFF_STYLES[line[0]])


def _what_changed(was: Catalogue, now: Catalogue, name: str) -> str:
    old = was.entries[name]
    new = now.entries[name]
    if not (isinstance(old, Rubric) and isinstance(new, Rubric)):
        return "its prompt"
    aspects = []
    if old.signature.parameters != new.signature.parameters:
        aspects.append("parameters")
    if _scale_lines(old.scale) != _scale_lines(new.scale):
        aspects.append("scale")
    if _prompt_lines(old) != _prompt_lines(new):
        aspects.append("prompt")
    if not aspects:
        return "its prompt or reply"
    return f"its {' and '.join(aspects)}"


def _heading(catalogue: Catalogue, name: str) -> str:
    parameters = []
    for parameter in catalogue.entries[name].signature.parameters:
        if parameter.default is REQUIRED:
            parameters.append(parameter.name)
        elif parameter.default is None:
            parameters.append(f"{parameter.name}: none")
        else:
            parameters.append(f"{parameter.name}: {to_json(parameter.default)}")
    return f"{catalogue.name}.{name}({', '.join(parameters)})"


def _definition(catalogue: Catalogue, name: str) -> list[str]:
    entry = catalogue.entries[name]
    if isinstance(entry, Prompt):
        return catalogue.source_of(name).split("\n")
    lines = _scale_lines(entry.scale)
    if entry.swap:
        lines.append(f"Asked in both orders of {' and '.join(entry.swap)}.")
    return [*lines, "", *_prompt_lines(entry)]


def _scale_in_brief(scale: Scale) -> str:
    if scale.kind == "labels":
        return ", ".join(_point_in_brief(point, scale) for point in scale.points)
    return f"{scale.kind} numbers from {scale.low} to {scale.high}"


def _point_in_brief(point: Point, scale: Scale) -> str:
    if point.value is None:
        return f"{point.label} = none"
    if scale.is_nominal:
        return point.label
    return f"{point.label} = {to_text(point.value)}"


def _scale_lines(scale: Scale) -> list[str]:
    meanings = [f"  {point.label}: {point.meaning}" for point in scale.points if point.meaning]
    return [f"Scale: {_scale_in_brief(scale)}", *meanings]


def _prompt_lines(rubric: Rubric) -> list[str]:
    """Show a prompt with a mark for each argument. A template that takes its arguments apart is shown as written."""
    required = [parameter.name for parameter in rubric.signature.parameters if parameter.default is REQUIRED]
    messages = judge_prompt(rubric, {name: f"{{{{ {name} }}}}" for name in required}, rubric.reply or DEFAULT_FORMAT)
    templates = {"criteria": rubric.criteria, "system": rubric.system, "user": rubric.user}
    parts = {f"Template of `{field}`:": template.text for field, template in templates.items() if template}
    if not isinstance(messages, Unscored) and not any("{%" in text for text in parts.values()):
        parts = {f"Prompt ({message['role']}):": display_text(message["content"]) for message in messages}
    lines = []
    for title, text in parts.items():
        lines.append(title)
        lines += [f"  {line}" for line in text.split("\n")]
    return lines
