"""What a person is asked about an output, for the page: texts as texts, conversations as turns, images as images."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evaldsl.core.content import Attachment
from evaldsl.functions.conversations import from_readable
from evaldsl.labels.outputs import Output
from evaldsl.labels.questions import question_of
from evaldsl.reports.conversation import turns_in
from evaldsl.reports.html.episodes import turn_data
from evaldsl.reports.html.page import Data
from evaldsl.reports.html.records import attachment_data, shown_text


def question_data(output: Output) -> Data:
    question = question_of(output)
    attachments = _Attachments(question.attachments)
    instructions = list(attachments.parts_of(question.instructions))
    material = [{"name": name, **_material(text, attachments)} for name, text in question.material.items()]
    return {"instructions": [*instructions, *attachments.unplaced()], "material": material}


class _Attachments:
    """A question's texts name each attachment by its description, which two of them may share."""

    def __init__(self, attachments: Iterable[Attachment]) -> None:
        self._waiting: dict[str, deque[Attachment]] = defaultdict(deque)
        for attachment in attachments:
            self._waiting[f"[{attachment.description}]"].append(attachment)

    def parts_of(self, text: str) -> Iterator[tuple[str, str | Data]]:
        """As a turn's parts are: each one's kind and content."""
        for piece in re.split(f"({'|'.join(map(re.escape, self._waiting))})", text) if self._waiting else [text]:
            if self._waiting.get(piece):
                yield "attachment", _unnamed(self._waiting[piece].popleft())
            elif piece.strip():
                shown = shown_text(piece.strip("\n"))
                yield "data" if shown.get("isData") else "text", shown["text"]

    def unplaced(self) -> list[tuple[str, str | Data]]:
        return [("attachment", _unnamed(it)) for waiting in self._waiting.values() for it in waiting]


def _unnamed(attachment: Attachment) -> Data:
    """An image's name may give the answer away, and no judge is told it. A PDF is not drawn, so it keeps its name."""
    return attachment_data(replace(attachment, name=None) if attachment.kind == "image" else attachment)


def _material(text: str, attachments: _Attachments) -> Data:
    """The turns are read from the very text that the judge was given, so they show no more than it saw."""
    if (messages := from_readable(text)) is None:
        return {"parts": list(attachments.parts_of(text))}
    turns = [turn_data(turn) for turn in turns_in(list(messages))]
    for turn in turns:
        turn["parts"] = [part for _, own in turn["parts"] for part in attachments.parts_of(own)]
    return {"turns": turns}
