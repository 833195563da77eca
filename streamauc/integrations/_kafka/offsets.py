"""Where each partition is read from, and whether the brokers' logs still fit those offsets.

A topic that is deleted and made anew counts its offsets from 0 again. Once it has grown past the
old ones, nothing in the stream shows that. So one message of each topic is kept as a landmark, and
is looked up again before later ones are trusted. Kafka's own ids of topics would serve too, but
not every broker has them.
"""

from __future__ import annotations

import math
import time
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamauc._warnings import warn
from streamauc.integrations._kafka.brokers import Brokers
from streamauc.integrations._kafka.partitions import Message, Partition

#: The seconds between two looks at a topic's landmark, while it has new messages.
_CHECK_EVERY = 1.0


class Landmark(NamedTuple):
    """A message by which its topic is known again."""

    partition: int
    offset: int
    checksum: int

    @classmethod
    def of(cls, message: Message) -> Landmark:
        contents = repr((message.key, message.value, message.timestamp))
        return cls(message.partition, message.offset, zlib.crc32(contents.encode()))


class Offsets:
    """The partitions of one reader's share, each assigned to the client at the right offset."""

    def __init__(
        self,
        brokers: Brokers,
        topics: list[str],
        share: list[int],
        saved: Mapping[str, Any],
        follow: bool,
    ) -> None:
        self._brokers = brokers
        self._topics = topics
        self._share = share
        self._follow = follow
        self._saved = {topic: dict(each) for topic, each in saved.get("offsets", {}).items()}
        self._landmarks = {
            topic: Landmark(*fields) for topic, fields in saved.get("landmarks", {}).items()
        }
        self._checked_at = -math.inf
        self.partitions: dict[tuple[str, int], Partition] = {}
        #: Of each topic that has had messages since its landmark was checked, the newest.
        self.newest: dict[str, Message] = {}

    def position(self) -> dict[str, Any]:
        """The offsets after the messages given so far, and those saved of other topics."""
        offsets = {topic: dict(each) for topic, each in self._saved.items()}
        for partition in self.partitions.values():
            offsets.setdefault(partition.topic, {})[str(partition.number)] = partition.offset
        landmarks = {topic: list(landmark) for topic, landmark in self._landmarks.items()}
        return {"offsets": offsets, "share": self._share, "landmarks": landmarks}

    def open(self) -> None:
        """Assign every partition: at its saved offset, or else at its start or its end."""
        counts = self._brokers.partition_counts(self._topics)
        for topic in self._topics:
            if topic not in counts:
                raise ValueError(f"Kafka has no topic {topic!r} that may be read; check its name")
        self._check_share(counts)
        # After the first start, the end would skip what came while the reader was stopped.
        at_end = self._brokers.starts_at_end and not self._saved
        for topic, count in counts.items():
            self._add_partitions(topic, count, at_end=at_end)
            if not self._is_same(topic, count):
                self._start_over(topic, count)
        self._assign_idle()
        for topic in self._topics:
            if topic not in self._landmarks:
                self._find_landmark(topic)

    def refresh(self) -> None:
        """Look for topics that are gone or made anew, and set new and idle partitions going."""
        counts = self._brokers.partition_counts(self._topics)
        for topic in self._topics:
            if topic not in counts:
                raise OSError(
                    f"the topic {topic!r} has been deleted, or may no longer be read; bring it "
                    "back, or restart without it"
                )
        self._check_share(counts)
        for topic, count in counts.items():
            if not self._is_same(topic, count):
                self._start_over(topic, count)
            elif self._follow:
                self._add_partitions(topic, count)
        self._assign_idle()

    def check_landmarks(self) -> None:
        """Make sure that the new messages are of the same topics as the earlier ones."""
        if not self.newest or time.monotonic() - self._checked_at < _CHECK_EVERY:
            return
        for topic, message in list(self.newest.items()):
            if self._has_landmark(topic):
                self._landmarks[topic] = Landmark.of(message)
                del self.newest[topic]
            else:
                self.refresh()
                return
        self._checked_at = time.monotonic()

    def idle(self) -> list[Partition]:
        """The partitions that the client does not stream, and that have nothing left to give."""
        return [
            partition
            for partition in self.partitions.values()
            if not (partition.assigned or partition.waiting or partition.finished)
        ]

    def _assign_idle(self) -> None:
        """Have the client read on from each idle partition's offset, if its log holds that."""
        partitions = self.idle()
        for partition, start in zip(partitions, self._brokers.starts(partitions), strict=True):
            gone = start - partition.fetched
            if gone > 0:
                loss = f"unread messages of {partition} are gone, from {gone:,} offsets"
                if not self._brokers.may_skip:
                    raise OSError(f"{loss}; to skip them, set auto.offset.reset=earliest")
                warn(f"{loss}; raise the topic's retention", UserWarning)
                partition.move_to(start)
            self._brokers.assign(partition)

    def _check_share(self, counts: dict[str, int]) -> None:
        mine, readers = self._share
        if readers > 1 and len(set(counts.values())) > 1:
            raise ValueError(
                f"the topics have unequal numbers of partitions, {counts}, so an id's prediction "
                "and label could go to different readers; even them out, or use one reader"
            )
        if all(count <= mine for count in counts.values()):
            raise ValueError(f"the share {self._share} has no partition; use fewer readers")

    def _of_topic(self, topic: str) -> list[Partition]:
        return [partition for partition in self.partitions.values() if partition.topic == topic]

    def _add_partitions(self, topic: str, count: int, *, at_end: bool = False) -> None:
        """Take on the share's partitions that are not being read. They start out idle."""
        mine, readers = self._share
        numbers = range(mine, count, readers)
        new = [Partition(topic, n) for n in numbers if (topic, n) not in self.partitions]
        saved = self._saved.get(topic, {})
        starts = self._brokers.starts(new)
        ends = self._brokers.ends(new)
        for partition, start, end in zip(new, starts, ends, strict=True):
            partition.fetched = saved.get(str(partition.number), end if at_end else start)
            if not self._follow:
                partition.stop = end
            self.partitions[topic, partition.number] = partition

    def _is_same(self, topic: str, count: int) -> bool:
        """Whether a topic is the one that was read before. That never shrinks."""
        partitions = self._of_topic(topic)
        numbers = [partition.number for partition in partitions]
        numbers += [int(number) for number in self._saved.get(topic, {})]
        if any(number >= count for number in numbers):
            return False
        ends = self._brokers.ends(partitions)
        if any(end < each.fetched for each, end in zip(partitions, ends, strict=True)):
            return False
        return self._has_landmark(topic)

    def _has_landmark(self, topic: str) -> bool:
        """Whether no other message lies at the landmark. Kafka may well have deleted that."""
        landmark = self._landmarks.get(topic)
        if landmark is None:
            return True
        message = self._brokers.message_at(topic, landmark.partition, landmark.offset)
        return message is None or Landmark.of(message) == landmark

    def _find_landmark(self, topic: str) -> None:
        """Take a message that lies before the offsets, for a topic that may stay quiet."""
        furthest = max(self._of_topic(topic), key=lambda each: each.fetched, default=None)
        if furthest is None:
            return
        # The last offset may be a transaction's marker.
        for offset in range(furthest.fetched)[:-3:-1]:
            message = self._brokers.message_at(topic, furthest.number, offset)
            if message is not None:
                self._landmarks[topic] = Landmark.of(message)
                return

    def _start_over(self, topic: str, count: int) -> None:
        """Read a topic that was made anew from its start, if the settings allow that."""
        change = f"the topic {topic!r} has been made anew or cut back since it was last read"
        if not self._brokers.may_skip:
            raise OSError(f"{change}; to read it from its start, set auto.offset.reset=earliest")
        warn(f"{change}, so it is read from its start", UserWarning)
        for partition in self._of_topic(topic):
            self._brokers.unassign(partition)
            del self.partitions[topic, partition.number]
        self._saved.pop(topic, None)
        self._landmarks.pop(topic, None)
        self.newest.pop(topic, None)
        self._add_partitions(topic, count)
