"""Jinja templates in which data is never code: rendered once, sandboxed, with lists and records as JSON."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, wraps
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from evaldsl.compiler.operators import look_up
from evaldsl.errors import suggest
from evaldsl.values import Missing, Unscored, Value, to_json, to_text

_TEXT_FILTERS = (
    "capitalize", "center", "indent", "lower", "replace", "string", "striptags", "title", "trim", "truncate",
    "upper", "wordcount", "wordwrap",
)  # fmt: skip
_REFUSED: dict[type, str] = {
    nodes.Include: "include",
    nodes.Extends: "extends",
    nodes.Import: "import",
    nodes.FromImport: "from",
    nodes.Macro: "macro",
    nodes.CallBlock: "call",
    nodes.Block: "block",
}


class TemplateProblem(Exception):
    """A mistake in a template. `word` and `line` say where to point."""

    def __init__(self, message: str, hint: str | None, word: str = "", line: int = 1) -> None:
        super().__init__(message)
        self.message, self.hint, self.word, self.line = message, hint, word, line


class _Verbatim(str):
    """A constant's text. It is the author's own, so in a URL it may hold more than one value."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Template:
    text: str
    variables: frozenset[str]
    row_fields: frozenset[str]  # the columns that it names as `row.x` or `row["x"]`
    compiled: jinja2.Template | None = field(repr=False, compare=False)  # None for plain text
    constants: Mapping[str, Value] = field(default_factory=dict)

    def given(self, constants: Mapping[str, Value]) -> "Template":
        return replace(self, constants={k: _Verbatim(v) if isinstance(v, str) else v for k, v in constants.items()})

    def render(self, values: Mapping[str, Value]) -> str | Unscored:
        if self.compiled is None:
            return self.text
        present = {name: value for name, value in values.items() if not isinstance(value, Missing)}
        try:
            return self.compiled.render({**self.constants, **present})
        except Exception as error:  # a filter may raise anything on a value that it does not expect
            return Unscored(f"the template failed: {error}", "template failed")


@lru_cache(maxsize=512)
def parse_template(text: str, strict: bool = False, in_url: bool = False) -> Template:
    """A `strict` template fails on an absent field, where a target's leaves it empty. Raises TemplateProblem."""
    if not any(opener in text for opener in ("{{", "{%", "{#")):
        return Template(text, frozenset(), frozenset(), None)
    environment = _environment(strict, in_url)
    try:
        parsed = environment.parse(text)
        _check(parsed, environment)
        for concatenation in list(parsed.find_all(nodes.Concat)):
            concatenation.nodes = [nodes.Filter(part, "string", [], [], None, None) for part in concatenation.nodes]
        parsed.set_environment(environment)
        variables = frozenset(meta.find_undeclared_variables(parsed))
        return Template(text, variables, frozenset(_row_fields(parsed)), environment.from_string(parsed))
    except jinja2.TemplateSyntaxError as error:
        raise _explained(error, text) from None
    except (RecursionError, SyntaxError):
        raise TemplateProblem("this template is nested too deeply", "simplify it") from None


def _check(parsed: nodes.Template, environment: jinja2.Environment) -> None:
    for node in parsed.find_all(nodes.Node):
        if tag := _REFUSED.get(type(node)):
            hint = 'join texts with `+`, and read a file with `file("…")`'
            raise TemplateProblem(f"a template cannot use `{tag}`", hint, tag, node.lineno)
        if isinstance(node, nodes.Filter | nodes.Test):
            noun, known = (
                ("filter", environment.filters) if isinstance(node, nodes.Filter) else ("test", environment.tests)
            )
            if node.name not in known:
                fix = "nothing in a template is random" if node.name == "random" else suggest(node.name, known)
                raise TemplateProblem(f"there is no {noun} `{node.name}`", fix, node.name, node.lineno)
        if isinstance(node, nodes.Call):
            name = str(getattr(node.node, "attr", None) or getattr(node.node, "name", ""))
            hint = f"write the filter `| {name}`" if name in environment.filters else "use a filter, such as `| upper`"
            raise TemplateProblem(f"a template cannot call `{name}()`", hint, name, node.lineno)


def _row_fields(parsed: nodes.Template) -> Iterable[str]:
    for node in parsed.find_all((nodes.Getattr, nodes.Getitem)):
        if isinstance(node, nodes.Getattr | nodes.Getitem) and getattr(node.node, "name", None) == "row":
            key = node.attr if isinstance(node, nodes.Getattr) else getattr(node.arg, "value", None)
            if isinstance(key, str):
                yield key


def _explained(error: jinja2.TemplateSyntaxError, text: str) -> TemplateProblem:
    message = (error.message or "").split(". ")[0].rstrip(".")
    for opener, closer in (("{{", "}}"), ("{%", "%}"), ("{#", "#}")):
        if text.count(opener) > text.count(closer):
            pieces = text.split(opener)
            unclosed = next(i for i, piece in enumerate(pieces) if i and closer not in piece)
            line = opener.join(pieces[:unclosed]).count("\n") + 1
            hint = f"end it with `{closer}`, or put text that is no template between {{% raw %}} and {{% endraw %}}"
            return TemplateProblem(f"this `{opener}` is never closed", hint, opener, line)
    if "end of template" in message.lower():
        return TemplateProblem("an `if` or `for` in this template never ends", "add {% endif %} or {% endfor %}", "{%")
    if "expected" in message:
        hint = "write `{{ name }}`; a column with a space in its name is `{{ golden_answer }}`"
        return TemplateProblem("this template does not parse", hint, "{{", error.lineno)
    message = message.replace("Encountered unknown tag", "a template has no tag").replace("'", "`")
    return TemplateProblem(message, "templates are written in Jinja", "{%", error.lineno)


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        return super().getattr(obj, attribute) if isinstance(obj, LoopContext) else self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """A field or an item, and never a Python attribute."""
        if isinstance(obj, jinja2.Undefined):
            return obj
        if isinstance(argument, slice):
            return obj[argument]
        found = look_up(list(obj) if isinstance(obj, tuple) else obj, argument, ("a value", "its index"))
        return self.undefined(found.reason) if isinstance(found, Missing | Unscored) else found


def _text(value: Any) -> str:
    if isinstance(value, str | jinja2.Undefined):
        return str(value)
    return to_text(list(value) if isinstance(value, Iterable) and not isinstance(value, dict) else value)


def _on_text(original: Callable[..., Any]) -> Callable[..., Any]:
    position = 1 if hasattr(original, "jinja_pass_arg") else 0

    @wraps(original)
    def filtered(*arguments: Any, **options: Any) -> Any:
        return original(*arguments[:position], _text(arguments[position]), *arguments[position + 1 :], **options)

    return filtered


class _Unprintable(jinja2.ChainableUndefined):
    """An absent field in a rubric. It can be tested, but a judge is never shown a gap."""

    __slots__ = ()
    __str__ = jinja2.Undefined._fail_with_undefined_error


@cache
def _environment(strict: bool, in_url: bool) -> _Environment:
    # Taking the context keeps Jinja from passing the template's own text through this too.
    @jinja2.pass_context
    def finalize(_: Any, value: Any) -> str:
        return quote(_text(value), safe="") if in_url and not isinstance(value, _Verbatim) else _text(value)

    undefined = _Unprintable if strict else jinja2.ChainableUndefined
    environment = _Environment(undefined=undefined, finalize=finalize, keep_trailing_newline=True, optimized=False)
    environment.globals.clear()
    filters: dict[str, Any] = environment.filters

    def join(items: Any, separator: str = "", attribute: str | None = None) -> str:
        return separator.join(
            _text(environment.getitem(item, attribute) if attribute else item) for item in items or ()
        )

    def default(value: Any, otherwise: Any = "", boolean: bool = False) -> Any:
        return otherwise if value is None or isinstance(value, jinja2.Undefined) or (boolean and not value) else value

    filters.update({name: _on_text(filters[name]) for name in _TEXT_FILTERS})
    filters.update(join=join, default=default, d=default, tojson=lambda value, indent=None: to_json(value))
    for name in ("random", "pprint", "attr"):
        del filters[name]
    return environment
