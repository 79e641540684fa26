"""Attachments on their way to a backend: which may be sent, and the one form in which a backend gets them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evaldsl.backend import Backend, Request
from evaldsl.compiler.attachments import unsupported
from evaldsl.compiler.spec import Model
from evaldsl.core.content import attachment_of, attachments_in, is_parts, parsed_parts, text_if_parts, text_part
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value, preview

_SCHEMES = ("https://", "http://", "gs://")
_NOT_TEXT = (list, dict)


def has_parts(messages: Sequence[Message]) -> bool:
    return any(isinstance(message.get("content"), _NOT_TEXT) for message in messages)


def refusal(request: Request, model: Model, backend: Backend, row: Mapping[str, Value] | None) -> Unscored | None:
    """Why the request cannot be sent. A URL must be in the `row`, if one is given, since a URL can carry data away."""
    for attachment in attachments_in(request.messages):
        if attachment.kind not in getattr(backend, "attachments", ()):
            error = unsupported(model, attachment)
            return Unscored(f"{error.message}: {error.hint}", "attachment")
        if (data := attachment.data) is not None:
            if ":" in data:  # litellm takes anything with `http://` in it for an address
                return Unscored(f"the data URL of this {attachment.noun} is not base64", "attachment")
            continue
        url, passes_url = attachment.url, getattr(backend, "passes_url", None)
        if not url.startswith(_SCHEMES):
            problem = "it is neither a data URL nor a web address"
        elif not (passes_url and passes_url(attachment.kind, url)):
            problem = f"the provider of `{model.name}` is not known to fetch URLs, and evaldsl does not fetch them"
        elif row is not None and not _holds(row, url):
            problem = "this URL does not come from the row"
        else:
            continue
        message = f"the {attachment.noun} at {preview(url, 200)} is not sent: {problem}; `attach` a file instead"
        return Unscored(message, "attachment")
    return None


def _holds(value: Value, url: str) -> bool:
    value = parsed_parts(value)
    if isinstance(value, str):
        return value.strip() == url
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    return any(_holds(item, url) for item in items)


def wire_request(request: Request, backend: Backend) -> Request:
    """The request with its parts in OpenAI's form, and without the names of files."""
    if not has_parts(request.messages):
        return request
    takes_parts = bool(getattr(backend, "attachments", ()))
    return replace(request, messages=[_wire_message(message, takes_parts) for message in request.messages])


def _wire_message(message: Message, takes_parts: bool) -> Message:
    content = [message["content"]] if attachment_of(message.get("content")) else message.get("content")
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
        return attachment.part | ({"cache_control": part["cache_control"]} if part.get("cache_control") else {})
    if is_parts([part], ()):
        # Parquet gives each part the fields of all the others, as nulls.
        kept = part if part["type"] == "text" else text_part(part["text"])
        return {name: item for name, item in kept.items() if item is not None}
    return part
