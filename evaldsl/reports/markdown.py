"""A run as Markdown for a pull request's comment or a job's summary.

What users and models wrote goes in code spans, the one place where GitHub makes no mention, link, emoji or HTML.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from evaldsl.analysis import wording
from evaldsl.analysis.notes import findings_on, shares_in_words, shows_changes, usage_in_words
from evaldsl.analysis.worst import WorstRows, falls_short
from evaldsl.core.values import Value
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult, Summary
from evaldsl.reports.digest import losses_of, size_of
from evaldsl.reports.notices import accept_lines, accepted_of, blockers_of, notes_of, status_in_words, warnings_of
from evaldsl.reports.repetition import without_copies
from evaldsl.reports.tables import NUMERIC, Entry, entries_of, hidden_slices, ranking_grid, ranking_title
from evaldsl.reports.terminal.rows import score_in_words
from evaldsl.reports.text import one_line

MOST_BYTES = 60_000  # GitHub refuses a comment of more than 65,536 characters

_WORST_ROWS = 5
_SIGNS = {"passed": "✅", "failed": "❌", "incomplete": "⚠️"}
_MARKS = {"failed": "❌ **fail**", "not shown": "⚠️ **not shown**", "not checked": "➖ not checked", "passed": "✅ pass"}
_CUT_SHORT = "*This report was shortened to fit in a comment. The HTML report has the rest.*"
_PLAIN_WORD = re.compile(r"\(?(?:[^\W\d_]+(?:['_-][^\W\d_]+)*|[+-]?\d[\d,]*(?:\.\d+)?%?)[).,;:?]*")


@dataclass(frozen=True)
class _Block:
    """A table or a list, which may lose lines from its end."""

    opening: str
    lines: Iterable[str]
    closing: str = ""


def markdown_of(run: Run) -> str:
    summary, worst = run.summary, WorstRows(_WORST_ROWS)
    for record in run.rows():
        if result := summary.evals.get(record["eval"]):
            worst.add(record, result.definitions)
    heading = f"## {_SIGNS[summary.status]} {summary.status.capitalize()}: {prose(status_in_words(summary))}"
    body = _fitted(_blocks(summary, worst.records(summary)), MOST_BYTES)
    return "\n\n".join([heading, *body, _footer(summary)]) + "\n"


def code(value: Value, width: int = 200) -> str:
    """A value as a code span on one line."""
    text = one_line(value, width)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text.startswith("`") or text.endswith("`") else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def prose(sentence: str) -> str:
    """A sentence of ours that may quote data. Whatever in it is more than a plain word or number becomes code."""
    pieces = re.findall(r"(?<!\S)`([^`]+)`([.,;:]?)(?!\S)|(\S+)", one_line(sentence, 600))
    return " ".join(code(quoted) + mark if quoted else _word(word) for quoted, mark, word in pieces)


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    return code(word[:-1]) + word[-1] if len(word) > 1 and word[-1] in ",;:" else code(word)


def _blocks(summary: Summary, worst: Sequence[RowRecord]) -> Iterator[_Block]:
    """What matters most comes first, since the end may be cut."""
    evals = summary.evals.items()
    yield _Block("", [f"**Stopped:** {prose(summary.stopped)}"] if summary.stopped else [])
    yield _Block("", (f"- **{prose(pair)}:** {prose(said)}" for pair, said in findings_on(summary)))
    yield _Block("", (f"- {prose(note[0].upper() + note[1:])}" for note in notes_of(summary, None)))
    yield _Block("**Blockers**\n\n", (f"- {prose(line.text)}" for line in blockers_of(summary)))
    for advice, line in accept_lines(summary):
        yield _Block(f"{prose(advice)}\n\n", [code(line, len(line))])
    yield _Block("**Accepted**\n\n", (f"- {prose(line.text)}" for line in accepted_of(summary)))
    yield from (_ranking(name, result) for name, result in evals if result.rank)
    yield _requirements(summary)
    for name, result in evals:
        figures = [it for it in entries_of(result) if it.slice is None]
        if shows_changes(summary, result):
            yield _figures(f"### {code(name)}: {size_of(result)}\n\n", summary, result, figures)
        else:
            yield _folded("All figures", f" of {code(name)}" * (len(evals) > 1), _figures("", summary, result, figures))
        yield _Block("**Unscored**\n\n", _unscored(result))
    yield _Block("**Warnings**\n\n", (f"- {prose(line.text)}" for line in warnings_of(summary)))
    for name, result in evals:
        of = f" of {code(name)}" if len(evals) > 1 else ""
        rows = (line for record in worst if record["eval"] == name for line in _row_lines(record, result))
        notes, slices = (
            [*notes_of(summary, name), *hidden_slices(result)],
            [it for it in entries_of(result) if it.slice is not None],
        )
        yield _folded("Notes", of, _Block("", (f"- {prose(note)}" for note in notes)))
        yield _folded("Worst rows", of, _Block("", rows))
        yield _folded("Slices", of, _figures("", summary, result, slices))
    yield _folded("Usage", "", _Block("", (f"- {prose(said)}" for said in shares_in_words(summary.usage))))


def _fitted(blocks: Iterable[_Block], room: int) -> Iterator[str]:
    for block in blocks:
        room, kept = room - len((block.opening + block.closing).encode()) - 2, []
        for line in block.lines:
            if (room := room - len(line.encode()) - 1) < 0:
                break
            kept.append(line)
        if kept:
            yield block.opening + "\n".join(kept) + block.closing
        if room < 0:
            yield _CUT_SHORT
            return


def _folded(title: str, of: str, block: _Block) -> _Block:
    subtitle = f"{title}{of}:\n\n" if of else ""
    return _Block(f"<details><summary>{title}</summary>\n\n{subtitle}{block.opening}", block.lines, "\n\n</details>")


def _table(title: str, headers: dict[str, str], rows: Iterable[Sequence[str]]) -> _Block:
    """`headers` gives each column's alignment."""
    return _Block(f"{title}{_table_row([*headers])}\n{_table_row([*headers.values()])}\n", map(_table_row, rows))


def _table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _requirements(summary: Summary) -> _Block:
    several = len(summary.evals) > 1
    rows = (
        [mark, code(it.text), code(f"{name}.{it.target}" if several else it.target), prose(it.reason or "")]
        for outcome, mark in _MARKS.items()
        for name, result in summary.evals.items()
        for it in result.requirements
        if it.outcome == outcome and it.applies
    )
    return _table("", dict.fromkeys(["Result", "Requirement", "Target", "Why"], ":--"), rows)


def _ranking(name: str, result: EvalResult) -> _Block:
    grid = ranking_grid(result)
    headers = {it[0].upper() + it[1:]: "--:" if it in NUMERIC else ":--" for it in grid.headers}
    # GitHub reads text between dollar signs as mathematics.
    rows = ([code(target), *(cell.replace("$", r"\$") for cell in cells)] for target, *cells in grid.rows)
    return _table(f"### {code(name)}: {size_of(result)}\n\n{prose(ranking_title(result))}.\n\n", headers, rows)


def _figures(title: str, summary: Summary, result: EvalResult, entries: Sequence[Entry]) -> _Block:
    headers = {"Metric": ":--", "Target": ":--", "Value": "--:", "95% interval": ":--", "Rows": ":--"}
    if any(it.figure.change for it in entries):
        source = f"run {code(summary.against)}" if summary.against else code(result.baseline)
        headers |= {f"Change from {source}": ":--", "Finding": ":--"}
    labels = [f"{code(it.metric.name)} {code(it.slice, 60)}".rstrip() for it in entries]
    rows = (
        ["" if label == above else label, *_cells(entry)][: len(headers)]
        for entry, label, above in zip(entries, labels, ["", *labels], strict=False)
    )
    return _table(title, headers, rows)


def _cells(entry: Entry) -> list[str]:
    figure, whole = entry.figure, wording.is_whole(entry.metric)
    value = "-" if figure.value is None else wording.number(figure.value, whole=whole)
    cells = [code(entry.target), value, wording.interval(figure, whole=whole), wording.counts(figure)]
    if not (change := figure.change):
        return [*cells, "", ""]
    size = f"{wording.number(change.value, True, whole)} ({wording.interval(change, True, whole)})"
    size += f", {pairs}" if (pairs := wording.pairs(figure)) else ""
    said = wording.finding(change, entry.metric.better)
    if change.direction:
        said = f"{'▲' if change.direction == 'higher' else '▼'} **{said}**"
    return [*cells, "-" if change.value is None else size, said]


def _unscored(result: EvalResult) -> Iterator[str]:
    for it in losses_of(result):
        example = f"{'such as ' if it.trouble.rows > 1 else ''}row {code(it.trouble.key, 40)}"
        scores = ", ".join(map(code, it.scores))
        yield f"- {scores} of {code(it.target)}: {it.amount}, {example}: {code(it.trouble.reason, 300)}"


def _row_lines(record: RowRecord, result: EvalResult) -> Iterator[str]:
    record = without_copies(record, result)
    repeat = f", repeat {record['repeat']}" if result.repeats > 1 else ""
    yield f"- **Row** {code(record['key'], 40)}, {code(record['target'])}{repeat}"
    columns = [
        (name, it) for name, it in record["row"].items() if it not in ("", None, record["key"], record["output"])
    ]
    yield from (f"  - {code(name, 40)}: {code(value)}" for name, value in columns[:3])
    if record["output"] is not None:
        yield f"  - output: {code(record['output'], 400)}"
    for name, score in record["scores"].items():
        if falls_short(score, result.definitions[name]):
            yield f"  - {code(name)}: {code(score_in_words(score), 400)}"


def _footer(summary: Summary) -> str:
    parts = [f"Run {code(summary.run)}" + (f" named {code(summary.name, 60)}" if summary.name else "")]
    parts += [f"commit {code(summary.commit[:7])}"] if summary.commit else []
    parts += [code(f"{key}={value}", 60) for key, value in list(summary.tags.items())[:8]]
    parts += [prose(usage_in_words(summary.usage))] if summary.usage.by else []
    return " · ".join(parts)
