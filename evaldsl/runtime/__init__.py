"""Carrying out a plan: the executor, the targets, and the one pipeline for model calls."""
