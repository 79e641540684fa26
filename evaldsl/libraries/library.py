"""A library that is ready to be used: a folder of `.eval` files, and how far it is trusted."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from evaldsl.core.errors import EvaldslError, suggest
from evaldsl.libraries.content import is_content, names_in
from evaldsl.libraries.sources import Need


@dataclass(frozen=True)
class Library:
    name: str
    root: Path  # with links resolved
    trusted: bool = False
    project: Path | None = None  # the folder whose lock pins it, and the libraries that it uses
    needs: Mapping[str, Need] = field(default_factory=dict, compare=False)

    def holds(self, path: Path) -> bool:
        """Whether a path, with its links resolved, leads to a part of what is pinned."""
        if "\0" in str(path):
            return False
        real = PurePath(os.path.realpath(path))
        return real.is_relative_to(self.root) and is_content(real.relative_to(self.root).parts)

    def files(self) -> list[str]:
        """Its `.eval` files, as `use` names them."""
        return [f"{self.name}/{name.removesuffix('.eval')}" for name in names_in(self.root) if name.endswith(".eval")]

    def file(self, reference: str) -> Path:
        """The file that a reference such as `acme/tone` names."""
        reference = reference.removesuffix(".eval")
        inner = reference.partition("/")[2]
        known = self.files()
        if reference in known:
            return self.root / f"{inner}.eval"
        if inner:
            raise EvaldslError(f"the library `{self.name}` has no file `{inner}`", suggest(reference, known, "files"))
        raise EvaldslError(f"`{self.name}` is a whole library, not one of its files", suggest("", known, "files"))


STD = Library("std", Path(__file__).resolve().parents[1] / "std")
