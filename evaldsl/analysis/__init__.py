"""From the tallies of a run's records to its figures, changes, gates and notices."""
