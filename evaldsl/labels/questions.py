"""What a person is shown of an output: what the judge was asked, and nothing that it answered."""

import re
from dataclasses import dataclass

from evaldsl.core.content import Attachment, display_text, distinct_attachments, without_base64
from evaldsl.core.messages import Message, Text, parts_of, role_of
from evaldsl.core.values import Point, Value
from evaldsl.data import structured
from evaldsl.functions.conversations import readable
from evaldsl.judging import take_apart
from evaldsl.labels.file import Label
from evaldsl.labels.outputs import Output
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import ModelEvent, conversation_of, model_events

_LONG_CELL = 16  # characters


@dataclass(frozen=True)
class Question:
    instructions: str
    material: dict[str, str]  # by the name of the rubric's parameter, or of the column
    attachments: list[Attachment]  # in the order in which the texts name them


def question_of(output: Output) -> Question:
    """Where no judge was asked, it is the score's expression, the row and an agent's conversation."""
    record, metric = output.record, output.score.metric
    asked = _prompts(output)
    prompts = [take_apart(prompt) for prompt, _ in asked]
    texts: dict[str, dict[str, None]] = {}
    for _, material in prompts or [("", _row_texts(record))]:
        for name, text in material.items():
            texts.setdefault(name, {})[text] = None
    material = {name: "\n\n".join(parts) for name, parts in texts.items() if prompts or any(parts)}
    instructions = list(dict.fromkeys(text for text, _ in prompts))
    if len(prompts) != 1 or "label" not in record["scores"][metric.name]:  # the score is more than that one verdict
        instructions.append(f"Your label is for the score as a whole: {metric.text}")
    shown = "\n".join([*instructions, *material.values()])
    for name, value in (("output", record.get("output")), ("baseline's output", output.baseline)):
        if not _is_in(value, shown):
            material[f"the {name}" if name in material else name] = display_text(value)
    attachments = [it for _, own in asked for it in own] if asked else _row_attachments(record)
    return Question("\n\n".join(instructions), material, list(dict.fromkeys(attachments)))


def label_for(output: Output, point: Point, seed: int) -> Label:
    """A short cell may be in a longer text by chance, so it counts as shown only where it stands alone."""
    question = question_of(output)
    shown = "\n".join([question.instructions, *question.material.values()])
    cells = {name: display_text(cell) for name, cell in output.record["row"].items()}
    own = (output.record["key"], display_text(output.record.get("output")))
    columns = (
        name
        for name, text in cells.items()
        if text not in own and (text in question.material.values() or (len(text) >= _LONG_CELL and text in shown))
    )
    return output.label(point, seed, columns)


def _row_attachments(record: RowRecord) -> list[Attachment]:
    sent = (message for call in model_events(record) if call.role == "target" for message in call.messages)
    return distinct_attachments(record["row"], *sent)


def _row_texts(record: RowRecord) -> dict[str, str]:
    if (conversation := conversation_of(record)) is None:
        return {name: display_text(value) for name, value in record["row"].items()}
    turns = readable(list(conversation))
    texts = {name: readable(structured(it) if isinstance(it, str) else it) for name, it in record["row"].items()}
    others = {name: without_base64(text) for name, text in texts.items() if text != turns}
    return others | {"the conversation" if "conversation" in others else "conversation": turns}


def _is_in(value: Value, shown: str) -> bool:
    """A record is shown if each of its fields is."""
    return display_text(value) in shown or (isinstance(value, dict) and all(_is_in(it, shown) for it in value.values()))


def _prompts(output: Output) -> list[tuple[str, tuple[Attachment, ...]]]:
    """One judge's, in the first order and without re-asks. The score may have its verdict from an earlier statement."""
    metric = output.score.metric
    calls = [call for call in model_events(output.record) if _is_first_asking(call)]
    named = set(re.findall(r"\w+", metric.text))
    calls = [it for it in calls if it.step == metric.name] or [it for it in calls if it.step in named]
    asked = (call.messages for call in calls if call.model == calls[0].model)
    return list(dict.fromkeys(("\n\n".join(map(_text_of, it)), _attachments_of(it)) for it in asked))


def _attachments_of(messages: list[Message]) -> tuple[Attachment, ...]:
    return tuple(part for message in messages for part in parts_of(message) if isinstance(part, Attachment))


def _text_of(message: Message) -> str:
    """With the name of each attachment where it stood."""
    parts = (part for part in parts_of(message) if isinstance(part, Text | Attachment))
    return "".join(part.text if isinstance(part, Text) else f"[{part.description}]" for part in parts)


def _is_first_asking(call: ModelEvent) -> bool:
    answered = any(role_of(message) == "assistant" for message in call.messages)
    return call.verdict is not None and not call.verdict.get("swapped") and not answered
