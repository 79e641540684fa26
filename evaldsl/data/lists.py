"""Columns whose cells hold lists as text, written as JSON or as pandas writes them."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import ListCell, Unscored, Value, preview
from evaldsl.data.convert import from_python, parse_json

_SAMPLE_ROWS = 1000
_MAX_PYTHON_TOKENS = 200_000  # Python's parser takes about 1 kB for each
# A text, a word or a closing bracket, and the spaces that part it from a next item. numpy writes no commas.
_ITEM_END = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\w.]++|[\]})])(\s++(?=-?[\w.'"\[{(]))?|\S""")

warnings.filterwarnings("ignore", module="<cell>")  # the parser's remarks on a cell, such as on an unknown escape


class _LazyListCell(ListCell):
    @cached_property
    def parsed(self) -> Value:
        items = read_list(self)
        if items is not None:
            return items
        reason = (
            f"{preview(self)} is not a list, though most cells in its column are; to read the cells as text, use "
            "`text()`"
        )
        return Unscored(reason, "not a list")


def list_cell(cell: Value) -> Value:
    """Mark a cell of a column of lists. It is parsed when it is first used as a list."""
    if isinstance(cell, str) and cell.strip():
        return _LazyListCell(cell)
    return cell


def list_columns(rows: Iterable[Mapping[str, Value]], used: Iterable[str]) -> frozenset[str]:
    """Return the columns in which most of the first filled cells are lists. It reads on while a `used` one has none."""
    filled: Counter[str] = Counter()
    lists: Counter[str] = Counter()
    awaited = set(used)
    for number, row in enumerate(rows, 1):
        names = row if number <= _SAMPLE_ROWS else tuple(awaited)
        for name in names:
            cell = row.get(name)
            if cell is None or cell == "":
                continue
            filled[name] += 1
            awaited.discard(name)
            if isinstance(cell, list) or (isinstance(cell, str) and read_list(cell) is not None):
                lists[name] += 1
        if number >= _SAMPLE_ROWS and not awaited:
            break
    return frozenset(name for name, count in lists.items() if 2 * count > filled[name])


def read_list(text: str) -> list[Value] | None:
    """Return the list that `["a", "b"]`, `['a', 'b']` or `['a' 'b']` spells, or None."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return None
    with suppress(ValueError):
        return list(parse_json(text))
    source, tokens = _ITEM_END.subn(_with_comma, text, _MAX_PYTHON_TOKENS)
    if tokens >= _MAX_PYTHON_TOKENS:
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, EvaldslError):
        node = ast.parse(source, "<cell>", "eval").body
        if isinstance(node, ast.List):
            return list(from_python(ast.literal_eval(_WithoutNumpy().visit(node))))
    return None


def _with_comma(item_end: re.Match[str]) -> str:
    if item_end[2]:
        return item_end[1] + ","
    return item_end[0]


class _WithoutNumpy(ast.NodeTransformer):
    """Makes literals of `nan`, `np.True_`, `np.float64(0.5)` and `array([1], dtype=object)`. Nothing is ever run."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == "nan":
            return ast.Constant(None)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr in ("True_", "False_"):
            return ast.Constant(node.attr == "True_")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if len(node.args) == 1 and re.fullmatch(r"array|np\.(str_|u?int\d+|float\d+)", ast.unparse(node.func)):
            wrapped: ast.AST = self.visit(node.args[0])
            return wrapped
        return node
