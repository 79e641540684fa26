"""A row in brief: the few parts of its record that explain its scores."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from evaldsl.analysis import wording
from evaldsl.analysis.worst import WorstRows, falls_short
from evaldsl.core.checklists import positive_points
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.messages import text_of
from evaldsl.core.values import Value, plain_name
from evaldsl.records.rows import CheckRecord, ItemRecord, RowRecord, ScoreRecord, column_title, failed_measures
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.records.transcript import ModelEvent
from evaldsl.reports.model.conversation import episode_in_words, is_agents, turns_of
from evaldsl.reports.model.diffs import DiffReport, diff_report
from evaldsl.reports.model.repetition import events_without_history, names_in, recorded_columns, without_copies

_BRIEF_COLUMNS = 3
_BRIEF_ITEMS = 4
_EXCERPT_DIFF_LINES = 20
_MOST_EXCERPTS = 5  # of one eval


class NamedText(NamedTuple):
    name: str
    text: str


class RowTitle(NamedTuple):
    key: str
    target: str | None  # unless the eval has no other
    repeat: int | None  # if rows are repeated


class RowAnswer(NamedTuple):
    text: str | None
    failure: str | None  # why there is no output


class BriefRow(NamedTuple):
    title: RowTitle
    inputs: list[NamedText]
    answer: RowAnswer
    episode: str | None
    changes: str | None  # in its workspace
    scores: list[NamedText]


class RowExcerpt(NamedTuple):
    """A row for a reader who may not have the store: its first columns, its output and the scores that fall short."""

    title: RowTitle
    inputs: list[NamedText]
    output: str | None
    scores: list[NamedText]
    diff: DiffReport | None


def brief_row(record: RowRecord, result: EvalResult | None, scores: Collection[str] = ()) -> BriefRow:
    """Describe a row by these `scores`, or else by those that fall short. A run that did not end has no `result`."""
    record = without_copies(record, recorded_columns(result))
    names = [name for name in record["scores"] if name in scores]
    if not names:
        names = _telling_scores(record, result)
    diff = diff_report(record)
    return BriefRow(
        title=row_title(record, result),
        inputs=telling_inputs(record, result, names),
        answer=row_answer(record),
        episode=episode_in_words(record, turns_of(record)) if is_agents(record) else None,
        changes=diff.summary if diff else None,
        scores=[*_counted_labels(record, result), *_scores_in_brief(record, names)],
    )


def _counted_labels(record: RowRecord, result: EvalResult | None) -> list[NamedText]:
    """Give the label under which each `share` counts the row."""
    if result is None:
        return []
    shares = {metric.columns[0]: metric.name for metric in result.definitions.values() if metric.is_share}
    labels = {name: record.get("measures", {}).get(column) for column, name in shares.items()}
    return [NamedText(name, label) for name, label in labels.items() if isinstance(label, str)]


def worst_excerpts(run: Run) -> dict[str, list[RowExcerpt]]:
    """Read a run's rows, and return the worst ones of each eval."""
    evals = run.summary.evals
    worst = WorstRows(_MOST_EXCERPTS)
    for record in run.rows():
        if record["eval"] in evals:
            worst.add(record, evals[record["eval"]].definitions)
    excerpts: dict[str, list[RowExcerpt]] = {name: [] for name in evals}
    for record in worst.records(run.summary):
        excerpts[record["eval"]].append(_excerpt(record, evals[record["eval"]]))
    return excerpts


def _excerpt(record: RowRecord, result: EvalResult) -> RowExcerpt:
    record = without_copies(record, recorded_columns(result))
    key_column = _key_column(record, result)
    uninformative: tuple[Value, ...] = ("", None, record["output"])
    columns = [name for name, cell in record["row"].items() if name != key_column and cell not in uninformative]
    inputs = [column_text(record, name) for name in columns[:_BRIEF_COLUMNS]]
    scores = []
    for name, score in record["scores"].items():
        if falls_short(score, result.definitions[name]):
            scores += [NamedText(name, score_in_words(score)), *_costliest_items(score)]
    title = row_title(record, result)._replace(target=record["target"])
    return RowExcerpt(title, inputs, row_answer(record).text, scores, diff_report(record, _EXCERPT_DIFF_LINES))


def row_title(record: RowRecord, result: EvalResult | None) -> RowTitle:
    is_only_target = result is not None and len(result.targets) <= 1
    is_repeated = record["repeat"] > 1 or (result is not None and result.repeats > 1)
    return RowTitle(
        key=record["key"],
        target=None if is_only_target else record["target"],
        repeat=record["repeat"] if is_repeated else None,
    )


def row_answer(record: RowRecord) -> RowAnswer:
    text = failure = None
    if record["output"] is not None:
        text = display_text(record["output"])
    if "failure" in record:
        failure = record["failure"]["reason"]
    return RowAnswer(text, failure)


def telling_inputs(record: RowRecord, result: EvalResult | None, scores: Sequence[str]) -> list[NamedText]:
    """Choose the few columns that explain these scores: what the target was asked, and what the scores read."""
    outputs = recorded_columns(result)
    key_column = _key_column(record, result)
    columns = {}
    for name, cell in record["row"].items():
        text = display_text(cell)
        if text and name != key_column and plain_name(name) not in outputs:
            columns[name] = text

    read_by_scores = []
    if result:
        expressions = [result.definitions[name].text for name in scores if name in result.definitions]
        names = names_in(" ".join(expressions))
        read_by_scores = [name for name in columns if plain_name(name) in names]

    prompt = _targets_prompt(record)
    asked = [name for name, text in columns.items() if len(text) > 3 and text in prompt]
    with_words = [name for name, text in columns.items() if " " in text]
    likeliest = [*asked, *with_words, *columns][:1]
    chosen = list(dict.fromkeys([*likeliest, *read_by_scores, *asked]))
    return [column_text(record, name) for name in chosen[:_BRIEF_COLUMNS]]


def _key_column(record: RowRecord, result: EvalResult | None) -> str | None:
    """The column that the row's title already shows. Another one, such as an expected answer, may equal it."""
    if result and result.dataset:
        return result.dataset.key
    return next((name for name, cell in record["row"].items() if display_text(cell) == record["key"]), None)


def column_text(record: RowRecord, name: str) -> NamedText:
    return NamedText(column_title(record, name), display_text(record["row"][name]))


def _targets_prompt(record: RowRecord) -> str:
    texts: list[str] = []
    for event in events_without_history(record):
        if isinstance(event, ModelEvent) and event.role == "target":
            texts += map(text_of, event.messages)
    return "\n".join(texts)


def _telling_scores(record: RowRecord, result: EvalResult | None) -> list[str]:
    """Name the scores that fall short or are unscored; if none does, all of them."""
    definitions = result.definitions if result else {}
    names = []
    for name, score in record["scores"].items():
        if score["status"] == "unscored" or (name in definitions and falls_short(score, definitions[name])):
            names.append(name)
    return names or list(record["scores"])


def _scores_in_brief(record: RowRecord, names: Sequence[str]) -> list[NamedText]:
    """Word these scores and the failed measures, but for those that would only repeat the target's failure."""
    targets_reason = record["failure"]["reason"] if "failure" in record else ""
    texts = []
    for name in names:
        score = record["scores"][name]
        if score.get("reason") != targets_reason:
            texts += [NamedText(name, score_in_words(score)), *_costliest_items(score)]
    if "failure" not in record:
        texts += [NamedText(name, f"unscored: {reason}") for name, reason in failed_measures(record).items()]
    return texts


def judged_items(score: ScoreRecord) -> list[ItemRecord]:
    """A checklist's items, unless all lack a verdict for the score's own reason, as after a target's failure."""
    items = score.get("items", [])
    if all(item["met"] is None and item.get("reason") == score.get("reason") for item in items):
        return []
    return items


def points_lost(item: ItemRecord) -> float:
    """How far an item is from its best: positive points that it missed, or negative ones that it met."""
    return max(item["points"], 0) - _points_earned(item)


def _points_earned(item: ItemRecord) -> float:
    if item["met"] is None:
        return 0
    return item["points"] * item["met"]


def item_outcome(item: ItemRecord) -> str:
    met = item["met"]
    if met is None:
        return "no verdict"
    outcome = f"{met:.0%} met"
    if met in (0, 1):
        outcome = "met" if met else "not met"
    samples = item.get("samples", ())
    if len(samples) == 1:  # a cascade's
        outcome += f", by {samples[0]['judge']}"
    return outcome


def item_points(item: ItemRecord) -> str:
    return f"{item['points']:+g}"


def item_text(number: int, item: ItemRecord) -> NamedText:
    text = f'{item_outcome(item)} ({item_points(item)}): "{item["criterion"]}"'
    if explanation := explanation_of(item):
        text += f"\n{explanation}"
    return NamedText(f"item {number}", text)


def _costliest_items(score: ScoreRecord) -> list[NamedText]:
    """Word the few items that lost the most points."""
    numbered = enumerate(judged_items(score), 1)
    losing = [(number, item) for number, item in numbered if item["met"] is not None and points_lost(item)]
    losing.sort(key=lambda pair: -points_lost(pair[1]))
    return [item_text(number, item) for number, item in losing[:_BRIEF_ITEMS]]


def score_in_words(score: ScoreRecord) -> str:
    explanation = explanation_of(score)
    if explanation:
        return f"{score_value(score)}: {explanation}"
    return score_value(score)


def score_value(score: ScoreRecord) -> str:
    return value_in_words(score["value"], score.get("label"), score["status"])


@lru_cache(typed=True)  # a page words the same few values many thousands of times
def value_in_words(value: float | bool | None, label: str | None, status: str) -> str:
    """Word a score's value, as in "correct (1)". Without a value, its `status` is given."""
    if value is None:
        return f"{status} ({label})" if label else status
    text = display_text(value) if isinstance(value, bool) else wording.number(value, whole=True)
    if label and label != text:
        return f"{label} ({text})"
    return text


def explanation_of(score: ScoreRecord) -> str | None:
    """Say why a score has its value, or lacks one."""
    failed = [check for check in score.get("checks", ()) if not check["passed"]]
    if failed:
        return "\n".join(dict.fromkeys(map(_check_in_words, failed)))
    unmatched = ", ".join([name for name, matched in score.get("fields", {}).items() if not matched])
    if unmatched:
        return f"no match in {unmatched}"
    if "by_tag" in score and score["status"] == "ok":
        return _points_in_words(score["items"])
    return score.get("reason") or score.get("reasoning")


def _points_in_words(items: Sequence[ItemRecord]) -> str:
    possible = positive_points(item["points"] for item in items)
    earned = sum(map(_points_earned, items))
    losing = sum(points_lost(item) > 0 for item in items)
    text = f"earned {round(earned, 9):g} of {possible:g} possible"
    if losing:
        text += f"; points were lost on {losing:,} of {counted(len(items), 'item')}"
    return text


def _check_in_words(check: CheckRecord) -> str:
    name = check["type"]
    if "metric" in check:
        name = f"{check['metric']} ({name})"
    if check["passed"] is None:
        return f"{name} has no result: {check['reason']}"
    return f"{name} failed: {check['reason']}"
