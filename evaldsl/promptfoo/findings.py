"""What the importer has to say: each thing that it left out, with its place, and notes on what it carried over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from evaldsl.core.errors import EvaldslError, listing, shown_path


@dataclass(frozen=True, order=True)
class Place:
    path: Path
    line: int = 1

    def __str__(self) -> str:
        return f"{shown_path(self.path)}:{self.line}"


class ConfigError(EvaldslError):
    def __init__(self, place: Place, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {super().__str__()}"


class ConfigTooLarge(ConfigError):
    """The config is too large. Unlike other errors in a part of it, this ends the import."""


@dataclass(frozen=True, order=True)
class Omission:
    """Something that could change a result, and that the spec does not do."""

    place: Place
    message: str
    remedy: str = ""


@dataclass
class Findings:
    omissions: set[Omission] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)  # in order, and each once
    json_texts: set[Place] = field(default_factory=set)  # the tests whose prompt looks like JSON but is sent as text

    def omit(self, place: Place, message: str, remedy: str | None = None) -> None:
        self.omissions.add(Omission(place, message, remedy or ""))

    def note(self, message: str) -> None:
        self.notes[message] = None

    def note_json_text(self, test: Place) -> None:
        self.json_texts.add(test)

    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        if self.json_texts:
            tests = listing(map(str, sorted(self.json_texts)), most=5)
            notes.append(
                f"A prompt looks like JSON because of a test's variables, at {tests}. It is sent as the user's text. "
                "promptfoo takes it for a list of messages, so such a test fails there with OpenAI's models."
            )
        return notes

    @contextmanager
    def attempt(self, place: Place) -> Iterator[None]:
        """Turns an error in the block into an omission, at this place unless it has its own."""
        try:
            yield
        except ConfigTooLarge:
            raise
        except ConfigError as error:
            self.omit(error.place, error.message, error.hint)
        except EvaldslError as error:
            self.omit(place, error.message, error.hint)


def excerpt(text: object, most: int = 60) -> str:
    """The start of a text on one line, in backticks."""
    line = " ".join(str(text).split())
    if len(line) > most:
        line = line[: most - 1] + "…"
    return f"`{line}`"
