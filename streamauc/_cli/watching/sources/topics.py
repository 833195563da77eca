"""Gives the messages of Kafka's topics to `watch`, as if they were lines."""

import re
from collections.abc import Callable, Iterator

from streamauc._cli.flags import WatchOptions
from streamauc._cli.watching.checkpoints import Position

#: Schema Registry's serializers put a header before each message: a zero, and then four bytes with
#: the schema's id. No JSON starts with a zero.
_HEADER_START = b"\0"
_HEADER_BYTES = 5


class KafkaLines:
    """The JSON in each `--topic`, in order of time. `sources/__init__.py` explains its members."""

    def __init__(
        self, options: WatchOptions, position: Position, time_of: Callable[[bytes], float | None]
    ) -> None:
        """Connect to the brokers. `time_of` finds the time in the JSON of an event."""
        from streamauc.integrations.kafka import Reader  # It needs an optional dependency.

        share = _parse_share(options.kafka_share)
        if not options.topics or options.file != "-":
            raise ValueError("--kafka takes one --topic or more, and no FILE")
        self._reader = Reader(
            [name for names in options.topics for name in names.split(",")],
            _client_config(options),
            position=position.get("kafka"),
            share=share,
            time_of=lambda message: time_of(_without_header(message.value)),
            follow=options.follow,
        )
        self._follow = options.follow
        self.ended = False
        #: Where the last message lay, in words.
        self.place = ""
        #: Kafka's timestamp of the last message, in epoch seconds.
        self.timestamp: float | None = None

    def read(self) -> Iterator[bytes]:
        """Yield the messages whose turn has come, after a short wait if there are none."""
        for message in self._reader.read():
            self.place = f"Message {message.offset:,} of {message.topic}[{message.partition}]"
            self.timestamp = message.timestamp
            line = _without_header(message.value)
            had_header = len(line) < len(message.value)
            if had_header and not line.lstrip().startswith(b"{"):
                self.place += ", which may be Avro or Protobuf in place of JSON,"
            yield line
        self.ended = self.caught_up and not self._follow

    @property
    def caught_up(self) -> bool:
        """Whether the brokers have no message beyond those that have been yielded."""
        return self._reader.caught_up

    def position(self) -> Position:
        """Return the offsets to go on from."""
        return {"kafka": self._reader.position()}

    def close(self) -> None:
        """Close the connections."""
        self._reader.close()


def _parse_share(text: str) -> tuple[int, int]:
    """Read `--kafka-share` as this reader's number, and the number of readers."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("--kafka-share is as in 0/2 and 1/2, for two readers")
    return int(match[1]), int(match[2])


def _client_config(options: WatchOptions) -> dict[str, str | None]:
    """Gather the settings for Kafka's client from `--kafka` and each `--kafka-option`."""
    config = {"bootstrap.servers": options.kafka}
    for option in options.kafka_options:
        if "=" not in option:
            raise ValueError("--kafka-option is as in security.protocol=SSL")
        name, _, value = option.partition("=")
        config[name] = value
    return config


def _without_header(value: bytes) -> bytes:
    """Strip Schema Registry's header from a message, if it has one."""
    if value.startswith(_HEADER_START) and len(value) > _HEADER_BYTES:
        return value[_HEADER_BYTES:]
    return value
