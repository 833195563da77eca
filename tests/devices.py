"""Lets CPU tensors stand in for an accelerator's, behind a link that is slow and is watched."""

import torch

from streamauc._accumulators.base import staging
from streamauc._accumulators.comparison import row_limit, row_sample
from streamauc._accumulators.device import counting, pipeline, steps, transfer
from streamauc._inputs import columns

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def shrink_limits(monkeypatch):
    """Make a few thousand rows take every step that millions take."""
    monkeypatch.setattr(staging, "_MOST_VALUES", 1000)
    monkeypatch.setattr(pipeline, "_LEAST_VALUES", 100)
    monkeypatch.setattr(pipeline, "_FIRST_ROWS", 200)
    monkeypatch.setattr(pipeline, "_CHUNK_ENTRIES", 900)
    monkeypatch.setattr(counting, "_LEAST_MISSED", 50)
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 300)
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 40)


def counted_rows(monkeypatch):
    """Return a list that gets the number of rows of each step that the device counts."""
    rows = []
    start = steps.Counting.__init__

    def noting(step, *arguments):
        start(step, *arguments)
        rows.append(step.row_count)

    monkeypatch.setattr(steps.Counting, "__init__", noting)
    return rows


class Link:
    """Takes over all copies to the host. Each arrives only after `lag` looks, or a wait."""

    def __init__(self, monkeypatch):
        self.lag = 0
        self.waits = 0
        #: The tensors of each copy that has been started.
        self.copies = []
        self._replayed = None
        monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)
        monkeypatch.setattr(transfer, "_start_copies", self._start)

    @property
    def copied_bytes(self):
        return sum(tensor.nbytes for tensors in self.copies for tensor in tensors)

    def replay(self):
        """From now on, answer with the values of the copies so far, in their order."""
        self._replayed = iter(self.copies)
        self.copies = []

    def _start(self, sources, targets):
        if self._replayed is not None:
            sources = next(self._replayed)
        self.copies.append([source.to("cpu", copy=True) for source in sources])
        for target in targets:
            # Whoever reads these too early gets a wrong result.
            target.fill_(1)
        return _LateCopy(self, self.copies[-1], targets)


class _LateCopy:
    """Stands in for a CUDA event."""

    def __init__(self, link, sources, targets):
        self._link = link
        self._looks_left = link.lag
        self._pairs = list(zip(sources, targets, strict=True))

    def query(self):
        if self._looks_left > 0:
            self._looks_left -= 1
            return False
        self._arrive()
        return True

    def synchronize(self):
        self._link.waits += 1
        self._arrive()

    def _arrive(self):
        self._looks_left = 0
        for source, target in self._pairs:
            assert source.shape == target.shape
            target.numpy()[...] = source.numpy()
