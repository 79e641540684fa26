"""A person's answers: one key each at a terminal, or the same keys from a pipe."""

import sys
from collections import deque
from typing import Literal, TypeAlias

import click

from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Point, Scale, preview
from evaldsl.labels.scores import Score, point_of

Command: TypeAlias = Literal["undo", "skip", "quit"]
COMMANDS: dict[str, Command] = {"u": "undo", "s": "skip", "q": "quit"}


def keys_of(scale: Scale) -> dict[str, Point]:
    """A digit stands for itself, and a label has a letter of its own. Labels without one are numbered."""
    if scale.kind == "labels":
        return _lettered(scale) or {str(number): point for number, point in enumerate(scale.points, 1)}
    single = scale.kind == "whole" and scale.low >= 0 and scale.high <= 9
    return {point.label: point for point in scale.points} if single else {}


def _lettered(scale: Scale) -> dict[str, Point] | None:
    """Each label's initial if that is free, and otherwise its first free letter. Shorter labels choose first."""
    letters: dict[Point, str] = {}
    for reach in (1, None):
        for point in sorted(scale.points, key=lambda point: len(point.label)):
            own = (it for it in point.label.lower()[:reach] if it.isascii() and it.isalnum())
            if point not in letters and (free := [it for it in own if it not in (*COMMANDS, *letters.values())]):
                letters[point] = free[0]
    return {letters[point]: point for point in scale.points} if len(letters) == len(scale.points) else None


def spelt_out(text: str, scale: Scale) -> str:
    """The label that a written key stands for, if the key is the initial of no other label. Other text stays."""
    key = text.lower()
    point = keys_of(scale).get(key) if key.isalpha() else None
    return point.label if point and [it for it in scale.points if it.label.lower().startswith(key)] == [point] else text


def takes_one_key(scale: Scale) -> bool:
    """Otherwise an answer is typed, and ended with Enter."""
    return {len(key) for key in keys_of(scale)} == {1}


def point_for(word: str, scale: Scale) -> Point | None:
    """By its key or its name. Where the keys are numbers, a number never means a point's value."""
    keys = keys_of(scale)
    return keys.get(word.lower()) or (scale.point_named(word) if keys else point_of(word, scale))


def _meaning(word: str, scale: Scale) -> Point | Command | None:
    in_full = next((command for command in COMMANDS.values() if command == word.lower()), None)
    return COMMANDS.get(word.lower()) or point_for(word, scale) or in_full


def _pressed() -> str:
    try:
        return click.getchar() or "q"
    except EOFError:
        return "q"


class Keyboard:
    def __init__(self) -> None:
        self.live = sys.stdin is not None and sys.stdin.isatty()
        self._words: deque[str] = deque()

    def answer(self, score: Score) -> Point | Command | None:
        """None for a wrong key at the terminal. The end of the input quits."""
        if not self.live:
            return self._piped(score)
        if not takes_one_key(score.scale):
            line = sys.stdin.readline()
            return _meaning(line.strip(), score.scale) if line else "quit"
        # An arrow key or a paste comes as several characters, and none of them is a label.
        return _meaning(pressed, score.scale) if len(pressed := _pressed()) == 1 else None

    def last_word(self) -> Command:
        """After the last output, all that is left is to undo it."""
        word = _pressed() if self.live else self._word()
        return "undo" if word.lower() in ("u", "undo") else "quit"

    def _word(self, scale: Scale | None = None) -> str:
        """A line that is one of the scale's labels is one word, even with spaces in it."""
        while not self._words:
            if not (line := sys.stdin.readline().lstrip("\ufeff") if sys.stdin else ""):
                return "q"
            self._words.extend([line.strip()] if scale and scale.point_named(line) else line.split())
        return self._words.popleft()

    def _piped(self, score: Score) -> Point | Command:
        """A wrong key stops it, since each later key would go to the wrong output."""
        word = self._word(score.scale)
        if found := _meaning(word, score.scale):
            return found
        if takes_one_key(score.scale) and all(_meaning(key, score.scale) for key in word):
            self._words.extendleft(reversed(word))
            return self._piped(score)
        hint = f"the keys are {', '.join(keys_of(score.scale)) or score.answers}, u, s and q; earlier labels are kept"
        raise EvaldslError(f"{preview(word)} is not a label of `{score.name}`", hint)
