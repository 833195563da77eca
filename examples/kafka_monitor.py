"""Feed a monitor from Kafka: kafka_monitor.py SERVERS STORE. Run it again to go on."""

import contextlib
import json
import sys

import streamauc
from streamauc.integrations.kafka import Reader

servers, store = sys.argv[1:]
monitor = streamauc.Monitor(streamauc.TimeWindow(86_400, 3600), store=store)
reader = Reader(
    ["predictions", "labels"],
    {"bootstrap.servers": servers},
    position=monitor.position,
    follow=False,  # A service would leave this out, and loop for ever.
)

with monitor, contextlib.closing(reader):
    while not reader.caught_up:
        with monitor.transaction():  # The events and their offsets are stored together.
            for message in reader.read():
                event = json.loads(message.value)
                if message.topic == "predictions":
                    monitor.log_prediction(event["id"], event["score"], timestamp=message.timestamp)
                else:
                    monitor.log_label(event["id"], event["label"], timestamp=message.timestamp)
            monitor.position = reader.position()
    print(f"{monitor.counts()['matched']} pairs, AUC {monitor.summary()['auc']:.3f}")
