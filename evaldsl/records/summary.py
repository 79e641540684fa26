"""A run's summary, as `run --json` prints it."""

from collections.abc import Container, Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, computed_field, field_serializer

from evaldsl.records.notices import UNSCORED, Notice
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Stopping
from evaldsl.stats.metric import Metric

FORMAT = 1  # of the summary and of row files
RULES = 5  # of scoring. Where that takes no call, an earlier run with other rules is scored again.

EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 3}


T = TypeVar("T")
Sparse = Annotated[T, Field(exclude_if=lambda value: not value)]  # left out of JSON where it is empty


class SummaryPart(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Usage(SummaryPart):
    """`calls` were made and `cached` ones were not. Tokens and cost are of those made, and None if any is unknown."""

    calls: int = 0
    cached: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    retries: int = 0
    failed: int = 0


class UsageShare(Usage):
    model: str
    role: str  # "target", "judge", "prompt" or "embedding"
    name: str  # of the target, the rubric, the prompt or the decision model


class TotalUsage(Usage):
    by: list[UsageShare] = []


class Trouble(SummaryPart):
    """The rows that one kind of failure left unscored, with the first one's reason."""

    cause: str
    count: int  # of rows times repeats
    rows: int = 1
    reason: str
    key: str
    detail: str | None = None


class CascadeUse(SummaryPart):
    """What the cascades of one let or score did. Each sample and each order is a verdict."""

    verdicts: int = 0
    passed_on: int = 0
    first_failed: int = 0  # of those passed on
    first_failure: Sparse[str | None] = None  # the reason of one of them
    costs: dict[str, float | None] = {}  # dollars by judge, at live prices even for cached calls

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share(self) -> float:
        return self.passed_on / max(self.verdicts, 1)


class Health(SummaryPart):
    """How far a score can be trusted. Its counts are of rows times repeats."""

    unscored: list[Trouble] = []
    abstained: int = 0
    fallbacks: int = 0  # rows where `fallback` stood in
    sampled: int = 0  # verdicts with several samples, and how many of those disagreed
    disagreed: int = 0
    swapped: int = 0  # verdicts asked in both orders, and how many of those flipped
    flipped: int = 0
    favoured_first: int = 0  # flips toward whichever was shown first; the others went toward the second
    cascade: Sparse[CascadeUse | None] = None


class TargetResult(SummaryPart):
    rows: int
    metrics: dict[str, Figure]
    description: str = ""
    health: dict[str, Health] = {}  # by score, or by whatever else a metric reads, where there is anything to say
    uncompared: dict[str, str] = {}  # by metric, why it has no change from the run that it is against
    lacks: list[str] = []  # the messages of its blockers
    gated: Sparse[list[str]] = []  # the scores and metrics that its requirements read
    fingerprint: Sparse[str] = ""  # of its declaration
    code: Sparse[str] = ""  # a fingerprint of the Python code that it calls
    identity: Sparse[str | None] = None  # of a variant that is named by its place: its name by its values


class RequirementResult(SummaryPart):
    text: str
    target: str
    passed: bool | None  # None where it is not shown, or was not checked
    reason: str | None = None
    applies: bool = True  # false for a baseline's comparison with itself, which reports leave out
    compares: Sparse[bool] = False  # whether it reads a change
    blockers: Sparse[list[str]] = []  # the ids of the notices that keep it from passing

    @property
    def outcome(self) -> Literal["passed", "failed", "not shown", "not checked"]:
        if self.passed is not None:
            return "passed" if self.passed else "failed"
        return "not shown" if self.blockers else "not checked"


class Ranked(SummaryPart):
    target: str
    value: float | None
    low: float | None
    high: float | None
    n: int | None = None  # the rows that the value rests on; older runs lack it
    may_be_best: bool
    cost: float | None  # the target's own, in dollars for one output
    latency: float | None  # the median, in seconds


class Effect(SummaryPart):
    """How far the variants with one value of a varied name lie from the average of all the declaration's variants."""

    target: str  # the declaration
    name: str
    label: str
    change: Change


class EarlyStop(SummaryPart):
    """What `--until-decided` did. Each target's own `rows` are those that were used."""

    seed: int
    planned: dict[str, int]  # each target's rows in a full run
    largest_cluster: int
    calls_planned: int | None = None  # those of a full run, estimated from the rows that were used
    calls_saved: int  # those less the ones that were made or cached, whether or not their rows were used
    cost_saved: float | None  # of the targets' own calls
    beaten: list[str] = []


class DatasetForm(SummaryPart):
    """How an eval's dataset is read, so that its rows can be written in a form that it reads again."""

    name: str
    key: str | None = None  # the column
    columns: Sparse[dict[str, str]] = {}  # each new name, to the file's
    delimiter: Sparse[str | None] = None
    encoding: Sparse[str | None] = None
    decimal: Sparse[str | None] = None
    cluster: Sparse[str | None] = None  # the column
    shaped_by: Sparse[list[str]] = []  # which it has of `header`, `sheet`, `each`, `join` and `split`
    # Where keys do not, these pair its rows with those of another run.
    inputs: Sparse[list[str]] = []  # the columns that tell what a row asks
    outputs: Sparse[list[str]] = []  # those that hold recorded results
    expected: Sparse[dict[str, list[str]]] = {}  # by score or measure, the others that it checks a target's results by
    tested: Sparse[list[str]] = []  # those that are tested apart from recorded results, and so may be more of them


class EvalResult(SummaryPart):
    targets: dict[str, TargetResult]
    requirements: list[RequirementResult] = []
    description: str = ""
    baseline: str | None = None  # the target that changes are measured from, unless the run is against another
    repeats: int = 1
    clustered: bool = False
    tolerate: float = 0
    labels: str | None = None  # the path of its labels file
    withheld_labels: str | None = Field(default=None, exclude=True)  # that path, where only a row file gives it
    dataset: Sparse[DatasetForm | None] = None
    definitions: dict[str, Metric] = {}
    lets: Sparse[dict[str, list[str]]] = {}  # for each, the steps that it rests on, and `output` if it reads the target
    rescored: Sparse[list[str]] = []  # the scores and measures that were computed afresh for the run that it is against
    worsened: Sparse[dict[str, int]] = {}  # by score, how many of that run's outputs scored worse than they first did
    unreadable: Sparse[dict[str, str]] = {}  # by score or measure, what it looks for and those outputs lack
    caveats: Sparse[list[str]] = []  # the messages of its warnings
    rank: Sparse[str | None] = None  # the score or metric of the ranking
    ranking: Sparse[list[Ranked]] = []  # best first
    advice: Sparse[str | None] = None
    recommended: Sparse[str | None] = None  # the target that the advice chooses
    effects: Sparse[list[Effect]] = []
    until_decided: Sparse[EarlyStop | None] = None

    @field_serializer("labels")
    def _labels_as_written(self, labels: str | None) -> str | None:
        return labels or self.withheld_labels

    def stopping_of(self, target: str) -> Stopping | None:
        stop = self.until_decided
        if stop is None:
            return None
        return Stopping(self.targets[target].rows < stop.planned[target], stop.largest_cluster)

    @property
    def stopped_early(self) -> bool:
        stoppings = map(self.stopping_of, self.targets)
        return any(stopping.early for stopping in stoppings if stopping)


class SpecIdentity(SummaryPart):
    """What a spec has in common with its copies on other machines."""

    text: str  # a hash
    path: str | None = None  # within its git repository
    repositories: list[str] = []  # hashes of that repository's first commit and of its remote


class KnownPaths(NamedTuple):
    """The files of the runs that were made here. A row file can make us open no others."""

    specs: Container[str] = ()
    labels: Container[str] = ()


class Summary(SummaryPart):
    format: int = FORMAT
    run: str
    status: Literal["passed", "failed", "incomplete"] = "incomplete"
    evals: dict[str, EvalResult] = {}
    usage: TotalUsage
    name: str | None = None
    tags: dict[str, str] = {}
    spec: str = ""  # its path
    spec_identity: Sparse[SpecIdentity | None] = None
    started: str = ""  # in UTC, as ISO 8601
    seconds: float | None = None  # None while it runs, and if it was interrupted or killed
    commit: str | None = None
    models: dict[str, str] = {}
    not_run: Sparse[dict[str, list[str]]] = {}  # by eval, the targets that `--eval` or `--target` left out
    against: str | None = None  # the run that changes are measured from
    stopped: str | None = None  # why it ended early
    resumable: bool = True  # False where only another model or other settings would get further
    notices: list[Notice] = []
    warnings: list[str] = []  # the text of each warning among the notices
    outputs_from: str | None = None  # the run that its targets' results were taken from
    rules: int = 1
    # Whether it scored the outputs of the `against` run again. It is not stored, since every new run does.
    scores_earlier_outputs: bool = Field(default=True, exclude=True)
    # `mark_imported` sets these each time that the run is loaded.
    is_imported: bool = Field(default=False, exclude=True)
    is_spec_known: bool = Field(default=True, exclude=True)

    def mark_imported(self, known: KnownPaths) -> None:
        """Mark a run as coming from a row file. Its paths may then be opened only if they are among the known ones."""
        self.is_imported = True
        self.is_spec_known = self.spec in known.specs
        for result in self.evals.values():
            result.withheld_labels = None
            if result.labels is not None and result.labels not in known.labels:
                result.withheld_labels = result.labels
                result.labels = None

    @property
    def spec_folder(self) -> Path:
        """The folder of its spec or, if that may be on another machine, the working directory."""
        return Path(self.spec).parent if self.is_spec_known else Path()

    @property
    def start_time(self) -> float:
        """In Unix time."""
        return datetime.fromisoformat(self.started).timestamp()

    @property
    def has_ended(self) -> bool:
        """False while it runs, and if it was killed. Its usage is then unknown."""
        return self.seconds is not None or self.stopped is not None

    @property
    def is_finished(self) -> bool:
        """Whether it ran to its end."""
        return self.seconds is not None and not self.stopped

    @property
    def has_all_results(self) -> bool:
        """Whether it ran to its end with no more unscored rows than it tolerates, whatever its requirements say."""
        return self.is_finished and not self.has_unscored_rows

    @property
    def has_unscored_rows(self) -> bool:
        """Whether it was not stopped, and yet has more of them than it tolerates."""
        return not self.stopped and any(notice.code == UNSCORED for notice in self.notices)

    @property
    def requirements(self) -> list[RequirementResult]:
        """Those of all evals that apply."""
        return [checked for result in self.evals.values() for checked in result.requirements if checked.applies]

    @property
    def record_count(self) -> int:
        """How many records its figures were made from."""
        results = self.evals.values()
        return sum(target.rows * result.repeats for result in results for target in result.targets.values())

    def set_notices(self, notices: Iterable[Notice]) -> None:
        """Also fills the lists of plain text that are derived from them."""
        self.notices = list(dict.fromkeys(notices))
        warnings = [notice for notice in self.notices if notice.severity == "warning"]
        self.warnings = list(dict.fromkeys(warning.text for warning in warnings))
        for name, result in self.evals.items():
            result.caveats = list(dict.fromkeys(warning.message for warning in warnings if warning.eval == name))
            blockers = [notice for notice in self.notices if notice.blocks and notice.eval == name]
            for target, target_result in result.targets.items():
                messages = [blocker.message for blocker in blockers if blocker.target in (None, target)]
                target_result.lacks = list(dict.fromkeys(messages))

    def add_notices(self, notices: Iterable[Notice]) -> None:
        self.set_notices([*self.notices, *notices])

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]
