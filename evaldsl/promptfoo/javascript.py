"""JavaScript checks and transforms as functions in `adapters.py`, which call them in Node.js. The import runs none.

The bridge to Node.js is copied beside `adapters.py`, so that an imported spec does not depend on the importer.
"""

import re
from collections.abc import Collection
from typing import Any

from evaldsl.core.errors import EvaldslError, shown_path
from evaldsl.promptfoo.adapters import declare_function
from evaldsl.promptfoo.draft import Draft, RawExpression, words_of
from evaldsl.promptfoo.files import is_reference
from evaldsl.promptfoo.findings import excerpt
from evaldsl.promptfoo.templates import has_constants

MAX_SCRIPTS = 500

_NOISE = re.compile(
    r"\b(output|context|vars|const|let|return|JSON|parse|Math|toLowerCase|trim|json|if|else|try|catch|function)\b"
)
_COMMENT = re.compile(r"(?m)^\s*(//|/?\*).*")
# The ways to read a field of the context: `context.name`, `{ name } = context` and `(output, { name }) =>`.
_FIELD = re.compile(r"\b(?:context|ctx)\??\.(\w+)")
_FIELDS = re.compile(r"\{([\w\s,]*)\}\s*=\s*(?:context|ctx)\b(?![.?\[])|\(\w+,\s*\{([\w\s,]*)\}\)\s*(?:=>|\{)")
_NOT_GIVEN = ("prompt", "provider", "providerResponse", "logProbs", "metadata", "trace", "response")
_SPLITS_A_STREAM = re.compile(r"""['"`^]data:""")


def name_for(code: str) -> str:
    """Words to name some code by: `output.includes("Oslo")` gives `includes oslo`, and a file gives its own name."""
    if is_reference(code):
        return re.split(r"[/:]", re.sub(r"\.[cm]?[jt]s$", "", code))[-1]
    without_comments = _COMMENT.sub("", re.sub(r"\\.", " ", code[:500]))
    return words_of(_NOISE.sub(" ", without_comments))


def check(code: str, base_name: str, options: dict[str, Any], draft: Draft) -> RawExpression:
    """Declares the function for a check, and returns its name. `options` are those of `NodeScripts.check`."""
    source = _source_of(code, draft)
    given = []
    if "prompt" in _context_fields(source) and _add_prompt_column(draft):
        given.append("prompt")
    _refuse_context(code, source, given)
    if "transform" in options:
        _refuse_context(options["transform"], _source_of(options["transform"], draft))
    base_name = base_name or name_for(code)
    if options.get("negated"):
        base_name = f"not {base_name}"
    return _declare("check", code, options, base_name, draft)


def transform(code: str, draft: Draft) -> RawExpression:
    """Declares the function for a transform, and returns its name."""
    _refuse_context(code, _source_of(code, draft))
    return _declare("transform", code, {}, name_for(code), draft)


def response_transform(code: str, draft: Draft) -> RawExpression:
    """The same for an HTTP provider's `transformResponse`."""
    source = _source_of(code, draft)
    _refuse_context(code, source)
    if _SPLITS_A_STREAM.search(source):
        raise EvaldslError(
            f"the JavaScript {excerpt(code)} reads the text of a stream, which evaldsl has already parsed",
            "give the target an `extract`, in which `reply` is the list of the stream's events",
        )
    if re.search(r"(?<![\w.])text\b", source):
        draft.findings.note("If a service answers with JSON, its transform gets a `text` without the reply's spacing.")
    return _declare("response", code, {}, f"{name_for(code)} response", draft)


def result_of(function: str, output: str) -> str:
    """The expression for a transformed output. It is missing if the transform throws."""
    return f"{function}({output}, row).output"


def succeeds(function: str, output: str) -> str:
    """The expression for whether a transform gives a value."""
    return f'"output" in {function}({output}, row)'


def _declare(kind: str, code: str, options: dict[str, Any], base_name: str, draft: Draft) -> RawExpression:
    arguments = [_literal(str(code)), *(f"{name}={_literal(value)}" for name, value in options.items())]
    script = f"NODE.{kind}({', '.join(arguments)})"
    if script in draft.scripts:
        return draft.scripts[script]
    if len(draft.scripts) == MAX_SCRIPTS:
        raise EvaldslError(
            f"the config has more than the limit of {MAX_SCRIPTS} different JavaScript checks and transforms",
            "put what differs between the tests into variables, and read `context.vars`",
        )
    draft.findings.note("The spec runs the config's JavaScript, so it needs Node.js 20 or newer.")
    name = draft.name(base_name, kind)
    parameters = "row, config" if kind == "check" else "row"
    source = (
        f"_{name} = {script}\n\n\n"
        f"async def {name}(output, {parameters}):\n"
        f"    return await _{name}(output, node_context({parameters}))\n"
    )
    draft.scripts[script] = declare_function(name, source, draft)
    return draft.scripts[script]


def _literal(value: Any) -> str:
    """A value in Python. Code keeps its lines and backslashes where a raw string can hold them."""
    if not isinstance(value, str) or not re.search(r"[\n\\]", value):
        return repr(value)
    if '"""' in value or value.endswith(('"', "\\")) or not value.replace("\n", "").isprintable():
        return repr(value)
    return f'r"""{value}"""'


def _source_of(code: str, draft: Draft) -> str:
    """The code itself, or that of the file which it names, without its lines of comment."""
    if code.startswith("package:"):
        raise EvaldslError(f"{excerpt(code)} is not carried over", "export the function from a file, and name that")
    if not is_reference(code):
        return _COMMENT.sub("", code)
    found = draft.files.script(code, "javascript")
    if not found:
        raise EvaldslError(f"{excerpt(code)} is not a JavaScript file", "write it as a `let` or a `function`")
    path, function = found
    source = draft.files.text(path)
    if function and not re.search(rf"\b{re.escape(function)}\b|export \*|require\(", source):
        raise EvaldslError(f"`{shown_path(path)}` has no function `{function}`", "check its name")
    if path.suffix.endswith("ts"):
        draft.findings.note("TypeScript needs Node.js 22.18 or newer.")
    return _COMMENT.sub("", source)


def _context_fields(source: str) -> set[str]:
    """The fields of `context` that the code plainly reads. A run notices any others."""
    fields = set(_FIELD.findall(source))
    for groups in _FIELDS.findall(source):
        fields.update(re.findall(r"\w+", " ".join(groups)))
    return fields


def _refuse_context(code: str, source: str, given: Collection[str] = ()) -> None:
    if lacking := _context_fields(source).intersection(_NOT_GIVEN).difference(given):
        raise EvaldslError(
            f"the JavaScript {excerpt(code)} reads `{min(lacking)}` from promptfoo's context, which the adapter lacks",
            "declare it in the spec as a function of the values that it needs",
        )


def _add_prompt_column(draft: Draft) -> bool:
    """Adds a column for `context.prompt`, and says whether there is one. A row can hold only a single prompt."""
    if "prompt" not in draft.test_columns and draft.prompt_text:
        texts = [draft.prompt_text(case) for case in draft.cases]
        if not has_constants(texts):
            draft.test_columns["prompt"] = draft.add_column("sent prompt", zip(draft.cases, texts, strict=True))
    return "prompt" in draft.test_columns
