"""Each aggregate in a form that can be resampled. These modules load numpy, so import them at first use."""
