"""Libraries' rubrics in words: in a line, in full, and as the difference between two versions."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff

from evaldsl.compiler.catalogue import Catalogue
from evaldsl.compiler.spec import Prompt, Rubric
from evaldsl.core.content import display_text
from evaldsl.core.signatures import REQUIRED
from evaldsl.core.values import Scale, Unscored, to_json, to_text
from evaldsl.judging import DEFAULT_FORMAT
from evaldsl.reports.text import block, harmless, styled, wrapped
from evaldsl.runtime.judges import judge_prompt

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
        tests = f", tests: {len(entry.tests)}" if isinstance(entry, Rubric) else ""
        yield styled(f"  fingerprint: {entry.fingerprint}{tests}", "dim")
        yield from block("\n".join(["", *_definition(catalogue, name), ""]), "  ")


def change_lines(before: Mapping[str, Catalogue], after: Mapping[str, Catalogue]) -> Iterator[str]:
    """The rubrics and prompts that were added, removed or changed, from the catalogues of two versions by name."""
    old, new = ({(it.name, name): it for it in side.values() for name in it.entries} for side in (before, after))
    for file, name in sorted(old.keys() | new.keys()):
        was, now, title = old.get((file, name)), new.get((file, name)), harmless(f"{file}.{name}")
        if not (was and now):
            yield f"  {styled('added', 'green') if now else styled('removed', 'red')} {title}"
        elif was.entries[name].fingerprint != now.entries[name].fingerprint:
            yield f"  {styled('changed', 'yellow')} {title}: {_what_changed(was, now, name)}"
            removed, added = ([_heading(it, name), *_definition(it, name)] for it in (was, now))
            for line in list(unified_diff(removed, added, n=0, lineterm=""))[2:]:
                if line[0] in _DIFF_STYLES:
                    yield "    " + styled(harmless(f"{line[0]} {line[1:].strip()}"), _DIFF_STYLES[line[0]])


def _what_changed(was: Catalogue, now: Catalogue, name: str) -> str:
    old, new = was.entries[name], now.entries[name]
    if not (isinstance(old, Rubric) and isinstance(new, Rubric)):
        return "its prompt"
    aspects = {
        "parameters": old.signature.parameters != new.signature.parameters,
        "scale": _scale_lines(old.scale) != _scale_lines(new.scale),
        "prompt": _prompt_lines(old) != _prompt_lines(new),
    }
    return f"its {' and '.join(aspect for aspect, differs in aspects.items() if differs) or 'prompt or reply'}"


def _heading(catalogue: Catalogue, name: str) -> str:
    parameters = (
        it.name if it.default is REQUIRED else f"{it.name}: {'none' if it.default is None else to_json(it.default)}"
        for it in catalogue.entries[name].signature.parameters
    )
    return f"{catalogue.name}.{name}({', '.join(parameters)})"


def _definition(catalogue: Catalogue, name: str) -> list[str]:
    if isinstance(entry := catalogue.entries[name], Prompt):
        return catalogue.source_of(name).split("\n")
    swap = [f"Asked in both orders of {' and '.join(entry.swap)}."] if entry.swap else []
    return [*_scale_lines(entry.scale), *swap, "", *_prompt_lines(entry)]


def _scale_in_brief(scale: Scale) -> str:
    if scale.kind == "labels":
        return ", ".join(f"{point.label} = {to_text(point.value) or 'none'}" for point in scale.points)
    return f"{'whole' if scale.kind == 'whole' else 'real'} numbers from {scale.low} to {scale.high}"


def _scale_lines(scale: Scale) -> list[str]:
    return [f"Scale: {_scale_in_brief(scale)}", *(f"  {it.label}: {it.meaning}" for it in scale.points if it.meaning)]


def _prompt_lines(rubric: Rubric) -> list[str]:
    """With a mark for each argument. A template that takes its arguments apart is shown as it is written."""
    marks = {it.name: f"{{{{ {it.name} }}}}" for it in rubric.signature.parameters if it.default is REQUIRED}
    messages = judge_prompt(rubric, marks, rubric.reply or DEFAULT_FORMAT)
    templates = {"criteria": rubric.criteria, "system": rubric.system, "user": rubric.user}
    if isinstance(messages, Unscored) or any("{%" in it.text for it in templates.values() if it):
        parts = {f"Template of `{field}`:": template.text for field, template in templates.items() if template}
    else:
        parts = {f"Prompt ({message['role']}):": display_text(message["content"]) for message in messages}
    return [line for title, text in parts.items() for line in (title, *(f"  {it}" for it in text.split("\n")))]
