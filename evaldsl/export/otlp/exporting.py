"""`--export otlp`: a run's rows sent as traces, a batch at a time, with a count of those that arrived."""

import math
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evaldsl.core.environment import load_environment
from evaldsl.core.errors import EvaldslError, MissingExtra, counted
from evaldsl.core.redaction import Redactor
from evaldsl.export.otlp.row_traces import ExportedTrace, RowTraces
from evaldsl.export.otlp.settings import read_settings
from evaldsl.records.run import Run

try:
    from evaldsl.export.otlp.collector import Collector, NotSent
    from evaldsl.export.otlp.trackers import send_annotations, send_assessments, tracker_of
except ImportError as error:
    raise MissingExtra("`--export otlp`", "otel") from error
except ValueError as error:  # the SDK reads some of its variables when it is imported
    raise EvaldslError(f"OpenTelemetry's settings are wrong: {error}", "fix that environment variable") from error

_BATCH_ROWS = 100
_BATCH_BYTES = 1_000_000  # proxies often refuse more than a few megabytes
_TIMEOUTS_IN_A_RUN = 6


@dataclass
class Delivery:
    address: str
    command: str  # that sends the run again
    rows: int = 0
    sent: int = 0  # rows that arrived whole, with their scores
    reason: str | None = None  # why the others did not

    @property
    def message(self) -> str:
        if self.reason is None:
            return f"Sent {counted(self.sent, 'row')} to {self.address}"
        lost = self.rows - self.sent
        verb = "was" if lost == 1 else "were"
        return f"{lost:,} of {counted(self.rows, 'row')} {verb} not sent to {self.address}: {self.reason}"

    @property
    def hint(self) -> str:
        return f"check the collector and the OTEL_EXPORTER_OTLP_ variables, and send the run later: {self.command}"


class Exporter:
    """Making one checks the settings, and sends nothing. They come from the environment and from `folder`'s `.env`."""

    def __init__(self, folder: Path) -> None:
        environment = load_environment(folder)
        settings = read_settings(environment)
        self._redactor = Redactor(settings.secrets, environment)
        self._allowance = math.inf  # seconds of waiting that are left
        try:
            self._collector = Collector(settings)
        except ValueError as error:
            raise EvaldslError(
                f"OpenTelemetry's settings are wrong: {error}", "fix that environment variable"
            ) from error

    @staticmethod
    def command(run: Run, flags: Sequence[str]) -> str:
        """The command that sends a run. `flags` name its store, where that is needed."""
        return shlex.join(["evaldsl", "report", run.address, *flags, "--export", "otlp"])

    def send(self, run: Run, flags: Sequence[str], hurried: bool = False) -> Delivery:
        """Send a run. If `hurried`, give up on a collector that has kept it waiting for several timeouts in all."""
        settings = self._collector.settings
        self._allowance = _TIMEOUTS_IN_A_RUN * settings.timeout if hurried else math.inf
        delivery = Delivery(self._redactor.text(settings.address), self.command(run, flags))
        records = run.rows()
        try:
            self._send_all(map(RowTraces(run.summary, self._redactor).trace_of, records), delivery)
            delivery.rows += sum(1 for _ in records)
        except EvaldslError as error:  # the rows cannot be read
            delivery.rows = max(_rows_in(run), delivery.rows + 1)
            delivery.reason = error.message
        finally:
            self._collector.close()
        return delivery

    def _send_all(self, traces: Iterable[ExportedTrace], delivery: Delivery) -> None:
        for batch in _batches(traces):
            delivery.rows += len(batch)
            try:
                self._send_batch(batch, delivery)
            except NotSent as failure:
                delivery.reason = self._redactor.message(str(failure), 300)
                if failure.is_final:
                    return

    def _send_batch(self, batch: list[ExportedTrace], delivery: Delivery) -> None:
        with self._waiting():
            tracker = tracker_of(self._collector, self._collector.send(batch).headers)
        try:
            if tracker == "MLflow":
                for trace in batch:
                    with self._waiting():
                        send_assessments(self._collector, trace)
                    delivery.sent += 1
                return
            if tracker == "Phoenix":
                with self._waiting():
                    send_annotations(self._collector, batch)
        except NotSent as failure:
            raise NotSent(f"{tracker} accepted some spans without their scores: {failure}", failure.is_final) from None
        delivery.sent += len(batch)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        if self._allowance <= 0:
            limit = _TIMEOUTS_IN_A_RUN * self._collector.settings.timeout
            raise NotSent(f"sending took longer than a run's limit of {limit:g} s; `evaldsl report` has no such limit")
        began = time.monotonic()
        try:
            yield
        finally:
            self._allowance -= time.monotonic() - began


def _rows_in(run: Run) -> int:
    total = 0
    for result in run.summary.evals.values():
        total += sum(target_result.rows for target_result in result.targets.values()) * result.repeats
    return total


def _batches(traces: Iterable[ExportedTrace]) -> Iterator[list[ExportedTrace]]:
    batch = []
    size = 0
    for trace in traces:
        batch.append(trace)
        size += trace.size
        if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
