"""YAML, built from the parser's events, since its usual loaders turn `no` into false and `007` into 7.

PyYAML's composer is not used either, because it gives an alias the wrong line.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evaldsl.core.values import Value
from evaldsl.data.convert import JSON_NUMBER, TOO_DEEP, spelled_number, whole_characters
from evaldsl.data.formats.documents import ParsedFile, read_document
from evaldsl.data.source import MAX_DEPTH, MAX_DOCUMENT, DataError, DatasetPart, Source
from evaldsl.data.textfile import TextFile

MAX_YAML = 100_000_000
_VALUE_SIZE = 100  # what a value counts for beside its characters, so that many small ones are held to the limit too
_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}


def read_yaml(file: TextFile, source: Source) -> DatasetPart:
    text = file.whole(MAX_YAML)
    try:
        document = _EventReader(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), file.path).document()
    except yaml.MarkedYAMLError as error:
        lines_before = error.problem_mark.line if error.problem_mark else 0
        line = min(lines_before, text.rstrip().count("\n")) + 1
        hint = _hint(text.split("\n", line)[max(line - 3, 0) : line])
        raise DataError(f"this is not valid YAML: {error.problem}", hint, file.path, line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise DataError(f"YAML does not allow the character U+{error.character:04X}", None, file.path, line) from None
    return read_document(document, file.path, source)


def _hint(last_lines: list[str]) -> str:
    if last_lines[-1].lstrip(" ").startswith("\t"):
        return "indent with spaces, not tabs"
    if any(":\u00a0" in line or line.lstrip(" -").startswith("\u00a0") for line in last_lines):
        return "replace the no-break space on or just above this line with a plain one"
    return "check the indentation, and put quotes around text that contains `: ` or starts with a symbol"


@dataclass(frozen=True)
class _Node:
    value: Value
    size: int  # with every alias written out
    depth: int = 0


class _EventReader:
    def __init__(self, events: Iterator[Any], path: Path) -> None:
        self._events = events
        self._path = path
        self._document = ParsedFile()
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def document(self) -> ParsedFile:
        lines: list[int] = []
        self._document.lines[id(self._document.values)] = lines
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            value = self._node(event, 0).value
            if value is not None:
                self._document.values.append(value)
                lines.append(_line(event))
        return self._document

    def _node(self, event: Any, level: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, level)
        if event.tag not in (None, "!") and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._fault(
                f"`{event.tag}` is read as a YAML tag", event, "put quotes around text that starts with `!`"
            )
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(_scalar(event), _VALUE_SIZE + len(event.value))
        elif level > MAX_DEPTH:
            raise self._fault(TOO_DEEP, event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._list(level)
        else:
            node = self._record(level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any, level: int) -> _Node:
        node = self._anchors.get(event.anchor)
        if node is None:
            message = f"`*{event.anchor}` does not refer to a value that is fully defined before it"
            raise self._fault(message, event, "put quotes around text that starts with `*`")
        self._aliased += node.size
        if self._aliased > MAX_DOCUMENT:
            raise self._fault(f"the aliases expand to more than the limit of {MAX_DOCUMENT // 10**6} MB", event)
        if level + node.depth > MAX_DEPTH + 1:
            raise self._fault(TOO_DEEP, event)
        return node

    def _list(self, level: int) -> _Node:
        nodes, lines = [], []
        for event in self._events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            nodes.append(self._node(event, level + 1))
            lines.append(_line(event))
        items = [node.value for node in nodes]
        self._document.lines[id(items)] = lines
        return _container(items, nodes)

    def _record(self, level: int) -> _Node:
        nodes = []
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key in self._events:
            if isinstance(key, yaml.MappingEndEvent):
                break
            if not isinstance(key, yaml.ScalarEvent):
                raise self._fault("a field's name must be text", key, "put quotes around text that starts with `{`")
            node = self._node(next(self._events), level + 1)
            nodes.append(node)
            name = whole_characters(key.value)
            if name == "<<" and not key.style:
                others = node.value if isinstance(node.value, list) else [node.value]
                for other in others:
                    if not isinstance(other, dict):
                        raise self._fault("`<<` can merge only records", key)
                    merged = other | merged
            elif name in own:
                raise self._fault(f"a record has two fields named `{name}`", key, "is a `-` missing before a row?")
            else:
                own[name] = node.value
        return _container(merged | own, nodes)

    def _fault(self, message: str, event: Any, hint: str | None = None) -> DataError:
        return DataError(message, hint, self._path, _line(event))


def _container(value: Value, nodes: list[_Node]) -> _Node:
    size = _VALUE_SIZE + sum(node.size for node in nodes)
    return _Node(value, size, 1 + max((node.depth for node in nodes), default=0))


def _scalar(event: Any) -> Value:
    """Read a scalar. Only what JSON would spell the same way is a number or a truth value; the rest is text."""
    text = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return whole_characters(text)
    if JSON_NUMBER.fullmatch(text):
        return spelled_number(text)
    return _WORDS.get(text, text)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
