"""Fields that say what is sent. Text that the spec wrote is a template there; text from a row never is."""

import re
from dataclasses import replace

from evaldsl.compiler.evaluation.bounds import OVER_THE_LIMIT
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.evaluation.templates import Template, TemplateProblem, parse_template
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Dependencies, constant
from evaldsl.compiler.expressions.nodes import as_parts, build_list, compile_expression, record_of
from evaldsl.core.values import Unscored, Value, failure_in
from evaldsl.syntax import tree
from evaldsl.syntax.source import SourceSpan

_RAW = "{% raw %} and {% endraw %}"
_SINGLE_BRACES = re.compile(
    r"\{%-? *raw *-?%\}.*?\{%-? *endraw *-?%\}"  # skipped, since it has no `name`
    r"|(?P<command>\\[a-z]{3,20})?(?<!\{)(?P<braces>\{ ?(?P<name>\w+) ?\})(?!\})",
    re.DOTALL,
)


def compile_input(node: tree.Expression, context: Context) -> Code:
    if not isinstance(node, tree.ListOf | tree.RecordOf):
        trial = compile_expression(node, replace(context, trace=Dependencies(), plain_text=False))
        if trial.constant:
            context.trace.written.append(trial.value)
            return templated(trial, node, context)
    parts = {id(part) for part in _parts_passed_on(node)}

    def special(part: tree.Expression) -> Code | None:
        return compile_input(part, context) if id(part) in parts else None

    code = compile_expression(node, replace(context, special=special, plain_text=True))
    return as_parts(code, _is_text_with_gaps) if isinstance(node, tree.ListOf) else code


def _is_text_with_gaps(items: list[Value]) -> bool:
    """Such a gap may stand for an attachment that no type shows, as that of a prompt's parameter."""
    return None in items and all(item is None or isinstance(item, str) for item in items)


def _parts_passed_on(node: tree.Expression) -> tuple[tree.Expression, ...]:
    """The parts of an expression that reach its value unchanged."""
    match node:
        case tree.ListOf():
            return node.items
        case tree.RecordOf():
            return tuple(field.value for field in node.fields)
        case tree.Conditional():
            return node.then, node.otherwise
        case tree.Binary(operator="+" | "or"):
            return node.left, node.right
    return ()


def templated(code: Code, node: tree.Expression, context: Context) -> Code:
    """A constant in which each text is a template."""
    if isinstance(code.value, list):
        items = [templated(constant(item, code.origins), node, context) for item in code.value]
        return as_parts(build_list(node, items, context), _is_text_with_gaps)
    if isinstance(code.value, dict):
        fields = {name: templated(constant(v, code.origins), node, context) for name, v in code.value.items()}
        return context.build(node, record_of(fields), code.type, fields.values())
    return rendered(code, node, context) if isinstance(code.value, str) else code


def rendered(code: Code, node: tree.Expression, context: Context, in_url: bool = False) -> Code:
    """The code that renders a constant's text for a row."""
    template, variables = checked_template(code, node, context, in_url=in_url)
    runs = [(name, variable.run) for name, variable in variables.items()]

    def run(scope: Scope) -> Value:
        values = {name: evaluate(scope) for name, evaluate in runs}
        left_empty: list[str] = []
        text = failure_in(values) or template.render(values, left_empty)
        if left_empty:
            scope.missed += tuple(f"{{{{ {name} }}}}" for name in left_empty)
        return text

    return context.build(node, run, types.TEXT, variables.values())


def checked_template(
    code: Code, node: tree.Node, context: Context, strict: bool = False, in_url: bool = False
) -> tuple[Template, dict[str, Code]]:
    """A constant's text as a template, and the code for each of its variables that is not a constant."""
    origins = code.origins or (node.span,)
    own = _own_origins(origins, context)
    borrowed = own != origins
    try:
        template = parse_template(code.value, strict, in_url, plain=borrowed or bool(context.module.guarded))
    except TemplateProblem as problem:
        context.error(_place_of_problem(problem, origins), problem.message, problem.hint)
        return parse_template(""), {"": BROKEN}
    present = replace(context, testing=True)  # a template can test whether the row has a field
    variables = {name: present.resolve(_located(name, origins)) for name in sorted(template.variables)}
    for name in sorted(template.row_fields) if context.columns else ():
        context.column(_located(name, origins))
    _check_single_braces(template, origins, context)
    constants = {name: variable.value for name, variable in variables.items() if variable.constant}
    for name in constants if borrowed else ():
        if not (own and _located(name, own).span.text == name):
            message = f"this text comes from a library that is not trusted, so it cannot read your constant `{name}`"
            context.error(_located(name, origins).span, message, "write that part of the template yourself")
    for name in (name for name in constants if name in context.varied.codes):
        if inner := _column_in(constants[name], context):
            message = (
                f"a value of `{name}` contains `{inner}`, which is not filled in when `{name}` is put into a template"
            )
            context.error(_located(name, origins).span, message, f'join the texts instead: `"Be brief. " + {name}`')
    template, varying = template.given(constants), {name: it for name, it in variables.items() if name not in constants}
    # One that runs away even on the smallest of values would do so on every row.
    trial = template.render(dict.fromkeys(varying, "x")) if template.metered else None
    if isinstance(trial, Unscored) and trial.cause == OVER_THE_LIMIT:
        context.error(origins[0], trial.reason, "use fewer loops or smaller values")
        return parse_template(""), {"": BROKEN}
    return template, varying


def _column_in(value: Value, context: Context) -> str | None:
    """A part of a text that looks like a template's variable, and names a column."""
    columns = context.columns.bare_names() if context.columns else []
    found = re.finditer(r"\{\{\s*(\w+)[^{}]*\}\}", value) if isinstance(value, str) else ()
    return next((match[0] for match in found if match[1] in (*columns, *context.varied.codes, "row")), None)


def _own_origins(origins: tuple[SourceSpan, ...], context: Context) -> tuple[SourceSpan, ...]:
    """All but those where a library that is not trusted wrote text that the spec takes for a template."""
    module = context.module
    libraries = () if module.guarded else {it.guarded for it in module.compilation.guarded_modules() if it.guarded}
    return tuple(
        origin
        for origin in origins
        if origin.file is module.document.file or not any(library.holds(origin.file.path) for library in libraries)
    )


def _located(word: str, origins: tuple[SourceSpan, ...]) -> tree.Name:
    """Where a word stands between a template's braces."""
    pattern = re.compile(rf"\{{[{{%][^{{}}]*?(?<!\w)({re.escape(word)})(?!\w)")
    for origin in origins:
        if match := pattern.search(origin.text):
            return tree.Name(origin.part(*match.span(1)), word)
    return tree.Name(origins[0], word)


def _place_of_problem(problem: TemplateProblem, origins: tuple[SourceSpan, ...]) -> SourceSpan:
    if not problem.word.startswith("{"):
        return _located(problem.word, origins).span
    origin = next((origin for origin in origins if problem.word in origin.text), origins[0])
    lines = origin.text.split("\n")
    skipped = problem.line - 1 + (lines[0].strip() == '"""') if len(lines) > 1 else 0
    start = sum(len(line) + 1 for line in lines[:skipped])
    unclosed = re.compile(re.escape(problem.word) + r"(?![^{}]*[}%#]\})").search(origin.text, start)
    found = unclosed.start() if unclosed else origin.text.find(problem.word, start)
    return origin.part(found, found + 2) if found >= 0 else origin


def _check_single_braces(template: Template, origins: tuple[SourceSpan, ...], context: Context) -> None:
    """`{name}` is only a doubt after a LaTeX command, or beside variables that are written rightly."""
    columns = context.columns.bare_names() if context.columns else []
    for origin in origins if "{" in template.text else ():
        for match in _SINGLE_BRACES.finditer(origin.text):
            name = match["name"]
            if not (name in context.names or name in columns) or name in template.variables:
                continue
            if match["braces"] not in template.text:  # the origins may be those of several texts
                continue
            message = f"`{match['braces']}` is not a variable, so it is sent unchanged"
            hint = f"write a variable as `{{{{ {name} }}}}`; to keep the braces, put them between {_RAW}"
            report = context.module.warning if match["command"] or template.variables else context.module.error
            report(origin.part(*match.span("braces")), message, hint)
