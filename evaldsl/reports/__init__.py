"""A run as people and their tools read it. `model/` decides what a report says, and each renderer lays that out."""
