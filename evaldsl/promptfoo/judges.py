"""The eval's judge and its embedding model, from the graders that the checks name."""

from dataclasses import dataclass, field
from typing import Any

from evaldsl.promptfoo.document import Record, compact_json
from evaldsl.promptfoo.draft import Case, Draft, RawExpression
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
        role, findings = "embedder" if embeds else "judge", self.draft.findings
        holder = assertion if assertion.get("provider") else case.options
        grader, place = _grader(holder.get("provider"), embeds), holder.at("provider")
        if not embeds:
            findings.note("Judged checks use evaldsl's own rubrics, so a verdict may differ from promptfoo's.")
            if case.options.get("rubricPrompt"):
                remedy = "declare a `rubric` with that prompt, and write its name as the checks' `type`"
                findings.omit(case.options.at("rubricPrompt"), "`rubricPrompt` is not carried over", remedy)
        if role in self._graders:
            if self._graders[role] != compact_json(grader):
                remedy = "call a rubric with its own `judge:` in a `let`, or accept the eval's model for all checks"
                findings.omit(
                    place if grader else assertion.place,
                    f"this check has a different grader from the eval's {role}",
                    remedy,
                )
            return
        self._graders[role] = compact_json(grader)
        if grader is None:
            findings.note(
                f"The config names no {role}, so the spec uses an OpenAI model. Change its `id` to use another."
            )
        fields = {"id": _DEFAULTS[role]}
        for provider in read_providers(grader, place, self.draft) if grader else ():
            with findings.attempt(place):
                fields = convert_model(provider, provider.config, self.draft, embeds).fields
        self.names[role] = self.draft.declare("model", "embedder" if embeds else "grader", fields)

    def embedder_name(self) -> RawExpression:
        return self.names["embedder"]


def _grader(written: Any, embeds: bool) -> Any:
    """`provider` is one grader, or one for each kind of check."""
    if isinstance(written, Record) and written.keys() & {"text", "embedding"}:
        return written.get("embedding" if embeds else "text")
    id_ = written.get("id") if isinstance(written, Record) else written
    return written if not isinstance(id_, str) or is_embedder(id_) == embeds or id_.startswith("file:") else None
