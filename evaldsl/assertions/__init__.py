"""The checks that a row carries as data, in promptfoo's form. `expect` reads and runs them."""

from evaldsl.assertions.check import Check, CheckedOutput, CheckOutcome, CheckType
from evaldsl.assertions.reading import CHECK_TYPES, CheckReader, read_checks

__all__ = ["CHECK_TYPES", "Check", "CheckOutcome", "CheckReader", "CheckType", "CheckedOutput", "read_checks"]
