"""The page: one file that works offline. Python gives it the model as JSON, and the scripts in `assets/` draw that."""
