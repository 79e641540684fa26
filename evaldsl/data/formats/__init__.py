"""A reader for each file format, and what the readers share.

The readers do some parsing of their own, because a row needs its line and a number its spelling.
"""
