"""`show --out`: rows written as a dataset."""
