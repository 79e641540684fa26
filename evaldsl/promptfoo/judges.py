"""The eval's judge and its embedding model, from the graders that the checks name."""

from dataclasses import dataclass, field
from typing import Any

from evaldsl.promptfoo.document import Record, compact_json
from evaldsl.promptfoo.draft import Case, Draft, RawExpression
from evaldsl.promptfoo.findings import Place
from evaldsl.promptfoo.models import convert_model
from evaldsl.promptfoo.providers import read_providers
from evaldsl.promptfoo.vendors import is_embedder

_DEFAULTS = {"judge": "openai/gpt-6-sol", "embedder": "openai/text-embedding-3-large"}


@dataclass
class Judges:
    draft: Draft
    names: dict[str, RawExpression] = field(default_factory=dict)  # by role
    _graders: dict[str, str] = field(default_factory=dict)

    def add(self, assertion: Record, case: Case, embeds: bool) -> None:
        """Declares the model that a check needs. An eval has one for each role, so the first check decides it."""
        role = "embedder" if embeds else "judge"
        holder = assertion if assertion.get("provider") else case.options
        grader = _grader(holder.get("provider"), embeds)
        place = holder.field_place("provider")
        if not embeds:
            self._report_rubrics(case)
        if role not in self._graders:
            self._graders[role] = compact_json(grader)
            self.names[role] = self._declare(role, grader, place)
        elif self._graders[role] != compact_json(grader):
            self.draft.findings.omit(
                place if grader else assertion.place,
                f"this check has a different grader from the eval's {role}",
                "call a rubric with its own `judge:` in a `let`, or accept the eval's model for all checks",
            )

    def embedder_name(self) -> RawExpression:
        return self.names["embedder"]

    def _report_rubrics(self, case: Case) -> None:
        findings = self.draft.findings
        findings.note("Judged checks use evaldsl's own rubrics, so a verdict may differ from promptfoo's.")
        if case.options.get("rubricPrompt"):
            remedy = "declare a `rubric` with that prompt, and write its name as the checks' `type`"
            findings.omit(case.options.field_place("rubricPrompt"), "`rubricPrompt` is not carried over", remedy)

    def _declare(self, role: str, grader: Any, place: Place) -> RawExpression:
        embeds = role == "embedder"
        fields = {"id": _DEFAULTS[role]}
        if grader is None:
            self.draft.findings.note(
                f"The config names no {role}, so the spec uses an OpenAI model. Change its `id` to use another."
            )
        elif grader:
            for provider in read_providers(grader, place, self.draft):
                with self.draft.findings.attempt(place):
                    fields = convert_model(provider, provider.config, self.draft, embeds).fields
        return self.draft.declare("model", "embedder" if embeds else "grader", fields)


def _grader(written: Any, embeds: bool) -> Any:
    """The grader for this kind of check, or None. A `provider` is one grader, or one for each kind."""
    if isinstance(written, Record) and written.keys() & {"text", "embedding"}:
        return written.get("embedding" if embeds else "text")
    id_ = written.get("id") if isinstance(written, Record) else written
    if isinstance(id_, str) and is_embedder(id_) != embeds and not id_.startswith("file:"):
        return None
    return written
