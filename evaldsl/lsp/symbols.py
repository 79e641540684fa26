"""The things that a name can stand for, each with what an editor shows of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from evaldsl.compiler.declarations.fields import field_infos
from evaldsl.compiler.declarations.schemas import FIELDS
from evaldsl.compiler.loading.modules import Declared, Module
from evaldsl.compiler.spec import Rubric
from evaldsl.core.content import display_text
from evaldsl.core.signatures import REQUIRED, Signature
from evaldsl.core.values import Unscored
from evaldsl.judging import DEFAULT_FORMAT
from evaldsl.runtime.judges import judge_prompt
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

Role = Literal["keyword", "field", "function", "declaration", "value", "column"]

_MOST_LINES = 20


@dataclass(frozen=True)
class Symbol:
    name: str
    role: Role
    detail: str = ""  # one line of plain text
    doc: str = ""  # Markdown. What users wrote stands in it only inside a fence
    defined_at: SourceSpan | None = None
    declared: Declared | None = None


def words(names: Iterable[str], role: Role, detail: str = "") -> list[Symbol]:
    return [Symbol(name, role, detail) for name in names]


def fields_of(kind: str) -> list[Symbol]:
    infos = field_infos(FIELDS[kind]) if kind in FIELDS else {}
    return [Symbol(name, "field", f"{kind} field", info.description or "") for name, info in infos.items()]


def functions(signatures: Iterable[Signature]) -> list[Symbol]:
    return [Symbol(it.name, "function", str(it), f"{fenced(str(it))}\n\n{it.doc}") for it in signatures]


def arguments_of(signature: Signature) -> list[Symbol]:
    return [
        Symbol(it.name, "field", f"argument of {signature.name}", f"{fenced(str(it))}\n\nTakes {it.kind.value}.")
        for it in signature.parameters
    ]


def declarations(module: Module, *kinds: str) -> Iterator[Symbol]:
    for declared in module.of_kind(*kinds):
        name, signature = declared.node.name, signature_of(declared)
        detail = f"{declared.kind} {signature}" if signature else declared.kind
        doc = excerpt(declared.node, detail if declared.kind in ("rubric", "function") and signature else None)
        yield Symbol(name.text, "function" if signature else "declaration", detail, doc, name.span, declared)


def signature_of(declared: Declared) -> Signature | None:
    compiled = declared.compiled() if declared.kind in ("rubric", "prompt", "function") else None
    return compiled.signature if compiled else None


def excerpt(node: tree.Node, instead: str | None = None) -> str:
    """The comment that documents a node, and the start of its text."""
    comment = [f"# {line}" for line in node.span.comment_above().splitlines()]
    lines = (instead or node.span.text).split("\n", _MOST_LINES)
    return fenced("\n".join([*comment, *lines[:_MOST_LINES], *["…"] * (len(lines) > _MOST_LINES)]))


def described(symbol: Symbol) -> str:
    """All that there is to say of a symbol, as Markdown."""
    rubric = symbol.declared.compiled() if symbol.declared and symbol.declared.kind == "rubric" else None
    doc = symbol.doc or (symbol.detail and fenced(symbol.detail, "text"))
    return "\n\n".join([doc, *_prompt(rubric)]) if rubric else doc


def _prompt(rubric: Rubric) -> list[str]:
    """What the judge is sent, with each argument left as a variable. A template with logic stays as written."""
    own = {"criteria": rubric.criteria, "system": rubric.system, "user": rubric.user}
    texts = [(name, template.text) for name, template in own.items() if template]
    if not any(re.search(r"\{%|\{\{(?!\s*\w+\s*\}\})", text) for _, text in texts):
        variables = {it.name: f"{{{{ {it.name} }}}}" for it in rubric.signature.parameters if it.default is REQUIRED}
        messages = judge_prompt(rubric, variables, rubric.reply or DEFAULT_FORMAT)
        if not isinstance(messages, Unscored):
            texts = [(message["role"], display_text(message["content"])) for message in messages]
    return [f"**{name}**\n\n{fenced(text, 'text')}" for name, text in texts]


def fenced(text: str, language: str = "evaldsl") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
