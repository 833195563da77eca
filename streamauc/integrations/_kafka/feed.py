"""Fills the partitions' queues, and says whatever keeps them from filling."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from streamauc._warnings import warn
from streamauc.integrations._kafka.brokers import (
    END_OF_LOG,
    OUT_OF_RANGE,
    Brokers,
    KafkaError,
    KafkaException,
    message_of,
)
from streamauc.integrations._kafka.offsets import Offsets
from streamauc.integrations._kafka.partitions import Message, Partition

#: The most messages that one call takes or gives.
BATCH = 5_000
#: Fetching stops for a partition with this many waiting messages, until half of them have gone.
_MOST_WAITING = 20_000
#: The seconds between two looks at the topics: as a rule, and when something is amiss.
_REFRESH_EVERY = 60.0
_RETRY_EVERY = 1.0
#: A partition's fetch may fail this often in a row. The client tries again twice a second.
_MOST_FAILURES = 10
#: Failures further apart than this many seconds are not in a row.
_FORGIVEN_AFTER = 60.0
#: A standstill of this many seconds is warned of.
_STALLED_AFTER = 30.0


class Feed:
    """Moves the client's records into the partitions' queues. No exception loses one."""

    def __init__(
        self, brokers: Brokers, offsets: Offsets, time_of: Callable[[Message], float | None]
    ) -> None:
        self._brokers = brokers
        self._offsets = offsets
        self._time_of = time_of
        #: What the client has handed over, and is not in a queue yet.
        self._records: deque[Any] = deque()
        self._refreshed_at = time.monotonic()
        #: Why the brokers did not answer the last question, if they did not.
        self._unanswered: str | None = None
        #: The error that ended the reading. The client reports it only once.
        self._fatal: str | None = None
        self._stalled_since: float | None = None

    def fill(self, timeout: float) -> bool:
        """Fetch messages, and return whether it is known which of them comes next."""
        if self._fatal is not None:
            raise OSError(self._fatal)
        if not self._records:
            self._records.extend(self._brokers.consume(BATCH, timeout))
        while self._records:
            self._take(self._records.popleft())
        self._limit_queues()
        try:
            self._ask_brokers()
        except KafkaException as error:  # The client keeps trying to reach them.
            self._unanswered = error.args[0].str()
        else:
            self._unanswered = None
        if not self.is_blocked:
            self._stalled_since = None
            return True
        self._warn_of_standstill()
        return False

    @property
    def is_blocked(self) -> bool:
        """Whether the brokers have yet to send or say something, before a message can be given."""
        return self._unanswered is not None or bool(self._in_doubt())

    def _in_doubt(self) -> list[Partition]:
        """The partitions whose next time is not known."""
        return [partition for partition in self._offsets.partitions.values() if partition.in_doubt]

    def _take(self, record: Any) -> None:
        partition = self._offsets.partitions.get((record.topic(), record.partition()))
        error = record.error()
        if error is not None:
            self._take_error(record, error, partition)
        elif partition is not None:
            self._take_message(record, partition)

    def _take_message(self, record: Any, partition: Partition) -> None:
        message = message_of(record)
        partition.move_to(message.offset + 1)
        partition.drained_at = -math.inf
        self._offsets.newest[message.topic] = message
        is_tombstone = record.value() is None
        if is_tombstone or message.offset >= partition.stop:
            return
        seconds = -math.inf if message.timestamp is None else message.timestamp
        try:
            told = self._time_of(message)
            if told is not None and math.isfinite(told):
                seconds = told
        finally:
            partition.waiting.append((seconds, message))

    def _take_error(self, record: Any, error: KafkaError, partition: Partition | None) -> None:
        cause = f"{partition or record.topic() or 'Kafka'}: {error.str()}"
        if error.fatal():
            self._fatal = f"cannot go on reading {cause}; restart"
            raise OSError(self._fatal)
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._fatal = f"cannot go on reading {cause}; check the credentials"
            raise OSError(self._fatal)
        if partition is None:
            warn(f"an error from {cause}", UserWarning)
        elif error.name() == END_OF_LOG:
            partition.move_to(record.offset())  # past any transaction's markers
        elif error.name() == OUT_OF_RANGE:
            self._brokers.unassign(partition)
        else:
            _count_failure(partition, cause)

    def _limit_queues(self) -> None:
        for partition in self._offsets.partitions.values():
            if partition.assigned:
                most = _MOST_WAITING // 2 if partition.paused else _MOST_WAITING
                is_full = len(partition.waiting) > most
                self._brokers.set_paused(partition, is_full or partition.finished)

    def _ask_brokers(self) -> None:
        pause = _REFRESH_EVERY if self._unanswered is None else _RETRY_EVERY
        if self._offsets.idle() or time.monotonic() - self._refreshed_at > pause:
            self._offsets.refresh()
            self._refreshed_at = time.monotonic()
        self._offsets.check_landmarks()
        partitions = [partition for partition in self._in_doubt() if partition.assigned]
        for partition, end in zip(partitions, self._brokers.ends(partitions), strict=True):
            if partition.fetched == end:
                partition.drained_at = time.monotonic()
            elif partition.fetched > end:
                self._brokers.unassign(partition)

    def _warn_of_standstill(self) -> None:
        now = time.monotonic()
        if self._stalled_since is None:
            self._stalled_since = now
        if now - self._stalled_since < _STALLED_AFTER:
            return
        self._stalled_since = math.inf  # One warning is enough for one standstill.
        names = ", ".join(str(partition) for partition in self._in_doubt()[:5])
        cause = self._unanswered or "the brokers do not send the messages that they have"
        warn(
            f"all reading has waited {_STALLED_AFTER:g} s for {names or 'Kafka'} ({cause}); "
            "check the brokers. It goes on when they answer",
            UserWarning,
        )


def _count_failure(partition: Partition, cause: str) -> None:
    """Warn of a fetch that failed, and give up if that goes on."""
    now = time.monotonic()
    if now - partition.failed_at > _FORGIVEN_AFTER:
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
