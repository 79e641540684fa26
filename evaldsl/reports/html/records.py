"""The second pass: each kept record as an entry to filter by, and in full for when it is shown."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from evaldsl.analysis import wording
from evaldsl.core.content import Attachment, display_text, distinct_attachments
from evaldsl.core.values import Value, plain_name, size_of
from evaldsl.data import structured
from evaldsl.records.rows import RowRecord, SampleRecord, restored_value
from evaldsl.records.summary import EvalResult
from evaldsl.records.texts import pieces_of
from evaldsl.records.transcript import Event, ModelEvent
from evaldsl.reports.conversation import is_agents
from evaldsl.reports.events import callee_of, received_in, sent_in
from evaldsl.reports.html.distributions import Bins
from evaldsl.reports.html.episodes import episode_of
from evaldsl.reports.html.page import Data, packed
from evaldsl.reports.html.survey import EvalSurvey, PageTarget, failures_in
from evaldsl.reports.indenting import indented
from evaldsl.reports.repetition import events_without_history, recorded_columns, without_copies
from evaldsl.reports.terminal.rows import explanation_of, score_value
from evaldsl.stats.frames import slice_key, slice_names

_BLOCK = 200_000  # characters of records that are packed, and so unpacked, together


@dataclass
class Listing:
    """What is needed to list one eval's rows."""

    place: int
    survey: EvalSurvey
    kept: set[str]
    bins: dict[str, Bins]
    slicings: list[tuple[str, ...]]  # each distinct `by` of its metrics

    @cached_property
    def slice_spellings(self) -> dict[tuple[tuple[str, ...], str], str]:
        """Each slice's name in the figures, by its slicing and its key."""
        result, spellings = self.survey.result, dict[tuple[tuple[str, ...], str], str]()
        if result is None:
            return spellings
        for target_result in result.targets.values():
            for metric_name, figure in target_result.metrics.items():
                by = self.survey.definitions[metric_name].by
                spellings |= {(by, slice_key(name)): name for name in figure.by}
        return spellings


class _Block:
    """Entries, and their full records in the same order. The records' long texts are kept as shared pieces."""

    def __init__(self) -> None:
        self.entries: list[Data] = []
        self.size = 0
        self._records: list[Value] = []
        self._pieces: dict[str, int] = {}

    def add(self, entry: Data, record: Data) -> None:
        self.entries.append(entry)
        self._records.append(self._shortened(record, pieces_of(_texts_in(record))))
        self.size += size_of(self._records[-1])

    def data(self) -> Data:
        return {"entries": self.entries, "packed": packed({"pieces": list(self._pieces), "records": self._records})}

    def _shortened(self, value: Value, long: Mapping[str, list[str]]) -> Value:
        if isinstance(value, str) and value in long:
            return {"pieces": [self._number_of(piece) for piece in long[value]]}
        if isinstance(value, dict):
            return {name: self._shortened(item, long) for name, item in value.items()}
        return [self._shortened(item, long) for item in value] if isinstance(value, list) else value

    def _number_of(self, piece: str) -> int:
        self.size += 0 if piece in self._pieces else len(piece)
        return self._pieces.setdefault(piece, len(self._pieces))


def record_blocks(records: Iterable[tuple[RowRecord, bool]], listings: Mapping[str, Listing]) -> Iterator[Data]:
    block = _Block()
    for record, earlier in records:
        listing = listings.get(record["eval"])
        side = listing and record["key"] in listing.kept and listing.survey.sides.get((record["target"], earlier))
        if not (listing and side):
            continue
        if block.size > _BLOCK and block.entries[-1]["key"] != record["key"]:  # a row's targets share most texts
            yield block.data()
            block = _Block()
        shown = without_copies(record, listing.survey.result)
        full = _in_full(shown) | {"recorded": _recorded(shown, listing.survey.result)}
        block.add(_entry(shown, listing, side), full | ({"episode": episode_of(shown)} if is_agents(shown) else {}))
    if block.entries:
        yield block.data()


def _texts_in(value: Value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _entry(record: RowRecord, listing: Listing, side: PageTarget) -> Data:
    key, place = record["key"], listing.survey.rows[record["key"]].place
    moves, changes = side.moves_of(key), side.status_changes(place)
    entry: Data = {"eval": listing.place, "key": key, "side": side.place, "repeat": record["repeat"], "scores": []}
    if side.is_reworded(place):
        entry["reworded"] = True
    if listing.slicings:
        entry["slices"] = [_slices(record, by, listing) for by in listing.slicings]
    for name, bins in listing.bins.items():
        if (score := record["scores"].get(name)) is None:
            entry["scores"].append(None)
            continue
        shown = {"value": score["value"], "text": score_value(score), "bin": bins.place_of(score)}
        split = len({it["value"] for it in score.get("samples", ()) if "reason" not in it}) > 1
        extras = {"move": moves.get(name), "change": changes.get(name), "split": split}
        if score["status"] == "unscored":
            extras["unscored"] = True
        entry["scores"].append(shown | {name: value for name, value in extras.items() if value})
    # What a metric failed to read counts as a further score, so that the row is found among the unscored.
    entry["scores"] += [{"value": None, "unscored": True} for it in failures_in(record) if it not in record["scores"]]
    return entry


def _recorded(record: RowRecord, result: EvalResult | None) -> list[str]:
    """The column that is the output itself. Another one, such as the expected answer, may happen to equal it."""
    if "latency" in record or record["output"] is None:
        return []
    read, output = recorded_columns(result), shown_text(record["output"])
    columns = (name for name in record["row"] if not result or plain_name(name) in read)
    return [name for name in columns if shown_text(record["row"][name]) == output]


def _slices(record: RowRecord, by: tuple[str, ...], listing: Listing) -> list[str]:
    """The slices that a record is in, as the figures spell them."""
    measures = record.get("measures", {})
    names = slice_names([restored_value(measures.get(column)) for column in by])
    return [listing.slice_spellings.get((by, slice_key(name)), name) for name in names]


def shown_text(value: Value) -> Data:
    """A list or a record is indented, also where it is a text of JSON."""
    text = display_text(value)
    if not isinstance(structured(text), dict | list):
        return {"text": text}
    laid_out = indented(text)  # which would drop a field that is given twice
    return {"text": laid_out if laid_out.count(":") == text.count(":") else text, "isData": True}


def _in_full(record: RowRecord) -> Data:
    """Values go as text, since JavaScript would round a long number and reorder a record's fields."""
    spent = [f"{wording.number(record['latency'])} s"] if "latency" in record else []
    spent += [f"{record['tokens']:,} tokens"] if "tokens" in record else []
    spent += [wording.money(record["cost"])] if "cost" in record else []
    tools = {"tool_calls": record["tool_calls"]} if "tool_calls" in record else {}
    return {
        "inputs": _texts(record["row"]),
        "output": None if record.get("output") is None else shown_text(record["output"]),
        "failure": record.get("failure"),
        "lets": _texts(tools | record.get("lets", {})),
        "unscored": [[name, it["reason"]] for name, it in failures_in(record).items()],
        "spent": spent,
        "scores": [
            {
                "name": name,
                "text": score_value(score),
                "why": explanation_of(score),
                "detail": score.get("detail"),
                "flipped": score.get("flipped"),
                "samples": [_sample(sample) for sample in score.get("samples", ())],
            }
            for name, score in record["scores"].items()
        ],
        "attachments": list(map(attachment_data, distinct_attachments(record["row"], record))),
        "calls": [_call(event) for event in events_without_history(record)],
    }


def attachment_data(attachment: Attachment) -> Data:
    """The page gets the bytes of a raster image only, under the type that those bytes have."""
    media_type = attachment.media_type or ""
    source = f"data:{media_type};base64,{attachment.data}" if media_type.startswith("image/") else None
    return {"description": attachment.description, "source": source}


def _texts(values: Mapping[str, Value]) -> list[Data]:
    return [{"name": name, **shown_text(value)} for name, value in values.items()]


def _sample(sample: SampleRecord) -> Data:
    failed = "reason" in sample
    said = score_value(
        {"status": "unscored" if failed else "skipped", "value": sample["value"], "label": sample["label"]}
    )
    judge = sample["judge"] + (", order swapped" if sample.get("swapped") else "")
    return {"judge": judge, "text": said, "why": sample.get("reason") or sample["reasoning"]}


def _call(event: Event) -> Data:
    turns = [*sent_in(event), *received_in(event), *([("failed", event.reason)] if event.reason else ())]
    verdict = _sample(event.verdict)["text"] if isinstance(event, ModelEvent) and event.verdict else None
    about = {"step": event.step, "role": event.role, "model": callee_of(event)}
    return about | {"verdict": verdict, "turns": list(map(list, turns))}
