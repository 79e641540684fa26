"""Each varied name's average effect on the figure that targets are ranked by."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from evaldsl.compiler.spec import Target
from evaldsl.records.summary import Effect, EvalResult
from evaldsl.stats import compare
from evaldsl.stats.figures import Change
from evaldsl.stats.formula import Aggregate, Column, Frame
from evaldsl.stats.metric import Metric
from evaldsl.stats.rowwise import ends_of, is_mean, row_values


def effects_of(result: EvalResult, targets: Sequence[Target], frames: Mapping[str, Frame]) -> Iterator[Effect]:
    assert result.rank
    families: dict[str, dict[str, Mapping[str, str]]] = {}  # by declaration and variant, the label of each varied name
    for target in targets:
        if variant := target.original.variant:
            families.setdefault(variant.declaration, {})[target.name] = variant.labels
    for declaration, members in families.items():
        family = _Family(result.definitions[result.rank], result, {target: frames[target] for target in members})
        for name in next(iter(members.values())):
            by_label: dict[str, list[str]] = {}
            for member, labels in members.items():
                by_label.setdefault(labels[name], []).append(member)
            if len(by_label) == 1:
                continue
            for label, chosen in by_label.items():
                yield Effect(target=declaration, name=name, label=label, change=family.effect(chosen))


class _Family:
    """The variants of one declaration."""

    def __init__(self, metric: Metric, result: EvalResult, frames: Mapping[str, Frame]) -> None:
        self._formula = metric.formula
        self._frames = frames
        self._wholes = {name: result.targets[name].metrics[metric.name].value for name in frames}
        self._rows: dict[str, dict[str, float]] = {}
        if is_mean(metric.formula):
            self._rows = {name: row_values(metric.formula, frame) for name, frame in frames.items()}

    def effect(self, chosen: Sequence[str]) -> Change:
        """How far these variants lie from all. Only a mean has an interval, on the rows that all of them have."""
        if self._rows:
            return self._paired(chosen)
        values = {name: value for name, value in self._wholes.items() if value is not None}
        if len(values) < len(self._wholes):
            return Change(note="a variant has no value")
        return Change(fmean(values[name] for name in chosen) - fmean(values.values()))

    def _paired(self, chosen: Sequence[str]) -> Change:
        shortest = min(self._frames, key=lambda name: len(self._frames[name].keys))
        source = self._frames[shortest]
        rows = self._rows
        keys = [key for key in rows[shortest] if all(key in values for values in rows.values())]
        clusters = None
        if source.clusters:
            cluster_of = dict(zip(source.keys, source.clusters, strict=True))
            clusters = [cluster_of.get(key, key) for key in keys]

        def averaged(names: Sequence[str]) -> Frame:
            means = [fmean(rows[name][key] for name in names) for key in keys]
            return Frame(keys, None, clusters, {"value": means}, source.stopping)

        low, high = ends_of(self._formula) or (None, None)
        return compare(Aggregate("mean", (Column("value", "number", low, high),)), averaged(chosen), averaged([*rows]))
