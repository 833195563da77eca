"""A Kafka message, and the queue in which a partition's messages wait for their turn.

A message is "fetched" when it comes from Kafka's client, and "given" when `Reader.read` yields it.
Some offsets give no message: a tombstone has no value, and a marker only ends a transaction.
"""

from __future__ import annotations

import itertools
import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

#: `Partition.next_time` looks at this many messages, so that one wrong time cannot block a queue.
LOOKAHEAD = 3
#: When a broker says that a partition has no more messages, that is trusted for this many seconds.
_DRAINED_FOR = 0.5


class Message(NamedTuple):
    """One message of a topic.

    Attributes:
        topic: The topic's name.
        partition: The partition's number.
        offset: The message's place in the partition.
        key: Its key, or None.
        value: Its contents.
        timestamp: Kafka's timestamp in epoch seconds, or None.
    """

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    timestamp: float | None


class QueuedMessage(NamedTuple):
    """A message with the time by which it is ordered, in epoch seconds."""

    time: float
    message: Message


@dataclass
class Partition:
    """How far a partition has been fetched, and its messages that have not been given yet."""

    topic: str
    number: int
    #: The client has read all that lies before this, tombstones and transactions' markers too.
    fetch_offset: int = 0
    #: The offset at which reading ends. `Assignment` sets it, unless the reader has `follow=True`.
    stop_offset: float = math.inf
    queue: deque[QueuedMessage] = field(default_factory=deque)
    #: The monotonic time at which the broker last said that it has no more. `Fetcher` sets it.
    drained_at: float = -math.inf
    #: Whether the client streams it. It does not while the broker may lack `fetch_offset`.
    #: Only `Brokers` sets this and `is_paused`, so that they match the client's state.
    is_assigned: bool = False
    is_paused: bool = False
    #: How many fetches have failed in a row, and the monotonic time of the last. `Fetcher` counts.
    failures: int = 0
    failed_at: float = -math.inf

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"

    @property
    def resume_offset(self) -> int:
        """The offset from which a restart goes on."""
        if self.queue:
            return self.queue[0].message.offset
        return self.fetch_offset

    @property
    def is_finished(self) -> bool:
        """Whether all that is to be read has been fetched."""
        return self.fetch_offset >= self.stop_offset

    @property
    def is_drained(self) -> bool:
        """Whether there is nothing more to fetch, as far as is known."""
        return self.is_finished or time.monotonic() - self.drained_at < _DRAINED_FOR

    @property
    def is_next_time_unknown(self) -> bool:
        """Whether the queue is too short to tell the time by, while more messages may come."""
        if self.queue and not self.is_assigned:
            # Waiting would never end, as it is assigned again only once its queue is empty.
            return False
        return len(self.queue) < LOOKAHEAD and not self.is_drained

    def advance_to(self, offset: int) -> None:
        """Note that the client has read all that lies before an offset."""
        offset = int(min(offset, self.stop_offset))
        if offset > self.fetch_offset:
            self.fetch_offset = offset
            self.failures = 0

    def next_time(self) -> float:
        """Return the time by which the first message in the queue takes its turn.

        That is the message's time. But if it is later than all of the next few, its clock was
        probably wrong, and the earliest of their times is used.
        """
        first, *following = [queued.time for queued in itertools.islice(self.queue, LOOKAHEAD)]
        if len(following) == LOOKAHEAD - 1 and first > max(following):
            return min(following)
        return first
