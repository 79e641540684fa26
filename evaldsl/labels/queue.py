"""Which output a rater gets next, while others may be labelling the same sample.

An output on someone's screen holds a lock in the temporary folder, so others get the next one.
"""

import math
import os
import tempfile
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from evaldsl.labels.file import LabelsFile, locked
from evaldsl.labels.label import Label
from evaldsl.labels.outputs import Output
from evaldsl.labels.shown import digest
from evaldsl.labels.votes import votes_of

OVERLAP = 0.2  # the share of a sample that a rater also labels after others, by default


class RaterQueue:
    """The outputs that need a label, in the sample's order, and among them a share of those that others have labelled.

    The choice never depends on what a label says, so the labelled outputs stay a random sample. With `settles`, the
    outputs that need a label are the ties.
    """

    def __init__(self, outputs: Sequence[Output], rater: str, overlap: float, settles: bool = False) -> None:
        self.rater = rater
        self.overlap = overlap
        self.settles = settles
        self.outputs = outputs
        self.files = {path: LabelsFile(path) for path in dict.fromkeys(output.score.file for output in outputs)}
        self.needed: deque[Output] = deque()
        self.repeated = 0  # how many of others' outputs it has given
        self._of_others: deque[Output] = deque()
        self._given = 0
        self._most_repeated = math.ceil(round(overlap * len(outputs), 9))
        self._claim = ExitStack()
        for output in outputs:
            if self._needs_label(output):
                self.needed.append(output)
            else:
                self._pass_over(output)

    @property
    def repeats_left(self) -> int:
        return max(0, min(len(self._of_others), self._most_repeated - self.repeated))

    def labels_of(self, output: Output) -> list[Label]:
        return output.labels_in(self.files[output.score.file].read())

    def take(self) -> Output | None:
        """The next output, or None at the end."""
        self.release()
        self._given += 1
        is_repeat_due = self.repeats_left and self.repeated + 1 <= round(self.overlap * self._given, 9)
        if not is_repeat_due and (output := self._take_needed()):
            return output
        if not self.repeats_left:
            return None
        self.repeated += 1
        return self._of_others.popleft()

    def release(self) -> None:
        """Lets others have the output that was taken last."""
        self._claim.close()

    def _take_needed(self) -> Output | None:
        """The first that nobody else has on their screen or, if there is none, one that somebody has."""
        claimed: list[Output] = []
        found = None
        while self.needed and not found:
            output = self.needed.popleft()
            is_free = self._try_claim(output)  # before reading, since its holder may be saving a label
            if not self._needs_label(output):
                self.release()
                self._pass_over(output)
            elif is_free:
                found = output
            else:
                claimed.append(output)
        if claimed and not found:
            found = claimed.pop(0)
        self.needed.extendleft(reversed(claimed))
        return found

    def _try_claim(self, output: Output) -> bool:
        name = digest(os.path.realpath(output.score.file), output.id)
        try:
            self._claim.enter_context(locked(Path(tempfile.gettempdir(), f"evaldsl-label-{name}.lock"), 0))
        except (TimeoutError, PermissionError):  # the second, if another account has it
            return False
        except OSError:  # without claims, the worst is that two people label one output
            return True
        return True

    def _needs_label(self, output: Output) -> bool:
        labels = self.labels_of(output)
        if self.settles:
            return votes_of(labels, output.score.scale).is_tie
        return all(label.settles for label in labels)

    def _pass_over(self, output: Output) -> None:
        """Notes a labelled output. A label that names nobody may be this rater's own, so it is not repeated."""
        labels = [label for label in self.labels_of(output) if label.rater and not label.settles]
        if self.settles or all(label.is_by(self.rater) for label in labels):
            return
        # Whoever settled it has seen the others' labels, and so can give no independent one.
        if any(label.is_by(self.rater) for label in self.labels_of(output)):
            self._most_repeated -= 1
        else:
            self._of_others.append(output)
