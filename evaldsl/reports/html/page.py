"""A page's shell: its assets inlined under a strict policy, and data as blocks that a browser never runs."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template

from evaldsl.reports.html.data import PageData, RowBlock

_ASSETS = files(__package__) / "assets"
_STYLES = ("base", "controls", "figures", "ranking", "rows", "text", "conversation")
_VIEWER_STYLES = ("history", "label")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_JSDOC = re.compile(r"(?:^ *)?/\*\*\s.*?\*/\s?", re.MULTILINE | re.DOTALL)

compact_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class Page:
    title: str
    data: PageData
    blocks: Iterable[RowBlock] = ()  # which are made as the page is written


def html_of(page: Page, served: bool = False) -> Iterator[str]:
    """Write a page in pieces. Only one that the viewer serves may make requests, and only to the viewer."""
    styles = list(_STYLES)
    script = _script("viewer.js" if served else "main.js")
    if served:
        styles += _VIEWER_STYLES
    style = "\n".join(_asset(f"{name}.css") for name in styles)
    policy = (
        f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    if served:
        policy += "; connect-src 'self'"

    opening, closing = _asset("page.html").split("$data")
    yield Template(opening).substitute(title=html.escape(page.title), policy=policy, style=style)
    yield _data_element("page", page.data)
    for block in page.blocks:
        yield _data_element("rows", block)
    yield Template(closing).substitute(script=script)


def json_of(page: Page) -> Iterator[str]:
    """Write the same content in pieces as a PageContent, for a page that is already open."""
    yield f'{{"title":{compact_json(page.title)},"data":{compact_json(page.data)},"blocks":['
    separator = ""
    for block in page.blocks:
        yield separator + compact_json(block)
        separator = ","
    yield "]}"


def _data_element(kind: str, value: PageData | RowBlock) -> str:
    text = compact_json(value).replace("<", "\\u003c")  # so that nothing in it can end the element
    return f'<script type="application/json" class="{kind}-data">{text}</script>\n'


@cache
def _script(entry: str) -> str:
    """Join the modules into one, each after those that it imports. So their top-level names must all differ.

    JSDoc comments are left out, since they are only for the type checker and for people.
    """
    bodies: dict[str, str] = {}

    def add(name: str) -> None:
        if name in bodies:
            return
        text = _asset(name)
        for imported in _IMPORT.findall(text):
            add(imported)
        bodies[name] = _JSDOC.sub("", _IMPORT.sub("", text))

    add(entry)
    return "\n".join(bodies.values())


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
