"""Rules about the source as a whole."""

import ast
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "evaldsl").rglob("__init__.py")}
    assert set(listed) == found | {"evaldsl_backends", "evaldsl_grammar"}


def test_no_two_classes_have_one_name():
    # The syntax tree is exempt: its nodes are always written as `tree.Name`, and stored fingerprints contain them.
    paths = {*(ROOT / "evaldsl").rglob("*.py"), *(ROOT / "backends").glob("*.py")} - {ROOT / "evaldsl/syntax/tree.py"}
    places = defaultdict(list)
    for path in paths:
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                places[node.name].append(path)
    assert len(places) > 100
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
