"""A run's rows, sent or written for other tools."""
