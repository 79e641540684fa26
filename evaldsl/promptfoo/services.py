"""An HTTP provider as a target with `http`."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo import javascript
from evaldsl.promptfoo.document import PlacedText, Record, compact_json, plain
from evaldsl.promptfoo.draft import Case, Draft, RawExpression, is_name
from evaldsl.promptfoo.javascript.terms import Term
from evaldsl.promptfoo.nunjucks import TAG, js_text, render
from evaldsl.promptfoo.prompts import ImportedPrompt, json_in
from evaldsl.promptfoo.providers import ImportedProvider
from evaldsl.promptfoo.secrets import header_values
from evaldsl.promptfoo.templates import ENV, converted, faithful, map_texts, scope, with_constants

_FIELDS = (
    "url",
    "method",
    "headers",
    "body",
    "queryParams",
    "transformResponse",
    "responseParser",
    "maxRetries",
    "auth",
)
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_AS_A_FUNCTION = "write a Python function that calls the service, and give the target `python`"


def service_fields(
    provider: ImportedProvider, prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft
) -> tuple[dict[str, Any], Term]:
    """The target's fields, and its output."""
    config = provider.config
    config.report_others(draft.findings, "an HTTP provider", _FIELDS, remedies=dict.fromkeys(config, _AS_A_FUNCTION))
    request = _Request(prompt, cases, draft)
    headers, body = Record(config.place).over(config.record("headers")), config.get("body")
    types = [js_text(headers.pop(name)) for name in list(headers) if name.lower() == "content-type" and body]
    is_json = "application/json" in types[0] if types else not isinstance(body, str)
    if (config.of("method", str) or "GET").upper() != ("POST" if body else "GET") or not is_json:
        raise EvaldslError("only a GET without a body, or a POST of JSON, is carried over", _AS_A_FUNCTION)
    if auth := config.record("auth"):
        if auth.get("type") == "bearer" and auth.of("token", str):
            headers["Authorization"] = PlacedText.at(auth.at("token"), f"Bearer {auth['token']}")
        else:
            draft.findings.omit(auth.place, "only `auth` of the type `bearer` is carried over", "add it to `headers`")
    fields = {
        "http": request.url(config.of("url", str) or provider.id, config.record("queryParams")),
        "body": request.body(body) if body else None,
        "headers": header_values(headers, provider.name, draft, lambda text, _: request.text(text)) or None,
        "retries": config.of("maxRetries", int),
    }
    output = Term("reply", "any")
    for name in (name for name in ("responseParser", "transformResponse") if config.get(name)):
        with draft.findings.attempt(config.at(name)):
            output = _response(draft.files.javascript(config.of(name, str).strip()))
    if "text(reply)" in output.code:
        draft.findings.note(
            "If the service answers with JSON, `text(reply)` may have different spacing from the service's reply."
        )
    return {name: value for name, value in fields.items() if value is not None}, output


def _response(code: str) -> Term:
    # The reply is the JSON value if there is one, and otherwise the text.
    given = {"json": Term("reply", "any"), "text": Term("text(reply)", "text")}
    term = javascript.response_transform(code, given)
    # promptfoo takes a record that has `output` for the whole response.
    if term.kind == "record" and term.value and "output" in term.value and "error" not in term.value:
        output: Term = term.value["output"]
        return output
    if term.kind == "record":
        raise EvaldslError(
            "a response transform that builds a record is not carried over", "give the target an `extract`"
        )
    return Term("fallback(reply.output, reply)", "any") if term.code == "reply" else term


class _Request:
    """The parts of a request, whose templates see the test's variables and its filled-in `prompt`."""

    def __init__(self, prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft) -> None:
        self._prompt, self._cases, self._draft = prompt, cases, draft
        self._scopes = [case.variables | {"prompt": prompt.text(case, draft)} for case in cases]

    def _rendered(self, template: str) -> list[str]:
        return [render(template, scope(variables, self._draft)) for variables in self._scopes]

    def _with_prompt(self, template: str) -> str:
        return _PROMPT.sub(lambda _: self._prompt.text_templates(self._draft)[0], converted(template))

    def text(self, written: str) -> Any:
        template = with_constants(written, self._draft)
        return faithful([self._with_prompt(template)], self._cases, self._rendered(template), "header", self._draft)

    def url(self, address: str, query: Record) -> RawExpression:
        """A row's values are percent-encoded in a target's URL, so each must come whole from a column."""
        if "{%" in address:
            raise EvaldslError("a URL with `{% %}` is not carried over", "write the target's `http` without it")
        url = TAG.sub(lambda tag: self._in_url(tag[0], is_encoded=False), address)
        pairs = (
            f"{quote(name, safe='')}={self._in_url(js_text(value), is_encoded=True)}" for name, value in query.items()
        )
        return RawExpression.joined([url + ("&" if "?" in url else "?") * bool(query) + "&".join(pairs)])

    def _in_url(self, written: str, is_encoded: bool) -> str:
        template = with_constants(written, self._draft)
        if ENV.fullmatch(written) or "{" not in written:
            return str(template) if "{" in written else quote(written, safe="")
        values = self._rendered(template)
        if not is_encoded and any(re.search(r"[/&#+%\n]", value) for value in values):
            raise EvaldslError(
                "a value in this URL contains `/`, `&`, `#`, `+` or `%`, which would be encoded", "use `queryParams`"
            )
        columns = [f"{{{{ {name} }}}}" for name in self._cases[0].variables if is_name(name)]
        found = faithful(columns, self._cases, values, "query", self._draft)
        return f"{{{{ {found} }}}}" if isinstance(found, RawExpression) else str(found)

    def body(self, written: Any) -> Any:
        template = with_constants(plain(written), self._draft)
        template = (json_in(template) or template) if isinstance(template, str) else template
        bodies = [self._body_of(template, scope(variables, self._draft)) for variables in self._scopes]

        def with_messages(text: str) -> Any:
            return (
                next(self._prompt.message_templates(self._draft))
                if _PROMPT.fullmatch(text)
                else self._with_prompt(text)
            )

        candidates = (map_texts(template, change) for change in (self._with_prompt, with_messages))
        return faithful(candidates, self._cases, bodies, "body", self._draft)

    def _body_of(self, template: Any, variables: dict[str, Any]) -> Any:
        """promptfoo parses each filled-in text that is a JSON record or list."""

        def filled(text: str, variables: dict[str, Any] = variables) -> Any:
            return parsed if isinstance(parsed := json_in(text := render(text, variables)), dict | list) else text

        if isinstance(body := map_texts(template, filled), str):  # JSON only once its variables are escaped
            body = filled(template, map_texts(variables, lambda text: compact_json(text)[1:-1]))
        if isinstance(body, str):
            raise EvaldslError("for some tests this body is not JSON", _AS_A_FUNCTION)
        return body
