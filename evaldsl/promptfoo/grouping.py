"""The targets' declarations. Models that get the same messages share one, and targets share a long prompt."""

from collections import Counter

from evaldsl.promptfoo.document import plain
from evaldsl.promptfoo.draft import Draft, RawExpression, spelt
from evaldsl.promptfoo.prompts import ImportedPrompt
from evaldsl.promptfoo.targets import ImportedTarget

_LONG = 60  # characters of a prompt that is worth a constant


def declare_targets(targets: list[ImportedTarget], prompts: list[ImportedPrompt], draft: Draft) -> list[RawExpression]:
    """The names for the eval's `targets`."""
    groups: dict[object, list[ImportedTarget]] = {}
    for target in targets:
        rest = spelt({name: value for name, value in target.fields.items() if name != "model"})
        groups.setdefault((target.prompt, rest, *map(id, target.cases)) if target.model else id(target), []).append(
            target
        )
    _share_prompts([group[0] for group in groups.values()], draft)
    counts = Counter(group[0].prompt for group in groups.values())
    for prompt in (prompt for prompt in prompts if not counts[prompt]):
        name = draft.constant(f"{prompt.name} prompt", prompt.template)
        draft.findings.note(f"No target sends the prompt at {prompt.place}. It is kept as `{name}`.")
    return [_declare(group, len(prompts) > 1, counts[group[0].prompt] > 1, draft) for group in groups.values()]


def _share_prompts(targets: list[ImportedTarget], draft: Draft) -> None:
    places = [
        (target, fields, name)
        for target in targets
        for fields in (target.fields, target.fields.get("args", {}))
        for name in ("system", "user", "output", "prompt")
        if type(fields.get(name)) is str and len(fields[name]) > _LONG
    ]
    counts, constants = Counter(fields[name] for _, fields, name in places), {}
    for target, fields, name in places:
        if counts[text := fields[name]] > 1:
            if text not in constants:
                constants[text] = draft.constant(f"{target.prompt.name} {name if name == 'system' else 'prompt'}", text)
            fields[name] = constants[text]


def _declare(group: list[ImportedTarget], prompts_differ: bool, providers_differ: bool, draft: Draft) -> RawExpression:
    """It is named after its prompt, its provider or both. A lone provider's name is its model's already."""
    first = group[0]
    by_prompt = prompts_differ or first.model is not None
    by_provider = len(group) == 1 and (providers_differ or not by_prompt)
    wish = [first.prompt.name or "prompt"] * by_prompt + [first.provider.name] * by_provider
    name = RawExpression(draft.name(" ".join(wish), "target"))
    fields = first.fields | ({"model": [target.fields["model"] for target in group]} if len(group) > 1 else {})
    if len(first.cases) < len(draft.cases):
        chosen = set(map(id, first.cases))
        fields["where"] = draft.add_column(f"for {name}", ((case, id(case) in chosen) for case in draft.cases))
    for target in group:
        target.name = f"{name}.{target.fields['model']}" if len(group) > 1 else name
    return draft.declare("target", name, fields)


def recorded_target(draft: Draft) -> RawExpression | None:
    """One target for tests that all give their `providerOutput`, so that no provider is asked."""
    given = [case for case in draft.cases if case.test.get("providerOutput")]
    if len(given) == len(draft.cases):
        outputs = ((case, plain(case.test["providerOutput"])) for case in given)
        draft.findings.note("Every test has a `providerOutput`, so the prompts and providers are left out.")
        return draft.declare("target", "recorded", {"output": draft.add_column("provider output", outputs)})
    for case in given:
        remedy = "put such tests into an eval of their own, whose target has `output`"
        draft.findings.omit(
            case.test.at("providerOutput"), "`providerOutput` on only some tests is not carried over", remedy
        )
    return None
