"""Where the config held a key or named one, the spec gets `secret("NAME")`."""

import re
from collections.abc import Callable
from typing import Any

from evaldsl.promptfoo.document import PlacedText, Record
from evaldsl.promptfoo.draft import Draft, RawExpression, to_source
from evaldsl.promptfoo.keys import HIDDEN, is_key_name
from evaldsl.promptfoo.nunjucks import js_text
from evaldsl.promptfoo.templates import ENV

_KEY = re.compile(f"{ENV.pattern}|{re.escape(HIDDEN)}")


def variable_name(*words: str) -> str:
    """The name of an environment variable, made from these words unless they are one already."""
    if len(words) == 1 and words[0].isascii() and words[0].isidentifier():
        return words[0]
    name = "_".join(re.findall(r"[A-Z0-9]+", " ".join(words).upper()))
    if not name or name[0].isdigit():
        return f"_{name}"
    return name


def secret(text: str, variable: str, draft: Draft) -> RawExpression:
    """The text with a secret for each `env.NAME`, and with `variable` for a key that was written out."""
    parts = []
    start = 0
    for match in _KEY.finditer(text):
        name = match["name"] or match["quoted"] or draft.secret_for(text, variable)
        parts += [text[start : match.start()], RawExpression(f"secret({to_source(name)})")]
        start = match.end()
        if match[0] == HIDDEN and isinstance(text, PlacedText):
            draft.files.keys.places.discard(text.place)
            draft.findings.note(
                f"The key at {text.place} is not copied. Set {name} to it, in the environment or in `.env`."
            )
    return RawExpression.joined([*parts, text[start:]])


def header_values(headers: Record, owner: str, draft: Draft, convert: Callable[[str, Draft], Any]) -> dict[str, Any]:
    """The headers, with a secret for each key. `convert` is for those that hold none."""
    values = {}
    for name, value in headers.items():
        text = js_text(value)
        variables = [match["name"] or match["quoted"] for match in ENV.finditer(text)]
        has_key = HIDDEN in text or (variables and any(map(is_key_name, [name, *variables])))
        if has_key:
            values[str(name)] = secret(text, variable_name(owner, name), draft)
        else:
            values[str(name)] = convert(text, draft)
    return values
