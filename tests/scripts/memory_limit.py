"""Lets calls run out of address space at many points, and checks that no row is lost."""

import resource
import sys
import warnings
from pathlib import Path

import numpy as np

import streamauc

warnings.simplefilter("ignore")
random, path = np.random.default_rng(0), Path(sys.argv[1]) / "state"
ROWS = 100_000
y, s = random.integers(0, 2, ROWS), random.random((ROWS, 2))
KINDS = [
    (lambda: streamauc.BinaryAccumulator(max_buckets=None), s[:, 0], {}),
    (lambda: streamauc.MulticlassAccumulator(2), s, {}),
    (streamauc.GroupedAccumulator, s[:, 0], {"groups": np.arange(ROWS) % 999}),
    (lambda: streamauc.TimeWindow(60, 10), s[:, 0], {"timestamp": np.arange(ROWS) % 60}),
]

failures, unlimited = 0, resource.getrlimit(resource.RLIMIT_AS)
for make, scores, extra in KINDS:
    once, twice = make().update(y, scores, **extra), make().update(y, scores, **extra)
    allowed = {once.to_bytes(), twice.merge(once).to_bytes()}
    for call in ("save", "merge", "update"):
        for spare in (0, 1 << 20, 1 << 22):
            acc = make().update(y, scores, **extra)
            arguments = {"save": [path], "merge": [once], "update": [y, scores]}[call]
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, unlimited[1]))
            try:
                getattr(acc, call)(*arguments, **extra if call == "update" else {})
            except MemoryError:
                failures += 1
            finally:
                resource.setrlimit(resource.RLIMIT_AS, unlimited)
            assert acc.to_bytes() in allowed
assert failures > 10, failures
print("passed")
