"""Reads Kafka's topics in order of time, from offsets that you keep in a checkpoint."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamauc._extras import needs
from streamauc._inputs.options import as_count

with needs("kafka"):
    import confluent_kafka as client

__all__ = ["Message", "Reader"]

_DEFAULTS = {"group.id": "streamauc", "fetch.wait.max.ms": 100, "auto.offset.reset": "error"}
_FIXED = {"enable.auto.commit": False, "enable.partition.eof": True}
#: A partition's time is told by its next few, so that one wrong clock does not hold it back.
_AHEAD = 3
#: Fetching stops for a partition while it has this many messages that wait for the others.
_MOST_BUFFERED, _BATCH = 20_000, 5_000
#: In seconds: how long a partition that was seen to be empty is taken to be so, how long a broker
#: has to answer, and how often to look for new partitions.
_EMPTY_FOR, _PATIENCE, _REFRESH = 0.5, 10.0, 60.0
#: The errors that waiting does not mend, and their remedies.
_LASTING = {
    "_AUTO_OFFSET_RESET": "unread messages are gone; to skip them, set auto.offset.reset=earliest",
    "TOPIC_AUTHORIZATION_FAILED": "check the credentials",
}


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
class _Partition:
    #: The offset of the next message to give.
    offset: int
    #: That up to which the client has read.
    fetched: int
    #: Messages with their times.
    waiting: deque[tuple[float, Message]] = field(default_factory=deque)
    #: When the broker last said that it has no more.
    empty_at: float = -math.inf
    paused: bool = False

    def next_time(self) -> float:
        first, *rest = (own for own, _ in itertools.islice(self.waiting, _AHEAD))
        return min(rest) if len(rest) == _AHEAD - 1 and first > max(rest) else first


class Reader:
    """Gives the messages of all partitions by their times, so a backlog comes as it once did live.

    A message waits until every other partition has a later one, or is known to have none. No
    consumer group is joined, and no offset is committed.

    Args:
        topics: Their names.
        config: Settings for confluent-kafka's `Consumer`, such as `bootstrap.servers`. A partition
            without an offset is read from its start, or with `auto.offset.reset` of "latest", from
            its end.
        position: What `position()` gave, to go on from there.
        share: As (k, n), to read only the partitions whose number is k modulo n.
        time_of: Gives a message's time in epoch seconds, or None for Kafka's own timestamp.
    """

    def __init__(
        self,
        topics: str | Iterable[str],
        config: Mapping[str, Any],
        *,
        position: Mapping[str, Any] | None = None,
        share: tuple[int, int] = (0, 1),
        time_of: Callable[[Message], float | None] = lambda _: None,
    ) -> None:
        self._topics = [topics] if isinstance(topics, str) else list(dict.fromkeys(topics))
        readers = as_count(share[1], "the second number of share", 1 << 20)
        self._share = [as_count(share[0], "the first number of share", readers - 1, 0), readers]
        self._saved, self._time_of = dict(position or {}), time_of
        if self._saved.get("share", self._share) != self._share:
            raise ValueError(
                f"the position is that of the share {self._saved['share']}; keep to it, or start "
                "afresh, since the rows so far are of its partitions"
            )
        self._from_end = config.get("auto.offset.reset") in ("latest", "largest", "end")
        self._resets = config.get("auto.offset.reset", "error") != "error"
        self._partitions: dict[tuple[str, int], _Partition] = {}
        try:
            self._consumer = client.Consumer({**_DEFAULTS, **config, **_FIXED})
        except client.KafkaException as error:
            raise ValueError(f"Kafka's client refuses a setting: {error.args[0].str()}") from None
        try:
            self._find_partitions(first=True)
        except client.KafkaException as error:
            self.close()
            text = f"cannot reach Kafka at {config.get('bootstrap.servers')}: {error.args[0].str()}"
            raise OSError(f"{text}; check the address and the security settings") from None
        except BaseException:
            self.close()
            raise

    def _find_partitions(self, *, first: bool) -> None:
        self._refreshed, counts = time.monotonic(), {}
        known = self._consumer.list_topics(timeout=_PATIENCE).topics
        for topic in self._topics:
            if topic not in known or known[topic].error:
                if not first:
                    return
                raise ValueError(f"Kafka has no topic {topic!r} that may be read; check its name")
            counts[topic] = len(known[topic].partitions)
        mine, readers = self._share
        if readers > 1 and len(set(counts.values())) > 1:
            raise ValueError(
                f"the topics have unequal numbers of partitions, {counts}, so an id's prediction "
                "and label could go to different readers; even them out, or use one reader"
            )
        every = [(topic, n) for topic, count in counts.items() for n in range(mine, count, readers)]
        if not every:
            raise ValueError(f"the share {self._share} has no partition; use fewer readers")
        new = [own for own in every if own not in self._partitions]
        starts = self._ends(
            new, client.OFFSET_END if self._from_end and first else client.OFFSET_BEGINNING
        )
        ends = self._ends(new, client.OFFSET_END)
        for topic, number in new:
            offset = (
                self._saved.get("offsets", {})
                .get(topic, {})
                .get(str(number), starts[topic, number])
            )
            if offset > ends[topic, number]:
                if not self._resets:
                    raise OSError(
                        f"{topic} ends before the saved offset, so it has been made anew; to read "
                        "it from its start, set auto.offset.reset=earliest"
                    )
                offset = starts[topic, number]
            self._partitions[topic, number] = _Partition(offset, offset)
            self._consumer.incremental_assign([client.TopicPartition(topic, number, offset)])

    def _ends(self, partitions: list[tuple[str, int]], end: int) -> dict[tuple[str, int], int]:
        """Ask the brokers for the first offsets, or for those after the last."""
        asked = [client.TopicPartition(*own, end) for own in partitions]
        found = self._consumer.offsets_for_times(asked, _PATIENCE) if asked else []
        for own in found:
            if own.error:
                raise client.KafkaException(own.error)
        return {(own.topic, own.partition): own.offset for own in found}

    def read(self, timeout: float = 0.1) -> Iterator[Message]:
        """Give the messages whose turn has come. Call it again and again.

        Args:
            timeout: The seconds to wait for new ones.

        Returns:
            The messages, oldest first. `position` moves past each as it is given.

        Raises:
            OSError: If messages that were not yet read have been deleted, or the client gives up.
        """
        self._fetch(timeout if self._doubtful() or self.caught_up else 0)
        if not self._ready():
            return
        heads = [(own.next_time(), key) for key, own in self._partitions.items() if own.waiting]
        heapq.heapify(heads)
        empty = {key for key, own in self._partitions.items() if self._is_drained(own)}
        for _ in range(_BATCH):
            if not heads:
                return
            own = self._partitions[key := heapq.heappop(heads)[1]]
            _, message = own.waiting.popleft()
            own.offset = message.offset + 1
            yield message
            if len(own.waiting) < _AHEAD and key not in empty:
                return
            if own.waiting:
                heapq.heappush(heads, (own.next_time(), key))

    def _fetch(self, timeout: float) -> None:
        for raw in self._consumer.consume(_BATCH, timeout):
            own = self._partitions.get((raw.topic() or "", raw.partition() or 0))
            if (error := raw.error()) is None and own is not None:
                stamp = raw.timestamp()[1] / 1000 if raw.timestamp()[0] else None
                place = raw.topic(), raw.partition(), raw.offset()
                message = Message(*place, raw.key(), raw.value() or b"", stamp)  # type: ignore[arg-type]
                times = self._time_of(message), stamp, -math.inf
                own.waiting.append((next(x for x in times if x is not None), message))
                own.fetched, own.empty_at = message.offset + 1, -math.inf
            elif error is None:
                continue
            elif error.code() == client.KafkaError._PARTITION_EOF and own is not None:  # noqa: SLF001
                own.fetched = max(own.fetched, raw.offset() or 0)  # past any transaction's markers
            elif error.fatal() or error.name() in _LASTING:
                remedy = _LASTING.get(error.name(), "restart")
                raise OSError(f"cannot go on reading {raw.topic()}: {error.str()}; {remedy}")
        for key, own in self._partitions.items():
            if own.paused != (full := len(own.waiting) > _MOST_BUFFERED // (1 + own.paused)):
                (self._consumer.pause if full else self._consumer.resume)(
                    [client.TopicPartition(*key)]
                )
                own.paused = full

    def _is_drained(self, partition: _Partition) -> bool:
        return time.monotonic() - partition.empty_at < _EMPTY_FOR

    def _doubtful(self) -> list[tuple[str, int]]:
        """The partitions that have too few messages to tell their time, and may have more."""
        each = self._partitions.items()
        return [key for key, own in each if len(own.waiting) < _AHEAD and not self._is_drained(own)]

    def _ready(self) -> bool:
        try:
            if time.monotonic() - self._refreshed > _REFRESH:
                self._find_partitions(first=False)
            for key, end in self._ends(self._doubtful(), client.OFFSET_END).items():
                if self._partitions[key].fetched >= end:
                    self._partitions[key].empty_at = time.monotonic()
        except client.KafkaException:  # the brokers are away, and the client keeps trying
            return False
        return not self._doubtful()

    @property
    def caught_up(self) -> bool:
        """Whether the brokers have just said that there is no message beyond those given."""
        return all(not own.waiting and self._is_drained(own) for own in self._partitions.values())

    def position(self) -> dict[str, Any]:
        """Return the offsets after the messages given so far, for a checkpoint's `position`."""
        offsets = {topic: dict(own) for topic, own in self._saved.get("offsets", {}).items()}
        for (topic, number), own in self._partitions.items():
            offsets.setdefault(topic, {})[str(number)] = own.offset
        return {"offsets": offsets, "share": self._share}

    def close(self) -> None:
        """Close the connections."""
        self._consumer.close()
