"""A run, or a plan, as people and their tools read it."""
