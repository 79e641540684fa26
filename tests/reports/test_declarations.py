"""The TypeScript that `make lint` checks the page's scripts against."""

from typing import Any, Literal, NotRequired, TypedDict

import pytest

from evaldsl.reports.html.declarations import declarations_of


class Leaf(TypedDict):
    kind: Literal["a", "b"]
    parent: "Tree | None"


class Named(TypedDict):
    name: str


class Tree(Named):
    leaves: list[Leaf]
    sizes: dict[str, tuple[int, ...]]
    pair: NotRequired[tuple[bool, float | None]]


def test_a_type_is_declared_with_its_inherited_fields_and_all_that_it_contains():
    assert declarations_of(Tree).split("\n") == [
        "type Tree = {",
        "  name: string;",
        "  leaves: Array<Leaf>;",
        "  sizes: Record<string, Array<number>>;",
        "  pair?: [boolean, number | null];",
        "};",
        "type Leaf = {",
        '  kind: "a" | "b";',
        "  parent: Tree | null;",
        "};",
    ]


def test_a_field_without_a_real_type_is_refused():
    class Loose(TypedDict):
        data: dict[str, Any]

    with pytest.raises(TypeError, match="Any"):
        declarations_of(Loose)
