"""Print the kernel's name, and a digest of each kind's saved state after a long stream."""

import hashlib

import numpy as np

import streamauc

print(streamauc.kernel())
random, size = np.random.default_rng(0), 420_000
y = random.integers(0, 2, size)
z, users = random.normal(y), (random.random(size) ** 4 * 3000).astype(int)
for s in (z, (1 / (1 + np.exp(-9 * z))).astype(np.float32), z.round(2)):
    matrix, options = s.reshape(-1, 30), {"max_buckets": 3000}
    window = streamauc.TimeWindow(20, 1, **options)
    for acc in (
        streamauc.BinaryAccumulator(**options).update(y, s),
        streamauc.BinaryAccumulator(max_buckets=None).update(y, s),
        streamauc.MulticlassAccumulator(30, softmax=False, **options).update(
            users[::30] % 30, matrix
        ),
        streamauc.MultilabelAccumulator(30, **options).update(y.reshape(-1, 30), matrix),
        streamauc.GroupedAccumulator(**options).update(y, s, groups=users),
        window.update(y, s, timestamp=np.arange(size) // 10_000),
        window.snapshot(),
        streamauc.SlidingWindow(9000).update(y, s).snapshot(),
    ):
        print(hashlib.sha256(acc.to_bytes()).hexdigest())
