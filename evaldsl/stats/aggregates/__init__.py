"""Each aggregate's definition, with a module for each family. `stats/catalog.py` lists the families."""
