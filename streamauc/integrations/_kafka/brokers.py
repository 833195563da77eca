"""All the calls that the reader makes of Kafka's client, confluent-kafka.

A call that fails raises `KafkaException`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from streamauc._extras import needs
from streamauc.integrations._kafka.partitions import Message, Partition

with needs("kafka"):
    import confluent_kafka as client
    from confluent_kafka import KafkaError, KafkaException

__all__ = [
    "END_OF_LOG",
    "OUT_OF_RANGE",
    "Brokers",
    "KafkaError",
    "KafkaException",
    "message_of",
    "text_of",
]

#: The names of the client's error codes for the end of a partition, and for an offset outside it.
END_OF_LOG = "_PARTITION_EOF"
OUT_OF_RANGE = "_AUTO_OFFSET_RESET"

#: The client requires a `group.id`, although the reader never joins the group.
_DEFAULT_SETTINGS = {"group.id": "streamauc", "fetch.wait.max.ms": 100}
#: These override the user's, so that the client never commits or skips offsets unnoticed.
_FIXED_SETTINGS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
#: To read a single message, the client fetches one batch and waits for no more.
_LOOKUP_SETTINGS = {"fetch.wait.max.ms": 0, "queued.min.messages": 1, "fetch.queue.backoff.ms": 10}
#: The client's spellings of two values of `auto.offset.reset`.
_EARLIEST = ("earliest", "smallest", "beginning")
_LATEST = ("latest", "largest", "end")
#: The seconds that a broker has to answer.
_TIMEOUT = 10.0


class Brokers:
    """Has two clients: one streams the partitions, and the other looks up single messages."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        reset = config.get("auto.offset.reset", "error")
        if reset not in ("error", *_EARLIEST, *_LATEST):
            raise ValueError(f"auto.offset.reset is earliest, latest or error, not {reset!r}")
        #: Whether a reader without a position starts at the end of the topics.
        self.starts_at_end = reset in _LATEST
        #: Whether messages that are lost give a warning in place of an error.
        self.may_skip = reset in _EARLIEST

        settings = {**_DEFAULT_SETTINGS, **config, **_FIXED_SETTINGS}
        try:
            self._stream = client.Consumer(settings)
            self._lookup = client.Consumer(settings | _LOOKUP_SETTINGS)
        except KafkaException as error:
            raise ValueError(f"Kafka's client refuses a setting: {text_of(error)}") from None

    def partition_counts(self, topics: Sequence[str]) -> dict[str, int]:
        """Count the partitions of those topics that exist and may be read."""
        # Asking for a topic by its name could create it.
        known = self._stream.list_topics(timeout=_TIMEOUT).topics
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

    def start_offsets(self, partitions: Sequence[Partition]) -> list[int]:
        """Ask for the offset of each partition's first message."""
        return self._offsets(partitions, client.OFFSET_BEGINNING)

    def end_offsets(self, partitions: Sequence[Partition]) -> list[int]:
        """Ask for the offset after each partition's last message that may be read."""
        return self._offsets(partitions, client.OFFSET_END)

    def _offsets(self, partitions: Sequence[Partition], which_end: int) -> list[int]:
        """Ask in one request for the offset at the same end of each partition."""
        if not partitions:
            return []
        questions = [
            client.TopicPartition(partition.topic, partition.number, which_end)
            for partition in partitions
        ]
        offsets = {}
        for answer in self._stream.offsets_for_times(questions, _TIMEOUT):
            if answer.error:
                raise KafkaException(answer.error)
            offsets[answer.topic, answer.partition] = answer.offset
        return [offsets[partition.topic, partition.number] for partition in partitions]

    def assign(self, partition: Partition) -> None:
        """Stream a partition from its `fetch_offset`."""
        place = client.TopicPartition(partition.topic, partition.number, partition.fetch_offset)
        self._stream.incremental_assign([place])
        partition.is_assigned = True

    def unassign(self, partition: Partition) -> None:
        """Stop streaming a partition, and drop what the client holds of it."""
        if partition.is_assigned:
            # Otherwise it would still be paused when it is assigned again.
            self.set_paused(partition, False)
            place = client.TopicPartition(partition.topic, partition.number)
            self._stream.incremental_unassign([place])
            partition.is_assigned = False

    def set_paused(self, partition: Partition, paused: bool) -> None:
        """Pause or resume the fetching of a partition."""
        if paused == partition.is_paused:
            return
        place = client.TopicPartition(partition.topic, partition.number)
        if paused:
            self._stream.pause([place])
        else:
            self._stream.resume([place])
        partition.is_paused = paused

    def consume(self, most: int, timeout: float) -> list[Any]:
        """Take the client's next results, each of which is a message or an error."""
        return self._stream.consume(most, timeout)

    def message_at(self, topic: str, number: int, offset: int) -> Message | None:
        """Fetch the message at an offset, or None if there is none."""
        # Asking also finds the partition's leader, which a fetch would wait up to a second for.
        question = client.TopicPartition(topic, number, client.OFFSET_BEGINNING)
        (start,) = self._lookup.offsets_for_times([question], _TIMEOUT)
        if offset < start.offset:
            return None

        result = self._poll_once(client.TopicPartition(topic, number, offset))
        error = result.error()
        if error is None:
            return message_of(result) if result.offset() == offset else None
        if error.name() in (END_OF_LOG, OUT_OF_RANGE):
            return None
        raise KafkaException(error)

    def _poll_once(self, place: client.TopicPartition) -> Any:
        """Return the first message or error that the lookup client gets from an offset."""
        self._lookup.assign([place])
        try:
            result = self._lookup.poll(_TIMEOUT)
            # An error without a topic is left to the streaming client, which gets it too.
            while result is not None and result.topic() is None:
                result = self._lookup.poll(_TIMEOUT)
        finally:
            self._lookup.unassign()
        if result is None:
            raise KafkaException(KafkaError(KafkaError.REQUEST_TIMED_OUT))
        return result

    def close(self) -> None:
        """Close the connections."""
        self._stream.close()
        self._lookup.close()


def message_of(result: Any) -> Message:
    """Convert a result of the client's that is not an error."""
    timestamp_type, milliseconds = result.timestamp()
    # A producer that gives no time writes -1, whatever the type.
    has_timestamp = timestamp_type != client.TIMESTAMP_NOT_AVAILABLE and milliseconds >= 0
    return Message(
        topic=result.topic(),
        partition=result.partition(),
        offset=result.offset(),
        key=result.key(),
        value=result.value() or b"",
        timestamp=milliseconds / 1000 if has_timestamp else None,
    )


def text_of(error: KafkaException) -> str:
    """Return the client's description of what failed."""
    return str(error.args[0].str())
