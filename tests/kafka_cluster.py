"""librdkafka's mock cluster, with the controls that only its C interface has."""

import ctypes

import confluent_kafka as client
from confluent_kafka import cimpl

#: The number of a fetch request in Kafka's protocol.
FETCH = 1
#: librdkafka's number for a client that produces.
PRODUCER = 0
#: The pointer and the size of a buffer for an error's text, which is not wanted.
NO_TEXT = (None, ctypes.c_size_t(0))

# The extension's handle also finds the functions of the librdkafka that it is linked to.
library = ctypes.CDLL(cimpl.__file__)
library.rd_kafka_conf_new.restype = ctypes.c_void_p
library.rd_kafka_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Cluster:
    """One broker on loopback."""

    START = 1_700_000_000

    def __init__(self):
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", *NO_TEXT)
        self._owner = ctypes.c_void_p(library.rd_kafka_new(PRODUCER, settings, *NO_TEXT))
        self._handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.servers = library.rd_kafka_mock_cluster_bootstraps(self._handle).decode()
        self.config = {"bootstrap.servers": self.servers, "log_level": 0}

    def close(self):
        library.rd_kafka_mock_cluster_destroy(self._handle)
        library.rd_kafka_destroy(self._owner)

    def _control(self, name, *arguments):
        """Call one of the C functions that act on the cluster, and check that it succeeds."""
        assert getattr(library, f"rd_kafka_mock_{name}")(self._handle, *arguments) == 0

    def create(self, topic, partitions=1):
        self._control("topic_create", topic.encode(), partitions, 1)

    def delete(self, topic):
        self._control("topic_delete", topic.encode())

    def expire(self, topic, before):
        """Delete the first partition's messages before an offset, as retention does."""
        self._control("partition_delete_records", topic.encode(), 0, ctypes.c_int64(before))

    def fail_fetches(self, topic, error, times):
        """Have the next fetches from a topic's first partition fail with an error code."""
        errors = [error] * times
        count = ctypes.c_size_t(times)
        self._control("partition_push_request_errors", topic.encode(), 0, FETCH, count, *errors)

    def produce(self, topic, values, partition=0, **fields):
        """Write messages with any values, at the present time unless `fields` give another."""
        producer = client.Producer(self.config)
        for value in values:
            producer.produce(topic, value, partition=partition, **fields)
        assert producer.flush(10) == 0

    def send(self, topic, numbers, partition=0):
        """Write numbers, each with the time of `START` plus that number."""
        producer = client.Producer(self.config)
        self._write(producer, topic, numbers, partition)

    def transact(self, topic, numbers):
        """Write numbers in a transaction, whose marker takes one more offset."""
        producer = client.Producer(self.config | {"transactional.id": "writer"})
        producer.init_transactions(10)
        producer.begin_transaction()
        self._write(producer, topic, numbers, 0)
        producer.commit_transaction(10)

    def _write(self, producer, topic, numbers, partition):
        for number in numbers:
            milliseconds = 1000 * (self.START + number)
            producer.produce(topic, str(number), partition=partition, timestamp=milliseconds)
        assert producer.flush(10) == 0
