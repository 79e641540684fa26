"""Whether a library that is not trusted wrote a part of an expression's value."""

from collections.abc import Sequence

from evaldsl.compiler.loading.modules import Module
from evaldsl.libraries.library import Library
from evaldsl.syntax.source import SourceSpan


def untrusted_author(origins: Sequence[SourceSpan], module: Module) -> Library | None:
    """The library that wrote one of these constants, or the module itself, if it is not trusted."""
    for author in module.compilation.guarded_modules():
        if any(origin.file is author.document.file for origin in origins):
            return author.guarded
    return module.guarded
