"""What `evaldsl test` found: for a terminal, as JSON and as JUnit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from evaldsl.analysis.wording import conclusion, interval, money, number, p_value
from evaldsl.core.content import display_text
from evaldsl.core.errors import counted
from evaldsl.core.values import Unscored, to_plain, to_text
from evaldsl.reports.junit import JUnitCase, Suite, junit_xml
from evaldsl.reports.text import harmless, one_line, styled, table, wrapped
from evaldsl.runtime.rubric_tests import RubricTestResult, TestedRubrics
from evaldsl.stats import adjust, compare, estimate
from evaldsl.stats.figures import Figure
from evaldsl.stats.formula import Aggregate, Column, Frame

FORMAT = 1

_PASS_RATE = Aggregate("mean", (Column("passed", "truth", 0, 1),))
_JUNIT: dict[str, Any] = {"passed": "passed", "missed": "failed", "unscored": "error"}


@dataclass(frozen=True)
class RubricTestReport:
    tried: TestedRubrics
    min_pass: float
    untested: Sequence[str]  # the rubrics that have no tests

    @cached_property
    def rubrics(self) -> dict[str, dict[str, list[RubricTestResult]]]:
        """The outcomes by rubric, then by judge."""
        grouped: dict[str, dict[str, list[RubricTestResult]]] = defaultdict(lambda: defaultdict(list))
        for outcome in self.tried.outcomes:
            grouped[_rubric_of(outcome)][outcome.test.judge].append(outcome)
        return grouped

    @cached_property
    def judges(self) -> dict[str, Figure]:
        """Each judge's pass rate over all the tests and, after the first, its paired change from the first's."""
        frames: dict[str, Frame] = defaultdict(lambda: Frame(columns={"passed": []}))
        for outcome in self.tried.outcomes:
            frame = frames[outcome.test.judge]
            frame.keys.append(f"{_rubric_of(outcome)} {outcome.test.number}")
            failed = isinstance(outcome.verdict, Unscored)
            frame.columns["passed"].append(outcome.verdict if failed else outcome.status == "passed")
        figures = {judge: estimate(_PASS_RATE, frame) for judge, frame in frames.items()}
        first, *others = frames
        for judge in others:
            figures[judge].change = compare(_PASS_RATE, frames[judge], frames[first])
        adjust([figure.change for figure in figures.values() if figure.change])
        return figures

    def falls_short(self, outcomes: Sequence[RubricTestResult]) -> bool:
        return _count(outcomes, "passed") / len(outcomes) < self.min_pass

    @property
    def status(self) -> str:
        if self.tried.stopped or _count(self.tried.outcomes, "unscored"):
            return "incomplete"
        return "failed" if self._short() else "passed"

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "incomplete": 3}[self.status]

    def _short(self) -> list[str]:
        return [name for name, judged in self.rubrics.items() if any(map(self.falls_short, judged.values()))]

    def lines(self, width: int) -> Iterator[str]:
        yield from self._misses(width)
        rows = [[one_line(name), *map(self._tally, judged.values())] for name, judged in self.rubrics.items()]
        yield from table(["rubric", *map(one_line, self.judges)], rows)
        yield ""
        headers = ["judge", "pass rate", "95% interval", "tests", "change", "its interval", "p", "finding"]
        yield from table(headers, [_judge_row(*pair) for pair in self.judges.items()], ("pass rate", "change", "p"))
        yield ""
        if self.untested:
            yield from wrapped(", ".join(self.untested), width, "Without tests: ", "  ")
        usage = self.tried.usage
        yield f"{counted(usage.calls, 'call')} made, {usage.cached:,} from the cache, cost {money(usage.cost)}"
        yield self._conclusion()

    def _misses(self, width: int) -> Iterator[str]:
        said: set[str] = set()  # a server that is down fails every test in the same words
        for outcome in self.tried.outcomes:
            if outcome.status == "passed" or (outcome.status == "unscored" and _message(outcome) in said):
                continue
            said.add(_message(outcome))
            title = f"{_rubric_of(outcome)}, test {outcome.test.number}, judged by {outcome.test.judge}"
            yield f"{styled(outcome.status, 'red')} {styled(one_line(title), 'bold')}"
            yield from wrapped(_message(outcome), width)
            for name, text in _details(outcome):
                yield from wrapped(one_line(text), width, f"  {styled(one_line(name) + ':', 'dim')} ", "    ")
            yield ""

    def _tally(self, outcomes: Sequence[RubricTestResult]) -> str:
        unscored = _count(outcomes, "unscored")
        remark = (
            f", {unscored} unscored" if unscored else ", below the required rate" if self.falls_short(outcomes) else ""
        )
        return f"{_count(outcomes, 'passed')} of {len(outcomes)} passed{remark}"

    def _conclusion(self) -> str:
        rate = f"a pass rate of {self.min_pass:g}"
        if self.status == "incomplete":
            stopped = f" Stopped: {harmless(self.tried.stopped)}" if self.tried.stopped else ""
            unscored = counted(_count(self.tried.outcomes, "unscored"), "test")
            return f"{styled('Incomplete:', 'yellow')} {unscored} could not be scored.{stopped}"
        if short := self._short():
            return (
                f"{styled('Failed:', 'red')} {len(short)} of {counted(len(self.rubrics), 'rubric')} fell below {rate}."
            )
        return f"{styled('Passed:', 'green')} every rubric reached {rate}."

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "status": self.status,
            "stopped": self.tried.stopped,
            "min_pass": self.min_pass,
            "judges": {judge: asdict(figure) for judge, figure in self.judges.items()},
            "rubrics": {
                name: {judge: self._tally_json(outcomes) for judge, outcomes in judged.items()}
                for name, judged in self.rubrics.items()
            },
            "untested": list(self.untested),
            "usage": self.tried.usage.model_dump(mode="json"),
        }

    def _tally_json(self, outcomes: Sequence[RubricTestResult]) -> dict[str, Any]:
        counts = {status: _count(outcomes, status) for status in _JUNIT}
        return {"fingerprint": outcomes[0].test.rubric.fingerprint, **counts, "tests": list(map(_json, outcomes))}

    def as_junit(self) -> str:
        return junit_xml(
            [
                Suite(f"{name} ({judge})", list(map(_case, outcomes)))
                for name, judged in self.rubrics.items()
                for judge, outcomes in judged.items()
            ]
        )


def _rubric_of(outcome: RubricTestResult) -> str:
    return f"{outcome.test.file.removesuffix('.eval')}.{outcome.test.rubric.name}"


def _count(outcomes: Iterable[RubricTestResult], status: str) -> int:
    return sum(outcome.status == status for outcome in outcomes)


def _message(outcome: RubricTestResult) -> str:
    if isinstance(verdict := outcome.verdict, Unscored):
        return verdict.reason
    flipped = " (the two orders disagreed)" if verdict.flipped else ""
    return f"expected {to_text(outcome.test.example.verdict)}, got {verdict.label or number(verdict.value)}{flipped}"


def _details(outcome: RubricTestResult) -> list[tuple[str, str]]:
    test, verdict = outcome.test.example, outcome.verdict
    reasons = {"the test's reason": test.because, "the judge's reasoning": getattr(verdict, "reasoning", "")}
    texts = ((name, display_text(value)) for name, value in (*test.arguments.items(), *reasons.items()))
    return [(name, text) for name, text in texts if text]


def _judge_row(judge: str, figure: Figure) -> list[str]:
    tests = f"{figure.n:,} scored" + f", {figure.unscored:,} not" * bool(figure.unscored)
    row = [one_line(judge), number(figure.value), interval(figure), tests]
    if not (change := figure.change):
        return [*row, "", "", "", ""]
    finding = conclusion(change, "higher").replace(" row", " test")
    return [*row, number(change.value, signed=True), interval(change, signed=True), p_value(change), finding]


def _json(outcome: RubricTestResult) -> dict[str, Any]:
    test, verdict = outcome.test.example, outcome.verdict
    asked = {"status": outcome.status, "arguments": to_plain(dict(test.arguments)), "expected": test.verdict}
    if isinstance(verdict, Unscored):
        return asked | {"value": None, "reason": verdict.reason}
    return asked | {"value": verdict.value, "label": verdict.label, "reasoning": verdict.reasoning}


def _case(outcome: RubricTestResult) -> JUnitCase:
    name = f"test {outcome.test.number} ({outcome.test.judge})"
    detail = "\n".join(f"{part}: {text}" for part, text in _details(outcome))
    return JUnitCase(name, _rubric_of(outcome), _JUNIT[outcome.status], _message(outcome), detail)
