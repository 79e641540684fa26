"""A row's record for the terminal: in brief, or with all that was kept of it."""

from collections.abc import Collection, Iterator

from evaldsl.analysis import wording
from evaldsl.analysis.worst import falls_short
from evaldsl.core.content import display_text
from evaldsl.core.messages import text_of
from evaldsl.core.values import Value, plain_name
from evaldsl.records.rows import CheckRecord, RowRecord, SampleRecord, ScoreRecord, failed_measures
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import Event, ModelEvent
from evaldsl.reports.conversation import episode_in_words, is_agents, turns_of
from evaldsl.reports.events import callee_of, received_in, sent_in
from evaldsl.reports.indenting import indented
from evaldsl.reports.repetition import events_without_history, names_in, recorded_columns, without_copies
from evaldsl.reports.state import state_changes
from evaldsl.reports.terminal.turns import conversation_lines, state_lines
from evaldsl.reports.text import block, one_line, styled, wrapped

_BRIEF_COLUMNS = 3


def row_lines(
    record: RowRecord, result: EvalResult | None, width: int, brief: bool, scores: Collection[str] = ()
) -> Iterator[str]:
    """`brief` cuts long texts, and keeps to `scores`, else to those that fall short. A run may lack its `result`."""
    yield f"  {row_title(record, result)}"
    record = without_copies(record, result)
    if not brief:
        yield from _whole_row(record, width)
        return
    shown = [name for name in record["scores"] if name in scores] or _telling_scores(record, result)
    yield from input_lines(record, result, shown, width)
    yield from output_lines("output", record, width)
    if is_agents(record):
        yield from labelled("episode", episode_in_words(record, turns_of(record)), width, 2 * width - 24)
    for name in shown:
        if record["scores"][name].get("reason") != record.get("failure", {"reason": ""})["reason"]:
            yield from labelled(name, score_in_words(record["scores"][name]), width, 3 * width, "cyan")
    if "failure" not in record:
        for name, reason in failed_measures(record).items():
            yield from labelled(name, f"unscored: {reason}", width, 3 * width, "cyan")


def row_title(record: RowRecord, result: EvalResult | None) -> str:
    repeated = record["repeat"] > 1 or (result and result.repeats > 1)
    parts = [one_line(record["target"])] * (not result or len(result.targets) > 1)
    parts += [f"repeat {record['repeat']}"] * bool(repeated)
    return ", ".join([styled(f"row {one_line(record['key'], 60)}", "bold"), *parts])


def input_lines(record: RowRecord, result: EvalResult | None, scores: list[str], width: int) -> Iterator[str]:
    """The few columns that explain these scores: what the target was asked, and what the scores read."""
    outputs = recorded_columns(result)
    columns = {
        name: text
        for name, value in record["row"].items()
        if (text := display_text(value)) not in ("", record["key"]) and plain_name(name) not in outputs
    }
    definitions = result.definitions if result else {}
    read = names_in(" ".join(definitions[name].text for name in scores if name in definitions))
    calls = (it for it in events_without_history(record) if isinstance(it, ModelEvent) and it.role == "target")
    prompt = "\n".join(text_of(message) for call in calls for message in call.messages)
    asked = [name for name, text in columns.items() if len(text) > 3 and text in prompt]
    inputs = asked or [name for name, text in columns.items() if " " in text] or list(columns)
    chosen = [*inputs[:1], *(name for name in columns if plain_name(name) in read), *asked]
    for name in list(dict.fromkeys(chosen))[:_BRIEF_COLUMNS]:
        yield from labelled(name, columns[name], width, width - 6 - len(name))


def output_lines(label: str, record: RowRecord, width: int) -> Iterator[str]:
    if failure := record.get("failure"):
        yield from labelled(label, f"unscored: {failure['reason']}", width, 3 * width, "yellow")
    elif record["output"] is not None:
        yield from labelled(label, _ends_of(display_text(record["output"]), 2 * width - 24), width, 2 * width)


def labelled(name: str, value: Value, width: int, most: int, style: str = "dim") -> Iterator[str]:
    return wrapped(one_line(value, max(most, 20)), width, f"    {styled(one_line(name, 30) + ':', style)} ", "      ")


def score_value(score: ScoreRecord) -> str:
    value, label = score["value"], score.get("label")
    if value is None:
        return f"{score['status']} ({label})" if label else score["status"]
    shown = display_text(value) if isinstance(value, bool) else wording.number(value, whole=True)
    return f"{label} ({shown})" if label and label != shown else shown


def explanation_of(score: ScoreRecord) -> str | None:
    if failed := [check for check in score.get("checks", ()) if not check["passed"]]:
        return "\n".join(dict.fromkeys(map(_check_in_words, failed)))
    wrong = ", ".join(name for name, matched in score.get("fields", {}).items() if not matched)
    return f"no match in {wrong}" if wrong else score.get("reason") or score.get("reasoning")


def _check_in_words(check: CheckRecord) -> str:
    name = f"{check['metric']} ({check['type']})" if "metric" in check else check["type"]
    return f"{name} {'has no result' if check['passed'] is None else 'failed'}: {check['reason']}"


def score_in_words(score: ScoreRecord) -> str:
    why = explanation_of(score)
    return f"{score_value(score)}: {why}" if why else score_value(score)


def event_lines(event: Event, prompt: bool = True) -> Iterator[str]:
    """A call, exactly as it was."""
    title = one_line(f"{event.step}: {event.role} {callee_of(event)}")
    took = "" if event.seconds is None else f", {wording.number(event.seconds)} s"
    remark = took + ("" if prompt else ", with the same prompt")
    yield styled(title, "cyan") + (remark and styled(remark, "dim"))
    for name, text in [*(sent_in(event) if prompt else ()), *received_in(event)]:
        yield styled(f"  [{one_line(name)}]", "dim")
        yield from block(text, "    ")


def _whole_row(record: RowRecord, width: int) -> Iterator[str]:
    text_of = indented if is_agents(record) else display_text
    for name, value in record["row"].items():
        yield from _exact(name, text_of(value), width)
    failure = record.get("failure")
    if failure:
        yield from _exact(
            "output", f"unscored: {failure['reason']}\n{failure.get('detail', '')}".strip(), width, "yellow"
        )
    elif record["output"] is not None:
        yield from _exact("output", record["output"], width, "bold")
    for name, value in record.get("lets", {}).items():
        yield from _exact(name, text_of(value), width)
    measured = [f"{wording.number(record['latency'])} s"] if "latency" in record else []
    measured += [f"{record['tokens']:,} tokens"] if "tokens" in record else []
    measured += [wording.money(record["cost"])] if "cost" in record else []
    yield from _exact("took", ", ".join(measured), width) if measured else ()
    for name, score in record["scores"].items():
        samples = score.get("samples", [])
        yield from _exact(
            name, score_value(score) if samples and "reason" not in score else score_in_words(score), width, "cyan"
        )
        for number, sample in enumerate(samples, 1):
            yield from (f"  {line}" for line in _sample_lines(number, sample, width - 2))
        if "detail" in score and not (failure and failure.get("detail") == score["detail"]):
            yield from block(score["detail"], "      ")
    if is_agents(record):
        yield from _episode_lines(record, width)
    last = None
    for event in events_without_history(record):
        sent = list(sent_in(event))
        yield ""
        yield from (f"    {line}".rstrip() for line in event_lines(event, prompt=sent != last))
        yield from wrapped(event.reason, width, styled("      [unscored] ", "yellow")) if event.reason else ()
        last = sent


def _episode_lines(record: RowRecord, width: int) -> Iterator[str]:
    turns, changes = turns_of(record), state_changes(record)
    yield from () if changes is None else state_lines(changes)
    yield from labelled("episode", episode_in_words(record, turns), width, 10 * width)
    yield from conversation_lines(turns, width)
    if record["transcript"]["events"]:
        yield from ("", f"    {styled('exact requests:', 'dim')}")


def _sample_lines(number: int, sample: SampleRecord, width: int) -> Iterator[str]:
    score = ScoreRecord(status="ok", value=sample["value"], label=sample["label"], reasoning=sample["reasoning"])
    if sample["value"] is None:
        score["status"] = "unscored" if "reason" in sample else "skipped"
        score["reason"] = sample.get("reason", "")
    order = ", swapped" if sample.get("swapped") else ""
    return _exact(f"sample {number} ({sample['judge']}{order})", score_in_words(score), width)


def _exact(name: str, value: Value, width: int, style: str = "dim") -> Iterator[str]:
    """A value with nothing cut or folded: beside its name if it fits there, else below."""
    label, lines = f"    {styled(one_line(name, 80) + ':', style)}", list(block(display_text(value), ""))
    if len(lines) == 1 and len(name) + len(lines[0]) + 6 <= width:
        return iter([f"{label} {lines[0]}".rstrip()])
    return iter([label, *(f"      {line}".rstrip() for line in lines)])


def _telling_scores(record: RowRecord, result: EvalResult | None) -> list[str]:
    """Those that fall short or are unscored; if none does, all of them."""
    definitions = result.definitions if result else {}
    short = [
        name
        for name, score in record["scores"].items()
        if score["status"] == "unscored" or (name in definitions and falls_short(score, definitions[name]))
    ]
    return short or list(record["scores"])


def _ends_of(text: str, most: int) -> str:
    """An answer often comes last, so a long text keeps both of its ends."""
    words = " ".join(text.split())
    return words if len(words) <= most else f"{words[: most * 2 // 3].rstrip()} … {words[-most // 3 :].lstrip()}"
