"""The part of the model that is made from all of a run's rows, for a reader who browses them. Start at `run.py`."""
