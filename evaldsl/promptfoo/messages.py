"""What a target sends: its `system`, `user` or `messages`, with its tools and images."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import texts_in
from evaldsl.promptfoo.draft import Case, Draft, RawExpression, column
from evaldsl.promptfoo.findings import ConfigError
from evaldsl.promptfoo.nunjucks import TAG, is_template, render
from evaldsl.promptfoo.prompts import ImportedPrompt
from evaldsl.promptfoo.templates import (
    converted_template,
    map_texts,
    template_or_column,
    template_scope,
    with_constants,
)
from evaldsl.promptfoo.variables import Image

_IMAGE_URL = re.compile(r'"url":\s*"\{\{\s*\w+\s*\}\}"')


@contextmanager
def _errors_at(prompt: ImportedPrompt) -> Iterator[None]:
    """Gives the prompt's place to an error that has none."""
    try:
        yield
    except ConfigError:
        raise
    except EvaldslError as error:
        raise ConfigError(prompt.place, error.message, error.hint) from None


def prompt_text(prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft, may_be_blank: bool) -> Any:
    """The prompt as one text, for a target that is no model."""
    with _errors_at(prompt):
        texts = [prompt.text(case, draft) for case in cases]
        for case, text in zip(cases, texts, strict=True):
            if not (may_be_blank or text.strip()):
                message = f"for the test at {case.test.place}, this prompt is blank, which leaves a row unscored"
                raise EvaldslError(message, "fill in its variables")
        return template_or_column([prompt.text_template(draft)], cases, texts, f"{prompt.name} text", draft)


def message_fields(prompt: ImportedPrompt, system: str | None, cases: Sequence[Case], draft: Draft) -> dict[str, Any]:
    """A model target's `system` and `user` where those are enough, and otherwise its `messages`."""
    with _errors_at(prompt):
        conversations = [prompt.messages(case, draft) for case in cases]
        candidates = list(prompt.message_templates(draft))
        if system:
            system = with_constants(system, draft)
            for messages, case in zip(conversations, cases, strict=True):
                content = render(system, template_scope(case.variables, draft))
                messages.insert(0, {"role": "system", "content": content})
            system_message = {"role": "system", "content": converted_template(system)}
            candidates = [[system_message, *candidate] for candidate in candidates]
        if all(map(_is_one_user_text, conversations)):
            templates = [candidate[0]["content"] for candidate in candidates if _roles(candidate) == ["user"]]
            texts = [messages[0]["content"] for messages in conversations]
            return {"user": template_or_column(templates, cases, texts, f"{prompt.name} text", draft)}
        chosen = template_or_column(candidates, cases, conversations, f"{prompt.name} messages", draft)
    if isinstance(chosen, RawExpression):
        return {"messages": chosen}
    is_short = all(_roles(messages) in (["user"], ["system", "user"]) for messages in conversations)
    chosen = _with_attachments(chosen, draft)
    if is_short and _roles(chosen):
        return {message["role"]: message["content"] for message in chosen}
    return {"messages": chosen}


def _is_one_user_text(messages: list[Any]) -> bool:
    return _roles(messages) == ["user"] and isinstance(messages[0]["content"], str)


def _roles(messages: list[Any]) -> list[str]:
    """The roles of messages that `system` and `user` can stand for, or none."""
    if not all(map(_is_plain, messages)):
        return []
    return [message["role"] for message in messages if "{" not in str(message["role"])]


def _is_plain(message: Any) -> bool:
    """Whether a message has a role, a content that is not blank, and nothing else."""
    if not isinstance(message, dict) or message.keys() != {"role", "content"}:
        return False
    return bool(str(message["content"] or "").strip())


def tools_field(tools: list[Any], cases: Sequence[Case], draft: Draft) -> Any:
    """A target's `tools`. A tool's texts are no templates here, so tools that have some go into a column."""
    if not any(map(is_template, texts_in(tools))):
        return tools
    expected = [map_texts(tools, partial(render, variables=case.variables)) for case in cases]
    return template_or_column([], cases, expected, "tools", draft)


def roles_in(prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft) -> set[str]:
    return {str(message["role"]) for case in cases for message in prompt.messages(case, draft)}


def attachable(prompts: list[ImportedPrompt], draft: Draft) -> set[str]:
    """The variables that hold images, and that are used only as the whole `url` of an image."""
    tags = []
    for prompt in prompts:
        tags += TAG.findall(_IMAGE_URL.sub("", prompt.template))
    assertions = [case.test["assert"] for case in draft.cases]
    in_checks = [text for text in texts_in(assertions) if "{{" in text or "vars" in text]
    used_elsewhere = set(re.findall(r"\w+", " ".join([*tags, *in_checks])))
    images = set()
    for name in draft.cases[0].variables:
        if all(isinstance(case.variables.get(name), Image) for case in draft.cases):
            images.add(name)
    return images - used_elsewhere


def _with_attachments(value: Any, draft: Draft) -> Any:
    """Messages with `attach(…)` for each image that comes from an attached variable."""
    if isinstance(value, list):
        return [_with_attachments(item, draft) for item in value]
    if not isinstance(value, dict):
        return value
    variable = re.fullmatch(r"\{\{\s*(\w+)\s*\}\}", str(value.get("url")))
    if variable and variable[1] in draft.attached:
        return value | {"url": RawExpression(f"attach({column(variable[1])}).image_url.url")}
    record = {name: _with_attachments(item, draft) for name, item in value.items()}
    # A part that holds nothing but the URL is just what `attach` gives.
    image = record.get("image_url")
    if record.keys() != {"type", "image_url"} or not isinstance(image, dict) or list(image) != ["url"]:
        return record
    if isinstance(image["url"], RawExpression):
        return RawExpression(image["url"].removesuffix(".image_url.url"))
    return record
