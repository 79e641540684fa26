"""Finds a `{{ name }}` in a text that is no template, where it would not be filled in."""

import re

from evaldsl.compiler.expressions.context import Code, Context
from evaldsl.core.values import plain_name
from evaldsl.syntax import tree

_VARIABLE = re.compile(r"\{\{-? *([^\W\d]\w*)[^{}\n]{0,60}\}\}")


def takes_braces(node: tree.Node) -> bool:
    """`text` says that braces are meant as they stand, and `expect` fills them in itself."""
    return isinstance(node, tree.Call) and node.callee.span.text in ("text", "expect")


def check_braces(node: tree.Expression, code: Code, context: Context) -> None:
    """A `{{ name }}` outside a template is an error if the name has a value here, and otherwise only a doubt."""
    items = code.value if isinstance(code.value, list) else [code.value]
    texts = [item for item in items if isinstance(item, str) and "{{" in item]
    if not texts or any(map(takes_braces, node.walk())):
        return
    columns = [*context.columns.bare_names(), "row"] if context.columns else []
    names = {*context.names, *context.varied.codes, *context.module.names("constant")}
    for origin in code.origins:
        for match in _VARIABLE.finditer(origin.text):
            if not any(match[0] in text for text in texts):
                continue
            has_value = match[1] in names or plain_name(match[1]) in columns
            message = f"this text is not a template, so `{match[0]}` is not filled in"
            hint = f'to use the value, write `"…" + {match[1]}`; to keep the braces, put the text in `text(…)`'
            (context.module.error if has_value else context.module.warning)(origin.part(*match.span()), message, hint)
