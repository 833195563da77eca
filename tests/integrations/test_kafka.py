"""Reading Kafka, on librdkafka's mock cluster, which speaks Kafka's protocol on loopback."""

import contextlib
import json
import subprocess
import sys

import families
import pytest
from command import refusal, run, strictly
from processes import output

import streamauc

client = pytest.importorskip("confluent_kafka")
Reader = pytest.importorskip("streamauc.integrations.kafka").Reader

START = 1_700_000_000


class Backlog:
    """A cluster with a prediction for each second, and its label 30 s later.

    The topics "predictions" and "labels" have those, and one prediction from a wrong clock. The
    topic "both" has each label right after its prediction.
    """

    def __init__(self, rows):
        self.rows = rows
        labels, scores = families.draw("balanced", rows, dtype=float)
        self.expected = streamauc.BinaryAccumulator(max_buckets=rows).update(labels, scores)

        self.producer = client.Producer({"test.mock.num.brokers": 2, "log_level": 0})
        for i in range(rows):
            prediction = json.dumps({"id": i, "score": scores[i]})
            label = json.dumps({"id": i, "label": int(labels[i])})
            self.send("predictions", prediction, i, key=str(i))
            self.send("labels", label, i + 30, key=str(i))
            self.send("both", prediction, i, key=str(i))
            self.send("both", label, i, key=str(i))
            if i == 500:
                self.send("predictions", '{"id": "odd", "score": 0}', 10**7)
        self.flush()

        brokers = self.producer.list_topics(timeout=10).brokers.values()
        self.servers = ",".join(f"{broker.host}:{broker.port}" for broker in brokers)
        self.config = {"bootstrap.servers": self.servers}
        self.window_flags = ["--span=1d", f"--max-buckets={rows}", "--label-timeout=1m"]

    def send(self, topic, value, seconds, **fields):
        self.producer.produce(topic, value, timestamp=1000 * (START + seconds), **fields)

    def flush(self):
        assert self.producer.flush(60) == 0

    def watch(self, topics="predictions,labels"):
        """Return the arguments that watch some topics."""
        topic_flags = [f"--topic={name}" for name in topics.split(",")]
        return ["watch", f"--kafka={self.servers}", *topic_flags, *self.window_flags]


@pytest.fixture(scope="module")
def backlog():
    return Backlog(2000)


@pytest.fixture(scope="module")
def long_backlog():
    """Give a backlog that takes many reads, and fills the reader's queues."""
    return Backlog(20_000)


def last_summary(*arguments):
    return strictly(run(*arguments, "--no-follow").stdout.splitlines()[-1])


@pytest.mark.parametrize("size", ["backlog", pytest.param("long_backlog", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("topics", "skewed"), [("predictions,labels", 1), ("both", 0)])
def test_a_backlog_joins_as_it_did_live(request, size, topics, skewed):
    backlog = request.getfixturevalue(size)
    summary = last_summary(*backlog.watch(topics), "--kafka-option=client.id=ours")
    assert summary["matched"] == backlog.rows
    assert summary["skewed"] == skewed
    assert summary["auc"] == backlog.expected.auc()


@pytest.mark.slow
def test_a_kill_loses_and_repeats_nothing(long_backlog, tmp_path):
    checkpoint = f"--checkpoint={tmp_path / 'state'}"
    command = [sys.executable, "-m", "streamauc", *long_backlog.watch(), checkpoint]
    command += ["--interval=0", "--checkpoint-every=0.1"]
    for rows in (3000, 9000):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert any(strictly(line)["matched"] > rows for line in process.stdout)
            process.kill()
    assert 0 < streamauc.load(tmp_path / "state").counts()["matched"] < long_backlog.rows

    summary = last_summary(*long_backlog.watch(), checkpoint)
    assert summary["matched"] == long_backlog.rows
    assert summary["duplicate"] == 0
    assert summary["auc"] == long_backlog.expected.auc()


def test_a_checkpoint_keeps_its_offsets_while_it_reads_a_file(backlog, tmp_path):
    checkpoint = f"--checkpoint={tmp_path / 'state'}"
    last_summary(*backlog.watch("both"), checkpoint)
    (tmp_path / "empty").touch()
    last_summary("watch", tmp_path / "empty", *backlog.window_flags, checkpoint)
    assert last_summary(*backlog.watch("both"), checkpoint)["predictions"] == backlog.rows


def test_two_readers_share_the_topics_and_merge(backlog, tmp_path):
    paths = [tmp_path / "0", tmp_path / "1"]
    for number, path in enumerate(paths):
        summary = last_summary(*backlog.watch(), f"--kafka-share={number}/2", "--checkpoint", path)
        assert 0 < summary["matched"] < backlog.rows
    run("merge", *paths, "-o", tmp_path / "all")
    assert streamauc.load(tmp_path / "all").summary().items() >= backlog.expected.summary().items()
    assert "share [0, 2]" in refusal(*backlog.watch(), "--checkpoint", paths[0])


@pytest.mark.slow
def test_a_reader_goes_on_from_any_message_and_follows_new_ones(backlog):
    def send(numbers):
        for number in numbers:
            backlog.send("few", str(number), number, key=str(number))
        backlog.flush()

    def take(reader, count):
        messages = (message for _ in range(500) for message in reader.read())
        return [int(next(messages).value) for _ in range(count)]

    config = backlog.config | {"fetch.wait.max.ms": 10}
    send(range(50))
    with contextlib.closing(Reader("few", config)) as first:
        assert take(first, 20) == list(range(20))
        position = json.loads(json.dumps(first.position()))

    resumed = Reader("few", config, position=position)
    latest = Reader("few", config | {"auto.offset.reset": "latest"})
    with contextlib.closing(resumed), contextlib.closing(latest):
        assert take(resumed, 30) == list(range(20, 50))
        send(range(50, 60))
        assert sorted(take(resumed, 10)) == list(range(50, 60))
        assert sorted(take(latest, 10)) == list(range(50, 60))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--topic=typo", "no topic 'typo'"),
        ("--kafka-option=no.such=1", "no.such"),
        ("--kafka-option=ssl", "as in security.protocol=SSL"),
        ("--kafka-share=2/2", "0/2 and 1/2"),
        ("--kafka-share=98/99", "the share [98, 99] has no partition"),
    ],
)
def test_a_mistake_is_named(backlog, flag, cause):
    assert cause in refusal(*backlog.watch(), "--no-follow", flag)


def test_a_topic_needs_brokers():
    assert "need --kafka" in refusal("watch", "--topic=labels")


def test_an_offset_past_the_end_shows_a_topic_that_was_made_anew(backlog):
    position = {"offsets": {"labels": {"0": 10**9}}}
    with pytest.raises(OSError, match=r"auto\.offset\.reset=earliest"):
        Reader("labels", backlog.config, position=position)
    earliest = backlog.config | {"auto.offset.reset": "earliest"}
    with pytest.warns(UserWarning, match="read from its start"):
        reader = Reader("labels", earliest, position=position)
    with contextlib.closing(reader):
        assert reader.position()["offsets"]["labels"]["0"] == 0


def test_a_time_in_the_past_hurries_no_other_message(backlog):
    dense_times = list(range(0, 100, 10))
    for seconds in dense_times:
        backlog.send("dense", str(seconds), seconds, partition=0)
    for seconds in (25, 55, -999, 85):
        backlog.send("sparse", str(seconds), seconds, partition=0)
    backlog.flush()

    times = []
    with contextlib.closing(Reader(["dense", "sparse"], backlog.config)) as reader:
        while not reader.caught_up:
            times += [int(message.value) for message in reader.read()]
    times.remove(-999)
    assert times == sorted([*dense_times, 25, 55, 85])


@pytest.mark.slow
def test_the_example_counts_each_pair_once_over_two_runs(long_backlog, tmp_path):
    for _ in range(2):
        text = output("examples/kafka_monitor.py", long_backlog.servers, tmp_path / "state")
        assert f"{long_backlog.rows} pairs, AUC {long_backlog.expected.auc():.3f}" in text
