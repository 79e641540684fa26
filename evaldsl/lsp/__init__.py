"""The language server: a thin layer over the compiler. It calls no model, runs no user code and fetches nothing."""
