"""Figures with their intervals, and their changes from a baseline. Pure functions; numpy loads only to resample."""

from evaldsl.stats.comparison import adjust, attach_change, compare
from evaldsl.stats.estimation import estimate

__all__ = ["adjust", "attach_change", "compare", "estimate"]
