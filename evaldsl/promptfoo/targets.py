"""A target for each pair of a prompt and a provider."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo import adapters, javascript
from evaldsl.promptfoo.document import Record, compact_json, plain
from evaldsl.promptfoo.draft import Case, Draft, RawExpression
from evaldsl.promptfoo.javascript.terms import Term
from evaldsl.promptfoo.messages import message_fields, prompt_text, roles_in, tools_field
from evaldsl.promptfoo.models import ImportedModel, convert_model, keep_roles
from evaldsl.promptfoo.options import shared_settings
from evaldsl.promptfoo.prompts import ImportedPrompt
from evaldsl.promptfoo.providers import ImportedProvider, is_chosen
from evaldsl.promptfoo.services import service_fields
from evaldsl.promptfoo.templates import setting


@dataclass
class ImportedTarget:
    prompt: ImportedPrompt
    provider: ImportedProvider
    cases: Sequence[Case]
    fields: dict[str, Any]
    output: Term
    model: ImportedModel | None = None
    name: str = ""  # as a run reports it


@dataclass
class TargetBuilder:
    draft: Draft
    types: set[str]  # of the checks
    concurrency: int | None
    _models: dict[tuple[ImportedProvider, str], tuple[RawExpression, dict[str, Any]]] = field(default_factory=dict)
    _functions: dict[ImportedProvider, str] = field(default_factory=dict)

    def build(self, prompts: list[ImportedPrompt], providers: list[ImportedProvider]) -> list[ImportedTarget]:
        targets, settings = [], shared_settings(self.draft)
        for prompt, provider in product(prompts, providers):
            with self.draft.findings.attempt(provider.place):
                if cases := self._cases_of(prompt, provider):
                    targets.append(self._target(prompt, provider, settings.over(prompt.config), cases))
        return targets

    def _cases_of(self, prompt: ImportedPrompt, provider: ImportedProvider) -> list[Case]:
        return [
            case
            for case in self.draft.cases
            if is_chosen(prompt.references, provider.fields.get("prompts"))
            and is_chosen(prompt.references, case.test.get("prompts"))
            and is_chosen((provider.label, provider.id), case.test.get("providers"))
        ]

    def _target(
        self, prompt: ImportedPrompt, provider: ImportedProvider, settings: Record, cases: list[Case]
    ) -> ImportedTarget:
        draft = self.draft
        target = ImportedTarget(prompt, provider, cases, {}, Term("reply", "text"))
        if provider.kind == "model":
            self._fill_for_model(target, settings)
        elif provider.kind == "http":
            target.fields, target.output = service_fields(provider, prompt, cases, draft)
        elif provider.kind == "echo" and "latency" not in self.types:
            target.fields = {"output": prompt_text(prompt, cases, draft, may_be_blank=False)}
        else:
            self._fill_for_function(target)
        if provider.kind != "model":
            settings.report_others(draft.findings, f"the options for a provider of the kind `{provider.kind}`", ())
            target.fields |= {"cost": 0} if provider.kind == "echo" and "cost" in self.types else {}
        if provider.kind in ("http", "script") and self.concurrency:
            target.fields["concurrency"] = self.concurrency
        if provider.kind != "model" and provider.fields.get("delay"):
            draft.findings.note(
                "`delay` is left out for a provider that is not a model. Lower its `concurrency` if necessary."
            )
        with draft.findings.attempt(provider.fields.at("transform")):
            if code := provider.fields.of("transform", str):
                if target.model and target.model.tools:
                    raise EvaldslError(
                        "a provider's `transform` of tool calls is not carried over",
                        "move the `transform` to `defaultTest`",
                    )
                shared = {
                    name: it for name, it in cases[0].variables.items() if all(name in case.variables for case in cases)
                }
                target.output = javascript.transform(draft.files.javascript(code), {"output": target.output}, shared)
        target.fields |= {} if target.output.code == "reply" else {"extract": RawExpression(target.output.code)}
        return target

    def _fill_for_model(self, target: ImportedTarget, settings: Record) -> None:
        provider, draft = target.provider, self.draft
        target.model = convert_model(provider, settings.over(provider.config), draft)
        messages = message_fields(target.prompt, target.model.system, target.cases, draft)
        keep_roles(target.model, roles_in(target.prompt, target.cases, draft))
        fields = target.model.fields
        fields |= {"concurrency": self.concurrency} if self.concurrency else {}
        if (key := (provider, compact_json(fields))) not in self._models:
            self._models[key] = draft.declare("model", provider.name, fields), fields
        name, target.model.fields = self._models[key]
        target.fields = {"model": name, **messages}
        if target.model.tools:
            target.fields["tools"] = tools_field(target.model.tools, target.cases, draft)
        if target.model.gives_json:
            target.output = Term("(json(reply) if is_json(reply) else reply)", "any", may_be_record=True)

    def _fill_for_function(self, target: ImportedTarget) -> None:
        provider, draft = target.provider, self.draft
        reference = re.sub(r"^(exec:|python:)", "", provider.id)
        if provider.config.get("pythonExecutable"):
            draft.findings.note("`pythonExecutable` is left out. A Python provider runs in evaldsl's own Python.")
        if provider not in self._functions:
            make = adapters.python_provider if provider.kind == "python" else adapters.script_provider
            self._functions[provider] = (
                adapters.echo_provider(draft) if provider.kind == "echo" else make(reference, provider.name, draft)
            )
        config = setting(plain(provider.config), draft)
        prompt = prompt_text(target.prompt, target.cases, draft, may_be_blank=True)
        target.fields = {
            "python": self._functions[provider],
            "args": {"prompt": prompt, "config": config, "row": RawExpression("row")},
        }
        if provider.kind == "python":
            target.output = Term("reply.output", "any")
            target.fields |= {"cost": RawExpression("reply.cost")} if "cost" in self.types else {}
            target.fields["concurrency"] = provider.config.of("workers", int) or 1  # as in promptfoo
