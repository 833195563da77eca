"""The calls of Kafka's client that the reader makes. A failed one raises `KafkaException`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from streamauc._extras import needs
from streamauc.integrations._kafka.partitions import Message, Partition

with needs("kafka"):
    import confluent_kafka as client
    from confluent_kafka import KafkaError, KafkaException

__all__ = ["END_OF_LOG", "OUT_OF_RANGE", "Brokers", "KafkaError", "KafkaException", "message_of"]

END_OF_LOG = "_PARTITION_EOF"
OUT_OF_RANGE = "_AUTO_OFFSET_RESET"

_DEFAULTS = {"group.id": "streamauc", "fetch.wait.max.ms": 100}
# The client must never move an offset by itself, as it would do that in silence.
_FIXED = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "error"}
# To read a single message, fetch one batch and wait for no more.
_SINGLE = {"fetch.wait.max.ms": 0, "queued.min.messages": 1, "fetch.queue.backoff.ms": 10}
#: The seconds that a broker has to answer.
_PATIENCE = 10.0
_RESETS = ("error", "earliest", "smallest", "beginning", "latest", "largest", "end")


class Brokers:
    """One client that streams the partitions, and one that looks up single messages."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        reset = config.get("auto.offset.reset", "error")
        if reset not in _RESETS:
            raise ValueError(f"auto.offset.reset is earliest, latest or error, not {reset!r}")
        self.starts_at_end = reset in ("latest", "largest", "end")
        self.may_skip = reset in ("earliest", "smallest", "beginning")
        settings = {**_DEFAULTS, **config, **_FIXED}
        try:
            self._stream = client.Consumer(settings)
            self._lookup = client.Consumer(settings | _SINGLE)
        except KafkaException as error:
            raise ValueError(f"Kafka's client refuses a setting: {error.args[0].str()}") from None

    def partition_counts(self, topics: Sequence[str]) -> dict[str, int]:
        """Count the partitions of those topics that exist and may be read."""
        # Asking for a topic by its name could create it.
        known = self._stream.list_topics(timeout=_PATIENCE).topics
        counts = {}
        for topic in topics:
            if topic not in known:
                continue
            error = known[topic].error
            if error is None:
                counts[topic] = len(known[topic].partitions)
            elif error.code() == KafkaError.LEADER_NOT_AVAILABLE:
                raise KafkaException(error)
        return counts

    def starts(self, partitions: Sequence[Partition]) -> list[int]:
        """Ask for the offset of each partition's first message."""
        return self._offsets(partitions, client.OFFSET_BEGINNING)

    def ends(self, partitions: Sequence[Partition]) -> list[int]:
        """Ask for the offset after each partition's last message that may be read."""
        return self._offsets(partitions, client.OFFSET_END)

    def _offsets(self, partitions: Sequence[Partition], which: int) -> list[int]:
        if not partitions:
            return []
        asked = [client.TopicPartition(each.topic, each.number, which) for each in partitions]
        offsets = {}
        for answer in self._stream.offsets_for_times(asked, _PATIENCE):
            if answer.error:
                raise KafkaException(answer.error)
            offsets[answer.topic, answer.partition] = answer.offset
        return [offsets[each.topic, each.number] for each in partitions]

    def assign(self, partition: Partition) -> None:
        """Stream a partition from its offset `fetched`."""
        place = client.TopicPartition(partition.topic, partition.number, partition.fetched)
        self._stream.incremental_assign([place])
        partition.assigned = True

    def unassign(self, partition: Partition) -> None:
        """Stop streaming a partition, and drop what the client holds of it."""
        if partition.assigned:
            self.set_paused(partition, False)  # or it would still be paused when assigned again
            place = client.TopicPartition(partition.topic, partition.number)
            self._stream.incremental_unassign([place])
            partition.assigned = False

    def set_paused(self, partition: Partition, paused: bool) -> None:
        """Stop fetching a partition, or go on."""
        if paused == partition.paused:
            return
        place = client.TopicPartition(partition.topic, partition.number)
        if paused:
            self._stream.pause([place])
        else:
            self._stream.resume([place])
        partition.paused = paused

    def consume(self, most: int, timeout: float) -> list[Any]:
        """Take the client's next records, each of which is a message or an error."""
        return self._stream.consume(most, timeout)

    def message_at(self, topic: str, number: int, offset: int) -> Message | None:
        """Fetch the message at an offset, or None if there is none."""
        # Asking also finds the partition's leader, which a fetch would wait up to a second for.
        asked = client.TopicPartition(topic, number, client.OFFSET_BEGINNING)
        (start,) = self._lookup.offsets_for_times([asked], _PATIENCE)
        if offset < start.offset:
            return None
        self._lookup.assign([client.TopicPartition(topic, number, offset)])
        try:
            record = self._lookup.poll(_PATIENCE)
            while record is not None and record.topic() is None:  # the stream reports such errors
                record = self._lookup.poll(_PATIENCE)
        finally:
            self._lookup.unassign()
        if record is None:
            raise KafkaException(KafkaError(KafkaError.REQUEST_TIMED_OUT))
        error = record.error()
        if error is None:
            return message_of(record) if record.offset() == offset else None
        if error.name() in (END_OF_LOG, OUT_OF_RANGE):
            return None
        raise KafkaException(error)

    def close(self) -> None:
        """Close the connections."""
        self._stream.close()
        self._lookup.close()


def message_of(record: Any) -> Message:
    """Convert a record of the client's that is no error."""
    kind, milliseconds = record.timestamp()
    # A producer that gives no time writes -1, whatever the kind.
    stamped = kind != client.TIMESTAMP_NOT_AVAILABLE and milliseconds >= 0
    return Message(
        topic=record.topic(),
        partition=record.partition(),
        offset=record.offset(),
        key=record.key(),
        value=record.value() or b"",
        timestamp=milliseconds / 1000 if stamped else None,
    )
