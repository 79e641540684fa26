"""How to tell from a provider's count of tokens that it did not read a whole prompt."""

import re
from collections.abc import Iterator, Sequence

from evaldsl.core.messages import Message

_SMALLEST_CUT = 1024  # tokens: half of the smallest context that Ollama has had by default
# Each match is at least one token: a word, or a few characters of a script that has no spaces.
_TOKEN = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,4}|\w+")


def was_cut(tokens_read: int, messages: Sequence[Message], text: str) -> bool:
    return _SMALLEST_CUT <= tokens_read < fewest_tokens(messages, text)


def fewest_tokens(messages: Sequence[Message], text: str) -> int:
    """Return the fewest tokens that any tokenizer makes of the messages and the text."""
    return sum(len(_TOKEN.findall(part)) for part in (text, *_texts_of(messages)))


def _texts_of(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        content = message.get("content")
        if isinstance(content, str):
            yield content
        elif isinstance(content, list):
            yield from (part.get("text", "") for part in content)
