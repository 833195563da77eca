"""Interrupts every kind with a real timer, at random moments, and saves from its handler."""

import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import streamauc

sys.path.insert(0, str(Path(__file__).parents[1]))
from kinds import EVERY_KIND

warnings.simplefilter("ignore")
random, path = np.random.default_rng(0), Path(sys.argv[1]) / "state"
BATCH = [(i % 2, i % 2 + i / 100, 1) for i in range(7)]  # perfectly separated


def interrupt(*_):
    if saving:
        acc.save(path)
    raise KeyboardInterrupt


signal.signal(signal.SIGALRM, interrupt)
for kind in EVERY_KIND:
    arguments = {name: x and np.array(x) for name, x in kind.arguments(BATCH).items()}
    for trial in range(30):
        acc, done, saving = kind.new(), 0, trial % 2
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 4e-3))
            while True:
                kind.update(acc, **arguments)
                done += 1
                if trial % 3 == 0:
                    acc.summary()
        except KeyboardInterrupt:
            if not saving:
                acc.save(path)
        saved = streamauc.load(path)
        if kind.name == "monitor":
            counts = saved.counts()
            assert counts["matched"] == saved.window.n in (7 * done, 7 * done + 7)
            assert kind.update(acc, **arguments).summary()["auc"] == 1
            continue
        allowed = [kind.filled(BATCH * count) for count in (done, done + 1)]
        assert saved == acc, kind.name
        whole = done + allowed.index(saved)
        kind.update(acc, **arguments)
        expected = kind.filled(BATCH * (whole + 1))
        assert acc == expected, kind.name
        assert kind.name != "sliding" or acc.auc() == 1
print("passed")
