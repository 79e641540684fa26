"""How a function of the language is called. One signature serves the checker, the editor and the reference page."""

from dataclasses import dataclass
from enum import Enum

from evaldsl.core.values import Value, to_json


class Kind(Enum):
    """The kinds of value that the checker tells apart, each as a message calls it."""

    ANY = "any value"
    TEXT = "text"
    NUMBER = "a number"
    TRUTH = "a truth value"
    LIST = "a list"
    RECORD = "a record"
    PATTERN = "a regular expression"
    VERDICT = "a verdict"
    MODEL = "a model"
    NONE = "none"


REQUIRED: Value = object()


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind = Kind.ANY
    default: Value = REQUIRED
    option: bool = False  # known before the run, and the same for every row
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    or_record: bool = False  # a record may stand in place of the list

    def __str__(self) -> str:
        if self.default is REQUIRED:
            return self.name
        if self.default is None:
            return f"{self.name}: none"
        return f"{self.name}: {to_json(self.default)}"


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    returns: Kind = Kind.ANY
    doc: str = ""
    group: str = ""  # the heading it stands under in the reference

    @property
    def defaults(self) -> dict[str, Value]:
        return {parameter.name: parameter.default for parameter in self.parameters if parameter.default is not REQUIRED}

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"
