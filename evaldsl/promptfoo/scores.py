"""The eval's score: what the checks are run on, and which of them all rows share."""

from typing import Any

from evaldsl.assertions import CHECK_TYPES
from evaldsl.core.model_table import model_table, row_of
from evaldsl.promptfoo import javascript
from evaldsl.promptfoo.assertions import AssertionConverter, name_for
from evaldsl.promptfoo.draft import Draft, spelt
from evaldsl.promptfoo.javascript.terms import Level, Term
from evaldsl.promptfoo.judges import Judges
from evaldsl.promptfoo.targets import ImportedTarget


def convert_score(targets: list[ImportedTarget], judges: Judges, draft: Draft) -> str:
    """The expression for whether a row passes."""
    converter = AssertionConverter(draft, judges, _transformed(_output(targets, draft), draft))
    thresholds, lists = [], []
    for case in draft.cases:
        with draft.findings.attempt(case.test.at("threshold")):
            case.test.of("threshold", int, float)
        thresholds.append(case.test.get("threshold"))
        lists.append([converter.convert(it, case, thresholds[-1] is not None) for it in case.test["assert"]])
    _report_unreadable(converter, targets, draft)
    answers = f"{converter.output.code} != none"
    if not any(map(any, lists)):
        draft.findings.note("No test has a check, so a row passes if its target answers.")
        return answers
    checks, some_have_none = _place_checks(lists, draft), not all(map(any, lists))
    arguments = [converter.output.code, checks]
    if len(set(map(repr, thresholds))) > 1:
        arguments.append(f"threshold: {draft.add_column('threshold', zip(draft.cases, thresholds, strict=True))}")
    elif thresholds[0] is not None:
        arguments.append(f"threshold: {spelt(thresholds[0])}")
    arguments += [f"embedder: {judges.embedder_name()}"] if "embedder" in judges.names else []
    # `expect` skips a row without checks, which promptfoo passes.
    return f"expect({', '.join(arguments)})" + f" if {checks} else {answers}" * some_have_none


def _place_checks(lists: list[list[dict[str, Any] | None]], draft: Draft) -> str:
    """Those of `defaultTest` that are the same for every row go into the spec, and all others into a column."""
    count = min(case.inherited for case in draft.cases)
    shared = [at for at in range(count) if all(checks[at] == lists[0][at] for checks in lists)]
    own = [[check for at, check in enumerate(checks) if check and at not in shared] for checks in lists]
    names = []
    if defaults := [lists[0][at] for at in shared if lists[0][at]]:
        names.append(draft.constant("default checks", defaults))
    if any(own):
        names.append(
            draft.add_column("checks", ((case, it or None) for case, it in zip(draft.cases, own, strict=True)))
        )
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _output(targets: list[ImportedTarget], draft: Draft) -> Term:
    """The output as promptfoo's checks get it. For a reply that calls tools, that is the calls."""
    is_text = all(target.output.kind == "text" for target in targets) and bool(targets)
    output = Term("output", "text" if is_text else "any", may_be_record=any(it.output.may_be_record for it in targets))
    models = [target.model for target in targets if target.model]
    if not any(model.tools for model in models):
        return output
    if any("transcript" in case.variables for case in draft.cases):
        draft.findings.omit(
            targets[0].provider.place, "a variable `transcript` hides the tool calls", "rename the variable"
        )
    called = "tool_calls" if len(models) == len(targets) else "fallback(tool_calls, [])"
    calls = f'output if not {called} else transcript[-1].tool_calls if output == "" else transcript[-1]'
    return Term(draft.let("text or calls", calls), "any", may_be_record=True)


def _transformed(output: Term, draft: Draft) -> Term:
    """After the tests' `transform`. If they differ, a column says which one a row has."""
    terms: list[Term] = []
    wishes = {}
    for case in draft.cases:
        terms.append(output)
        name = "transform" if case.options.get("transform") else "postprocess"
        with draft.findings.attempt(case.options.at(name)):
            if code := case.options.of(name, str):
                terms[-1] = javascript.transform(draft.files.javascript(code), {"output": output}, case.variables)
                wishes[terms[-1].code] = name_for(code) or "parsed"
    different = {term.code: term for term in terms}
    if list(different) == [output.code]:
        return output
    if len(different) == 1:
        return Term(draft.let("answer", terms[0].code), terms[0].kind, items=terms[0].items)
    labels = {code: draft.name(wishes[code], "transform") for code in different if code != output.code}
    column = draft.add_column(
        "transform", ((case, labels.get(it.code)) for case, it in zip(draft.cases, terms, strict=True))
    )
    branches = "".join(
        f"{different[code].at(Level.OR)} if {column} == {spelt(label)} else " for code, label in labels.items()
    )
    is_text = all(term.kind == "text" for term in terms)
    return Term(draft.let("answer", branches + output.code), "text" if is_text else "any")


def _report_unreadable(converter: AssertionConverter, targets: list[ImportedTarget], draft: Draft) -> None:
    """Checks that would get something else here than in promptfoo, or nothing."""
    omit, places = draft.findings.omit, converter.places
    types = {str(it.get("type")).removeprefix("not-") for case in draft.cases for it in case.test["assert"]}
    read_text = any(
        not (known := CHECK_TYPES.get(name)) or not (known.calls or {"cost", "latency"} & set(known.reads))
        for name in types
    )
    for target in targets:
        model, provider = target.model, target.provider
        if model and model.difference and read_text:
            remedy = "make sure that the checks work on the reply's text alone"
            omit(
                provider.place,
                f"promptfoo's checks also see {model.difference}, but the imported checks do not",
                remedy,
            )
        if "cost" in places and model and not _find_price(model.fields):
            omit(
                provider.place, "a check reads `cost`, and this model's price is not known", "give the model a `price`"
            )
        lacking = [name for name in places if {"finish_reason", "offered_tools"} & set(CHECK_TYPES[name].reads)]
        for name in (
            lacking + ["cost"] * ("cost" in places and provider.kind in ("http", "script")) if not model else ()
        ):
            omit(
                places[name],
                f"the check `{name}` needs a result that only a model target reports",
                "leave the check out for other targets",
            )


def _find_price(fields: dict[str, Any]) -> bool:
    """Whether a run will know the model's price. litellm's table has none for an id that names its route."""
    if "price" in fields or row_of(model_table(), fields["id"]):
        return True
    row = row_of(model_table(), fields["id"].replace("/responses/", "/")) or {}
    if is_known := {"input_cost_per_token", "output_cost_per_token"} <= row.keys():
        fields["price"] = {side: round(row[f"{side}_cost_per_token"] * 1e6, 9) for side in ("input", "output")}
    return is_known
