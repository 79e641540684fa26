"""Intervals and tests. Nothing here knows which aggregate it serves."""
