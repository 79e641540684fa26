"""The rubric that judges a checklist's items, and which of its parameters gets what."""

from collections.abc import Sequence

from evaldsl.compiler.evaluation.checklists import CONTEXT, CRITERION, OUTPUT
from evaldsl.compiler.expressions.context import Context
from evaldsl.compiler.spec import Rubric
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.libraries.library import STD
from evaldsl.syntax import tree

# Parameters go by their names. By position, a rubric with another order would judge the wrong text.
_CRITERION_NAMES = ("criterion", "item", "rubric")
_OUTPUT_NAMES = ("output", "answer", "response", "reply")
_CONTEXT_NAMES = ("context", "question")


def find_rubric(node: tree.Expression | None, context: Context) -> Rubric | None:
    """The rubric that `rubric:` names, or else the standard one. None after a mistake."""
    rubric: Rubric | None = None
    if node is None:
        library = context.module.compilation.load_from(STD, STD.file("std/answers"), "answers.")
        if library:
            rubric = library.declared["meets_criterion"].compiled()
    elif declared := context.module.find(node, "rubric"):
        rubric = declared.compiled(node.span)
    return rubric


def parameters_of(rubric: Rubric, has_context: bool, together: bool) -> dict[str, str]:
    """The parameter for each of OUTPUT, CRITERION and CONTEXT. Raises EvaldslError if the rubric does not fit."""
    _check_use(rubric, together)
    left = [parameter.name for parameter in rubric.signature.parameters]
    hint = "declare its parameters as `(output, criterion, context: none)`"
    criterion = next((name for name in _CRITERION_NAMES if name in left), None)
    if criterion is None:
        raise EvaldslError(f"`{rubric.name}` has no parameter `criterion`, which a checklist gives each item to", hint)
    left.remove(criterion)
    output = _named_or_only(left, _OUTPUT_NAMES)
    if output is None or output in _CONTEXT_NAMES:
        raise EvaldslError(f"`{rubric.name}` has no parameter for the output, such as `output` or `answer`", hint)
    left.remove(output)
    found = {OUTPUT: output, CRITERION: criterion}
    if has_context:
        context = _named_or_only(left, _CONTEXT_NAMES)
        if context is None:
            raise EvaldslError(f"`{rubric.name}` has no parameter `context`, so the judge would not see it", hint)
        left.remove(context)
        found[CONTEXT] = context
    if required := [name for name in left if name not in rubric.signature.defaults]:
        hint = "give it a default in the rubric"
        if not has_context:
            hint = f"pass `context: …`, or {hint}"
        raise EvaldslError(f"`{rubric.name}` needs {listing(required)}, which this checklist does not give it", hint)
    return found


def _named_or_only(parameters: Sequence[str], names: Sequence[str]) -> str | None:
    if len(parameters) == 1:
        return parameters[0]
    return next((name for name in names if name in parameters), None)


def _check_use(rubric: Rubric, together: bool) -> None:
    if rubric.scale.is_nominal:
        message = f"the labels of `{rubric.scale.name}` have no values, so they cannot earn points"
        raise EvaldslError(message, "give each label a value, as in `met = 1`")
    if rubric.swap:
        message = f"`{rubric.name}` compares two outputs, and a checklist judges one"
        raise EvaldslError(message, "use a rubric without `swap`")
    if rubric.better == "lower":
        message = f"`{rubric.name}` says that lower is better, but the top of a checklist's scale must mean `met`"
        raise EvaldslError(message, "ask whether the criterion is met, and give a fault negative points")
    if together and rubric.criteria is None:
        message = f"`{rubric.name}` has a prompt of its own, which asks about one criterion"
        raise EvaldslError(message, "write the rubric with `criteria`, or leave `together` out")
