"""A compiled `require` statement, and the clauses that it is made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evaldsl.compiler.evaluation.scope import Closure
from evaldsl.stats.metric import Metric


@dataclass(frozen=True)
class Reference:
    """A figure that a requirement reads: `accuracy["refunds"].change.low`."""

    metric: str
    slice: str | None = None
    change: bool = False
    part: str = "value"


@dataclass(frozen=True, eq=False)
class Clause:
    """One of the tests that a requirement joins with `and`. For a comparison, `sides` gives its two sides."""

    test: Closure
    references: Mapping[str, Reference]  # by their text, under which `test` looks their values up
    sides: tuple[Closure, Closure] | None
    is_bound: bool = False  # whether it sets one figure against a constant, as `accuracy.low > 0.8` does
    sign: int = 0  # of such a bound: 1 if it wants the figure high, and -1 if it wants it low


@dataclass(frozen=True, eq=False)
class NoRegression:
    """A clause that fails where a figure is clearly worse than before, by more than the margin."""

    metrics: tuple[str, ...]  # empty for all
    margin: float | None  # None where the spec sets none

    def tested(self, metrics: Iterable[Metric]) -> list[Metric]:
        return [metric for metric in metrics if not self.metrics or metric.name in self.metrics]


@dataclass(frozen=True, eq=False)
class Requirement:
    text: str
    clauses: tuple[Clause | NoRegression, ...]
    targets: tuple[str, ...] = ()  # empty for all

    def covers(self, target: str) -> bool:
        return not self.targets or target in self.targets

    def figures(self, metrics: Iterable[Metric]) -> list[str]:
        """The names of the scores and metrics that it reads."""
        metrics = list(metrics)
        names = []
        for clause in self.clauses:
            if isinstance(clause, NoRegression):
                names += [metric.name for metric in clause.tested(metrics)]
            else:
                names += [reference.metric for reference in clause.references.values()]
        return list(dict.fromkeys(names))

    @property
    def compares(self) -> bool:
        """Whether it reads a change."""
        for clause in self.clauses:
            if isinstance(clause, NoRegression) or any(reference.change for reference in clause.references.values()):
                return True
        return False
