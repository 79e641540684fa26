"""Which of a checklist's items each call of a judge asks about. A record does not say, so the prompts are read."""

from collections.abc import Sequence

from evaldsl.core.messages import role_of, text_of
from evaldsl.records.rows import RowRecord
from evaldsl.records.transcript import Event, ModelEvent


def items_by_call(record: RowRecord, events: Sequence[Event]) -> dict[int, list[int]]:
    """By an event's position, give the numbers of its items. A call that asks about all of them is left out."""
    numbers = {}
    for name, score in record["scores"].items():
        criteria = [item["criterion"] for item in score.get("items", ())]
        if not criteria:
            continue
        mentions = {}
        for position, event in enumerate(events):
            if isinstance(event, ModelEvent) and event.role == "judge" and event.step == name:
                mentions[position] = _mentions_in(event, criteria)
        if not mentions:
            continue
        # The judged output may quote a criterion, but then it does so in every prompt.
        least = {criterion: min(counts[criterion] for counts in mentions.values()) for criterion in criteria}
        for position, counts in mentions.items():
            own = [number for number, criterion in enumerate(criteria, 1) if counts[criterion] > least[criterion]]
            if 0 < len(own) < len(criteria):
                numbers[position] = own
    return numbers


def _mentions_in(call: ModelEvent, criteria: Sequence[str]) -> dict[str, int]:
    """Count each criterion in a call's prompt, but not where it is part of a longer one."""
    prompt = "\n".join(text_of(message) for message in call.messages if role_of(message) != "assistant")
    counts = {}
    for criterion in sorted(dict.fromkeys(criteria), key=len, reverse=True):
        counts[criterion] = prompt.count(criterion)
        prompt = prompt.replace(criterion, "\n")
    return counts
