"""The `watch` command: from lines of JSON to a monitor."""
