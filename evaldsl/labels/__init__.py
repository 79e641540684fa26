"""People's labels: the file that keeps them, the random sample that they are taken on, and what they say of a judge."""

from evaldsl.labels.calibrations import Calibrated, calibrations_of
from evaldsl.labels.lookup import label_lookup

__all__ = ["Calibrated", "calibrations_of", "label_lookup"]
