"""The aggregates of the language, by the names under which specs and stored summaries have them."""

from typing import TYPE_CHECKING

from evaldsl.core.signatures import Kind, Signature
from evaldsl.stats.aggregates import agreement, classifiers, corrected, plain, share, strength, tries
from evaldsl.stats.aggregates.counting import WEIGHTED
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval
from evaldsl.stats.formula import Aggregate, Formula, parts_of
from evaldsl.stats.inference.observations import Observations

if TYPE_CHECKING:
    from evaldsl.stats.inference.measure import Measure

# In the order of the reference page.
_BUILT_IN = [
    *plain.DEFINITIONS,
    *share.DEFINITIONS,
    *tries.DEFINITIONS,
    *classifiers.DEFINITIONS,
    *agreement.DEFINITIONS,
    *corrected.DEFINITIONS,
    *strength.DEFINITIONS,
]

DEFINITIONS: dict[str, AggregateDefinition] = {definition.name: definition for definition in _BUILT_IN}
AGGREGATES: dict[str, Signature] = {definition.name: definition.signature for definition in _BUILT_IN}


def _custom_value(observations: Observations) -> float:
    from evaldsl.stats.measures import custom

    return custom.value(observations)


def _custom_measure(observations: Observations) -> "Measure":
    from evaldsl.stats.measures import custom

    return custom.measure(observations)


# A user's own function of whole columns, of which nothing is known but the number that it returns.
CUSTOM = AggregateDefinition(
    signature=Signature("", (), Kind.NUMBER),  # the spec declares its own
    counting=WEIGHTED,
    labels=None,
    value=_custom_value,
    measure=_custom_measure,
    interval=Interval.BOOTSTRAP,
    change=Interval.BOOTSTRAP,
    range=lambda _: (None, None),
    better=None,
    rises=False,
    is_prediction=False,
    is_mean=False,
    is_total=False,
    has_row_values=False,
    has_human_labels=False,
    is_by_name=False,
    is_by_label=False,
    is_whole=False,
    keeps_unit=False,
)


def definition_of(aggregate: Aggregate) -> AggregateDefinition:
    return DEFINITIONS.get(aggregate.function, CUSTOM)


def definitions_in(formula: Formula) -> list[AggregateDefinition]:
    return [definition_of(part) for part in parts_of(formula).values()]


def user_functions_in(formula: Formula) -> list[str]:
    """The references of the user's own functions that a formula calls."""
    return [part.function for part in parts_of(formula).values() if definition_of(part) is CUSTOM]
