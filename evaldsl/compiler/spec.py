"""A compiled spec: every name resolved, every expression a closure. The runner needs nothing else."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeAlias

from evaldsl.compiler.clauses import Requirement
from evaldsl.compiler.evaluation.gaps import NeverReported
from evaldsl.compiler.evaluation.scope import Closure, Site
from evaldsl.compiler.evaluation.templates import Template
from evaldsl.compiler.tool_names import CalledName
from evaldsl.core.signatures import Signature
from evaldsl.core.usercode import Function
from evaldsl.core.values import Scale, Unscored, Value, to_json, to_text
from evaldsl.data import Row, Table
from evaldsl.data.paths import ProjectPaths
from evaldsl.judging import DEFAULT_FORMAT, LIKELIHOOD, Example, ReplyFormat
from evaldsl.records.target_output import RESULTS, Feature
from evaldsl.stats.metric import Metric
from evaldsl.syntax.diagnostics import Diagnostic
from evaldsl.syntax.source import SourceFile, SourceSpan
from evaldsl.syntax.tree import Expression

WHOLE_ROW = ""  # among the columns that an expression reads, all of them


def is_named(target: str, name: str) -> bool:
    """`bot` names each of `bot.a` and `bot.k=2`, but `bot.k=2` does not name `bot.k=2.5`."""
    return target == name or (target.startswith(name + ".") and "=" not in name)


def digest(*parts: Value) -> str:
    return hashlib.sha256(to_json(list(parts)).encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Secrets:
    """The keys in the fields of a model, a service or a tool."""

    values: tuple[str, ...] = field(default=(), repr=False)
    unset: tuple[str, ...] = ()  # variables that `secret()` names and the environment lacks
    names: frozenset[str] = frozenset()  # the headers and variables that carry them, which stay out of the cache's key


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    id: str
    backend: str
    keeps_format: bool
    base_url: str | None
    api_key: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: Secrets
    settings: Mapping[str, Value]  # temperature and the like, only as the spec sets them
    extra: Mapping[str, Value]
    concurrency: int | None
    rpm: float | None
    tpm: float | None
    timeout: float | None
    retries: int
    price: tuple[float, float] | None  # dollars a million tokens, in and out
    version: str | None = None
    decides: bool = False  # it is a decision model, which gives probabilities and writes no text

    @property
    def reads_environment(self) -> bool:
        """Whether its provider's library may look for variables of its own in the process's environment."""
        return self.backend != "direct" and not self.base_url

    @property
    def models(self) -> tuple["Model", ...]:
        """The models that it calls as a judge."""
        return (self,)

    @property
    def identity(self) -> str:
        """What makes this model the same judge in two runs. Its token limit can cost a verdict, but not change one."""
        settings = {name: value for name, value in {**self.settings, **self.extra}.items() if name != "max_tokens"}
        if self.version is not None:
            settings["version"] = self.version
        if self.decides:
            settings["decisions"] = True
        if not settings:
            return self.id
        return f"{self.id} {to_json(dict(sorted(settings.items())))}"


@dataclass(frozen=True)
class Cascade:
    """A judge that asks `second` only where `first` gives its likeliest point less probability than `sure`."""

    first: Model
    second: Model
    sure: float

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.first, self.second)

    @property
    def identity(self) -> str:
        return f"cascade({self.first.identity}, {self.second.identity}, sure: {self.sure})"


Judge: TypeAlias = Model | Cascade


@dataclass(frozen=True, eq=False)
class Rubric:
    signature: Signature
    scale: Scale
    meanings: tuple[Template, ...]  # one for each point of the scale
    criteria: Template | None  # the product writes the prompt, unless the author gives `user`
    system: Template | None
    user: Template | None
    examples: tuple[Example, ...]
    tests: tuple[Example, ...]
    reply: ReplyFormat | None
    swap: tuple[str, str] | None
    reasks: int
    fingerprint: str
    better: str | None = None  # "higher" or "lower". It changes no verdict, so it is no part of the fingerprint.

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def takes_threshold(self) -> bool:
        scale = self.scale
        if scale.kind == "real" or scale.is_nominal or self.swap:
            return False
        return len(scale.values) == 2 and not scale.shares_values

    @property
    def interpolated(self) -> frozenset[str]:
        """The names that the criteria and the meanings write out themselves. They are not shown again, fenced."""
        if not self.criteria:
            return frozenset()
        templates = (self.criteria, *self.meanings)
        return frozenset(name for template in templates for name in template.variables)

    def reply_of(self, judge: Judge) -> ReplyFormat:
        """The format that the judge's verdicts have. A cascade's are like those of its second judge."""
        model = judge.models[-1]
        if model.decides:
            return LIKELIHOOD
        if self.reply:
            return self.reply
        return DEFAULT_FORMAT if model.keeps_format else LIKELIHOOD

    def replies_of(self, judge: Judge) -> list[tuple[Model, ReplyFormat]]:
        """Each model of the judge, with the format that it is asked for."""
        if isinstance(judge, Cascade):
            return [(judge.first, LIKELIHOOD), (judge.second, self.reply_of(judge))]
        return [(judge, self.reply_of(judge))]


class Called:
    """Something that is called for a row. It names what a run must get ready for it."""

    @property
    def models(self) -> tuple[Model, ...]:
        return ()

    @property
    def functions(self) -> tuple[Function, ...]:
        return ()

    def code_fingerprints(self) -> list[tuple[str, str]]:
        """Return the name and the hash of each piece of the user's code that its results rest on."""
        return [(function.reference, function.fingerprint()) for function in self.functions]


class TargetKind(Called):
    """What a target's declaration says beyond its inputs. Each kind has a subclass, declared with its fields."""

    features: ClassVar[Feature] = Feature.APPLICATION
    is_recorded: ClassVar[bool] = False  # its output is in the row, so nothing is sent
    is_traced: ClassVar[bool] = False  # its conversation is read from its spans
    holds_turns: ClassVar[bool] = False  # it holds a whole conversation itself, and is not called for each turn

    @property
    def most_steps(self) -> int | None:
        """The limit on its replies for one row, if it decides itself how many it makes."""
        return None


@dataclass(frozen=True, eq=False)
class Tool:
    """A declared tool. It has one of `function`, `returns` and `mcp`."""

    name: str
    folder: Path
    description: str | None
    parameters: Mapping[str, Value] | None
    cache: bool
    concurrency: int
    timeout: float
    function: Function | None = None
    returns: Closure | None = None
    reads_arguments: bool = False  # so that the agent can be to blame when `returns` has no value
    mcp: str | tuple[str, ...] | None = None  # a URL, or a command
    only: tuple[str, ...] | None = None  # those of the server's tools that are offered, if not all are
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Secrets = field(default_factory=Secrets)


@dataclass(frozen=True, eq=False)
class SimulatedUser(Called):
    """Its `goal` is among its target's inputs."""

    model: Model
    max_turns: int
    turn_inputs: Closure | None = None  # of a target that is called once a turn, given `messages` and `session`

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)


@dataclass(frozen=True, eq=False)
class Chat(TargetKind):
    """A prompt target, or the body of a `prompt`. Its inputs are its messages, the `tools` to offer and `state`."""

    features = Feature.MODEL
    holds_turns = True

    model: Model | None
    schema: Mapping[str, Value] | None
    tools: tuple[Tool, ...] = ()  # those that are run
    max_steps: int | None = None
    offered_names: tuple[str, ...] | None = ()  # of the tools that are only offered; None if they depend on the row

    @property
    def most_steps(self) -> int | None:
        return self.max_steps

    @property
    def tool_names(self) -> set[str]:
        """As far as the spec shows them, so without those of MCP servers."""
        return {*(tool.name for tool in self.tools if not tool.mcp), *(self.offered_names or ())}

    @property
    def has_servers(self) -> bool:
        return any(tool.mcp for tool in self.tools)

    @property
    def functions(self) -> tuple[Function, ...]:
        return tuple(tool.function for tool in self.tools if tool.function)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,) if self.model else ()


class Stored(TargetKind):
    """The results come from an earlier run."""


@dataclass(frozen=True, eq=False)
class Prompt:
    signature: Signature
    conversation: Chat
    inputs: Closure
    extract: Closure | None
    fingerprint: str


@dataclass(frozen=True, eq=False)
class LocalFunction(Called):
    """What an expression calls on this machine. It costs nothing and may read files, so it is never cached."""

    signature: Signature
    concurrency: int
    timeout: float


@dataclass(frozen=True, eq=False)
class UserFunction(LocalFunction):
    function: Function
    checked: bool  # whether its parameters could be read from its source

    @property
    def functions(self) -> tuple[Function, ...]:
        return (self.function,)


@dataclass(frozen=True, eq=False)
class Judgement(Called):
    rubric: Rubric
    judges: tuple[Judge, ...]
    samples: int = 1
    combine: str = "mean"
    reasks: int = 1
    threshold: float | None = None

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(model for judge in self.judges for model in judge.models)


@dataclass(frozen=True, eq=False)
class PromptCall(Called):
    prompt: Prompt
    model: Model

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)


@dataclass(frozen=True, eq=False)
class Similarity(Called):
    model: Model

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)


@dataclass(frozen=True, eq=False)
class Attach(Called):
    """Reading the file that an `attach` names."""

    paths: ProjectPaths
    span: SourceSpan
    reads_row: bool
    path: Closure | None  # None if it reads the variable of a comprehension


Effect: TypeAlias = Judgement | PromptCall | Similarity | LocalFunction | Attach


@dataclass(frozen=True)
class Variant:
    """Which of a declaration's targets this is, where `vary` or a list of models makes several."""

    declaration: str
    labels: Mapping[str, str]  # for each varied name, its value as reports show it
    identity: str | None = None  # where its name has the place of a value, that name with a hash of the value


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    kind: TargetKind
    inputs: Closure  # a record of what it is given for a row, or Unscored
    extract: Closure | None = None
    extract_node: Expression | None = None
    extract_sites: tuple[Site, ...] = ()  # those of `sites` that are in it
    where: Closure | None = None
    sites: tuple[Site, ...] = ()
    cache: bool = False
    concurrency: int = 8
    timeout: float = 300
    summary: str = ""  # what it is, in a few words
    columns: frozenset[str] = frozenset()  # those that its inputs read
    replaces: "Target | None" = None  # the target whose stored results this one gives
    user: SimulatedUser | None = None
    # Its own `conversation`, `cost` and `tokens`, each an expression over its reply and the row.
    reported: Mapping[str, Closure] = field(default_factory=dict)
    has_state: bool = False
    variant: Variant | None = None
    fingerprint: str = ""  # of all in its declaration that shapes its output

    @property
    def extract_text(self) -> str:
        return self.extract_node.span.folded if self.extract_node else ""

    @cached_property
    def reports(self) -> set[str]:
        """The results that it has, of those that not every target has."""
        features = self.kind.features
        if "conversation" in self.reported:
            features |= Feature.CONVERSATION
        if self.user:
            features |= Feature.SIMULATED_USER
        if self.has_state:
            features |= Feature.STATE
        names = {name for name, info in RESULTS.items() if info.reported_by and info.reported_by & features}
        return names | self.reported.keys()

    @cached_property
    def is_agent(self) -> bool:
        """Whether its conversation says more than its output, and so is kept."""
        reports_conversation = "conversation" in self.reported or self.kind.is_traced
        return bool(self.user or self.has_state or reports_conversation or self.kind.most_steps)

    @property
    def original(self) -> "Target":
        return self.replaces or self

    def why_unreported(self, result: str) -> str | None:
        """Say why it has no such result, if it never has."""
        info = RESULTS.get(result)
        if info is None or info.reported_by is None or not info.is_named or result in self.reports:
            return None
        if info.reported_by in (Feature.STATE, Feature.WORKSPACE):
            return f"`{self.name}` has no `{info.given_by}`, so it has no `{result}`"
        if self.kind.is_recorded:
            return f"`{self.name}` is recorded, so it has no `{result}`"
        return f"`{self.name}` is not a model, so it cannot report `{result}`"

    @cached_property
    def absent_results(self) -> dict[str, Unscored]:
        """What each result that a spec can name is on a row for which the target does not give it."""
        absent: dict[str, Unscored] = {}
        for name, info in RESULTS.items():
            if reason := self.why_unreported(name):
                absent[name] = NeverReported(reason, "not reported")
            elif info.is_named:
                absent[name] = Unscored(info.why_unknown, "not reported")
        return absent


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    span: SourceSpan
    table: Table | None  # None for a Python dataset, until the run starts
    key: SourceSpan | None  # where the spec names its key column, if it does
    where: Closure | None
    cluster: str | None
    rename: Mapping[str, str]  # the new name, to the file's
    has_untrusted_rows: bool = False  # whether a library that is not trusted supplies some of them

    def cluster_of(self, row: Row) -> str | None:
        """A row with a blank there is a cluster of its own."""
        if not self.cluster:
            return None
        return to_text(row.values.get(self.cluster)).strip() or f"row {row.key}"


@dataclass(frozen=True, eq=False)
class Step:
    """What is evaluated for each row: a `let`, a `score`, or a `measure` that a metric needs."""

    kind: str
    name: str
    text: str
    run: Closure
    sites: tuple[Site, ...] = ()
    scale: Scale | None = None
    needs: frozenset[str] = frozenset()  # the lets, scores and results that it names
    columns: frozenset[str] = frozenset()  # all that it reads of the row, through those too
    computes: bool = True  # whether it has a loop or a built-in function, either of which may take long
    reads: frozenset[str] = frozenset()  # the target's results that it rests on, through other steps too
    has_checks: bool = False  # whether it has an `expect` of its own
    needs_answer: bool = False  # whether, without a finished answer, it may only count against the target
    worst: float | None = None  # the value that does so
    node: Expression | None = None  # None for a metric's `where`


@dataclass(frozen=True, eq=False)
class Eval:
    name: str
    doc: str
    dataset: Dataset
    targets: tuple[Target, ...]  # the first is the baseline
    steps: tuple[Step, ...]
    metrics: tuple[Metric, ...]  # the scores' means first
    requirements: tuple[Requirement, ...]
    functions: Mapping[str, Function]  # the user's aggregates, by the name that formulas call them
    repeats: int
    tolerate: float
    labels: Path | None
    reads: frozenset[str]  # which of `baseline`, `labelled`, `latency` and the like its steps read
    has_targets: bool = True  # without, its one target stands for the rows as they are
    rank: str | None = None  # the score or metric that its targets are ranked by
    accepted: Mapping[str, str] = field(default_factory=dict)  # the reason for each accepted blocker, by its id
    server_tools: tuple[CalledName, ...] = ()  # what `called` expects, and only an MCP server can still offer

    @property
    def scores(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "score"]

    @property
    def has_recorded_targets(self) -> bool:
        return any(target.kind.is_recorded for target in self.targets)

    def steps_for(self, scores: Iterable[str]) -> tuple[Step, ...]:
        """Return these scores, and the lets and scores that they need."""
        wanted = set(scores)
        steps = []
        for step in reversed(self.steps):
            if step.kind != "measure" and step.name in wanted:
                steps.append(step)
                wanted |= step.needs
        return tuple(reversed(steps))


ONLY_DATASET = ""  # in `Overrides.datasets`, the one dataset that the evals use, whatever its name


@dataclass(frozen=True)
class Overrides:
    """What the command line or a program puts in place of the spec's own."""

    constants: Mapping[str, Value] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)
    backend: str | None = None
    concurrency: int | None = None
    datasets: Mapping[str, Callable[[], Value]] = field(default_factory=dict)
    targets: Mapping[str, Callable[..., Value]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Spec:
    path: Path
    evals: Mapping[str, Eval]
    rubrics: Mapping[str, Rubric]  # those that the file itself declares
    warnings: tuple[Diagnostic, ...] = field(repr=False)
    sources: tuple[SourceFile, ...] = field(repr=False)  # the spec, then each file that it uses or reads
    environment: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    variables_read: frozenset[str] = field(default=frozenset(), repr=False)  # the values that `env()` gave
    fingerprint: str = ""  # of the sources and of all that was put into them
    meaning: str = ""  # the same, but for layout, comments and limits such as `rpm`
    untrusted: frozenset[Path] = frozenset()  # the files of libraries that are not trusted, other than the standard one
