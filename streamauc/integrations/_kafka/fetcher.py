"""Fills the partitions' queues from Kafka's client, and reports what keeps them from filling.

`partitions.py` explains tombstones and markers, and `assignment.py` the checks of the topics.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from streamauc._warnings import warn
from streamauc.integrations._kafka.assignment import Assignment
from streamauc.integrations._kafka.brokers import (
    END_OF_LOG,
    OUT_OF_RANGE,
    Brokers,
    KafkaError,
    KafkaException,
    message_of,
    text_of,
)
from streamauc.integrations._kafka.partitions import Message, Partition, QueuedMessage

#: The most messages that one read takes from the client, or gives to its caller.
MOST_PER_READ = 5_000
#: Fetching pauses for a partition with this many queued messages, until half of them have gone.
_MOST_QUEUED = 20_000
#: The seconds between two checks of the topics.
_REFRESH_EVERY = 60.0
#: The seconds between them while the brokers do not answer.
_RETRY_EVERY = 1.0
#: This many failed fetches of a partition in a row are an error. The client retries twice a second.
_MOST_FAILURES = 10
#: Failures that are more than this many seconds apart do not count as being in a row.
_FAILURES_EXPIRE_AFTER = 60.0
#: Reading that is blocked for this many seconds gives a warning, which names a few partitions.
_STALLED_AFTER = 30.0
_MOST_NAMED = 5


class Fetcher:
    """Moves the client's messages into the partitions' queues. No exception loses a message."""

    def __init__(
        self, brokers: Brokers, assignment: Assignment, time_of: Callable[[Message], float | None]
    ) -> None:
        self._brokers = brokers
        self._assignment = assignment
        self._time_of = time_of
        #: The messages and errors that the client has handed over, and that are not handled yet.
        self._results: deque[Any] = deque()
        self._refreshed_at = time.monotonic()
        #: Why the brokers did not answer the last request, if they did not.
        self._request_failure: str | None = None
        #: The error that ended the reading. It is kept because the client reports it only once.
        self._fatal_error: str | None = None
        #: When the reading became blocked, or None if it is not. It is infinite after a warning.
        self._blocked_since: float | None = None

    def fetch(self, timeout: float) -> bool:
        """Fetch messages, and return whether it is known which of them comes next."""
        if self._fatal_error is not None:
            raise OSError(self._fatal_error)
        if not self._results:
            self._results.extend(self._brokers.consume(MOST_PER_READ, timeout))
        while self._results:
            self._handle(self._results.popleft())
        self._pause_full_queues()

        try:
            self._check_topics()
            self._check_end_offsets()
        except KafkaException as error:  # The client keeps trying to reach the brokers.
            self._request_failure = text_of(error)
        else:
            self._request_failure = None

        if self.is_blocked:
            self._warn_if_stalled()
            return False
        self._blocked_since = None
        return True

    @property
    def is_blocked(self) -> bool:
        """Whether the brokers have yet to send or say something before a message can be given."""
        return self._request_failure is not None or bool(self._blocking_partitions())

    def _blocking_partitions(self) -> list[Partition]:
        """List the partitions whose next time is not known."""
        partitions = self._assignment.partitions.values()
        return [partition for partition in partitions if partition.is_next_time_unknown]

    def _handle(self, result: Any) -> None:
        """Deal with one message or error from the client."""
        partition = self._assignment.partitions.get((result.topic(), result.partition()))
        error = result.error()
        if error is not None:
            self._handle_error(result, error, partition)
        elif partition is not None:
            self._queue_message(result, partition)

    def _queue_message(self, result: Any, partition: Partition) -> None:
        """Put a message in its partition's queue, unless it is a tombstone or past the end."""
        message = message_of(result)
        partition.advance_to(message.offset + 1)
        partition.drained_at = -math.inf
        self._assignment.unverified[message.topic] = message
        is_tombstone = result.value() is None
        if is_tombstone or message.offset >= partition.stop_offset:
            return

        seconds = -math.inf if message.timestamp is None else message.timestamp
        try:
            event_time = self._time_of(message)
            if event_time is not None and math.isfinite(event_time):
                seconds = event_time
        finally:  # The message is queued even if the user's function raises.
            partition.queue.append(QueuedMessage(seconds, message))

    def _handle_error(self, result: Any, error: KafkaError, partition: Partition | None) -> None:
        """Act on an error from the client. Some of those only tell of a partition's offsets."""
        cause = f"{partition or result.topic() or 'Kafka'}: {error.str()}"
        if error.fatal():
            self._fatal_error = f"cannot go on reading {cause}; restart"
            raise OSError(self._fatal_error)
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._fatal_error = f"cannot go on reading {cause}; check the credentials"
            raise OSError(self._fatal_error)

        if partition is None:
            warn(f"an error from {cause}", UserWarning)
        elif error.name() == END_OF_LOG:
            partition.advance_to(result.offset())  # This passes any transaction's markers.
        elif error.name() == OUT_OF_RANGE:
            # The assignment finds out what was lost, once the partition's queue is empty.
            self._brokers.unassign(partition)
        else:
            _count_failure(partition, cause)

    def _pause_full_queues(self) -> None:
        """Pause each partition that is far ahead or finished, and resume the others."""
        for partition in self._assignment.partitions.values():
            if partition.is_assigned:
                limit = _MOST_QUEUED // 2 if partition.is_paused else _MOST_QUEUED
                is_full = len(partition.queue) > limit
                self._brokers.set_paused(partition, is_full or partition.is_finished)

    def _check_topics(self) -> None:
        """Look for changes in the topics from time to time, and at once if a partition is idle."""
        interval = _REFRESH_EVERY if self._request_failure is None else _RETRY_EVERY
        is_time = time.monotonic() - self._refreshed_at > interval
        if is_time or self._assignment.idle_partitions():
            self._assignment.refresh()
            self._refreshed_at = time.monotonic()
        self._assignment.verify_new_messages()

    def _check_end_offsets(self) -> None:
        """Ask the brokers whether the partitions that block the reading have any more messages."""
        partitions = [
            partition for partition in self._blocking_partitions() if partition.is_assigned
        ]
        for partition, end in zip(partitions, self._brokers.end_offsets(partitions), strict=True):
            if partition.fetch_offset == end:
                partition.drained_at = time.monotonic()
            elif partition.fetch_offset > end:
                # The topic was cut back or made anew. `Assignment.refresh` will deal with that.
                self._brokers.unassign(partition)

    def _warn_if_stalled(self) -> None:
        """Warn if the reading has been blocked for long."""
        now = time.monotonic()
        if self._blocked_since is None:
            self._blocked_since = now
        if now - self._blocked_since < _STALLED_AFTER:
            return
        self._blocked_since = math.inf
        names = ", ".join(str(partition) for partition in self._blocking_partitions()[:_MOST_NAMED])
        cause = self._request_failure or "the brokers do not send the messages that they have"
        warn(
            f"all reading has waited {_STALLED_AFTER:g} s for {names or 'Kafka'} ({cause}); "
            "check the brokers. It goes on when they answer",
            UserWarning,
        )


def _count_failure(partition: Partition, cause: str) -> None:
    """Warn of a fetch that failed, and give up if that goes on."""
    now = time.monotonic()
    if now - partition.failed_at > _FAILURES_EXPIRE_AFTER:
        partition.failures = 0
    partition.failed_at = now
    partition.failures += 1
    if partition.failures == 1:
        warn(f"a fetch failed for {cause}; trying again", UserWarning)
    elif partition.failures >= _MOST_FAILURES:
        raise OSError(
            f"cannot go on reading {cause}, {partition.failures} times in a row; check the "
            "brokers' logs, and that the client supports the topic's format"
        )
