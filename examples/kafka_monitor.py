"""Feed a monitor from Kafka: kafka_monitor.py SERVERS CHECKPOINT. Run it again to go on."""

import json
import os
import sys
import time

import streamauc
from streamauc.integrations.kafka import Reader

servers, checkpoint = sys.argv[1:]
if os.path.exists(checkpoint):
    monitor = streamauc.load(checkpoint)
else:
    monitor = streamauc.Monitor(streamauc.TimeWindow(86_400, 3600), label_timeout=600, max_skew=60)

reader = Reader(
    ["predictions", "labels"], {"bootstrap.servers": servers}, position=monitor.position
)
saved = time.monotonic()
while not reader.caught_up:  # a service would go on for ever
    for message in reader.read():
        event = json.loads(message.value)
        if message.topic == "predictions":
            monitor.log_prediction(event["id"], event["score"], timestamp=message.timestamp)
        else:
            monitor.log_label(event["id"], event["label"], timestamp=message.timestamp)
    if reader.caught_up or time.monotonic() - saved > 10:
        monitor.save(checkpoint, position=reader.position())  # the rows and their offsets, together
        saved = time.monotonic()
reader.close()
print(f"{monitor.counts()['matched']} pairs, AUC {monitor.window.auc():.3f}")
