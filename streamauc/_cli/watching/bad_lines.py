"""Counts the lines that are not valid events, and stops `watch` if the flags are at fault."""

from streamauc import InputError
from streamauc._cli import wording
from streamauc._cli.rendering import terminal
from streamauc._cli.watching.fields import MisreadingError
from streamauc._cli.watching.json_events import SmallTimeError

#: A run shows this many malformed lines. After that, it shows one each time their count doubles.
_MOST_SHOWN = 100


class BadLines:
    """Counts malformed lines, and holds their messages until the main loop's next commit."""

    def __init__(self, earlier_count: int, has_classes: bool) -> None:
        #: The malformed lines of this run and of earlier ones.
        self.count = earlier_count
        self._count_in_this_run = 0
        self._has_classes = has_classes
        self._unprinted_notes: list[str] = []
        #: How many lines another flag would have made valid, and what was wrong with the first.
        self._misread_count = 0
        self._first_misread = ""

    def add(self, error: ValueError, place: str) -> None:
        """Count a line. `place` says where it is, as in "Line 7"."""
        self.count += 1
        self._count_in_this_run += 1

        if isinstance(error, SmallTimeError) or self._looks_like_logits(error):
            self._misread_count += 1
            if self._misread_count == 1:
                cause = wording.in_flags(error, argument="it", at="on this line")
                self._first_misread = f"{place}: {cause}"

        is_power_of_two = self._count_in_this_run.bit_count() == 1
        if self._count_in_this_run <= _MOST_SHOWN or is_power_of_two:
            terms = {"at": "on this line"}
            if isinstance(error, InputError) and error.argument == "y_true":
                terms["argument"] = "it"
            cause = wording.in_flags(error, **terms)
            self._unprinted_notes.append(f"{place} is malformed ({self.count:,} so far): {cause}")

    def check_and_print(self, predictions: int) -> None:
        """Print what was wrong with the latest lines.

        If the misread lines outnumber the valid `predictions`, raise `MisreadingError` instead,
        since the valid ones are then no fair sample.
        """
        if self._misread_count > predictions:
            raise MisreadingError(self._first_misread)
        for text in self._unprinted_notes:
            terminal.note(text)
        self._unprinted_notes.clear()

    def _looks_like_logits(self, error: ValueError) -> bool:
        """Whether the fault is in the classes' scores as a whole, and not in one of them."""
        if not (self._has_classes and isinstance(error, InputError)):
            return False
        return error.argument == "y_score" and error.column is None
