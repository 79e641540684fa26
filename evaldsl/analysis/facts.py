"""What is known of an eval once its figures are made. The rules and the gates read it, and give notices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from evaldsl.analysis.appended import AppendedRows
from evaldsl.analysis.evidence import Evidence
from evaldsl.analysis.filling import InputEdit
from evaldsl.analysis.partners import Partner
from evaldsl.analysis.tally import Tally
from evaldsl.analysis.unpaired import Sides
from evaldsl.comparison.pair import RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.labels.lookup import LabelGaps
from evaldsl.records.notices import Notice, Severity, accepted, notice
from evaldsl.records.summary import EvalResult, TargetResult
from evaldsl.stats.figures import Change, Figure
from evaldsl.stats.formula import Frame
from evaldsl.stats.metric import Metric


@dataclass
class Edits:
    """What `--against` or `--outputs-from` found to differ from the earlier run. The counts are of rows."""

    label: str  # of that run
    inputs: Mapping[str, Sequence[InputEdit]] = field(default_factory=dict)  # by target
    expected: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column or file, and target
    scores: list[str] = field(default_factory=list)  # those that are new or changed
    targets: list[str] = field(default_factory=list)  # those whose stored outputs came from another declaration


def input_edits_of(target: str, edits: Sequence[Edits]) -> list[InputEdit]:
    """The edits of one target's inputs, since each earlier run that is read."""
    found: list[InputEdit] = []
    for edited in edits:
        found += edited.inputs.get(target, ())
    return found


@dataclass(frozen=True)
class GateSettings:
    """What holds for all the requirements of a run."""

    regression_tests: int = 1  # how many `no_regression` tests share the chance of a false alarm
    is_baseline: bool = False
    is_strict: bool = False


@dataclass(frozen=True)
class Shift:
    """How far one of an earlier run's figures moved when its outputs were scored again."""

    metric: Metric
    change: Change  # of its outputs' new scores, from those that it reported
    today: Change  # of the later run's scores, from those that it reported
    keys: list[str]  # of the rows that were scored differently
    label: str | None = None  # whose share moved


@dataclass(frozen=True)
class EarlierData:
    """A target's required figures, as they would be had nobody edited the data since the earlier run."""

    frames: tuple[Frame, Frame]  # today's, and the earlier run's
    before: dict[str, Figure]
    after: dict[str, Figure]  # with their changes


@dataclass(frozen=True)
class TargetFacts:
    """One target's figures and changes, with what they were made from."""

    name: str
    result: TargetResult
    tally: Tally
    partner: Partner | None
    incomplete: Mapping[str, str]  # by metric, why too few of its rows are scored
    shifts: Sequence[Shift]  # those that are clear, and not for the better

    @property
    def figures(self) -> Mapping[str, Figure]:
        return self.result.metrics

    @property
    def frame(self) -> Frame:
        return self.tally.frame

    @property
    def noisy(self) -> int:
        """How many of its figures count rows that the partner's do not."""
        return sum(figure.change is not None and figure.change.n < figure.n for figure in self.figures.values())


@dataclass(kw_only=True)
class ComparisonFacts:
    """An eval's figures and changes, of a run that has just been made or of a stored one."""

    name: str
    result: EvalResult
    targets: Mapping[str, TargetFacts]
    pair: RunPair | None  # with the earlier run, if changes are measured from one

    @property
    def is_stored(self) -> bool:
        """Whether the run was made earlier, so that no requirement is being checked."""
        return True

    @property
    def other_side(self) -> str:
        """What changes are measured from, as a message calls it."""
        if self.pair:
            return self.pair.label
        return f"`{self.result.baseline}`"

    def paired_targets(self) -> Iterator[tuple[TargetFacts, Partner]]:
        for target in self.targets.values():
            if target.partner:
                yield target, target.partner

    def notice(
        self,
        severity: Severity,
        code: str,
        message: str,
        hint: str | None = None,
        *,
        target: str | None = None,
        metric: str | None = None,
        subject: str | None = None,
    ) -> Notice:
        return notice(severity, code, message, hint, eval=self.name, target=target, metric=metric, subject=subject)

    def severity_for(self, target: str | None = None, metric: str | None = None) -> Severity:
        """The severity of a fault in this figure. Only a run's own requirements can be blocked."""
        return "warning"

    def was_left_out(self, target: TargetFacts) -> bool:
        """Whether the earlier run's spec had the target, which was not run."""
        if not self.pair or target.partner:
            return False
        return target.name in self.pair.before.summary.not_run.get(self.name, ())

    def is_new(self, target: TargetFacts, metric: Metric) -> bool:
        """Whether the earlier run, which is one of the same spec, lacks the figure."""
        if not (self.pair and self.pair.has_partners):
            return False
        return target.partner is None or metric.name not in target.partner.definitions


@dataclass(kw_only=True)
class EvalFacts(ComparisonFacts):
    """All that is known of an eval that has just been run."""

    plan: EvalPlan
    settings: GateSettings
    edits: list[Edits]
    earlier_data: Mapping[str, EarlierData]  # by target, where it differs from today's
    appended: Mapping[str, AppendedRows]  # by target
    labels: LabelGaps
    _evidence: dict[tuple[str, str], Evidence] = field(default_factory=dict)
    _sides: dict[tuple[str, str], Sides] = field(default_factory=dict)

    @property
    def is_stored(self) -> bool:
        return False

    @property
    def accepted(self) -> Mapping[str, str]:
        return self.plan.eval.accepted

    def severity_for(self, target: str | None = None, metric: str | None = None) -> Severity:
        for name, target_result in self.result.targets.items():
            if target in (None, name) and target_result.gated and metric in (None, *target_result.gated):
                return "blocker"
        return "warning"

    def settled(self, found: Notice) -> Notice:
        """The notice, or a note in its place if the spec accepts it."""
        if found.severity != "note" and found.id in self.accepted:
            return accepted(found, self.accepted[found.id])
        return found

    def evidence(self, target: TargetFacts, metric: Metric) -> Evidence:
        key = target.name, metric.name
        if key not in self._evidence:
            self._evidence[key] = Evidence(
                eval_name=self.name,
                metric=metric,
                scores=[score.name for score in self.plan.eval.scores],
                tally=target.tally,
                partner=target.partner,
                accepted=self.accepted,
                input_edits=input_edits_of(target.name, self.edits),
                unlabelled=self.labels.unlabelled.get(target.name, {}),
                label_readers=[step.name for step in self.plan.eval.steps if "labelled" in step.reads],
                noisy=target.noisy,
            )
        return self._evidence[key]

    def sides(self, target: TargetFacts, metric: Metric) -> Sides | None:
        """None where the figure is not compared with the partner's."""
        if not (target.partner and target.figures[metric.name].change):
            return None
        key = target.name, metric.name
        if key not in self._sides:
            self._sides[key] = Sides(metric, target.tally, target.partner.tally)
        return self._sides[key]
