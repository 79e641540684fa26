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
    context, node = Context(declared.module), declared.node.value
    given = declared.module.compilation.overrides.constants
    if declared.name not in given:
        return compile_expression(node, context)
    if not isinstance(value := given[declared.name], str):
        return constant(value)
    # What `--set` gives is text where the spec has text, and elsewhere read as the spec would write it.
    file = SourceFile(Path(f"--set {declared.name}"), value)
    replacement = parse_expression(file)
    as_text = constant(value, (SourceSpan(file, 0, len(value)),))
    if isinstance(replacement, tree.Call) and replacement.callee == tree.Name(node.span, "file"):
        return compile_expression(replacement, context)
    if isinstance(replacement, tree.Literal) and isinstance(replacement.value, str):
        return constant(replacement.value, as_text.origins)
    if isinstance(node, tree.Call) and node.callee.span.text in ("env", "file"):
        return as_text
    original = compile_expression(node, context)
    if original is BROKEN or isinstance(original.value, str):
        return as_text
    if replacement is None or isinstance(replacement, tree.Name):
        if original.value is None:
            return as_text
        return context.error(
            as_text.origins[0],
            f"`{declared.name}` is {original.type}, but this value is not",
            f"the spec has `{node.span.text}`",
        )
    return compile_expression(replacement, context)
