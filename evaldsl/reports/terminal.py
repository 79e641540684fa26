"""A run's summary for the terminal: figures, changes, troubles, the worst rows, and the verdict."""

from collections.abc import Iterator, Sequence

from evaldsl.errors import counted
from evaldsl.reports.rows import row_lines
from evaldsl.reports.text import block, harmless, one_line, styled, table, wrapped
from evaldsl.results import wording
from evaldsl.results.notes import notes_on, usage_in_words
from evaldsl.results.rows import RowRecord
from evaldsl.results.summary import EvalResult, Summary
from evaldsl.stats.figures import Figure

_MOST_SLICES = 25
_MARKS = {True: ("pass", "green"), False: ("FAIL", "red"), None: ("not checked", "yellow")}
_STATUS_STYLES = {"passed": "green", "failed": "red", "incomplete": "yellow"}


def summary_lines(summary: Summary, worst: Sequence[RowRecord], width: int) -> Iterator[str]:
    for name, result in summary.evals.items():
        rows = counted(max(target.rows for target in result.targets.values()), "row")
        repeats = f", {result.repeats} repeats each" if result.repeats > 1 else ""
        yield f"{styled(harmless(name), 'bold')}: {rows}{repeats}"
        yield from ["", *figure_table(result)]
        compared = f"run {summary.against}" if summary.against else result.baseline
        yield from _section(f"Change from {compared}", change_table(result, width))
        yield from _section("Unscored", _troubles(result, width))
        yield from _section("Notes", (line for note in notes_on(result) for line in wrapped(note, width, rest="    ")))
        own = (record for record in worst if record["eval"] == name)
        yield from _section("Worst rows", (line for it in own for line in row_lines(it, result, width, brief=True)))
        yield from _section("Requirements", _requirements(result, width))
        yield ""
    for warning in summary.warnings:
        yield from wrapped(warning, width, styled("warning: ", "yellow"), "  ")
    if summary.stopped:
        yield from wrapped(summary.stopped, width, styled("stopped: ", "red"), "  ")
    yield from _usage(summary, width)
    yield styled(styled(summary.status.capitalize(), _STATUS_STYLES[summary.status]), "bold") + _why(summary)


def _section(title: str, lines: Iterator[str]) -> list[str]:
    body = list(lines)
    return ["", styled(harmless(title), "bold"), *body] if body else []


def _entries(result: EvalResult) -> Iterator[tuple[str, str, str, Figure | None]]:
    """Each metric, then each of its slices, for each target: the metric's name, the two labels and the figure."""
    for metric in result.definitions:
        figures = {target: part.metrics[metric] for target, part in result.targets.items()}
        for index, (target, figure) in enumerate(figures.items()):
            yield metric, "" if index else one_line(metric, 32), one_line(target, 32), figure
        slices = list(dict.fromkeys(name for figure in figures.values() for name in figure.by))
        for name in slices[:_MOST_SLICES]:
            present = [(target, figure.by[name]) for target, figure in figures.items() if name in figure.by]
            for index, (target, figure) in enumerate(present):
                yield metric, "" if index else f"  {one_line(name, 24)}", one_line(target, 32), figure
        if len(slices) > _MOST_SLICES:
            yield metric, f"  {len(slices) - _MOST_SLICES:,} more in --json", "", None


def figure_table(result: EvalResult) -> list[str]:
    rows = []
    for _, label, target, figure in _entries(result):
        if figure is None:
            rows.append([label, *[""] * 6])
            continue
        value = "-" if figure.value is None else wording.number(figure.value)
        unscored = styled(f"{figure.unscored:,}", "yellow") if figure.unscored else "0"
        skipped = f"{figure.skipped:,}" if figure.skipped else ""
        rows.append([label, target, value, wording.interval(figure), wording.scored(figure), unscored, skipped])
    headers = ["metric", "target", "value", "95% interval", "rows", "unscored", "skipped"]
    return table(headers, rows, numeric=("value", "rows", "unscored", "skipped"))


def change_table(result: EvalResult, width: int) -> Iterator[str]:
    rows, words, pending = [], [], ""
    for metric, label, target, figure in _entries(result):
        pending = label or pending
        if not (figure and (change := figure.change)) or (change.value is None and figure.value is None):
            continue
        moved = "" if change.rose is None else f"{change.rose:,}/{change.fell:,}"
        value = "-" if change.value is None else wording.number(change.value, signed=True)
        rows.append([pending, target, value, wording.interval(change, signed=True), wording.p_value(change), moved])
        better = result.definitions[metric].better
        style = (
            "dim"
            if not change.direction
            else "bold"
            if not better
            else "green"
            if better == change.direction
            else "red"
        )
        words.append((wording.conclusion(change, better), style))
        pending = ""
    if not rows:
        return
    head, rule, *lines = table(
        ["metric", "target", "change", "95% interval", "p", "rose/fell"], rows, ("change", "p", "rose/fell")
    )
    yield from (head, rule)
    used = rule.count("-") + 2 * rule.count("  ")
    for line, (said, style) in zip(lines, words, strict=True):
        if used + 2 + len(said) <= width:
            yield f"{line.ljust(used)}  {styled(said, style)}"
        else:
            yield from (line, "    " + styled(said, style))


def _troubles(result: EvalResult, width: int) -> Iterator[str]:
    for target, part in result.targets.items():
        shown: dict[tuple[int, str, str], list[str]] = {}  # one failure often costs several scores
        details = {}
        for name, health in part.health.items():
            for it in health.unscored:
                shown.setdefault((it.count, it.key, it.reason), []).append(name)
                details[it.key, it.reason] = it.detail
        for (count, key, reason), names in shown.items():
            noun = "try" if result.repeats > 1 else "row"
            how_many = counted(count, noun).replace("trys", "tries")
            example = f"{'such as ' if count > 1 else ''}row {one_line(key, 40)}"
            yield from wrapped(
                f"{', '.join(names)}, {target}: {how_many}, {example}: {one_line(reason, 500)}", width, rest="    "
            )
            if detail := details[key, reason]:
                yield from (styled(line, "dim") for line in list(block(detail, "      "))[-12:])


def _requirements(result: EvalResult, width: int) -> Iterator[str]:
    widest = max((len(_MARKS[it.passed][0]) for it in result.requirements), default=0)
    for it in result.requirements:
        word, style = _MARKS[it.passed]
        said = f"{it.target}: {it.text}" + (f" ({it.reason})" if it.reason else "")
        yield from wrapped(said, width, f"  {styled(word.ljust(widest), style)}  ")


def _usage(summary: Summary, width: int) -> Iterator[str]:
    usage = summary.usage
    if usage.by:
        yield from wrapped(usage_in_words(usage), width, "", "  ")
    for share in usage.by if len(usage.by) > 1 and usage.calls else ():
        said = f"{share.role} {share.name} ({share.model}): {usage_in_words(share)}"
        yield from (styled(line, "dim") for line in wrapped(said, width, rest="    "))


def _why(summary: Summary) -> str:
    results = list(summary.evals.values())
    checked = [it.passed for result in results for it in result.requirements if it.passed is not None]
    if summary.status == "failed":
        return f": {checked.count(False)} of {counted(len(checked), 'requirement')} did not hold."
    if summary.status == "passed":
        return (
            f": {len(checked)} of {counted(len(checked), 'requirement')} held." if checked else ": the run is complete."
        )
    if summary.stopped or summary.seconds is None:
        return ": the run did not reach its end."
    unscored = any(it.unscored for result in results for part in result.targets.values() for it in part.health.values())
    return ": more rows are unscored than `tolerate` allows." if unscored else ": a requirement's figure is undefined."
