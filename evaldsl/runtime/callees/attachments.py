"""Attachments on their way to a backend: which may be sent, and the one form in which a backend gets them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evaldsl.backend import Backend, Request
from evaldsl.compiler.attachments import unsupported
from evaldsl.compiler.spec import Model
from evaldsl.core.content import (
    Attachment,
    attachment_of,
    attachments_in,
    is_parts,
    parsed_parts,
    text_if_parts,
    text_part,
)
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value, preview

_SCHEMES = ("https://", "http://", "gs://")
_NOT_TEXT = (list, dict)


def has_parts(messages: Sequence[Message]) -> bool:
    for message in messages:  # noqa: SIM110 (each call asks this several times, and `any` takes twice as long)
        if isinstance(message.get("content"), _NOT_TEXT):
            return True
    return False


def refusal(request: Request, model: Model, backend: Backend, row: Mapping[str, Value] | None) -> Unscored | None:
    """Say why the request cannot be sent. A URL must be in the `row`, if one is given, since it can carry data away."""
    for attachment in attachments_in(request.messages):
        if attachment.kind not in getattr(backend, "attachments", ()):
            error = unsupported(model, attachment)
            return Unscored(f"{error.message}: {error.hint}", "attachment")
        data = attachment.data
        if data is not None:
            if ":" in data:  # litellm takes anything with `http://` in it for an address
                return Unscored(f"the data URL of this {attachment.noun} is not base64", "attachment")
        elif problem := _problem_with_url(attachment, model, backend, row):
            url = preview(attachment.url, 200)
            message = f"the {attachment.noun} at {url} is not sent: {problem}; `attach` a file instead"
            return Unscored(message, "attachment")
    return None


def _problem_with_url(
    attachment: Attachment, model: Model, backend: Backend, row: Mapping[str, Value] | None
) -> str | None:
    if not attachment.url.startswith(_SCHEMES):
        return "it is neither a data URL nor a web address"
    passes_url = getattr(backend, "passes_url", None)
    if not (passes_url and passes_url(attachment.kind, attachment.url)):
        return f"the provider of `{model.name}` is not known to fetch URLs, and evaldsl does not fetch them"
    if row is not None and not _holds(row, attachment.url):
        return "this URL does not come from the row"
    return None


def _holds(value: Value, url: str) -> bool:
    value = parsed_parts(value)
    if isinstance(value, str):
        return value.strip() == url
    if isinstance(value, Mapping):
        return any(_holds(item, url) for item in value.values())
    if isinstance(value, list):
        return any(_holds(item, url) for item in value)
    return False


def wire_request(request: Request, backend: Backend) -> Request:
    """Return the request with its parts in OpenAI's form, and without the names of files."""
    if not has_parts(request.messages):
        return request
    takes_parts = bool(getattr(backend, "attachments", ()))
    return replace(request, messages=[_wire_message(message, takes_parts) for message in request.messages])


def _wire_message(message: Message, takes_parts: bool) -> Message:
    content = message.get("content")
    if attachment_of(content):
        content = [content]
    if not (isinstance(content, list) and any(isinstance(part, dict) for part in content)):
        return message
    if not takes_parts and is_parts(content, ()):
        return message | {"content": text_if_parts(content)}
    return message | {"content": list(map(_wire_part, content))}


def _wire_part(part: Value) -> Value:
    if isinstance(part, str):
        return text_part(part)
    if attachment := attachment_of(part):
        if part["type"] == "file" or (part["type"] == "image_url" and isinstance(part["image_url"], dict)):
            return {name: item for name, item in part.items() if name != "name" and item is not None}
        if part.get("cache_control"):
            return attachment.part | {"cache_control": part["cache_control"]}
        return attachment.part
    if is_parts([part], ()):
        if part["type"] != "text":
            part = text_part(part["text"])
        # Parquet gives each part the fields of all the others, as nulls.
        return {name: item for name, item in part.items() if item is not None}
    return part
