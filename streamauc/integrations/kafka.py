"""Reads Kafka's topics in order of time, from offsets that you keep with your results."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from streamauc._inputs.options import as_count
from streamauc.integrations._kafka.assignment import Assignment, ReaderShare
from streamauc.integrations._kafka.brokers import Brokers, KafkaException, text_of
from streamauc.integrations._kafka.fetcher import MOST_PER_READ, Fetcher
from streamauc.integrations._kafka.partitions import LOOKAHEAD, Message

__all__ = ["Message", "Reader"]

_MOST_READERS = 1 << 20


class Reader:
    """Gives the messages of all partitions in order of time, so a backlog comes as it did live.

    A message waits until every other partition has a later one, or is known to have none.
    Tombstones are skipped. No consumer group is joined, and no offset is committed.

    Args:
        topics: The name of a topic, or the names of several.
        config: Settings for confluent-kafka's `Consumer`, such as `bootstrap.servers`. Without a
            position, the topics are read from their start, or with `auto.offset.reset` of
            "latest", from their end. With "earliest", messages that Kafka deleted before they
            were read give a warning in place of an error.
        position: What `position()` gave, to go on from there.
        share: A pair (k, n), to read only the partitions whose number is k modulo n.
        time_of: Returns a message's time in epoch seconds, or None to use Kafka's timestamp. If it
            raises, the exception comes out of `read`, and that message goes by Kafka's timestamp.
        follow: If false, only the messages that the topics hold at the start are read.
    """

    def __init__(
        self,
        topics: str | Iterable[str],
        config: Mapping[str, Any],
        *,
        position: Mapping[str, Any] | None = None,
        share: tuple[int, int] = (0, 1),
        time_of: Callable[[Message], float | None] = lambda _: None,
        follow: bool = True,
    ) -> None:
        names = [topics] if isinstance(topics, str) else list(dict.fromkeys(topics))
        readers = as_count(share[1], "the second number of share", _MOST_READERS)
        number = as_count(share[0], "the first number of share", readers - 1, 0)
        saved = position or {}
        if "share" in saved and saved["share"] != [number, readers]:
            raise ValueError(
                f"the position is that of the share {saved['share']}; keep to it, or start "
                "afresh, since the rows so far are of its partitions"
            )

        self._brokers = Brokers(config)
        try:
            self._assignment = Assignment(
                self._brokers, names, ReaderShare(number, readers), saved, follow=follow
            )
            self._assignment.start()
        except KafkaException as error:
            self.close()
            raise OSError(
                f"cannot reach Kafka at {config.get('bootstrap.servers')}: {text_of(error)}; "
                "check the address and the security settings"
            ) from None
        except BaseException:
            self.close()
            raise
        self._fetcher = Fetcher(self._brokers, self._assignment, time_of)

    def read(self, timeout: float = 0.1) -> Iterator[Message]:
        """Give the messages whose turn has come. Call it again and again.

        Args:
            timeout: The seconds to wait for new ones.

        Returns:
            The messages, oldest first. `position` moves past each as it is given.

        Raises:
            OSError: If unread messages have been deleted, a topic has been deleted or made anew,
                or fetching fails again and again.
        """
        must_wait = self.caught_up or self._fetcher.is_blocked
        is_order_known = self._fetcher.fetch(timeout if must_wait else 0)
        if is_order_known:
            yield from self._merge_queues()

    def _merge_queues(self) -> Iterator[Message]:
        """Yield the oldest queued messages, until one queue is too short to tell its next time."""
        partitions = list(self._assignment.partitions.values())
        # `is_drained` expires with time. It is read once, so a slow caller does not end the loop.
        is_drained = [partition.is_drained for partition in partitions]
        next_times = [
            (partition.next_time(), index)
            for index, partition in enumerate(partitions)
            if partition.queue
        ]
        heapq.heapify(next_times)
        for _ in range(MOST_PER_READ):
            if not next_times:
                return
            _, index = heapq.heappop(next_times)
            partition = partitions[index]
            yield partition.queue.popleft().message
            if len(partition.queue) < LOOKAHEAD and not is_drained[index]:
                return
            if partition.queue:
                heapq.heappush(next_times, (partition.next_time(), index))

    @property
    def caught_up(self) -> bool:
        """Whether the brokers have just said that there is no message beyond those given.

        Without `follow`, it is whether all that they held at the start has been given.
        """
        partitions = self._assignment.partitions.values()
        return all(partition.is_drained and not partition.queue for partition in partitions)

    def position(self) -> dict[str, Any]:
        """Return the offsets after the messages given so far, for a monitor's `position`."""
        return self._assignment.position()

    def close(self) -> None:
        """Close the connections."""
        self._brokers.close()
