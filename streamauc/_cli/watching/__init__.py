"""The `watch` command, which feeds a stream of JSON events to a monitor and reports on it.

Start with `watch.py`, which has the main loop. The other modules serve it:

- `monitors` opens the monitor, with the window of `window_flags` and the alerts of `alert_flags`.
- `checkpoints` looks after a checkpoint's files, and `restarts` checks the flags against it.
- `sources` gives lines from a pipe, a log file or Kafka.
- `fields` parses a line, `json_events` logs it, and `bad_lines` counts those that are malformed.
- `label_files` brings in the labels of `--label-file`.
- `quiet_time` lets time pass while no event comes.
- `display` prints the reports and the alerts.

To *log* an event is to give it to the monitor, whereas *a log* is a file of events that grows.
"""
