"""All that a page's script is given, as JSON. `make lint` checks the scripts against these types."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypeAlias, TypedDict

from evaldsl.reports.model.evals import RequirementOutcome
from evaldsl.reports.model.figures import Tone
from evaldsl.reports.model.listing.parts import (
    LatencySpread,
    LineCounts,
    PartData,
    RowChangeCounts,
    RowDetails,
    RowEntry,
    RowSetsData,
    ScoreDistribution,
    SideData,
    TurnData,
    UnscoredRows,
)


class ServedData(TypedDict):
    """What the viewer adds to each page."""

    revision: NotRequired[str]  # differs whenever the page may


class ProgressData(TypedDict):
    done: int
    total: int  # 0 where it is not known


class RunData(TypedDict):
    id: str
    name: str | None
    status: Literal["passed", "failed", "incomplete", "running"]
    reason: str
    stopped: str | None
    tags: list[str]
    spec: str
    started: str
    seconds: float | None
    commit: str | None
    progress: NotRequired[ProgressData]  # this and the next only in the viewer
    keepsLabels: NotRequired[bool]


class IntervalData(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    text: str
    interval: str
    method: str | None


# The report of a run


class ChangeData(IntervalData):
    p: str
    direction: Literal["higher", "lower"] | None
    tone: Tone
    conclusion: str


class LineData(IntervalData, LineCounts):
    target: str
    scored: str
    change: ChangeData | None


class SliceData(TypedDict):
    name: str
    lines: list[LineData]


class MetricData(TypedDict):
    name: str
    text: str
    headline: str | None
    lines: list[LineData]
    span: list[float]
    slicing: int | None
    isChecklist: bool
    slices: list[SliceData]
    moreSlices: int


class WorseSliceData(TypedDict):
    target: str
    metric: str
    slice: str
    clear: bool
    pairs: int
    change: ChangeData


class RankedData(IntervalData):
    target: str
    scored: str
    mayBeBest: bool
    recommended: bool
    cost: float | None
    costText: str
    latency: float | None
    latencyText: str


class EffectLevelData(ChangeData):
    label: str


class EffectData(TypedDict):
    name: str
    levels: list[EffectLevelData]


class RankingData(TypedDict):
    metric: str
    better: str | None
    advice: str | None
    lines: list[RankedData]
    effects: list[EffectData]


class RequirementData(TypedDict):
    text: str
    target: str
    outcome: RequirementOutcome
    reason: str | None


class JudgeFigureData(IntervalData):
    name: str


class ConfusionData(TypedDict):
    labels: Sequence[str]
    counts: Sequence[Sequence[int]]
    ties: Sequence[int]


class CeilingData(TypedDict):
    title: str
    figures: list[JudgeFigureData]


class CalibrationData(TypedDict):
    score: str
    target: str
    size: str
    conclusion: str
    notes: Sequence[str]
    figures: list[JudgeFigureData]
    confusion: ConfusionData | None
    ceiling: CeilingData | None
    raters: list[tuple[str, int]]  # each with the number of outputs that they labelled
    cost: str
    disagreements: list[str]  # the keys of their rows
    disputed: list[str]  # the keys of rows on which people tie


class HealthData(TypedDict):
    unscored: list[UnscoredRows]
    notes: list[str]
    calibrations: list[CalibrationData]


class EvalData(TypedDict):
    name: str
    description: str
    size: str
    source: str | None
    sides: list[SideData]
    requirements: list[RequirementData]
    ranking: RankingData | None
    leadsWithChanges: bool
    metrics: list[MetricData]
    worseSlices: list[WorseSliceData]
    rowChanges: list[RowChangeCounts]
    slicings: list[str]
    scores: list[ScoreDistribution]
    health: HealthData
    latencies: list[LatencySpread]
    rowNotes: list[str]
    sets: RowSetsData


class SpecChangeData(TypedDict):
    title: str
    lines: list[str]  # of a unified diff


class SpecChangesData(TypedDict):
    changes: list[SpecChangeData]
    note: str | None


class UsageShareData(TypedDict):
    name: str
    model: str
    cells: list[str]


class UsageData(TypedDict):
    text: str
    shares: list[UsageShareData]


class NoticeData(TypedDict):
    message: str
    hint: str | None  # what to do, or why it was accepted
    acceptIds: Sequence[str]


class ReportData(ServedData):
    page: Literal["report"]
    run: RunData
    against: RunData | None
    specChanges: SpecChangesData | None
    blockers: list[NoticeData]
    acceptLines: Sequence[tuple[str, str]]  # the advice, and the line to paste
    accepted: list[NoticeData]
    warnings: list[str]
    notes: list[str]
    usage: UsageData | None
    sources: list[tuple[str, str]]  # each file's name and text
    evals: list[EvalData]


class RowBlock(TypedDict):
    entries: list[RowEntry]
    packed: str  # a PackedRows, gzipped and in base64


class PieceNumbers(TypedDict):
    """Stands for a long text, wherever that is in the `records` of a PackedRows."""

    pieces: list[int]


class PackedRows(TypedDict):
    pieces: list[str]
    records: list[RowDetails]  # in the order of the block's entries


# The viewer's other pages


class TrendPointData(IntervalData):
    eval: str
    metric: str
    target: str
    meaning: list[str]  # a line joins only the runs that measured the same thing
    scored: str


class StoredRunData(RunData):
    cost: str
    isImported: bool
    hasFigures: bool
    points: list[TrendPointData]


class RowFilesData(TypedDict):
    problems: list[str]  # why a file is not shown


class HistoryData(ServedData):
    page: Literal["history"]
    runs: list[StoredRunData]
    more: bool
    files: NotRequired[RowFilesData]  # if the runs are read from row files, and not from a store


class LabelledRunData(TypedDict):
    id: str
    name: str | None


class LabellingData(ServedData):
    page: Literal["label"]
    run: LabelledRunData
    query: str
    files: list[str]
    defaultRater: str
    token: str


class AnswerKeyData(TypedDict):
    key: str
    label: str
    meaning: str


class MaterialData(TypedDict):
    """It has either parts or, if it is a conversation, turns."""

    name: str
    parts: NotRequired[list[PartData]]
    turns: NotRequired[list[TurnData]]


class QuestionData(TypedDict):
    output: str  # its id
    score: str
    key: str
    keys: list[AnswerKeyData]
    typed: str | None  # what to type, where one key is not enough
    instructions: list[PartData]
    material: list[MaterialData]


class SessionData(ServedData):
    page: Literal["session"]
    description: str
    passed: int
    total: int
    skipped: int
    canUndo: bool
    question: QuestionData | None  # None at the end
    tiedLabels: list[dict[str, str]]  # each with `rater`, `label` and `note`, where the question is a tie to settle
    ties: int  # counted at the end


class ProblemData(ServedData):
    page: Literal["problem"]
    message: str
    hint: str | None


PageData: TypeAlias = ReportData | HistoryData | LabellingData | SessionData | ProblemData


class PageContent(TypedDict):
    """A page as the viewer sends it to one that is already open."""

    title: str
    data: PageData
    blocks: list[RowBlock]
