"""A message, and the queue of one partition's messages that wait for their turn."""

from __future__ import annotations

import itertools
import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

#: A partition's time is told by its next few messages, so one wrong clock does not hold it back.
LOOKAHEAD = 3
#: For this many seconds, a partition that was seen to have no more is taken to be so.
_DRAINED_FOR = 0.5


class Message(NamedTuple):
    """One message of a topic.

    Attributes:
        topic: The topic's name.
        partition: The partition's number.
        offset: The message's place in that.
        key: Its key, or None.
        value: Its contents.
        timestamp: Kafka's own, in epoch seconds, or None.
    """

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    timestamp: float | None


@dataclass
class Partition:
    """How far a partition has been fetched, and its messages that have not been given yet."""

    topic: str
    number: int
    #: The offset up to which the client has read, past tombstones and transactions' markers too.
    fetched: int = 0
    #: The offset at which reading ends.
    stop: float = math.inf
    #: Messages, each after its time.
    waiting: deque[tuple[float, Message]] = field(default_factory=deque)
    #: When the broker last said that it has no more.
    drained_at: float = -math.inf
    paused: bool = False
    #: Whether the client streams it. It does not while `fetched` may lie outside the log.
    assigned: bool = False
    #: The fetches that have failed in a row, and when the last one did.
    failures: int = 0
    failed_at: float = -math.inf

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"

    @property
    def offset(self) -> int:
        """The offset from which a restart goes on."""
        if self.waiting:
            _, message = self.waiting[0]
            return message.offset
        return self.fetched

    @property
    def finished(self) -> bool:
        """Whether all that is to be read has been fetched."""
        return self.fetched >= self.stop

    @property
    def drained(self) -> bool:
        """Whether there is nothing more to fetch, as far as is known."""
        return self.finished or time.monotonic() - self.drained_at < _DRAINED_FOR

    @property
    def in_doubt(self) -> bool:
        """Whether there are too few messages to tell the time by, and there may be more."""
        if not self.assigned and self.waiting:  # Kafka may have deleted these, so give them first.
            return False
        return len(self.waiting) < LOOKAHEAD and not self.drained

    def move_to(self, offset: int) -> None:
        """Note that the client has read all that lies before an offset."""
        offset = int(min(offset, self.stop))
        if offset > self.fetched:
            self.fetched = offset
            self.failures = 0

    def next_time(self) -> float:
        """The first message's time, or if it is ahead of the next few, the earliest of theirs."""
        first, *rest = (seconds for seconds, _ in itertools.islice(self.waiting, LOOKAHEAD))
        if len(rest) == LOOKAHEAD - 1 and first > max(rest):
            return min(rest)
        return first
