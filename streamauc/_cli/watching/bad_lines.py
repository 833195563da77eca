"""Counts the lines that are no events, and tells when the flags are at fault instead."""

from streamauc import InputError
from streamauc._cli import wording
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.fields import MisreadingError
from streamauc._cli.watching.json_events import SmallTimeError

#: Past this many in one run, they are shown ever more rarely.
_MOST_SHOWN = 100


class BadLines:
    def __init__(self, count: int, has_classes: bool) -> None:
        #: With those of earlier runs.
        self.count = count
        self._has_classes = has_classes
        self._in_this_run = 0
        self._notes: list[str] = []
        #: How many lines a flag would have saved, and what was wrong with the first.
        self._misread = 0
        self._first_misread = ""

    def add(self, error: ValueError, place: str) -> None:
        self.count += 1
        self._in_this_run += 1
        if isinstance(error, SmallTimeError) or self._is_off_scale(error):
            self._misread += 1
            if self._misread == 1:
                cause = wording.in_flags(error, argument="it", at="on this line")
                self._first_misread = f"{place}: {cause}"
        if self._in_this_run <= _MOST_SHOWN or self._in_this_run.bit_count() == 1:
            terms = {"at": "on this line"}
            if isinstance(error, InputError) and error.argument == "y_true":
                terms["argument"] = "it"
            cause = wording.in_flags(error, **terms)
            self._notes.append(f"{place} is malformed ({self.count:,} so far): {cause}")

    def tell(self, predictions: int) -> None:
        """Print the latest. Stop if a flag would save most lines: the rest are no fair sample."""
        if self._misread > predictions:
            raise MisreadingError(self._first_misread)
        for text in self._notes:
            terminal.note(text)
        self._notes.clear()

    def _is_off_scale(self, error: ValueError) -> bool:
        """Whether the fault is in a row of scores as a whole, as with logits, and not in one."""
        of_scores = isinstance(error, InputError) and error.argument == "y_score"
        return self._has_classes and of_scores and getattr(error, "column", 0) is None
