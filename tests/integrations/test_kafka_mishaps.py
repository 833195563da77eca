"""What a reader does when topics expire, vanish, fail or hold odd messages."""

import contextlib
import json
import threading
import time

import pytest
from command import run, strictly

client = pytest.importorskip("confluent_kafka")
Cluster = pytest.importorskip("kafka_cluster").Cluster
Reader = pytest.importorskip("streamauc.integrations.kafka").Reader
assignment = pytest.importorskip("streamauc.integrations._kafka.assignment")
fetcher = pytest.importorskip("streamauc.integrations._kafka.fetcher")

if client.libversion()[1] < 0x02100000:
    pytest.skip("the mock cluster's controls need librdkafka 2.16", allow_module_level=True)

LATEST = {"auto.offset.reset": "latest"}
EARLIEST = {"auto.offset.reset": "earliest"}
QUICK = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "fetch.error.backoff.ms": 10}


@pytest.fixture
def cluster():
    with contextlib.closing(Cluster()) as cluster:
        cluster.create("events")
        yield cluster


@pytest.fixture
def reader_of(cluster):
    """Give a function that opens a reader on the cluster, to be closed after the test."""
    with contextlib.ExitStack() as stack:

        def reader_of(topics="events", settings=None, **options):
            reader = Reader(topics, cluster.config | QUICK | (settings or {}), **options)
            stack.callback(reader.close)
            return reader

        yield reader_of


def keep_reading(reader, seconds=20):
    """Yield a reader's messages, with a None after each call of `read`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield from reader.read(0.02)
        yield None
    raise AssertionError("the reader is stuck")


def messages_of(reader):
    return (message for message in keep_reading(reader) if message is not None)


def read_numbers(reader, at_least=0):
    """Read until the reader has caught up, and has given `at_least` so many numbers."""
    found = []
    for message in keep_reading(reader):
        if message is not None:
            found.append(int(message.value))
        elif reader.caught_up and len(found) >= at_least:
            return found


def position_at_end(reader):
    """Read all that there is, and return the position as a checkpoint would give it back."""
    read_numbers(reader)
    return json.loads(json.dumps(reader.position()))


def watch_events(cluster):
    """Run `watch` on the topic "events". Return its last summary, and standard error."""
    result = run("watch", f"--kafka={cluster.servers}", "--topic=events", "--no-follow")
    return strictly(result.stdout.splitlines()[-1]), result.stderr


def test_latest_does_not_skip_what_came_during_a_stop(cluster, reader_of):
    cluster.send("events", range(10))
    position = position_at_end(reader_of(settings=LATEST))
    cluster.send("events", range(10, 20))
    assert read_numbers(reader_of(settings=LATEST, position=position)) == list(range(10, 20))


@pytest.mark.parametrize("settings", [{}, LATEST])
def test_retention_that_passes_the_saved_offset_is_an_error(cluster, reader_of, settings):
    cluster.send("events", range(10))
    position = position_at_end(reader_of(settings=settings))
    cluster.send("events", range(10, 30))
    cluster.expire("events", before=15)
    with pytest.raises(OSError, match=r"events\[0\] are gone, from 5 offsets.*=earliest"):
        reader_of(settings=settings, position=position)
    with pytest.warns(UserWarning, match=r"events\[0\] are gone, from 5 offsets"):
        reader = reader_of(settings=EARLIEST, position=position)
    assert read_numbers(reader) == list(range(15, 30))


def overtake(cluster):
    """Have retention delete 10 to 14, while the client cannot fetch them."""
    cluster.fail_fetches("events", client.KafkaError.KAFKA_STORAGE_ERROR, times=20)
    cluster.send("events", range(10, 30))
    cluster.expire("events", before=15)


@pytest.mark.parametrize("settings", [{}, pytest.param(LATEST, marks=pytest.mark.slow)])
def test_retention_that_overtakes_a_running_reader_is_an_error(cluster, reader_of, settings):
    reader = reader_of(settings=settings)
    cluster.send("events", range(10))
    assert read_numbers(reader, 10) == list(range(10))
    overtake(cluster)
    for _ in range(2):  # Reading on does not get past the error.
        with pytest.raises(OSError, match=r"events\[0\] are gone"):
            read_numbers(reader, 1)
    assert reader.position()["offsets"] == {"events": {"0": 10}}


def test_with_earliest_a_running_reader_goes_on_with_what_is_kept(cluster, reader_of):
    cluster.send("events", range(10))
    reader = reader_of(settings=EARLIEST)
    assert next(messages_of(reader)).offset == 0
    overtake(cluster)
    with pytest.warns(UserWarning, match="from 5 offsets"):
        assert read_numbers(reader, 24) == [*range(1, 10), *range(15, 30)]


def test_a_partition_added_during_a_stop_is_read_from_its_start(cluster, reader_of):
    # The mock cluster cannot add a partition, so this is the position from before there were two.
    position = {"offsets": {"wide": {"0": 5}}, "share": [0, 1]}
    cluster.create("wide", partitions=2)
    cluster.send("wide", range(10), partition=0)
    cluster.send("wide", range(10, 20), partition=1)
    assert read_numbers(reader_of("wide", LATEST, position=position)) == list(range(5, 20))


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_no_message_is_lost_when_time_of_raises(cluster, reader_of, failure):
    def time_of(message):
        if message.offset == 11:
            raise failure

    cluster.send("events", range(111))
    reader = reader_of(time_of=time_of)
    with pytest.raises(failure):
        read_numbers(reader)
    assert reader.position()["offsets"] == {"events": {"0": 0}}
    assert read_numbers(reader) == list(range(111))


def test_a_time_that_is_nan_counts_as_none(cluster, reader_of):
    cluster.create("odd")
    cluster.send("events", range(0, 20, 2))
    cluster.send("odd", range(1, 20, 2))
    reader = reader_of(["events", "odd"], time_of=lambda _: float("nan"))
    assert read_numbers(reader) == list(range(20))


def make_anew(cluster, size, partitions=1):
    """Delete the topic "events", and make one of that name with `size` other numbers."""
    cluster.delete("events")
    cluster.create("events", partitions)
    cluster.send("events", range(1000, 1000 + size))


@pytest.mark.parametrize(("size", "settings"), [(10, LATEST), (40, {}), (100, {}), (100, LATEST)])
def test_a_topic_made_anew_during_a_stop_is_an_error(cluster, reader_of, size, settings):
    cluster.send("events", range(40))
    position = position_at_end(reader_of(settings=settings))
    make_anew(cluster, size)
    with pytest.raises(OSError, match=r"'events' has been made anew.*=earliest"):
        reader_of(settings=settings, position=position)
    with pytest.warns(UserWarning, match="'events' has been made anew"):
        reader = reader_of(settings=EARLIEST, position=position)
    assert read_numbers(reader) == list(range(1000, 1000 + size))
    assert read_numbers(reader_of(position=reader.position())) == []


def test_a_topic_made_anew_is_noticed_with_a_position_of_an_earlier_release(cluster, reader_of):
    cluster.transact("events", range(40))
    position = position_at_end(
        reader_of(position={"offsets": {"events": {"0": 41}}, "share": [0, 1]})
    )
    make_anew(cluster, 100)
    with pytest.raises(OSError, match="'events' has been made anew"):
        reader_of(position=position)


def test_a_topic_made_anew_with_fewer_partitions_is_an_error(cluster, reader_of):
    make_anew(cluster, 0, partitions=2)
    cluster.send("events", range(5), partition=1)
    position = position_at_end(reader_of())
    make_anew(cluster, 10)
    with pytest.raises(OSError, match="'events' has been made anew"):
        reader_of(position=position)


@pytest.mark.parametrize("size", [10, 100])
def test_a_topic_made_anew_under_a_running_reader(cluster, reader_of, size, monkeypatch):
    monkeypatch.setattr(assignment, "_VERIFY_EVERY", 0)
    cluster.send("events", range(40))
    strict = reader_of()
    lenient = reader_of(settings=EARLIEST)
    assert read_numbers(strict) == read_numbers(lenient) == list(range(40))
    make_anew(cluster, size)
    for _ in range(2):
        with pytest.raises(OSError, match="'events' has been made anew"):
            read_numbers(strict, 1)
    assert strict.position()["offsets"] == {"events": {"0": 40}}
    with pytest.warns(UserWarning, match="'events' has been made anew"):
        assert read_numbers(lenient, size) == list(range(1000, 1000 + size))


def test_a_topic_that_is_deleted_is_an_error(cluster, reader_of, monkeypatch):
    monkeypatch.setattr(fetcher, "_REFRESH_EVERY", 0)
    reader = reader_of()
    cluster.delete("events")
    with pytest.raises(OSError, match="'events' has been deleted"):
        read_numbers(reader, 1)


@pytest.mark.slow
def test_one_of_two_topics_is_deleted(cluster, reader_of):
    cluster.create("labels")
    cluster.send("events", range(5))
    cluster.send("labels", range(5, 10))
    reader = reader_of(["events", "labels"])
    assert read_numbers(reader) == list(range(10))
    cluster.delete("labels")
    for _ in range(2):
        with pytest.raises(OSError, match="'labels' has been deleted"):
            read_numbers(reader, 1)


def test_a_fetch_that_fails_is_warned_of_and_tried_again(cluster, reader_of):
    cluster.send("events", range(10))
    cluster.fail_fetches("events", client.KafkaError.UNSUPPORTED_COMPRESSION_TYPE, times=3)
    with pytest.warns(UserWarning, match=r"events\[0\].*Unsupported compression") as caught:
        assert read_numbers(reader_of()) == list(range(10))
    assert len(caught) == 1


def test_a_fetch_that_keeps_failing_is_an_error(cluster, reader_of):
    cluster.send("events", range(10))
    cluster.fail_fetches("events", client.KafkaError.UNSUPPORTED_COMPRESSION_TYPE, times=100)
    warned = pytest.warns(UserWarning, match="a fetch failed")
    with warned, pytest.raises(OSError, match=r"events\[0\].*Unsupported compression.*in a row"):
        read_numbers(reader_of())


def test_a_refusal_to_be_read_is_an_error_at_once_and_stays_one(cluster, reader_of):
    cluster.send("events", range(10))
    cluster.fail_fetches("events", client.KafkaError.TOPIC_AUTHORIZATION_FAILED, times=100)
    reader = reader_of()
    for _ in range(2):
        with pytest.raises(OSError, match=r"events\[0\].*check the credentials"):
            read_numbers(reader)


@pytest.mark.slow
def test_a_standstill_that_the_client_keeps_to_itself_is_warned_of(cluster, reader_of, monkeypatch):
    monkeypatch.setattr(fetcher, "_STALLED_AFTER", 0.2)
    cluster.send("events", range(10))
    cluster.fail_fetches("events", client.KafkaError.KAFKA_STORAGE_ERROR, times=60)
    with pytest.warns(UserWarning, match=r"has waited 0.2 s for events\[0\]") as caught:
        assert read_numbers(reader_of()) == list(range(10))
    assert len(caught) == 1


@pytest.mark.parametrize("follow", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("ending", "end"), [("marker", 11), ("tombstone", 12)])
def test_a_log_that_ends_in_no_message_may_expire(cluster, reader_of, ending, end, follow):
    cluster.transact("events", range(10))
    if ending == "tombstone":
        cluster.produce("events", [None], key="gone")
    reader = reader_of(follow=follow)
    assert read_numbers(reader) == list(range(10))
    cluster.expire("events", before=end)
    cluster.send("events", range(10, 20))
    assert read_numbers(reader_of(position=reader.position())) == list(range(10, 20))


def test_without_follow_reading_stops_at_the_ends_seen_at_the_start(cluster, reader_of):
    cluster.create("empty")
    cluster.send("events", range(10))
    reader = reader_of(["events", "empty"], follow=False)
    cluster.send("events", range(10, 20))
    cluster.send("empty", range(20, 30))
    assert read_numbers(reader) == list(range(10))
    rest = reader_of(["events", "empty"], position=reader.position(), follow=False)
    assert read_numbers(rest) == list(range(10, 30))


def test_no_follow_stops_on_a_topic_that_keeps_growing(cluster):
    row = json.dumps({"score": 0.5, "label": 1})
    cluster.produce("events", [row] * 10)
    done = threading.Event()

    def keep_writing():
        for _ in range(2000):
            cluster.produce("events", [row])
            if done.wait(0.005):
                return

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        report, _ = watch_events(cluster)
        assert writer.is_alive()
    finally:
        done.set()
        writer.join()
    assert report["matched"] >= 10


def test_a_message_without_a_timestamp_has_none(cluster, reader_of):
    cluster.produce("events", ["1"], timestamp=-1)
    assert next(messages_of(reader_of())).timestamp is None


def test_a_tombstone_is_skipped_and_an_empty_message_is_not(cluster, reader_of):
    cluster.produce("events", [None, b"", None, b"last"], key="id")
    messages = messages_of(reader_of())
    assert next(messages).value == b""
    assert next(messages).value == b"last"


def test_watch_reads_json_behind_the_header_of_schema_registry(cluster):
    header = b"\0" + (123).to_bytes(4, "big")  # The id's last byte is that of "{".
    rows = [(0.8, 1), (0.4, 1), (0.1, 0), (0.6, 0)]
    values = [header + json.dumps({"score": s, "label": y}).encode() for s, y in rows]
    cluster.produce("events", [*values, None, header + b"\x02\x06abc"])
    report, notes = watch_events(cluster)
    assert (report["n"], report["auc"], report["malformed"]) == (4, 0.75, 1)
    assert "Message 5 of events[0], which may be Avro" in notes


def test_readers_may_not_share_topics_with_unequal_numbers_of_partitions(cluster, reader_of):
    cluster.create("wide", partitions=2)
    with pytest.raises(ValueError, match="unequal numbers of partitions"):
        reader_of(["events", "wide"], share=(0, 2))


def test_a_misspelt_reset_is_refused(reader_of):
    with pytest.raises(ValueError, match="earliest, latest or error, not 'first'"):
        reader_of(settings={"auto.offset.reset": "first"})


def test_a_partition_that_is_far_ahead_waits_and_loses_nothing(cluster, reader_of, monkeypatch):
    monkeypatch.setattr(fetcher, "_MOST_QUEUED", 20)
    cluster.create("later")
    for start in range(0, 300, 30):  # The mock cluster sends one batch for each fetch.
        cluster.send("events", range(start, start + 30))
        cluster.send("later", range(300 + start, 330 + start))
    assert read_numbers(reader_of(["events", "later"])) == list(range(600))
