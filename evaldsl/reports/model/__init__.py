"""What a report says, as typed data and in its final words. `report.py` is the place to start.

Most of the types are named tuples, which cost far less to define than dataclasses, since every run imports them.
"""
