"""The parts of the Kafka reader."""
