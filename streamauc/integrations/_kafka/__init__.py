"""The parts of `streamauc.integrations.kafka.Reader`.

- `brokers` makes all the calls of Kafka's client.
- `partitions` has the queue of each partition's messages.
- `assignment` decides where each partition is read from, and notices losses and remade topics.
- `fetcher` fills the queues, from which the reader takes the messages in order of time.
"""
