"""The targets' declarations. Models that get the same messages share one, and targets share a long prompt."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evaldsl.promptfoo.document import plain
from evaldsl.promptfoo.draft import Draft, RawExpression, to_source
from evaldsl.promptfoo.prompts import ImportedPrompt
from evaldsl.promptfoo.targets import ImportedTarget

_LONG = 60  # characters of a prompt that is worth a constant


def declare_targets(targets: list[ImportedTarget], prompts: list[ImportedPrompt], draft: Draft) -> list[RawExpression]:
    """Declares the targets, and returns the names for the eval's `targets`."""
    groups = _grouped(targets)
    _share_prompts([group[0] for group in groups], draft)
    uses = Counter(group[0].prompt for group in groups)
    for prompt in prompts:
        if not uses[prompt]:
            name = draft.constant(f"{prompt.name} prompt", prompt.template)
            draft.findings.note(f"No target sends the prompt at {prompt.place}. It is kept as `{name}`.")
    names = []
    for group in groups:
        base_name = _base_name(group, prompts_differ=len(prompts) > 1, providers_differ=uses[group[0].prompt] > 1)
        names.append(_declare(group, base_name, draft))
    return names


def _grouped(targets: list[ImportedTarget]) -> list[list[ImportedTarget]]:
    """The targets that differ only in their model, together. Any other target is a group of its own."""
    groups: dict[object, list[ImportedTarget]] = {}
    for target in targets:
        key: object = id(target)
        if target.model:
            other_fields = to_source({name: value for name, value in target.fields.items() if name != "model"})
            key = (target.prompt, other_fields, *map(id, target.cases))
        groups.setdefault(key, []).append(target)
    return list(groups.values())


def _share_prompts(targets: list[ImportedTarget], draft: Draft) -> None:
    """Moves each long text that is used more than once into a constant."""
    places = list(_long_texts(targets))
    uses = Counter(fields[name] for _, fields, name in places)
    constants: dict[str, RawExpression] = {}
    for target, fields, name in places:
        text = fields[name]
        if uses[text] == 1:
            continue
        if text not in constants:
            role = "system" if name == "system" else "prompt"
            constants[text] = draft.constant(f"{target.prompt.name} {role}", text)
        fields[name] = constants[text]


def _long_texts(targets: list[ImportedTarget]) -> Iterator[tuple[ImportedTarget, dict[str, Any], str]]:
    """Where each long prompt is: its target, the fields that hold it, and its name among them."""
    for target in targets:
        for fields in (target.fields, target.fields.get("args", {})):
            for name in ("system", "user", "output", "prompt"):
                if type(fields.get(name)) is str and len(fields[name]) > _LONG:
                    yield target, fields, name


def _base_name(group: list[ImportedTarget], prompts_differ: bool, providers_differ: bool) -> str:
    """Names a group after its prompt, its provider or both. A lone provider's name is its model's already."""
    first = group[0]
    words = []
    if prompts_differ or first.model is not None:
        words.append(first.prompt.name or "prompt")
    if len(group) == 1 and (providers_differ or not words):
        words.append(first.provider.name)
    return " ".join(words)


def _declare(group: list[ImportedTarget], base_name: str, draft: Draft) -> RawExpression:
    first = group[0]
    name = RawExpression(draft.name(base_name, "target"))
    fields = dict(first.fields)
    if len(group) == 1:
        first.name = name
    else:
        fields["model"] = [target.fields["model"] for target in group]
        for target in group:
            target.name = f"{name}.{target.fields['model']}"
    if len(first.cases) < len(draft.cases):
        chosen = set(map(id, first.cases))
        fields["where"] = draft.add_column(f"for {name}", ((case, id(case) in chosen) for case in draft.cases))
    return draft.declare("target", name, fields)


def recorded_target(draft: Draft) -> RawExpression | None:
    """Declares one target if all the tests give their `providerOutput`, so that no provider is asked."""
    given = [case for case in draft.cases if case.test.get("providerOutput")]
    if len(given) == len(draft.cases):
        outputs = ((case, plain(case.test["providerOutput"])) for case in given)
        draft.findings.note("Every test has a `providerOutput`, so the prompts and providers are left out.")
        return draft.declare("target", "recorded", {"output": draft.add_column("provider output", outputs)})
    for case in given:
        remedy = "put such tests into an eval of their own, whose target has `output`"
        draft.findings.omit(
            case.test.field_place("providerOutput"), "`providerOutput` on only some tests is not carried over", remedy
        )
    return None
