"""The parts of a listing that a page's script is given just as they are, as JSON."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from evaldsl.records.rows import Failure

StatusChange: TypeAlias = Literal["recovered", "lost"]


class SideData(TypedDict):
    """A target of the run, or of the earlier run that it is measured against."""

    target: str
    earlier: bool
    reference: int | None  # the place of the side that its changes are measured from
    description: str


# Counts, and the rows behind them


class RowCount(TypedDict):
    text: str
    set: NotRequired[str]  # the name of its rows, if it leads to any
    warned: NotRequired[bool]


class RowSet(TypedDict):
    title: str
    side: int
    size: int  # with the rows that are not listed
    rows: int  # a place in `lists`


class RowSetsData(TypedDict):
    named: dict[str, RowSet]
    lists: list[tuple[int, ...]]  # the gaps between the rows' places, which are shorter than the places


class LineCounts(TypedDict):
    """The counts of one figure, and of its change if it has one."""

    counts: list[RowCount]
    moves: NotRequired[list[RowCount]]
    pairs: NotRequired[RowCount]  # where they are not the figure's own rows


class RowChangeCounts(TypedDict):
    target: str
    counts: list[RowCount]


class DistributionBar(RowCount):
    outputs: int


class ScoreDistribution(TypedDict):
    name: str
    text: str
    better: str | None
    bins: list[str]  # the last two are "skipped" and "unscored"
    bars: list[list[DistributionBar]]  # by side and bin


class UnscoredCause(TypedDict):
    cause: str
    count: RowCount
    scores: list[str]
    key: str  # of the first row
    reasons: list[str]


class UnscoredRows(TypedDict):
    target: str
    total: RowCount
    causes: list[UnscoredCause]


class LatencySpread(TypedDict):
    """The median of a target's seconds, between the 5th percentile and the 95th. It is not an interval."""

    target: str
    low: float
    value: float
    high: float
    cells: list[str]  # the median, the 95th percentile and the slowest


# A record, as an entry to filter by


class EntryScore(TypedDict):
    value: float | bool | None
    text: NotRequired[str]  # what a metric failed to read has neither this nor a bin
    bin: NotRequired[int]
    move: NotRequired[float]
    gain: NotRequired[float]  # the move, made positive if it is for the better, where the score has a direction
    change: NotRequired[StatusChange]
    split: NotRequired[bool]  # its samples disagreed
    unscored: NotRequired[bool]


class RowEntry(TypedDict):
    eval: int  # this and the side are places in their lists
    key: str
    side: int
    repeat: int
    scores: list[EntryScore | None]  # in the order of the eval's scores
    reworded: NotRequired[bool]
    shortfall: NotRequired[float]  # how far its scores are from their best, where rows may be repeated
    slices: NotRequired[list[list[str]]]  # for each of the eval's slicings


# A record in full. Values are text, since JavaScript would round a long number and reorder a record's fields.


class ShownText(TypedDict):
    text: str
    isData: NotRequired[bool]


class ShownValue(ShownText):
    name: str


class AttachmentData(TypedDict):
    description: str
    source: str | None  # a data URL


class SampleData(TypedDict):
    judge: str
    text: str
    why: str


class ItemData(TypedDict):
    criterion: str
    points: str
    tags: list[str]
    outcome: str
    tone: Literal["kept", "lost", "unknown"]  # what became of its points
    lost: float  # in points
    why: str
    people: NotRequired["PeopleLabelData"]


class PeopleLabelData(TypedDict):
    """What people made of an output, or of one item of its checklist."""

    label: str  # the one that counts
    raters: list[str]  # each with their label
    isDisputed: bool


class ScoreDetails(TypedDict):
    name: str
    text: str
    why: str | None
    detail: str | None
    flipped: bool | None
    samples: list[SampleData]
    items: NotRequired[list[ItemData]]  # of a checklist
    people: NotRequired[PeopleLabelData]


class CallData(TypedDict):
    step: str
    items: NotRequired[list[int]]  # the numbers of the checklist's items that it asks about
    role: str
    model: str
    verdict: str | None
    turns: list[list[str]]  # each part's title and text


TextPartData: TypeAlias = tuple[Literal["text", "thinking", "data"], str]
PartData: TypeAlias = TextPartData | tuple[Literal["attachment"], AttachmentData]


class ToolUseData(TypedDict):
    name: str
    arguments: str
    result: "TurnData | None"
    took: str | None
    traceback: str | None


class TurnData(TypedDict):
    role: str
    title: str
    error: bool
    step: int | None
    took: str | None
    parts: list[PartData]
    uses: list[ToolUseData]


class EpisodeData(TypedDict):
    summary: str
    turns: list[TurnData]
    changes: list[tuple[str, str | None, str | None]] | None  # each path, with its value before and after


class DiffData(TypedDict):
    summary: str
    files: list[tuple[str, str]]  # each title, with its lines
    omitted: str | None


class RowDetails(TypedDict):
    inputs: list[ShownValue]
    output: ShownText | None
    failure: Failure | None
    lets: list[ShownValue]
    unscored: list[tuple[str, str]]  # each score or measure, with its reason
    spent: list[str]
    scores: list[ScoreDetails]
    attachments: list[AttachmentData]
    calls: list[CallData]
    recorded: list[str]  # the columns that are the output itself
    episode: NotRequired[EpisodeData]
    diff: NotRequired[DiffData]
