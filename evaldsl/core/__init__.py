"""What every other package builds on: values, errors, messages, and reading and writing files."""
