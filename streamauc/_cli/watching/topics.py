"""Kafka's messages as `watch` reads lines."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from streamauc._cli.flags import WatchOptions

#: Schema Registry's serializers put a zero and the schema's id, of four bytes, before a message.
_REGISTRY_MARK = b"\0"
_REGISTRY_BYTES = 5


class Topics:
    """The JSON in the messages of the `--topic`s, in order of time."""

    def __init__(
        self, options: WatchOptions, position: Any, time_of: Callable[[bytes], float | None]
    ) -> None:
        from streamauc.integrations.kafka import Reader

        share = re.fullmatch(r"(\d+)/(\d+)", options.kafka_share)
        if not share or int(share[1]) >= int(share[2]):
            raise ValueError("--kafka-share is as in 0/2 and 1/2, for two readers")
        if not options.topics or options.file != "-":
            raise ValueError("--kafka takes one --topic or more, and no FILE")
        if any("=" not in pair for pair in options.kafka_options):
            raise ValueError("--kafka-option is as in security.protocol=SSL")
        config = dict(pair.split("=", 1) for pair in options.kafka_options)
        self._reader = Reader(
            [name for names in options.topics for name in names.split(",")],
            {"bootstrap.servers": options.kafka} | config,
            position=position.get("kafka"),
            share=(int(share[1]), int(share[2])),
            time_of=lambda message: time_of(_payload(message.value)),
            follow=options.follow,
        )
        self._follow = options.follow
        self.ended = False
        #: Where the last message lay, in words.
        self.place = ""
        #: That of the last message, in epoch seconds.
        self.timestamp: float | None = None

    def read(self) -> Iterator[bytes]:
        for message in self._reader.read():
            self.place = f"Message {message.offset:,} of {message.topic}[{message.partition}]"
            self.timestamp = message.timestamp
            payload = _payload(message.value)
            if payload is not message.value and not payload.lstrip().startswith(b"{"):
                self.place += ", which may be Avro or Protobuf in place of JSON,"
            yield payload
        self.ended = self.caught_up and not self._follow

    @property
    def caught_up(self) -> bool:
        return self._reader.caught_up

    def position(self) -> dict[str, Any]:
        return {"kafka": self._reader.position()}

    def close(self) -> None:
        self._reader.close()


def _payload(value: bytes) -> bytes:
    """A message without Schema Registry's header. No JSON starts as that does."""
    if value.startswith(_REGISTRY_MARK) and len(value) > _REGISTRY_BYTES:
        return value[_REGISTRY_BYTES:]
    return value
