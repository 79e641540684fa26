"""Reading the verdict in a judge's reply. `reading.py` is the entry point."""
