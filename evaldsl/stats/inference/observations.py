"""The observations that an aggregate is computed from, and the independent units that they come in."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from evaldsl.stats.formula import Aggregate, Cell, Stopping
from evaldsl.stats.inference.intervals import cluster_degrees, effective_clusters


@dataclass(frozen=True)
class Observations:
    aggregate: Aggregate
    columns: list[list[Cell]]
    units: list[str]  # each observation's cluster or, without clusters, its row
    clustered: bool
    weights: list[float] | None = None
    stopping: Stopping | None = None
    function: Callable[..., Any] | None = None  # where the aggregate is the user's own
    all_units: int = 0  # of a total with `where`: their number, with those that it leaves out
    row_averages: "Observations | None" = None  # where each repeat is an observation

    @property
    def rows(self) -> "Observations":
        """The same with one observation for each row."""
        return self.row_averages or self

    @property
    def values(self) -> list[Cell]:
        """The first column, which is the only one of most aggregates."""
        return self.columns[0]

    @property
    def clusters(self) -> list[str] | None:
        return self.units if self.clustered else None

    @cached_property
    def unit_count(self) -> int:
        if self.clustered or self.weights:
            return len(set(self.units))
        return len(self.units)

    @cached_property
    def bootstrap_degrees(self) -> float:
        """The degrees of freedom of a bootstrap interval, given at least two units."""
        if not self.clustered:
            return self.unit_count - 1
        # Over a third of the resamples lack the largest cluster, which goes about halfway to allowing for it.
        sizes = Counter(self.units).values()
        return math.sqrt(cluster_degrees(sizes) * (effective_clusters(sizes) - 1))

    @property
    def too_few(self) -> str | None:
        """Why no method can give an interval."""
        if self.unit_count >= 2:
            return None
        unit = "cluster" if self.rows.clustered else "row"
        return f"an interval needs more than one {unit}"


ObservationsByPart: TypeAlias = Mapping[str, Observations]  # one target's observations for each part of a formula
