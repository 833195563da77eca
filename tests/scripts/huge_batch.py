"""Interrupt a batch that would take hours, and fork while threads are at work."""

import os
import signal
import threading
import traceback
import warnings

import numpy as np

from streamauc import BinaryAccumulator, MulticlassAccumulator

warnings.simplefilter("ignore")
acc = BinaryAccumulator().update([0, 1], [0.2, 0.7])
signal.signal(signal.SIGINT, signal.default_int_handler)
timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
timer.start()
try:
    acc.update(*(np.broadcast_to(value, 1 << 42) for value in (1, 0.7)))
except KeyboardInterrupt:
    timer.join()
assert (acc.n, threading.active_count()) == (2, 1)

random = np.random.default_rng(0)
y, s = random.integers(0, 2, 8_000_000), random.random(8_000_000, np.float32)
jobs = [
    lambda: BinaryAccumulator().update(y, s).to_bytes(),
    lambda: (
        MulticlassAccumulator(100, max_buckets=99, adaptive=False)
        .update(y[::100], s.reshape(-1, 100))
        .to_bytes()
    ),
]
parent, children = os.getpid(), []


def fork_if_helped(_, frame):
    """The child goes on with the call, though the helpers are gone."""
    # In Thread.start, Python itself would have the child wait for ever for a thread that is gone.
    if any(
        caller.f_code is threading.Thread.start.__code__
        for caller, _ in traceback.walk_stack(frame)
    ):
        return
    if os.getpid() == parent and not children and threading.active_count() > 1:
        children.append(None)
        children[0] = os.fork()


signal.signal(signal.SIGALRM, fork_if_helped)
for job in jobs:
    expected = job()
    signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
    same = job() == expected
    signal.setitimer(signal.ITIMER_REAL, 0)
    if os.getpid() != parent:
        os._exit(0 if same and job() == expected else 1)
    assert same
    assert not children or os.waitpid(children.pop(), 0)[1] == 0
print("passed")
