"""The names and types that a target's results have in an eval. They come from the fields of `TargetOutput`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import Code, Context, Dependencies, Origin, output_variable, variable
from evaldsl.compiler.spec import Target
from evaldsl.core.signatures import Kind
from evaldsl.records.target_output import RESULTS, WORKSPACE_RESULTS, Feature, TargetOutput
from evaldsl.syntax.source import SourceSpan


def _result_types() -> dict[str, types.Type]:
    found = {}
    for field in fields(TargetOutput):
        info = RESULTS.get(field.name)
        if info and info.is_named:
            found[field.name] = types.RESOURCE if info.lower_is_better else types.of_annotation(field.type)
    return found


RESULT_TYPES = _result_types()  # of the results that a spec can name, beside `output`


def result_names(
    targets: Sequence[Target], output: types.Type, context: Context, places: Mapping[str, SourceSpan]
) -> dict[str, Code]:
    """Return the names that these targets bring into an eval. `places` says where the eval first writes each name."""
    names = {}
    for name, type_ in RESULT_TYPES.items():
        if name in WORKSPACE_RESULTS and not any(name in target.reports for target in targets):
            continue
        if RESULTS[name].yields:
            is_taken = _is_taken(name, targets, context, places.get(name))
        else:
            is_taken = _is_recorded_column(name, targets, context)
        if not is_taken:
            names[name] = variable(name, type_, Dependencies(reads={name}), Origin.TARGET)
    names["output"] = output_variable(output)
    baseline = types.Type(Kind.RECORD, fields={"output": output, **RESULT_TYPES})
    names["baseline"] = variable("baseline", baseline, Dependencies(reads={"baseline"}), Origin.TARGET)
    return names


def _is_recorded_column(name: str, targets: Sequence[Target], context: Context) -> bool:
    """A recorded output has no latency or cost of its own, so a column of that name is what is meant."""
    if name == "reply" or not (context.columns and context.columns.table):
        return False
    if not all(target.kind.is_recorded and name not in target.reports for target in targets):
        return False
    return bool(context.columns.find(name))


def _is_taken(name: str, targets: Sequence[Target], context: Context, place: SourceSpan | None) -> bool:
    """Whether a column or a declaration has the result's name. Warns where that hides an agent's result."""
    is_declared = name in context.module.declared
    if not (place and context.columns):
        return is_declared
    if not (context.columns.table or context.module.compilation.needs_data):
        return is_declared  # no later compilation will see the columns
    if not is_declared and context.columns.find(name) is None:
        return False
    has_recorded = any(target.kind.is_recorded for target in targets)
    hides_result = any(target.is_agent and name in target.reports for target in targets) or name in WORKSPACE_RESULTS
    if context.columns.table and hides_result and not has_recorded:
        other = "declaration"
        hint = "to use the target's result, rename the other one"
        if not is_declared:
            other = "column"
            hint += "; a dataset's `columns` field renames a column"
        # A check of the original folder would score every target as if it had done nothing.
        report = context.module.error if name == "workspace" else context.module.warning
        report(place, f"`{name}` refers to the {other} here, not to the target's result", hint)
    return True


def warn_of_unreported(
    targets: Sequence[Target], reads: set[str], context: Context, places: Mapping[str, SourceSpan]
) -> None:
    """Warn of each result that the eval reads and a target cannot report, which would leave all its rows unscored."""
    if "expect" in places:  # the rows' checks read these
        places = {"latency": places["expect"], "cost": places["expect"], **places}
    for target in targets:
        for name in sorted(reads & places.keys()):
            reason = target.why_unreported(name)
            if reason is None:
                continue
            field = RESULTS[name].given_by
            remedy = f"give it `{field}: …`" if field else "use `fallback`"
            if field == "state" and Feature.MODEL not in target.kind.features:
                remedy = "have it return its state, and read that from `reply`"
            context.module.warning(places[name], reason, f"its rows will be unscored: {remedy}")
