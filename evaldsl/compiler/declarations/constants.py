"""Top-level `let`, and `--set`."""

from pathlib import Path

from evaldsl.compiler.expressions.context import BROKEN, Code, Context, constant
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.compiler.loading.modules import Declared
from evaldsl.syntax import tree
from evaldsl.syntax.parser import parse_expression
from evaldsl.syntax.source import SourceFile, SourceSpan


def compile_constant(declared: Declared) -> Code:
    assert isinstance(declared.node, tree.Let)
    context = Context(declared.module)
    given = declared.module.compilation.overrides.constants
    if declared.name not in given:
        return compile_expression(declared.node.value, context)
    value = given[declared.name]
    if isinstance(value, str):
        return _compile_override(declared.name, value, declared.node.value, context)
    return constant(value)


def _compile_override(name: str, text: str, node: tree.Expression, context: Context) -> Code:
    """Compile what `--set` gives. It is text where the spec has text, and elsewhere read as the spec would write it."""
    file = SourceFile(Path(f"--set {name}"), text)
    span = SourceSpan(file, 0, len(text))
    replacement = parse_expression(file)
    as_text = constant(text, (span,))
    if isinstance(replacement, tree.Call) and replacement.callee == tree.Name(span, "file"):
        return compile_expression(replacement, context)
    if isinstance(replacement, tree.Literal) and isinstance(replacement.value, str):
        return constant(replacement.value, (span,))
    if isinstance(node, tree.Call) and node.callee.span.text in ("env", "file"):
        return as_text
    original = compile_expression(node, context)
    if original is BROKEN or isinstance(original.value, str):
        return as_text
    if replacement is not None and not isinstance(replacement, tree.Name):
        return compile_expression(replacement, context)
    if original.value is None:
        return as_text
    message = f"`{name}` is {original.type}, but this value is not"
    return context.error(span, message, f"the spec has `{node.span.text}`")
