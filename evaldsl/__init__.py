"""Evaluate LLM applications: is it better, by how much, and can the judge be trusted?"""

from typing import TYPE_CHECKING

__all__ = ["EvaldslError", "Result", "Spec", "SpecError", "arun", "load", "run"]

if TYPE_CHECKING:
    from evaldsl.api import Result, arun, load, run
    from evaldsl.compiler.spec import Spec
    from evaldsl.core.errors import EvaldslError
    from evaldsl.syntax.diagnostics import SpecError
else:

    def __getattr__(name):
        """Every command imports this package, so the API loads only when it is asked for."""
        if name not in __all__:
            raise AttributeError(f"module 'evaldsl' has no attribute {name!r}")
        from evaldsl import api
        from evaldsl.syntax.diagnostics import SpecError

        return SpecError if name == "SpecError" else getattr(api, name)

    def __dir__():
        return __all__
