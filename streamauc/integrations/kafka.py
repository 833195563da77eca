"""Reads Kafka's topics in order of time, from offsets that you keep with your results."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from streamauc._inputs.options import as_count
from streamauc.integrations._kafka.brokers import Brokers, KafkaException
from streamauc.integrations._kafka.feed import BATCH, Feed
from streamauc.integrations._kafka.offsets import Offsets
from streamauc.integrations._kafka.partitions import LOOKAHEAD, Message

__all__ = ["Message", "Reader"]


class Reader:
    """Gives the messages of all partitions by their times, so a backlog comes as it once did live.

    A message waits until every other partition has a later one, or is known to have none.
    Tombstones are skipped. No consumer group is joined, and no offset is committed.

    Args:
        topics: Their names.
        config: Settings for confluent-kafka's `Consumer`, such as `bootstrap.servers`. Without a
            position, the topics are read from their start, or with `auto.offset.reset` of
            "latest", from their end. With "earliest", messages that Kafka deleted before they
            were read give a warning in place of an error.
        position: What `position()` gave, to go on from there.
        share: As (k, n), to read only the partitions whose number is k modulo n.
        time_of: Gives a message's time in epoch seconds, or None for Kafka's own timestamp. What
            it raises comes out of `read`, and that message then goes by Kafka's timestamp.
        follow: If false, only the messages that the topics hold now are read.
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
        readers = as_count(share[1], "the second number of share", 1 << 20)
        mine = as_count(share[0], "the first number of share", readers - 1, 0)
        saved = position or {}
        if saved.get("share", [mine, readers]) != [mine, readers]:
            raise ValueError(
                f"the position is that of the share {saved['share']}; keep to it, or start "
                "afresh, since the rows so far are of its partitions"
            )
        self._brokers = Brokers(config)
        try:
            self._offsets = Offsets(self._brokers, names, [mine, readers], saved, follow)
            self._offsets.open()
        except KafkaException as error:
            self.close()
            raise OSError(
                f"cannot reach Kafka at {config.get('bootstrap.servers')}: {error.args[0].str()}; "
                "check the address and the security settings"
            ) from None
        except BaseException:
            self.close()
            raise
        self._feed = Feed(self._brokers, self._offsets, time_of)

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
        must_wait = self.caught_up or self._feed.is_blocked
        if not self._feed.fill(timeout if must_wait else 0):
            return
        partitions = list(self._offsets.partitions.values())
        # This is settled once, since the caller may take long over the messages.
        drained = [partition.drained for partition in partitions]
        heads = [(each.next_time(), index) for index, each in enumerate(partitions) if each.waiting]
        heapq.heapify(heads)
        for _ in range(BATCH):
            if not heads:
                return
            _, index = heapq.heappop(heads)
            partition = partitions[index]
            _, message = partition.waiting.popleft()
            yield message
            if len(partition.waiting) < LOOKAHEAD and not drained[index]:
                return
            if partition.waiting:
                heapq.heappush(heads, (partition.next_time(), index))

    @property
    def caught_up(self) -> bool:
        """Whether the brokers have just said that there is no message beyond those given.

        Without `follow`, it is whether all that they held at the start has been given.
        """
        partitions = self._offsets.partitions.values()
        return all(partition.drained and not partition.waiting for partition in partitions)

    def position(self) -> dict[str, Any]:
        """Return the offsets after the messages given so far, for a monitor's `position`."""
        return self._offsets.position()

    def close(self) -> None:
        """Close the connections."""
        self._brokers.close()
