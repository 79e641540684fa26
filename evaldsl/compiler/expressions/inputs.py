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
    """Compile a field in which each constant text that reaches the value is a template."""
    if not isinstance(node, tree.ListOf | tree.RecordOf):
        trial = compile_expression(node, replace(context, trace=Dependencies(), plain_text=False))
        if trial.constant:
            context.trace.written.append(trial.value)
            return templated(trial, node, context)
    parts = {id(part) for part in _parts_passed_on(node)}

    def special(part: tree.Expression) -> Code | None:
        if id(part) not in parts:
            return None
        return compile_input(part, context)

    code = compile_expression(node, replace(context, special=special, plain_text=True))
    if isinstance(node, tree.ListOf):
        return as_parts(code, _is_text_with_gaps)
    return code


def _is_text_with_gaps(items: list[Value]) -> bool:
    """Whether a list has only texts and gaps. A gap may stand for an attachment that no type shows, as in a prompt."""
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
    """The code for a constant in which each text is a template."""
    if isinstance(code.value, str):
        return rendered(code, node, context)
    if isinstance(code.value, list):
        items = [templated(constant(item, code.origins), node, context) for item in code.value]
        return as_parts(build_list(node, items, context), _is_text_with_gaps)
    if isinstance(code.value, dict):
        fields = {name: templated(constant(value, code.origins), node, context) for name, value in code.value.items()}
        return context.build(node, record_of(fields), code.type, fields.values())
    return code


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
    own_origins = _own_origins(origins, context)
    is_borrowed = own_origins != origins
    try:
        template = parse_template(code.value, strict, in_url, plain=is_borrowed or bool(context.module.guarded))
    except TemplateProblem as problem:
        context.error(_place_of_problem(problem, origins), problem.message, problem.hint)
        return parse_template(""), {"": BROKEN}
    testing = replace(context, testing=True)  # a template can test whether the row has a field
    variables = {name: testing.resolve(_located(name, origins)) for name in sorted(template.variables)}
    if context.columns:
        for name in sorted(template.row_fields):
            context.column(_located(name, origins))
    _check_single_braces(template, origins, context)
    constants = {name: variable.value for name, variable in variables.items() if variable.constant}
    varying = {name: variable for name, variable in variables.items() if not variable.constant}
    if is_borrowed:
        _check_borrowed_text(constants, origins, own_origins, context)
    _check_varied_values(constants, origins, context)
    template = template.given(constants)
    if template.metered:
        # One that exceeds a limit even on the smallest of values would do so on every row.
        trial = template.render(dict.fromkeys(varying, "x"))
        if isinstance(trial, Unscored) and trial.cause == OVER_THE_LIMIT:
            context.error(origins[0], trial.reason, "use fewer loops or smaller values")
            return parse_template(""), {"": BROKEN}
    return template, varying


def _check_borrowed_text(
    constants: dict[str, Value], origins: tuple[SourceSpan, ...], own_origins: tuple[SourceSpan, ...], context: Context
) -> None:
    """Report each of the spec's constants that only the text of a library which is not trusted names."""
    for name in constants:
        if own_origins and _located(name, own_origins).span.text == name:
            continue
        message = f"this text comes from a library that is not trusted, so it cannot read your constant `{name}`"
        context.error(_located(name, origins).span, message, "write that part of the template yourself")


def _check_varied_values(constants: dict[str, Value], origins: tuple[SourceSpan, ...], context: Context) -> None:
    """Report each varied value that is itself written as a template."""
    for name, value in constants.items():
        if name not in context.varied.codes:
            continue
        if inner := _variable_in(value, context):
            message = (
                f"a value of `{name}` contains `{inner}`, which is not filled in when `{name}` is put into a template"
            )
            context.error(_located(name, origins).span, message, f'join the texts instead: `"Be brief. " + {name}`')


def _variable_in(value: Value, context: Context) -> str | None:
    """The first part of a text that looks like a template's variable, and names a column or a varied value."""
    if not isinstance(value, str):
        return None
    names = {*context.column_names, *context.varied.codes, "row"}
    for match in re.finditer(r"\{\{\s*(\w+)[^{}]*\}\}", value):
        if match[1] in names:
            return match[0]
    return None


def _own_origins(origins: tuple[SourceSpan, ...], context: Context) -> tuple[SourceSpan, ...]:
    """The origins, without those where a library that is not trusted wrote text that the spec takes for a template."""
    module = context.module
    if module.guarded:
        return origins
    libraries = {other.guarded for other in module.compilation.guarded_modules() if other.guarded}

    def is_own(origin: SourceSpan) -> bool:
        return origin.file is module.document.file or not any(library.holds(origin.file.path) for library in libraries)

    return tuple(filter(is_own, origins))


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
    start = _start_of_line(origin.text, problem.line)
    never_closed = re.compile(re.escape(problem.word) + r"(?![^{}]*[}%#]\})")
    if match := never_closed.search(origin.text, start):
        return origin.part(match.start(), match.start() + 2)
    offset = origin.text.find(problem.word, start)
    if offset < 0:
        return origin
    return origin.part(offset, offset + 2)


def _start_of_line(written: str, number: int) -> int:
    """Where a line of a template starts in the string that spells it."""
    lines = written.split("\n")
    if len(lines) == 1:
        return 0
    skipped = number - 1
    if lines[0].strip() == '"""':
        skipped += 1
    return sum(len(line) + 1 for line in lines[:skipped])


def _check_single_braces(template: Template, origins: tuple[SourceSpan, ...], context: Context) -> None:
    """Report a `{name}`. It is only a warning after a LaTeX command, or beside variables that are written rightly."""
    if "{" not in template.text:
        return
    names = {*context.names, *context.column_names} - template.variables
    for origin in origins:
        for match in _SINGLE_BRACES.finditer(origin.text):
            name = match["name"]
            if name not in names:
                continue
            if match["braces"] not in template.text:  # the origins may be those of several texts
                continue
            span = origin.part(*match.span("braces"))
            message = f"`{match['braces']}` is not a variable, so it is sent unchanged"
            hint = f"write a variable as `{{{{ {name} }}}}`; to keep the braces, put them between {_RAW}"
            if match["command"] or template.variables:
                context.module.warning(span, message, hint)
            else:
                context.module.error(span, message, hint)
