"""Which of an earlier run's evals, targets and metrics a later run's are, whatever they are called now.

Each function gives the earlier names by the later ones.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.stats.formula import parts_of
from evaldsl.stats.metric import Metric

T = TypeVar("T")


def pair_evals(before: Mapping[str, EvalResult], after: Mapping[str, EvalResult]) -> dict[str, str]:
    def contents_of(_: str, result: EvalResult) -> Hashable:
        """A renamed eval is known by its dataset and its first score."""
        dataset = result.dataset.name if result.dataset else None
        return dataset, next(iter(result.definitions), None)

    if len(before) == len(after) == 1:
        return dict(zip(after, before, strict=True))
    return _paired(before, after, [_name_of, contents_of])


def pair_targets(before: Mapping[str, TargetResult], after: Mapping[str, TargetResult]) -> dict[str, str]:
    """Pair targets by name, or else by declaration. A variant that is named by its place goes by its values."""

    def identity_of(name: str, target: TargetResult) -> str:
        return target.identity or name

    if len(before) == len(after) == 1:
        return dict(zip(after, before, strict=True))
    traits: list[Callable[[str, TargetResult], Hashable]] = [identity_of, lambda _, target: target.fingerprint]
    if before.keys() == after.keys():  # a value that was edited in its place
        traits.append(_name_of)
    return _paired(before, after, traits)


def pair_metrics(before: Mapping[str, Metric], after: Mapping[str, Metric]) -> dict[str, str]:
    """Pair metrics by name, then by expression, and then by their formula over scores that were renamed."""
    pairs = _paired(before, after, [_name_of, lambda _, metric: metric.expression])
    for name, metric in after.items():
        if name in pairs:
            continue
        unpaired = (old for old in before.values() if old.name not in pairs.values())
        columns = [pairs.get(column, column) for column in metric.columns]
        alike = [old.name for old in unpaired if has_same_shape(old, metric) and old.columns == columns]
        if alike:
            pairs[name] = alike[0]
    return pairs


def has_same_shape(old: Metric, new: Metric) -> bool:
    """Whether two formulas differ only in what their columns hold."""

    def functions_of(metric: Metric) -> list[str]:
        return [part.function for part in parts_of(metric.formula).values()]

    return functions_of(old) == functions_of(new) and len(old.columns) == len(new.columns)


def kept_columns(before: EvalResult, metrics: Iterable[Metric]) -> set[str]:
    """The scores and measures of these metrics that the earlier run computed in the same way."""
    then = set(_recipes(list(before.definitions.values())))
    return {recipe[0] for recipe in _recipes(list(metrics)) if recipe in then}


def _recipes(metrics: list[Metric]) -> Iterator[tuple[str, str, frozenset[str], tuple[str, ...]]]:
    """Each column with all that it is made by. A score's column is its own metric's, whichever others read it."""
    scores = {metric.name for metric in metrics if metric.is_score}
    for metric in metrics:
        for column in {*metric.columns, *metric.by}:
            if column == metric.name or column not in scores:
                yield column, metric.expression, frozenset(metric.rubrics.values()), metric.judges


def _name_of(name: str, _: object) -> str:
    return name


def _paired(
    before: Mapping[str, T], after: Mapping[str, T], traits: Iterable[Callable[[str, T], Hashable]]
) -> dict[str, str]:
    """By each trait in turn, pair those that are left, where exactly one on each side has that trait."""
    pairs: dict[str, str] = {}
    for trait_of in traits:
        olds = _by_trait({name: item for name, item in before.items() if name not in pairs.values()}, trait_of)
        news = _by_trait({name: item for name, item in after.items() if name not in pairs}, trait_of)
        for trait, names in news.items():
            if trait and len(names) == len(olds.get(trait, ())) == 1:
                pairs[names[0]] = olds[trait][0]
    return {name: pairs[name] for name in after if name in pairs}


def _by_trait(items: Mapping[str, T], trait_of: Callable[[str, T], Hashable]) -> dict[Hashable, list[str]]:
    names: dict[Hashable, list[str]] = {}
    for name, item in items.items():
        names.setdefault(trait_of(name, item), []).append(name)
    return names
