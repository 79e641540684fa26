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
from evaldsl.promptfoo.templates import converted, faithful, map_texts, scope, with_constants
from evaldsl.promptfoo.variables import Image

_IMAGE_URL = re.compile(r'"url":\s*"\{\{\s*\w+\s*\}\}"')


@contextmanager
def _at(prompt: ImportedPrompt) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except EvaldslError as error:
        raise ConfigError(prompt.place, error.message, error.hint) from None


def prompt_text(prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft, may_be_blank: bool) -> Any:
    """For a target that is no model, and gets the prompt as one text."""
    with _at(prompt):
        texts = [prompt.text(case, draft) for case in cases]
        if not may_be_blank and not all(text.strip() for text in texts):
            raise EvaldslError(
                "for some tests this prompt is blank, which leaves a row unscored", "fill in its variables"
            )
        return faithful(prompt.text_templates(draft), cases, texts, f"{prompt.name} text", draft)


def message_fields(prompt: ImportedPrompt, system: str | None, cases: Sequence[Case], draft: Draft) -> dict[str, Any]:
    with _at(prompt):
        conversations = [prompt.messages(case, draft) for case in cases]
        candidates = list(prompt.message_templates(draft))
        if system:
            system = with_constants(system, draft)
            for messages, case in zip(conversations, cases, strict=True):
                messages.insert(0, {"role": "system", "content": render(system, scope(case.variables, draft))})
            candidates = [[{"role": "system", "content": converted(system)}, *it] for it in candidates]
        if all(_roles(it) == ["user"] and isinstance(it[0]["content"], str) for it in conversations):
            texts = [it[0]["content"] for it in candidates if _roles(it) == ["user"]]
            return {
                "user": faithful(texts, cases, [it[0]["content"] for it in conversations], f"{prompt.name} text", draft)
            }
        messages = faithful(candidates, cases, conversations, f"{prompt.name} messages", draft)
    if isinstance(messages, RawExpression):
        return {"messages": messages}
    is_short = all(_roles(it) in (["user"], ["system", "user"]) for it in conversations)
    messages = _with_attachments(messages, draft)
    return {it["role"]: it["content"] for it in messages} if is_short and _roles(messages) else {"messages": messages}


def _roles(messages: list[Any]) -> list[str]:
    """The roles of messages that `system` and `user` can stand for, or none."""
    are_plain = (
        isinstance(it, dict) and it.keys() == {"role", "content"} and str(it["content"] or "").strip()
        for it in messages
    )
    return [it["role"] for it in messages if "{" not in str(it["role"])] if all(are_plain) else []


def tools_field(tools: list[Any], cases: Sequence[Case], draft: Draft) -> Any:
    """A tool's texts are no templates here, so tools that have some go into a column."""
    if not any(map(is_template, texts_in(tools))):
        return tools
    expected = [map_texts(tools, partial(render, variables=case.variables)) for case in cases]
    return faithful([], cases, expected, "tools", draft)


def roles_in(prompt: ImportedPrompt, cases: Sequence[Case], draft: Draft) -> set[str]:
    return {str(message["role"]) for case in cases for message in prompt.messages(case, draft)}


def attachable(prompts: list[ImportedPrompt], draft: Draft) -> set[str]:
    """The variables that hold images, and that are used only as the whole `url` of an image."""
    others = [_IMAGE_URL.sub("", prompt.template) for prompt in prompts]
    used = " ".join(tag for text in others for tag in TAG.findall(text))
    used += " ".join(
        text for case in draft.cases for text in texts_in(case.test["assert"]) if "{{" in text or "vars" in text
    )
    images = {
        name
        for name in draft.cases[0].variables
        if all(isinstance(it.variables.get(name), Image) for it in draft.cases)
    }
    return images - set(re.findall(r"\w+", used))


def _with_attachments(value: Any, draft: Draft) -> Any:
    if isinstance(value, list):
        return [_with_attachments(item, draft) for item in value]
    if not isinstance(value, dict):
        return value
    if (named := re.fullmatch(r"\{\{\s*(\w+)\s*\}\}", str(value.get("url")))) and named[1] in draft.attached:
        return value | {"url": RawExpression(f"attach({column(named[1])}).image_url.url")}
    record = {name: _with_attachments(item, draft) for name, item in value.items()}
    image = record.get("image_url")
    is_whole = record.keys() == {"type", "image_url"} and isinstance(image, dict) and list(image) == ["url"]
    return (
        RawExpression(image["url"].removesuffix(".image_url.url"))
        if is_whole and image and isinstance(image["url"], RawExpression)
        else record
    )
