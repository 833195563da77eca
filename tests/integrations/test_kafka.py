"""On librdkafka's own cluster, which speaks Kafka's protocol on loopback."""

import json
import signal
import subprocess
import sys

import families
import pytest
from command import refusal, run, strictly
from processes import output

import streamauc

client = pytest.importorskip("confluent_kafka")
Reader = pytest.importorskip("streamauc.integrations.kafka").Reader

ROWS, START = 20_000, 1_700_000_000
Y, S = families.draw("balanced", ROWS, dtype=float)
WHOLE = streamauc.BinaryAccumulator(max_buckets=ROWS).update(Y, S)


@pytest.fixture(scope="module")
def cluster():
    """A backlog of a prediction each second, and its label 30 s later."""
    producer = client.Producer({"test.mock.num.brokers": 2, "log_level": 0})
    for i in range(ROWS):
        for topics, event, delay in (
            ("predictions", {"score": S[i]}, 0),
            ("labels", {"label": int(Y[i])}, 30),
        ):
            value, stamp = json.dumps({"id": i} | event), (START + i + delay) * 1000
            producer.produce(topics, value, str(i), timestamp=stamp)
            producer.produce("both", value, str(i), timestamp=stamp - 1000 * delay)
        if i == 500:
            producer.produce(
                "predictions", '{"id": "odd", "score": 0}', timestamp=(START + 10**7) * 1000
            )
    assert producer.flush(60) == 0
    brokers = producer.list_topics(timeout=10).brokers.values()
    return producer, ",".join(f"{own.host}:{own.port}" for own in brokers)


def flags(cluster, *topics):
    topics = [f"--topic={name}" for name in topics or ("predictions", "labels")]
    window = "--span=1d", f"--max-buckets={ROWS}", "--label-timeout=1m"
    return "watch", f"--kafka={cluster[1]}", *topics, *window


def last_report(*arguments):
    return strictly(run(*arguments, "--no-follow").stdout.splitlines()[-1])


@pytest.mark.parametrize("topics", [("predictions", "labels"), ("both",)])
def test_a_backlog_joins_as_it_did_live(cluster, topics):
    found = last_report(*flags(cluster, *topics), "--kafka-option=client.id=ours")
    assert (found["matched"], found["skewed"], found["auc"]) == (ROWS, len(topics) - 1, WHOLE.auc())


def test_a_kill_loses_and_repeats_nothing(cluster, tmp_path):
    arguments = *flags(cluster), f"--checkpoint={tmp_path / 'state'}"
    for rows in (3000, 9000):
        command = [
            sys.executable,
            "-m",
            "streamauc",
            *arguments,
            "--interval=0",
            "--checkpoint-every=0.1",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert any(strictly(line)["matched"] > rows for line in process.stdout)
            process.send_signal(signal.SIGKILL)
    assert 0 < streamauc.load(tmp_path / "state").counts()["matched"] < ROWS
    (tmp_path / "none").touch()
    last_report("watch", tmp_path / "none", *arguments[4:])
    found = last_report(*arguments)
    assert (found["matched"], found["duplicate"], found["auc"]) == (ROWS, 0, WHOLE.auc())


def test_two_readers_share_the_topics_and_merge(cluster, tmp_path):
    paths = [tmp_path / "0", tmp_path / "1"]
    for path in paths:
        found = last_report(*flags(cluster), f"--kafka-share={path.name}/2", f"--checkpoint={path}")
        assert 0 < found["matched"] < ROWS
    run("merge", *paths, "-o", tmp_path / "all")
    assert streamauc.load(tmp_path / "all").summary().items() >= WHOLE.summary().items()
    assert "share [0, 2]" in refusal(*flags(cluster), f"--checkpoint={paths[0]}")


def test_a_reader_goes_on_from_any_message_and_follows_new_ones(cluster):
    producer, config = cluster[0], {"bootstrap.servers": cluster[1]}

    def send(numbers):
        for i in numbers:
            producer.produce("few", str(i), str(i), timestamp=1000 * (START + i))
        producer.flush(10)

    def take(reader, count):
        messages = (message for _ in range(500) for message in reader.read())
        return [int(next(messages).value) for _ in range(count)]

    send(range(50))
    first = Reader("few", config)
    assert take(first, 20) == list(range(20))
    second = Reader("few", config, position=json.loads(json.dumps(first.position())))
    latest = Reader("few", config | {"auto.offset.reset": "latest"})
    assert take(second, 30) == list(range(20, 50))
    send(range(50, 60))
    assert sorted(take(second, 10)) == sorted(take(latest, 10)) == list(range(50, 60))
    for reader in (first, second, latest):
        reader.close()


def test_mistakes_are_named(cluster):
    assert "no topic 'typo'" in refusal(*flags(cluster, "typo"))
    assert "no.such" in refusal(*flags(cluster), "--kafka-option=no.such=1")
    assert "0/2 and 1/2" in refusal(*flags(cluster), "--kafka-share=2/2")
    assert "need --kafka" in refusal("watch", "--topic=labels")


def test_a_topic_that_was_made_anew(cluster):
    config, gone = {"bootstrap.servers": cluster[1]}, {"offsets": {"labels": {"0": 10**9}}}
    with pytest.raises(OSError, match=r"auto\.offset\.reset=earliest"):
        Reader("labels", config, position=gone)
    with pytest.warns(UserWarning, match="read from its start"):
        reader = Reader("labels", config | {"auto.offset.reset": "earliest"}, position=gone)
    assert reader.position()["offsets"]["labels"]["0"] == 0
    reader.close()


def test_a_time_in_the_past_hurries_no_other_message(cluster):
    for topic, times in (("dense", range(0, 100, 10)), ("sparse", [25, 55, -999, 85])):
        for own in times:
            cluster[0].produce(topic, str(own), partition=0, timestamp=1000 * (START + own))
    cluster[0].flush(10)
    reader, found = Reader(["dense", "sparse"], {"bootstrap.servers": cluster[1]}), []
    while not reader.caught_up:
        found += [int(message.value) for message in reader.read()]
    reader.close()
    assert [own for own in found if own >= 0] == sorted([*range(0, 100, 10), 25, 55, 85])


def test_the_example(cluster, tmp_path):
    for _ in range(2):
        text = output("examples/kafka_monitor.py", cluster[1], tmp_path / "state")
        assert f"{ROWS} pairs, AUC {WHOLE.auc():.3f}" in text
