"""Each aggregate behaves as its definition says. A new one is covered by being in the catalogue."""

import dataclasses
import importlib
import pkgutil
import random
from statistics import fmean

import numpy as np
import pytest
from pytest import approx

from evaldsl.core.signatures import Kind
from evaldsl.stats import aggregates, compare, estimate
from evaldsl.stats.aggregates.definition import AggregateDefinition, Interval
from evaldsl.stats.catalog import CUSTOM, DEFINITIONS
from evaldsl.stats.formula import Arithmetic
from evaldsl.stats.frames import declared
from evaldsl.stats.inference.bootstrap import observed_values
from evaldsl.stats.rowwise import row_values
from evaldsl.stats.selection import select, states_of
from tests.stats.frames import called, frame, of, required_options
from tests.support.results import write_spec

ROWS = 120
FIELDS = [field.name for field in dataclasses.fields(AggregateDefinition)]


def each_definition(having=None):
    """Run a test on every definition, or on those in which a field is set."""
    names = [name for name, definition in DEFINITIONS.items() if having is None or getattr(definition, having)]
    return pytest.mark.parametrize("definition", [DEFINITIONS[name] for name in names], ids=names)


def columns_for(definition, seed=0):
    """Three columns that mostly agree. They have numbers in 0..1 where a parameter takes those, else truth values."""
    kinds = [parameter.kind for parameter in definition.signature.parameters if not parameter.option]
    kinds += [kinds[-1]] * 2
    draw = random.Random(seed)
    qualities = [draw.uniform(0.25, 0.75) for _ in range(ROWS)]
    columns = {}
    for name, kind in zip("abc", kinds, strict=False):
        columns[name] = [quality + draw.uniform(-0.2, 0.2) for quality in qualities]
        if kind is not Kind.NUMBER:
            columns[name] = [value > 0.5 for value in columns[name]]
    return columns


def value_on(definition, columns):
    return estimate(called(definition.name), frame(**columns)).value


def test_every_definition_is_in_the_catalogue():
    defined = []
    for module in pkgutil.iter_modules(aggregates.__path__, f"{aggregates.__name__}."):
        values = vars(importlib.import_module(module.name)).values()
        defined += [value for value in values if isinstance(value, AggregateDefinition)]
    assert set(map(id, defined)) == set(map(id, DEFINITIONS.values()))


@pytest.mark.parametrize("forgotten", FIELDS)
def test_a_forgotten_field_is_an_error(forgotten):
    given = {name: getattr(CUSTOM, name) for name in FIELDS if name != forgotten}
    with pytest.raises(TypeError, match=forgotten):
        AggregateDefinition(**given)


@pytest.mark.parametrize("mistake", [{"measure": None}, {"change": Interval.NONE}])
def test_an_interval_needs_a_measure_and_a_change(mistake):
    with pytest.raises(TypeError, match="needs a `measure` and a `change`"):
        dataclasses.replace(DEFINITIONS["stdev"], **mistake)


@each_definition()
def test_the_figure_lies_in_its_range_and_its_interval(definition):
    rows = frame(**columns_for(definition))
    formula = declared(called(definition.name), rows)
    whole = estimate(formula, rows)
    assert bool(whole.by) == (definition.is_by_name or definition.is_by_label)
    low, high = definition.range(formula)
    for figure in list(whole.by.values()) or [whole]:
        assert low is None or low <= figure.value
        assert high is None or figure.value <= high
        if definition.interval is Interval.NONE and not definition.is_by_label:
            assert (figure.low, figure.high, figure.method) == (None, None, None)
        else:
            assert figure.low <= figure.value <= figure.high
            assert (figure.method == "bootstrap") >= (definition.interval is Interval.BOOTSTRAP)


@each_definition()
def test_the_change_is_the_difference_of_the_figures(definition):
    after, before = columns_for(definition, seed=1), columns_for(definition, seed=2)
    change = compare(called(definition.name), frame(**after), frame(**before))
    assert (change.rose is not None) == definition.has_row_values
    if definition.is_by_name or definition.is_by_label:
        assert change.value is None
        return
    assert change.value == approx(value_on(definition, after) - value_on(definition, before))
    assert (change.low is None) == (definition.change is Interval.NONE)


@each_definition("measure")
def test_the_resampled_form_has_the_same_value(definition):
    rows = frame(**columns_for(definition))
    formula = declared(called(definition.name), rows)
    observations = select(formula, rows, states_of(formula, rows))
    whole = estimate(formula, rows)
    values = [figure.value for figure in list(whole.by.values()) or [whole]]
    with np.errstate(all="ignore"):
        assert observed_values(definition.measure(observations), observations) == approx(values)


@each_definition()
def test_a_formula_of_it_has_an_interval_if_it_can_be_resampled(definition):
    formula = Arithmetic("/", called(definition.name), of("count") if definition.is_total else of("mean", "c"))
    figure = estimate(formula, frame(**columns_for(definition)))
    assert (figure.method == "bootstrap") == bool(definition.measure and not definition.is_by_name)


@each_definition()
def test_only_a_total_doubles_with_the_rows(definition):
    columns = columns_for(definition)
    once = value_on(definition, columns)
    twice = value_on(definition, {name: cells * 2 for name, cells in columns.items()})
    assert (once is not None and twice == approx(2 * once)) == definition.is_total


@each_definition()
def test_only_human_labels_and_further_raters_may_be_blank(definition):
    columns = columns_for(definition)
    formula = called(definition.name)
    columns[formula.columns[-1].name][0] = None
    has_raters = definition.signature.parameters[0].kind is Kind.LIST
    assert (estimate(formula, frame(**columns)).skipped == 0) == (definition.has_human_labels or has_raters)


@each_definition("is_mean")
def test_a_mean_is_the_average_of_its_rows(definition):
    columns = columns_for(definition)
    by_row = row_values(called(definition.name), frame(**columns))
    assert fmean(by_row.values()) == approx(value_on(definition, columns))


@each_definition("rises")
def test_a_figure_that_rises_does_not_fall_when_rows_rise(definition):
    columns = columns_for(definition)
    raised = columns | {"a": [max(columns["a"])] * 30 + columns["a"][30:]}
    assert value_on(definition, raised) >= value_on(definition, columns) - 1e-12


@each_definition("is_prediction")
def test_wrong_predictions_lower_a_figure_of_agreement(definition):
    columns = columns_for(definition)
    assert len(called(definition.name).columns) == 2
    wrong = [1 - truth for truth in columns["b"][:30]]
    assert value_on(definition, columns | {"a": wrong + columns["a"][30:]}) < value_on(definition, columns)


@each_definition("keeps_unit")
def test_an_amount_keeps_its_unit(definition):
    columns = columns_for(definition)
    in_thousandths = columns | {"a": [1000 * cell for cell in columns["a"]]}
    assert value_on(definition, in_thousandths) == approx(1000 * value_on(definition, columns))


@each_definition()
def test_a_spec_can_measure_it_and_require_it(project, definition):
    columns = columns_for(definition)
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    arguments = [column.name for column in called(definition.name).columns]
    if definition.signature.parameters[0].kind is Kind.LIST:
        arguments = [f"[{', '.join(arguments)}]"]
    arguments += [f"{name}: {value}" for name, value in required_options(definition.name).items()]
    figure = 'm["true"]' if definition.is_by_name or definition.is_by_label else "m"
    body = f"repeats: 2\nmetric m = {definition.name}({', '.join(arguments)})\nrequire {figure}.n >= 2"
    write_spec(project, body, rows)
    ran = project.run()
    assert ran.code == 0, ran.err
    twice = {name: [cell for cell in cells for _ in range(2)] for name, cells in columns.items()}
    assert ran.metrics()["m"]["value"] == approx(estimate(called(definition.name), frame(repeats=2, **twice)).value)
    assert ran.json["evals"]["main"]["definitions"]["m"]["better"] == definition.better
