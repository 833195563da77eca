"""librdkafka's mock cluster, with the controls that only its C interface has."""

import ctypes

import confluent_kafka as client
from confluent_kafka import cimpl

FETCH = 1  # the request's number in Kafka's protocol
PRODUCER = 0  # a kind of client
NO_TEXT = None, ctypes.c_size_t(0)  # the buffer for an error's text

# The extension's handle also finds the functions of the librdkafka that it is linked to.
library = ctypes.CDLL(cimpl.__file__)
library.rd_kafka_conf_new.restype = ctypes.c_void_p
library.rd_kafka_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Cluster:
    """One broker on loopback. Messages are numbers, and each is stamped with its own time."""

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
        assert getattr(library, f"rd_kafka_mock_{name}")(self._handle, *arguments) == 0

    def create(self, topic, partitions=1):
        self._control("topic_create", topic.encode(), partitions, 1)

    def delete(self, topic):
        self._control("topic_delete", topic.encode())

    def expire(self, topic, before):
        """Delete the first partition's messages before an offset, as retention does."""
        self._control("partition_delete_records", topic.encode(), 0, ctypes.c_int64(before))

    def fail_fetches(self, topic, error, times):
        errors = ctypes.c_size_t(times), *[error] * times
        self._control("partition_push_request_errors", topic.encode(), 0, FETCH, *errors)

    def produce(self, topic, values, partition=0, **fields):
        producer = client.Producer(self.config)
        for value in values:
            producer.produce(topic, value, partition=partition, **fields)
        assert producer.flush(10) == 0

    def send(self, topic, numbers, partition=0):
        producer = client.Producer(self.config)
        self._write(producer, topic, numbers, partition)

    def transact(self, topic, numbers):
        producer = client.Producer(self.config | {"transactional.id": "writer"})
        producer.init_transactions(10)
        producer.begin_transaction()
        self._write(producer, topic, numbers, 0)
        producer.commit_transaction(10)

    def _write(self, producer, topic, numbers, partition):
        for number in numbers:
            stamp = 1000 * (self.START + number)
            producer.produce(topic, str(number), partition=partition, timestamp=stamp)
        assert producer.flush(10) == 0
