"""What is known of an eval once its figures are made. The rules and the gates read it, and give notices."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from evaldsl.analysis.evidence import Evidence
from evaldsl.comparison.pair import Partner, RunPair
from evaldsl.compiler.plan import EvalPlan
from evaldsl.labels.lookup import LabelGaps
from evaldsl.records.notices import Notice, Severity, accepted, notice
from evaldsl.records.summary import EvalResult
from evaldsl.records.tally import Tally
from evaldsl.stats.formula import Functions
from evaldsl.stats.metric import Metric


@dataclass
class Edits:
    """What `--against` or `--outputs-from` found to differ from the earlier run. The counts are of rows."""

    label: str  # of that run
    inputs: Counter[str] = field(default_factory=Counter)  # by target
    expected: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column or file, and target
    scores: list[str] = field(default_factory=list)  # those that are new or changed
    targets: list[str] = field(default_factory=list)  # those whose stored outputs came from another declaration


@dataclass(frozen=True)
class GateSettings:
    """What holds for all the requirements of a run."""

    regression_tests: int = 1  # how many `no_regression` tests share the chance of a false alarm
    is_baseline: bool = False
    is_strict: bool = False


@dataclass(kw_only=True)
class Figures:
    """An eval's figures and changes, of a run that has just been made or of a stored one."""

    name: str
    result: EvalResult
    tallies: Mapping[str, Tally]
    partners: Mapping[str, Partner]
    pair: RunPair | None  # with the earlier run, if changes are measured from one
    functions: Functions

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
        """Of a fault in this figure. Only a run's own requirements can be blocked."""
        return "warning"

    def is_new(self, target: str, metric: Metric) -> bool:
        """Whether the earlier run, which is one of the same spec, lacks the figure."""
        if not (self.pair and any(self.pair.targets.values())):
            return False
        return target not in self.partners or metric.name not in self.partners[target].definitions


@dataclass(kw_only=True)
class EvalFacts(Figures):
    """All that is known of an eval that has just been run."""

    plan: EvalPlan
    settings: GateSettings
    edits: list[Edits]
    labels: LabelGaps
    _evidence: dict[tuple[str, str], Evidence] = field(default_factory=dict)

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

    def evidence(self, target: str, metric: Metric) -> Evidence:
        if (target, metric.name) not in self._evidence:
            self._evidence[target, metric.name] = Evidence(
                self.name,
                metric,
                [score.name for score in self.plan.eval.scores],
                self.tallies[target],
                self.partners.get(target),
                self.accepted,
                self.labels.unlabelled.get(target, {}),
            )
        return self._evidence[target, metric.name]
