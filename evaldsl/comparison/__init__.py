"""Two runs side by side: how they pair, and what changed from one to the other."""
