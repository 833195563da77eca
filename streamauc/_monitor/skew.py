"""Keeps one event with a wrong clock from moving a monitor's time, or else warns of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamauc._inputs.times import SECOND
from streamauc._messages import say
from streamauc._monitor.event_forms import Event
from streamauc._monitor.id_log import LABELLED, PREDICTED

#: So many later events confirm a time by coming near or after it, or refute it by coming before.
#: One is enough to confirm the very first, against which nothing speaks.
CONFIRMING, REFUTING = 2, 5
#: An event of the other sort, or one that is behind the rest anyway, has this share of a say.
_WEAK = 4
#: Labels without a time wait behind their held prediction, while fewer events than this are held.
_MOST_HELD = 64
#: A jump is warned of at once only if it times out at least this many entries.
_MANY = 10

#: Whether a time, beside the monitor's, is too far in the future for any number to confirm.
Absurd = Callable[[int, "int | None"], bool]


class Doubted(NamedTuple):
    event: Event
    confirming: int = 0
    #: In weak votes.
    refuting: int = 0


class Gate(NamedTuple):
    skew: int
    held: tuple[Doubted, ...] = ()
    #: The predictions and the labels that have been set aside.
    skewed: tuple[int, int] = (0, 0)

    def offered(self, event: Event, now: int | None, absurd: Absurd) -> tuple[Gate, list[Event]]:
        """Give the next gate, and the events that pass now, in order."""
        held, time = self.held, event.time
        if time is None:
            if len(held) < _MOST_HELD and any(own.event.id == event.id for own in held):
                return self._replace(held=(*held, Doubted(event))), []
            return self, [event]
        if not held and now is not None and time <= now:
            return self, [event]
        votes = (self._voted(own, event, now) for own in held)
        new = Doubted(event, CONFIRMING * event.live)
        return self._replace(held=(*votes, new)).settled(now, absurd)

    def _voted(self, own: Doubted, voter: Event, now: int | None) -> Doubted:
        # An id's two events may well come from one clock.
        if own.event.time is None or (own.event.id is not None and own.event.id == voter.id):
            return own
        if (voter.time or 0) >= own.event.time - self.skew:
            return own._replace(confirming=own.confirming + 1)
        alike = voter.sort & own.event.sort and (now is None or (voter.time or 0) >= now)
        return own._replace(refuting=own.refuting + (_WEAK if alike else 1))

    def ended(self, latest: float) -> Gate:
        """No more events will come. Believe those that none has contradicted, up to some time."""

        def judged(own: Doubted) -> Doubted:
            lone = not own.confirming and (own.event.time or 0) > latest
            return Doubted(
                own.event, *(0, REFUTING * _WEAK) if own.refuting or lone else (CONFIRMING, 0)
            )

        return self._replace(held=tuple(map(judged, self.held)))

    def settled(self, now: int | None, absurd: Absurd) -> tuple[Gate, list[Event]]:
        held, passing, (predictions, labels), place = list(self.held), [], self.skewed, 0
        while place < len(held):
            event, confirming, refuting = held[place]
            if (time := event.time) is None:
                good, bad = all(own.event.id != event.id for own in held[:place]), False
            else:
                good = (
                    confirming > 0
                    if now is None
                    else confirming >= CONFIRMING or time <= now + self.skew
                )
                bad = absurd(time, now) if good else refuting >= REFUTING * _WEAK
            if not (good or bad):
                place += 1
                continue
            del held[place]
            if bad:
                predictions += bool(event.sort & PREDICTED)
                labels += bool(event.sort & LABELLED)
            else:
                passing.append(event)
                now = now if time is None or (now is not None and time < now) else time
            place = 0
        return Gate(self.skew, tuple(held), (predictions, labels)), passing

    def added_to(self, counts: dict[str, int]) -> dict[str, int]:
        sorts = [own.event.sort for own in self.held]
        held = [sum(bool(sort & side) for sort in sorts) for side in (PREDICTED, LABELLED)]
        more = {"predictions": held[0] + self.skewed[0], "labels": held[1] + self.skewed[1]}
        more |= {"waiting": sum(held), "late": sum(self.skewed), "skewed": sum(self.skewed)}
        return counts | {name: counts.get(name, 0) + count for name, count in more.items()}


class Jumps(NamedTuple):
    """What a monitor has noticed of the events that no gate stopped. It is not saved."""

    #: The furthest that one event has moved time.
    widest: int = 0
    #: The last event to move it by over half the timeout, until the next ones bear it out.
    suspect: Event | None = None
    #: The events since, all of which were too old to wait.
    lost: int = 0

    def minds(self, time: int, now: int | None, timeout: int) -> bool:
        return now is None or bool(self.suspect) or time - now > min(self.widest, timeout // 2)

    def after(
        self, event: Event, now: int | None, timeout: int, waiting: int, left: int
    ) -> tuple[Jumps, str | None]:
        """Take an event, the time before it, and the waiting entries before and after."""
        assert event.time is not None
        jump = 0 if now is None else event.time - now
        if now is None or 2 * jump > timeout:
            if jump > 3 * self.widest and waiting - left >= max(_MANY, waiting / 2):
                harm = f"timed out {waiting - left:,} of {waiting:,} waiting ids"
                return Jumps(jump), _warning(event, harm)
            return Jumps(max(self.widest, jump), event), None
        if self.suspect is None or -jump <= timeout or event.sort == PREDICTED | LABELLED:
            return Jumps(max(self.widest, jump)), None
        if self.lost + 1 < REFUTING:
            return self._replace(lost=self.lost + 1), None
        return Jumps(self.widest), _warning(self.suspect, "made those after it too old to wait")


def _warning(event: Event, harm: str) -> str:
    text = (
        "the {sort} with the id {id!r:.80} moved time on to {time}Z, which {harm}. If its clock "
        "is wrong, results are too; a {max_skew} well under {label_timeout} sets such events aside"
    )
    sort, time = ("prediction", "label", "row")[event.sort - 1], (event.time or 0) // SECOND
    return say(text, sort=sort, id=event.id, time=np.datetime64(time, "s"), harm=harm)
