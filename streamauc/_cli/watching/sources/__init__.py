"""The places that `watch` reads events from: a pipe, a log file, or Kafka.

Each kind of source has these members:

- `read()` yields the lines that have come, after a short wait if there are none. The caller must
  take them all, since the position may already have moved past them.
- `position()` returns the entries for the checkpoint's position. Ask between calls of `read`.
- `place` and `timestamp` describe the line that was yielded last.
- `caught_up` is whether a source that gives no line has none on its way either.
- `ended` is whether there will be no more lines.
- `close()` closes the source.
"""

from streamauc._cli.watching.sources.lines import FileLines, PipeLines, open_lines
from streamauc._cli.watching.sources.topics import KafkaLines

__all__ = ["EventSource", "FileLines", "KafkaLines", "PipeLines", "open_lines"]

EventSource = FileLines | PipeLines | KafkaLines
