"""Pairing the rows of two runs where their keys do not: by what the rows ask, whatever their recorded outputs."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import TypeAlias

from evaldsl.core.values import Value, plain_name, to_plain
from evaldsl.data.keys import is_content_key
from evaldsl.records.summary import DatasetForm

# Gives each row's key and cells, as often as it is called.
RowSource: TypeAlias = Callable[[], Iterable[tuple[str, Mapping[str, Value]]]]
KeyGroups: TypeAlias = dict[bytes, list[str]]  # the keys of the rows that agree in some columns

_DECIMAL = re.compile(r"-?\d+\.\d+")

plain_header = lru_cache(maxsize=4096)(plain_name)  # every row has the same headers, and their names are slow to make


@dataclass(frozen=True)
class RunDataset:
    form: DatasetForm | None
    rows: RowSource

    def columns(self) -> set[str]:
        headers: set[str] = set()
        for _, cells in self.rows():
            headers.update(cells)
        return set(map(plain_name, headers))

    def inputs(self) -> set[str]:
        if self.form is None:
            return set()
        return set(map(plain_name, self.form.inputs))

    def outputs(self) -> set[str]:
        if self.form is None:
            return set()
        return set(map(plain_name, self.form.outputs))

    def keys_by_content(self, columns: Collection[str]) -> KeyGroups:
        groups: dict[bytes, dict[str, None]] = defaultdict(dict)
        for key, cells in self.rows():
            content = []
            for header, cell in cells.items():
                name = plain_header(header)
                if name in columns and (text := cell_text(cell)):
                    content.append((name, text))
            digest = blake2b(json.dumps(sorted(content)).encode(), digest_size=12).digest()
            groups[digest][key] = None
        return {digest: list(keys) for digest, keys in groups.items()}

    def keys_on_several(self, columns: Collection[str]) -> set[str]:
        """The keys of which there are rows that differ in these columns."""
        counts = Counter(key for keys in self.keys_by_content(columns).values() for key in keys)
        return {key for key, count in counts.items() if count > 1}


def pair_keys(before: RunDataset, after: RunDataset) -> dict[str, str]:
    """The later key of each earlier row that has a partner. None are given where keys pair as they are."""
    old_keys = {key for key, _ in before.rows()}
    new_keys = {key for key, _ in after.rows()}
    is_keyed = not any(map(is_content_key, old_keys | new_keys))
    if old_keys <= new_keys or (is_keyed and old_keys & new_keys):
        return {}
    columns = before.columns() & after.columns()
    shared = columns - before.outputs() - after.outputs()
    olds, news = before.keys_by_content(shared), after.keys_by_content(shared)
    are_distinct = all(len(keys) == 1 for keys in (*olds.values(), *news.values()))
    # Among rows that ask the same, an output tells which is which only if no other row has it. To pair common
    # outputs, such as "yes", with their equals would fake a clear change.
    pairs = {} if are_distinct else _unique_pairs(before.keys_by_content(columns), after.keys_by_content(columns))
    taken = set(pairs.values())
    for digest, keys in olds.items():
        partners = [key for key in news.get(digest, ()) if key not in taken]
        pairs.update(zip([key for key in keys if key not in pairs], partners, strict=False))
    inputs = shared & after.inputs()
    if not inputs or inputs == shared or len(pairs) == sum(map(len, olds.values())):
        return pairs
    # A row with an edited expected value is still the same row, if nothing else asks the same.
    taken = set(pairs.values())
    for key, partner in _unique_pairs(before.keys_by_content(inputs), after.keys_by_content(inputs)).items():
        if key not in pairs and partner not in taken:
            pairs[key] = partner
    return pairs


def moved_keys(before: RunDataset, after: RunDataset) -> dict[str, str]:
    """Where both runs have the same key column, the new key of each row that is now under another key."""
    assert after.form and after.form.key
    columns = before.columns() & after.columns()
    names = {plain_name(name) for name in (after.form.key, after.form.cluster) if name}
    content = columns - names - before.outputs() - after.outputs()
    inputs = before.inputs() | after.inputs()
    if after.inputs() and inputs <= columns:
        pairs = _pairs_by_input(before, after, inputs, content | inputs)
    else:
        pairs = _pairs_by_content(before, after, content)
    if not pairs:
        return pairs
    # With `where`, one key may be on several rows, and then one of them does not speak for the others.
    spread = before.keys_on_several(content) | after.keys_on_several(content)
    return {key: partner for key, partner in pairs.items() if key not in spread and partner not in spread}


def _pairs_by_input(before: RunDataset, after: RunDataset, inputs: set[str], content: set[str]) -> dict[str, str]:
    """Rows that ask the same are paired in order, if they differ only in their key and their cluster."""
    olds, news = before.keys_by_content(inputs), after.keys_by_content(inputs)
    if all(_are_nested(olds[digest], news[digest]) for digest in olds.keys() & news.keys()):
        return {}
    pairs = _unique_pairs(olds, news)
    partners = after.keys_by_content(content)
    for digest, keys in before.keys_by_content(content).items():
        kept = set(keys).intersection(partners.get(digest, ()))
        gone = [key for key in keys if key not in kept]
        added = [key for key in partners.get(digest, ()) if key not in kept]
        pairs.update(zip(gone, added, strict=False))
    return pairs


def _pairs_by_content(before: RunDataset, after: RunDataset, content: set[str]) -> dict[str, str]:
    """Where the inputs are not known. A column such as a timing can agree by chance, but not on most rows."""
    olds = before.keys_by_content(content)
    pairs = _unique_pairs(olds, after.keys_by_content(content))
    if not content or 2 * len(pairs) <= sum(map(len, olds.values())):
        return {}
    return {key: partner for key, partner in pairs.items() if key != partner}


def _are_nested(keys: list[str], others: list[str]) -> bool:
    """Whether rows have only been added to a group, or only been removed from it."""
    return set(keys) <= set(others) or set(others) <= set(keys)


def _unique_pairs(olds: KeyGroups, news: KeyGroups) -> dict[str, str]:
    """The rows that agree with each other, and with no other row."""
    pairs = {}
    for digest, keys in olds.items():
        partners = news.get(digest, [])
        if len(keys) == len(partners) == 1:
            pairs[keys[0]] = partners[0]
    return pairs


def cell_text(cell: Value) -> str:
    """A cell's text, which is the same for one that was only saved in another way, as 10 for 10.0 or TRUE for true."""
    if cell is None:
        return ""
    text = cell if isinstance(cell, str) else json.dumps(to_plain(cell))
    if text in ("TRUE", "True", "FALSE", "False"):
        return text.lower()
    if text.endswith("0") and _DECIMAL.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return unicodedata.normalize("NFC", text)
