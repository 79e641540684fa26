"""The parameters of rubrics, prompts and commands, with those that a rubric adds to the one that it extends."""

from difflib import get_close_matches

from evaldsl.compiler.declarations.fields import ancestry
from evaldsl.compiler.expressions.context import Context, variable
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared
from evaldsl.core.errors import listing
from evaldsl.core.signatures import REQUIRED, Kind, Parameter, Signature

_OPTIONS = [option.name for option in JUDGE_OPTIONS.parameters]
_MISSPELT = 0.8  # the similarity of two names


def signature_of(declared: Declared, returns: Kind) -> Signature:
    """A declaration's parameters. One that extends another keeps that one's, and may add some or change defaults."""
    parameters: dict[str, Parameter] = {}
    chain = ancestry(declared)
    for link in reversed(chain):
        inherited = list(parameters)
        _check_parameters(link, inherited)
        for written in link.block.parameters or ():
            name = written.name.text
            if written.default:
                default = compile_expression(written.default, Context(link.module))
                parameters[name] = Parameter(name, default=default.value)
            elif name not in parameters:
                parameters[name] = Parameter(name)
        if inherited and len(parameters) > len(inherited):
            parameters = {name: parameters[name] for name in _order(parameters, inherited, _listed_by(link))}
    comments = (link.node.span.comment_above() for link in chain)
    doc = next((comment for comment in comments if comment), "")
    return Signature(declared.name, tuple(parameters.values()), returns, doc)


def _listed_by(declared: Declared) -> list[str]:
    return [written.name.text for written in declared.block.parameters or ()]


def _order(parameters: dict[str, Parameter], inherited: list[str], listed: list[str]) -> list[str]:
    """The order in a child that adds parameters: its own if it lists the required ones, and else those come first."""
    required = [name for name, parameter in parameters.items() if parameter.default is REQUIRED]
    if set(required) <= set(listed) and listed[0] in required:
        return list(dict.fromkeys([*listed, *inherited]))
    return list(dict.fromkeys([*required, *parameters]))


def _check_parameters(declared: Declared, inherited: list[str]) -> None:
    module = declared.module
    unlisted = [name for name in inherited if name not in _listed_by(declared)]
    seen = set()
    for written in declared.block.parameters or ():
        name, span = written.name.text, written.name.span
        if name in _OPTIONS and declared.kind == "rubric":
            module.error(span, f"`{name}` is an option of every call, so no parameter may have that name", "rename it")
        elif name in seen:
            module.error(span, f"the parameter `{name}` is declared twice", "rename one of them")
        elif written.default and name not in inherited:
            # No call would show that a default is misspelt.
            for nearest in get_close_matches(name, unlisted, n=1, cutoff=_MISSPELT):
                message = f"`{name}` would be a new parameter, though the parent has `{nearest}`"
                module.error(span, message, f"write `{nearest}`; to add `{name}` beside it, list both")
        seen.add(name)


def check_added_defaults(declared: Declared, signature: Signature, in_templates: set[str]) -> None:
    """Report a default that may be meant for a parameter which the parent has since renamed."""
    inherited = {name for link in ancestry(declared)[1:] for name in _listed_by(link)}
    defaults = {parameter.name: parameter.default for parameter in signature.parameters}
    unlisted = sorted(inherited - set(_listed_by(declared)))
    for written in declared.block.parameters or ():
        name = written.name.text
        if name in inherited | in_templates or not written.default or defaults[name] is None:
            continue
        # A parameter that is renamed keeps the kind of its value.
        alike = [other for other in unlisted if defaults[other] is None or _are_alike(defaults[other], defaults[name])]
        is_misspelt = get_close_matches(name, unlisted, cutoff=_MISSPELT)  # which is an error already
        if alike and not is_misspelt:
            message = f"the parent has no parameter `{name}`, so its default would only be shown to the judge"
            hint = f"did you mean {listing(alike, 'or')}? If not, list {listing(alike)} as well"
            declared.module.error(written.name.span, message, hint)


def _are_alike(one: object, other: object) -> bool:
    return type(one) is type(other) or {type(one), type(other)} == {int, float}


def parameter_context(declared: Declared) -> Context:
    """The context of a declaration's fields, whose names are its parameters."""
    chain = ancestry(declared)
    seen_by = {}
    # A base without parameters is written for those of its child.
    names = next(filter(None, map(_listed_by, reversed(chain))), [])
    for link in reversed(chain):
        names = [*names, *_listed_by(link)]
        seen_by[link] = {name: variable(name) for name in names}
    return Context(declared.module, parameters=seen_by).of(declared)
