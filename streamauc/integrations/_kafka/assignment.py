"""Decides where each partition is read from, and checks that the brokers still have those offsets.

A topic that is deleted and made anew counts its offsets from 0 again. Once it has grown past the
old offsets, nothing in the stream shows that. So the checksum of one "known message" of each topic
is kept, and that message is looked up again before later ones are trusted. Kafka's ids of topics
would serve too, but not every broker has them.

A "position" is the dict from which a reader goes on after a restart. Users and monitors store it,
so its keys cannot change, nor can the order of the fields of `ReaderShare` and `MessageChecksum`.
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

#: The seconds between two lookups of a topic's known message, while the topic has new ones.
_VERIFY_EVERY = 1.0


class ReaderShare(NamedTuple):
    """A reader takes the partitions whose number, modulo `readers`, is its `number`."""

    number: int
    readers: int


class MessageChecksum(NamedTuple):
    """The place and the checksum of a known message, by which its topic is recognised."""

    partition: int
    offset: int
    checksum: int

    @classmethod
    def of(cls, message: Message) -> MessageChecksum:
        """Take the checksum of a message. Positions store it, so the formula must not change."""
        contents = repr((message.key, message.value, message.timestamp))
        return cls(message.partition, message.offset, zlib.crc32(contents.encode()))


class Assignment:
    """The partitions of one reader's share, each assigned to the client at the right offset."""

    def __init__(
        self,
        brokers: Brokers,
        topics: list[str],
        share: ReaderShare,
        position: Mapping[str, Any],
        *,
        follow: bool,
    ) -> None:
        """Take up a saved position, which may be empty. Nothing is assigned until `start`."""
        self._brokers = brokers
        self._topics = topics
        self._share = share
        self._follow = follow
        #: For each topic, the offset of each partition. Its number is text, as JSON's keys are.
        self._saved_offsets = {
            topic: dict(offsets) for topic, offsets in position.get("offsets", {}).items()
        }
        #: The known message of each topic. A position calls these "landmarks".
        self._checksums = {
            topic: MessageChecksum(*fields)
            for topic, fields in position.get("landmarks", {}).items()
        }
        self._verified_at = -math.inf
        #: The partitions, by their topics and numbers.
        self.partitions: dict[tuple[str, int], Partition] = {}
        #: `Fetcher` puts each topic's newest message here. `verify_new_messages` takes it out.
        self.unverified: dict[str, Message] = {}

    def position(self) -> dict[str, Any]:
        """Return the offsets after the messages given so far, with those saved of other topics."""
        offsets = {topic: dict(saved) for topic, saved in self._saved_offsets.items()}
        for partition in self.partitions.values():
            topic_offsets = offsets.setdefault(partition.topic, {})
            topic_offsets[str(partition.number)] = partition.resume_offset
        checksums = {topic: list(checksum) for topic, checksum in self._checksums.items()}
        return {"offsets": offsets, "share": list(self._share), "landmarks": checksums}

    def start(self) -> None:
        """Assign every partition: at its saved offset, or else at its start or its end."""
        counts = self._brokers.partition_counts(self._topics)
        for topic in self._topics:
            if topic not in counts:
                raise ValueError(f"Kafka has no topic {topic!r} that may be read; check its name")
        self._check_share(counts)

        # Only the first start may be at the end. A later one would skip what came in between.
        at_end = self._brokers.starts_at_end and not self._saved_offsets
        for topic, count in counts.items():
            self._add_partitions(topic, count, at_end=at_end)
            if not self._is_same_topic(topic, count):
                self._start_over(topic, count)
        self._assign_idle_partitions()

        for topic in self._topics:
            if topic not in self._checksums:
                self._take_first_checksum(topic)

    def refresh(self) -> None:
        """Look for topics that are gone or made anew, and assign new and idle partitions."""
        counts = self._brokers.partition_counts(self._topics)
        for topic in self._topics:
            if topic not in counts:
                raise OSError(
                    f"the topic {topic!r} has been deleted, or may no longer be read; bring it "
                    "back, or restart without it"
                )
        self._check_share(counts)

        for topic, count in counts.items():
            if not self._is_same_topic(topic, count):
                self._start_over(topic, count)
            elif self._follow:
                self._add_partitions(topic, count)
        self._assign_idle_partitions()

    def verify_new_messages(self) -> None:
        """Make sure that the new messages are of the same topics as the earlier ones."""
        if not self.unverified or time.monotonic() - self._verified_at < _VERIFY_EVERY:
            return
        for topic, message in list(self.unverified.items()):
            if not self._matches_checksum(topic):
                self.refresh()
                return
            # The newest message becomes the known one, since Kafka will keep it the longest.
            self._checksums[topic] = MessageChecksum.of(message)
            del self.unverified[topic]
        self._verified_at = time.monotonic()

    def idle_partitions(self) -> list[Partition]:
        """List the unfinished partitions that the client does not stream, and that are empty."""
        return [
            partition
            for partition in self.partitions.values()
            if not (partition.is_assigned or partition.queue or partition.is_finished)
        ]

    def _assign_idle_partitions(self) -> None:
        """Have the client read on from each idle partition's offset, if Kafka still has that."""
        partitions = self.idle_partitions()
        starts = self._brokers.start_offsets(partitions)
        for partition, start in zip(partitions, starts, strict=True):
            lost_offsets = start - partition.fetch_offset
            if lost_offsets > 0:
                loss = f"unread messages of {partition} are gone, from {lost_offsets:,} offsets"
                if not self._brokers.may_skip:
                    raise OSError(f"{loss}; to skip them, set auto.offset.reset=earliest")
                warn(f"{loss}; raise the topic's retention", UserWarning)
                partition.advance_to(start)
            self._brokers.assign(partition)

    def _check_share(self, counts: dict[str, int]) -> None:
        """Refuse a share that could get an id's prediction but not its label, or no partition."""
        if self._share.readers > 1 and len(set(counts.values())) > 1:
            raise ValueError(
                f"the topics have unequal numbers of partitions, {counts}, so an id's prediction "
                "and label could go to different readers; even them out, or use one reader"
            )
        if all(count <= self._share.number for count in counts.values()):
            raise ValueError(f"the share {list(self._share)} has no partition; use fewer readers")

    def _partitions_of(self, topic: str) -> list[Partition]:
        """List the share's partitions of one topic."""
        return [partition for partition in self.partitions.values() if partition.topic == topic]

    def _add_partitions(self, topic: str, count: int, *, at_end: bool = False) -> None:
        """Add the share's partitions of a topic that are not being read. They start out idle."""
        new_partitions = [
            Partition(topic, number)
            for number in range(self._share.number, count, self._share.readers)
            if (topic, number) not in self.partitions
        ]
        saved = self._saved_offsets.get(topic, {})
        starts = self._brokers.start_offsets(new_partitions)
        ends = self._brokers.end_offsets(new_partitions)
        for partition, start, end in zip(new_partitions, starts, ends, strict=True):
            default_offset = end if at_end else start
            partition.fetch_offset = saved.get(str(partition.number), default_offset)
            if not self._follow:
                partition.stop_offset = end
            self.partitions[topic, partition.number] = partition

    def _is_same_topic(self, topic: str, count: int) -> bool:
        """Whether a topic, which has `count` partitions, is the one that was read before."""
        # A topic never loses a partition.
        partitions = self._partitions_of(topic)
        numbers = [partition.number for partition in partitions]
        numbers += [int(number) for number in self._saved_offsets.get(topic, {})]
        if any(number >= count for number in numbers):
            return False
        # The end of a partition never moves back.
        for partition, end in zip(partitions, self._brokers.end_offsets(partitions), strict=True):
            if end < partition.fetch_offset:
                return False
        return self._matches_checksum(topic)

    def _matches_checksum(self, topic: str) -> bool:
        """Whether the known message is still in its place. One that Kafka has deleted passes."""
        known = self._checksums.get(topic)
        if known is None:
            return True
        message = self._brokers.message_at(topic, known.partition, known.offset)
        return message is None or MessageChecksum.of(message) == known

    def _take_first_checksum(self, topic: str) -> None:
        """Make a message from before the start the known one, as no new one may come for long."""
        partitions = self._partitions_of(topic)
        if not partitions:
            return
        furthest = max(partitions, key=lambda partition: partition.fetch_offset)
        # The last offset may be a transaction's marker, so the one before it is tried too.
        for offset in (furthest.fetch_offset - 1, furthest.fetch_offset - 2):
            if offset < 0:
                return
            message = self._brokers.message_at(topic, furthest.number, offset)
            if message is not None:
                self._checksums[topic] = MessageChecksum.of(message)
                return

    def _start_over(self, topic: str, count: int) -> None:
        """Read a topic that was made anew from its start, if the settings allow that."""
        change = f"the topic {topic!r} has been made anew or cut back since it was last read"
        if not self._brokers.may_skip:
            raise OSError(f"{change}; to read it from its start, set auto.offset.reset=earliest")
        warn(f"{change}, so it is read from its start", UserWarning)
        for partition in self._partitions_of(topic):
            self._brokers.unassign(partition)
            del self.partitions[topic, partition.number]
        self._saved_offsets.pop(topic, None)
        self._checksums.pop(topic, None)
        self.unverified.pop(topic, None)
        self._add_partitions(topic, count)
