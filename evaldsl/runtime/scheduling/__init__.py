"""The order in which rows are run: as a stream, in waves for `--batch`, or until a result is decided."""
