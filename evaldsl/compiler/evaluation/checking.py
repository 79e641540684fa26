"""What `expect` does for one row."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from evaldsl.assertions import Check, CheckedOutput, CheckOutcome, CheckReader
from evaldsl.assertions.reading import read_amount, threshold_of_test
from evaldsl.assertions.rows import RowValues
from evaldsl.assertions.scoring import combine, run_check
from evaldsl.compiler.evaluation.gaps import ABSENCE_TEST
from evaldsl.compiler.evaluation.scope import PENDING, Closure, Pending, Placeholder, Scope, Site
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import ROW_THRESHOLD, Missing, Unscored, Value, failure_in, is_blank_text

_NOT_REPORTED = Unscored(
    "the checks in the earlier run's row need a result that the current checks do not use", "not reported"
)


@dataclass(eq=False)
class Expectation:
    output: Closure
    checks: Closure
    threshold: Closure
    step: str
    reader: CheckReader
    header_of: Callable[[str], str | None]
    results: dict[str, Closure] = field(default_factory=dict)  # what the checks read, by name
    sites: dict[str, Site] = field(default_factory=dict)  # what they call, by name

    def read(self, scope: Scope, reader: CheckReader, row: RowValues) -> tuple[list[Check], float | None]:
        given = self.threshold(scope)
        threshold = read_amount(threshold_of_test(row) if given is None else given, "the row's `threshold`")
        return reader.read(self.checks(scope), row), threshold

    def run(self, scope: Scope) -> Value:
        output, wanted = self.output(scope), len(scope.wanted)
        if output is None or output is PENDING:
            return output
        try:
            checks, threshold = self.read(scope, self.reader, RowValues(scope.row, self.header_of))
        except EvaldslError as error:  # only the row of an earlier run can get here without having been validated
            return Unscored(error.message, "bad data")
        lack = None if isinstance(output, Placeholder) else _lack_of(output)
        subject = self._subject(scope, output.reason if isinstance(output, Placeholder) else output)
        if (scored := combine(checks, threshold, lambda check: lack or run_check(check, subject))) is None:
            return None
        waiting = [it.failure for it in scored.results if isinstance(it.failure, Pending)]
        if len(scope.wanted) > wanted or PENDING in waiting:
            return PENDING
        if waiting or isinstance(output, Placeholder):
            return waiting[0] if waiting else output
        scope.checks.setdefault(self.step, {})[self, scope.turns] = scored.results
        if is_blank_text(output) and any(result.type == "equals" and result.passed for result in scored.results):
            scope.marks += (ABSENCE_TEST,)
        if threshold is not None:
            scored.results.append(scored.as_result(ROW_THRESHOLD, threshold))
        return scored.passed if lack is None else isinstance(lack, Unscored) and lack

    def _subject(self, scope: Scope, output: Value) -> CheckedOutput:
        made: Counter[str] = Counter()

        def call(name: str, arguments: dict[str, Value]) -> Value:
            if name not in self.sites:
                return _NOT_REPORTED
            made[name] += 1
            turns, scope.turns = scope.turns, (*scope.turns, made[name])
            answer = scope.ask(self.sites[name], arguments)
            scope.turns = turns
            return answer

        return CheckedOutput(
            output, lambda name: self.results[name](scope) if name in self.results else _NOT_REPORTED, call
        )


def _lack_of(output: Value) -> CheckOutcome | Unscored | None:
    """What every check comes to without an output. A missing one fails those with `not-` too."""
    if isinstance(output, Missing):
        return output.in_check() or CheckOutcome(False, f"there is no output: {output.reason}", 0)  # type: ignore[return-value]
    return failure_in(output)
