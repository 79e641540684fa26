"""The syntax tree. Two trees are equal when they say the same, wherever they say it.

Stored fingerprints are digests of the nodes' reprs, so the names of these classes and their fields must not change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TypeAlias

from evaldsl.syntax.source import SourceFile, SourceSpan

RESERVED = frozenset({"and", "or", "not", "in", "if", "else", "for", "by", "where", "true", "false", "none"})
DECLARATIONS = ("model", "dataset", "target", "scale", "rubric", "prompt", "function", "tool", "eval", "let", "use")
STATEMENTS = ("let", "score", "metric", "require")


@dataclass(frozen=True)
class Node:
    span: SourceSpan = field(compare=False, repr=False)

    def walk(self) -> Iterator["Node"]:
        """This node and every node under it."""
        yield self
        for _, child in self.children():
            yield from child.walk()

    def children(self) -> Iterator[tuple[str, "Node"]]:
        """The nodes directly under this one, each with the name of the attribute that has it."""
        for attribute in fields(self):
            value = getattr(self, attribute.name)
            children = value if isinstance(value, tuple) else (value,)
            for child in children:
                if isinstance(child, Node):
                    yield attribute.name, child


@dataclass(frozen=True)
class Expression(Node):
    pass


@dataclass(frozen=True)
class Hole(Expression):
    """A value that did not parse. Its mistake is already reported."""


@dataclass(frozen=True)
class Literal(Expression):
    value: str | float | bool | None


@dataclass(frozen=True)
class Name(Expression):
    text: str


@dataclass(frozen=True)
class Field(Node):
    name: Name
    value: Expression


@dataclass(frozen=True)
class ListOf(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True)
class RecordOf(Expression):
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Attribute(Expression):
    base: Expression
    name: Name


@dataclass(frozen=True)
class Index(Expression):
    base: Expression
    index: Expression


@dataclass(frozen=True)
class Slice(Expression):
    base: Expression
    start: Expression | None
    stop: Expression | None


@dataclass(frozen=True)
class Argument(Node):
    name: Name | None
    value: Expression


@dataclass(frozen=True)
class Call(Expression):
    callee: Expression
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(frozen=True)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Conditional(Expression):
    then: Expression
    test: Expression
    otherwise: Expression


@dataclass(frozen=True)
class Loop(Node):
    """One `for` of a comprehension, with its `if`."""

    variable: Name
    source: Expression
    test: Expression | None


@dataclass(frozen=True)
class Comprehension(Expression):
    item: Expression
    loops: tuple[Loop, ...]

    def __repr__(self) -> str:
        # Stored fingerprints are digests of this text, so its form for a single loop must not change.
        loops = (f"variable={loop.variable!r}, source={loop.source!r}, test={loop.test!r}" for loop in self.loops)
        return f"Comprehension(item={self.item!r}, {', '.join(loops)})"


@dataclass(frozen=True)
class Let(Node):
    name: Name
    value: Expression


@dataclass(frozen=True)
class Score(Node):
    name: Name
    value: Expression


@dataclass(frozen=True)
class Metric(Node):
    name: Name
    value: Expression
    where: Expression | None = None
    by: Expression | None = None


@dataclass(frozen=True)
class Require(Node):
    test: Expression
    targets: Expression | None = None


@dataclass(frozen=True)
class Use(Node):
    name: Name
    path: Literal


@dataclass(frozen=True)
class Parameter(Node):
    name: Name
    default: Expression | None


@dataclass(frozen=True)
class Block(Node):
    """A model, dataset, target, rubric, prompt, function or eval. Only an eval has statements."""

    kind: str
    name: Name
    fields: tuple[Field, ...]
    parameters: tuple[Parameter, ...] | None = None
    parent: Expression | None = None
    statements: tuple[Let | Score | Metric | Require, ...] = ()


@dataclass(frozen=True)
class ScalePoint(Node):
    label: Name | None
    value: Literal | None
    meaning: Literal | None


@dataclass(frozen=True)
class Range(Expression):
    low: Literal
    high: Literal


@dataclass(frozen=True)
class ScaleBlock(Node):
    name: Name
    range: Range | None
    points: tuple[ScalePoint, ...]


Declaration: TypeAlias = Use | Let | Block | ScaleBlock


@dataclass(frozen=True)
class Document:
    file: SourceFile = field(compare=False, repr=False)
    declarations: tuple[Declaration, ...]
    # The names that text which did not parse may have declared. They are not reported as unknown or absent.
    unparsed: frozenset[str] = frozenset()
