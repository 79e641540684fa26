"""Checks that the output is, or contains, JSON, XML, HTML or SQL."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from evaldsl.assertions.check import Check, CheckedOutput, CheckOutcome, CheckType, listed_texts, no_value
from evaldsl.assertions.markup import has_html, html_problem, xml_elements, xml_problem
from evaldsl.assertions.sql import read_sql_rules, sql_blocks, sql_problem
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Value, to_text
from evaldsl.data import parse_json
from evaldsl.functions.schemas import breach_of, schema_problem, validator_of

_MOST_CANDIDATES = 1000  # passages of one output that are tried
_JSON_PIECE = re.compile(r'"(?:\\.|[^"\\\n])*+"|[{}]')


def _schema(check: Check) -> str | None:
    """Read a check's JSON Schema, if it has one. In a cell it is JSON or YAML."""
    import yaml

    schema = check.value
    if not schema:
        return None
    if isinstance(schema, str) and not schema.lstrip().startswith('{"'):
        try:
            if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(schema)):
                raise check.needs("a JSON Schema without YAML aliases")
            schema = yaml.safe_load(schema)
        except (yaml.YAMLError, RecursionError):
            raise check.needs("a JSON Schema, or no value") from None
    if problem := schema_problem(schema):
        raise EvaldslError(problem, f"fix the value of `{check.name}`")
    return to_text(schema)


def _json_problem(text: str, schema: str | None) -> str | None:
    try:
        value = parse_json(text)
    except ValueError as error:
        return str(error)
    if not schema:
        return None
    return breach_of(value, validator_of(schema))


def _json_objects(text: str) -> Iterator[str]:
    """Yield each outermost passage in braces that is JSON."""
    opened = []
    pairs = []
    for piece in _JSON_PIECE.finditer(text, max(text.find("{"), 0)):
        if piece[0] == "{":
            opened.append(piece.start())
        elif piece[0] == "}" and opened:
            pairs.append((opened.pop(), piece.end()))
    done = 0
    for start, end in sorted(pairs)[:_MOST_CANDIDATES]:
        if start >= done and not _json_problem(text[start:end], None):
            yield text[start:end]
            done = end


def _required_elements(check: Check) -> list[str]:
    if isinstance(check.value, dict) and check.value.keys() == {"requiredElements"}:
        check.value = check.value["requiredElements"]
    if not check.value:
        return []
    return listed_texts(check)


Problem = Callable[[str, Value], str | None]


def _is(name: str, problem_of: Problem, check: Check, subject: CheckedOutput) -> CheckOutcome:
    problem = problem_of(subject.text, check.value)
    return CheckOutcome.of(problem is None, f"the output is valid {name}", f"the output is not valid {name}: {problem}")


def _contains(
    name: str, passages: Callable[[str], Iterable[str]], problem_of: Problem, check: Check, subject: CheckedOutput
) -> CheckOutcome:
    problems = [problem_of(passage, check.value) for passage in islice(passages(subject.text), _MOST_CANDIDATES)]
    lacking = f"the output contains no valid {name}"
    if problems:
        lacking += f": {problems[0]}"
    return CheckOutcome.of(None in problems, f"the output contains {name}", lacking)


def _contains_html(check: Check, subject: CheckedOutput) -> CheckOutcome:
    return CheckOutcome.of(has_html(subject.text), "the output contains HTML", "the output contains no HTML")


_format_check = partial(CheckType, needs_value=False)  # a value only adds rules to the format

TYPES = {
    "is-json": _format_check(_schema, partial(_is, "JSON", _json_problem)),
    "contains-json": _format_check(_schema, partial(_contains, "JSON", _json_objects, _json_problem)),
    "is-xml": _format_check(_required_elements, partial(_is, "XML", xml_problem)),
    "contains-xml": _format_check(_required_elements, partial(_contains, "XML", xml_elements, xml_problem)),
    "is-html": _format_check(no_value, partial(_is, "HTML", lambda text, _: html_problem(text))),
    "contains-html": _format_check(no_value, _contains_html),
    "is-sql": _format_check(read_sql_rules, partial(_is, "SQL", sql_problem)),
    "contains-sql": _format_check(read_sql_rules, partial(_contains, "SQL", sql_blocks, sql_problem)),
}
