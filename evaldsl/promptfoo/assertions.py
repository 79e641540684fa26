"""A test's assertions as a row's checks. Code becomes a `let` or a `function`, which the check then names."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evaldsl.assertions import CHECK_TYPES, read_checks
from evaldsl.assertions.judged import EMBEDDER
from evaldsl.assertions.names import SET
from evaldsl.assertions.reading import read_amount
from evaldsl.assertions.rows import NotApplicable, RowValues, headers_of
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import to_text
from evaldsl.promptfoo import adapters, javascript
from evaldsl.promptfoo.document import Record, plain, texts_in
from evaldsl.promptfoo.draft import Case, Draft, words_of
from evaldsl.promptfoo.files import is_code, is_reference
from evaldsl.promptfoo.findings import Place, excerpt
from evaldsl.promptfoo.javascript.terms import Term
from evaldsl.promptfoo.judges import Judges
from evaldsl.promptfoo.nunjucks import js_text, render

_OF_ANY_CHECK = ("type", "value", "threshold", "weight", "metric", "description", "config", "transform", "provider")
_GRADED = re.compile(r"similar|bleu|gleu|rouge|f1|python")  # whose score may lie between 0 and 1
_NOISE = re.compile(
    r"\b(output|context|vars|const|let|return|JSON|parse|Math|toLowerCase|trim|is_json|json|if|else|module|exports?|default|function|file|js)\b"
)


def name_for(code: str) -> str:
    """`output.includes("Oslo")` gives `includes oslo`."""
    return words_of(_NOISE.sub(" ", re.sub(r"(?m)^\s*//.*|\\.", " ", code[:500])))


@dataclass
class AssertionConverter:
    draft: Draft
    judges: Judges
    output: Term
    places: dict[str, Place] = field(default_factory=dict)  # the first use of each type
    _columns: dict[tuple[str, int], str] = field(default_factory=dict)  # of the checks on a transformed output

    def convert(self, assertion: Record, case: Case, is_scored: bool) -> dict[str, Any] | None:
        """`is_scored` says that a threshold over several checks reads this one's score."""
        with self.draft.findings.attempt(assertion.place):
            name = assertion.of("type", str) or ""
            check = {str(key): plain(value) for key, value in assertion.items() if key not in ("transform", "provider")}
            check = {"type": str(name)} | {key: value for key, value in check.items() if value is not None}
            for amount in ("weight", "threshold"):
                read_amount(check.get(amount), f"this `{amount}`")
            output, transform = self.output, assertion.of("transform", str)
            if transform and name != SET:
                output = javascript.transform(
                    self.draft.files.javascript(transform), {"output": output}, case.variables
                )
            if name.removeprefix("not-") == "javascript":
                return self._javascript(assertion, check, output, case)
            if name.removeprefix("not-") == "python":
                check = self._python(assertion, check)
            else:
                check = (
                    self._set(assertion, check, case, is_scored)
                    if name == SET
                    else self._built_in(assertion, check, case)
                )
            if output is self.output:
                return check
            if is_scored and _GRADED.search(name):
                remedy = "compute the score in a `let`, and name that as the check's `type`"
                raise EvaldslError(
                    f"the score of `{name}` after a `transform` is not carried over to a `threshold`", remedy
                )
            return self._on_transformed(check, output, name_for(transform) or "transformed", case)
        return None

    def _set(self, assertion: Record, check: dict[str, Any], case: Case, is_scored: bool) -> dict[str, Any]:
        assertion.report_others(self.draft.findings, f"an `{SET}`", ("type", "assert", "threshold", "weight", "metric"))
        members = assertion.of("assert", list) or []
        if not (members and all(isinstance(member, Record) for member in members)):
            raise EvaldslError(f"an `{SET}` must list its checks under `assert`")
        checks = [self.convert(member, case, is_scored or "threshold" in check) for member in members]
        if not any(checks):
            raise EvaldslError(
                f"none of the checks of this `{SET}` is carried over",
                "convert those checks by hand, then add the set again",
            )
        return check | {"assert": list(filter(None, checks))}

    def _code(self, assertion: Record) -> str:
        assertion.report_others(self.draft.findings, "a check", _OF_ANY_CHECK)
        if not (code := js_text(assertion.of("value", str, bool, int, float))):
            raise EvaldslError(f"the check `{assertion['type']}` has no `value`", "put the check's code in `value`")
        return code

    def _javascript(self, assertion: Record, check: dict[str, Any], output: Term, case: Case) -> dict[str, Any]:
        written = self._code(assertion)
        code = self.draft.files.javascript(written) if is_reference(written) else render(written, case.variables)
        term = javascript.check(code, output, case.variables, negated=check["type"].startswith("not-"))
        if "len(" in term.code and ".length" in code:
            self.draft.findings.note("`len` counts an emoji as one character, where JavaScript's `length` counts two.")
        unused = ("value", "config", *["threshold"] * (term.kind == "truth"))
        name = self.draft.let(js_text(check.get("metric")) or name_for(code), term.code)
        return {key: value for key, value in check.items() if key not in unused} | {"type": str(name)}

    def _python(self, assertion: Record, check: dict[str, Any]) -> dict[str, Any]:
        negated = check["type"].startswith("not-")
        name = adapters.python_check(self._code(assertion), js_text(check.get("metric")), negated, self.draft)
        check |= {"config": plain(self.draft.files.loaded(assertion.record("config")))} if "config" in check else {}
        return {key: value for key, value in check.items() if key != "value"} | {"type": "not-" * negated + name}

    def _built_in(self, assertion: Record, check: dict[str, Any], case: Case) -> dict[str, Any]:
        name = check["type"].removeprefix("not-")
        if name in CHECK_TYPES and "value" in check:
            check["value"] = self._value(check["value"], case)
        if not read_checks([check], case.variables | case.columns):
            raise EvaldslError(
                f"the check `{name}` names a blank variable, so it would be skipped", "give the variable a value"
            )
        if check.pop("config", None):
            self.draft.findings.omit(
                assertion.at("config"),
                f"the `config` of `{name}` is not carried over",
                "make sure that the check works without it",
            )
        if calls := CHECK_TYPES[name].calls:
            self.judges.add(assertion, case, embeds=calls == EMBEDDER)
        self.places.setdefault(name, assertion.place)
        return check

    def _value(self, written: Any, case: Case) -> Any:
        """As it is written, if `expect` then fills it in as promptfoo does."""
        expected = (
            [self._filled(it, case) for it in written] if isinstance(written, list) else self._filled(written, case)
        )
        for candidate in (written, expected):
            if _gives(candidate, expected, case):
                return candidate
        value = (
            "{{ " + self.draft.add_column("expected", [(case, expected)]) + " }}"
        )  # what is put in is not read again
        if not _gives(value, expected, case):
            raise EvaldslError(f"the value {excerpt(expected)} is not carried over", "write the check as a `let`")
        return value

    def _filled(self, value: Any, case: Case) -> Any:
        if not is_reference(value):
            return render(value, case.variables) if isinstance(value, str) else plain(self.draft.files.loaded(value))
        if is_code(value):
            raise EvaldslError(
                f"a check's value comes from {excerpt(value)}, which is code and is not run", "write the value directly"
            )
        content = plain(self.draft.files.loaded(value))
        return content.strip() if isinstance(content, str) else content

    def _on_transformed(self, check: dict[str, Any], output: Term, wish: str, case: Case) -> dict[str, Any]:
        """The check moves to a column of its own, which a `let` runs on the transformed output."""
        outer: dict[str, Any] = {key: check.pop(key) for key in ("weight", "metric") if key in check}
        number = 0
        while self._columns.get((output.code, number)) in case.columns:
            number += 1
        if (key := (output.code, number)) not in self._columns:
            self._columns[key] = self.draft.name(f"{wish} check", "test")
        case.columns[self._columns[key]] = [check]
        embedder = f", embedder: {self.judges.embedder_name()}" if "similar" in self.places else ""
        step = self.draft.let(f"{wish} passes", f"expect({output.code}, {self._columns[key]}{embedder})")
        return {"type": str(step), **outer}


def _gives(candidate: Any, expected: Any, case: Case) -> bool:
    row = case.variables | case.columns
    with suppress(NotApplicable, EvaldslError):
        found = RowValues(row, headers_of(row)).filled(candidate)
        is_same = found == expected or (not isinstance(found, list | dict) and to_text(found) == expected)
        return is_same and not any(map(is_reference, texts_in(candidate)))
    return False
