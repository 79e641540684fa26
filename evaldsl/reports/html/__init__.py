"""The page: one file that works offline. Python works out every figure and word, and `assets/` draws them."""
