"""Check what the recipes say about a jitted step, on four CPU devices."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from sklearn.metrics import roc_auc_score

sys.path.insert(0, str(Path(__file__).parents[1]))
from recipes import run_recipe

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

recipe = run_recipe("Inside a jitted JAX step")
seen = recipe["seen"]
count = recipe["count"]
loss = recipe["loss"]
train_step = recipe["train_step"]

ROWS = 400
weights = recipe["weights"]
x = recipe["scaled"][:ROWS].astype(np.float32)
y = recipe["y"][:ROWS]
x_batches = x.reshape(4, 100, -1)
y_batches = y.reshape(4, 100)
BY_ROW = PartitionSpec("rows")


def rows_counted_by(function, *arguments):
    seen.reset()
    function(*arguments)
    jax.effects_barrier()
    return seen.n


def assert_each_row_counts_once(function, *arguments):
    assert rows_counted_by(function, *arguments) == ROWS
    assert seen.auc() == pytest.approx(roc_auc_score(y, x @ weights))


def step_without_training(batch, labels):
    """Run the recipe's step, and give a result for each row."""
    return batch @ train_step(weights, batch, labels)


def training_counts_each_batch_with_the_weights_of_its_step():
    scores = []
    current = weights
    for batch, labels in zip(x_batches, y_batches, strict=True):
        scores.append(batch @ current)
        current = train_step(current, batch, labels)
    jax.effects_barrier()

    @jax.jit
    def epoch(start):
        def step(current, rows):
            return train_step(current, *rows), None

        return jax.lax.scan(step, start, (x_batches, y_batches))

    # The second epoch is not traced again, and must count as the first did.
    for _ in range(2):
        assert rows_counted_by(epoch, weights) == ROWS
        assert seen.auc() == pytest.approx(roc_auc_score(y, np.concatenate(scores)))


def the_loss_may_scan_and_be_recomputed():
    @jax.checkpoint
    def scanning_loss(weights):
        losses, scores = jax.lax.map(lambda rows: loss(weights, *rows), (x_batches, y_batches))
        return losses.sum(), scores.ravel()

    @jax.jit
    def step(weights):
        gradient, scores = jax.grad(scanning_loss, has_aux=True)(weights)
        io_callback(count, None, y, scores)
        return gradient

    assert_each_row_counts_once(step, weights)


def mapping_and_sharding_count_each_row_once():
    assert_each_row_counts_once(train_step, weights, x, y)
    assert_each_row_counts_once(jax.jit(jax.vmap(step_without_training)), x_batches, y_batches)
    assert_each_row_counts_once(jax.pmap(step_without_training), x_batches, y_batches)

    mesh = Mesh(jax.devices(), ["rows"])
    sharded = jax.device_put((x, y), NamedSharding(mesh, BY_ROW))
    assert_each_row_counts_once(jax.jit(step_without_training), *sharded)
    by_shard = jax.shard_map(step_without_training, mesh=mesh, in_specs=BY_ROW, out_specs=BY_ROW)
    assert_each_row_counts_once(jax.jit(by_shard), *sharded)


def rows_on_two_devices_count_twice_unless_they_are_counted_outside():
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ["rows", "model"])
    specs = {"mesh": mesh, "in_specs": BY_ROW, "out_specs": BY_ROW}
    assert rows_counted_by(jax.jit(jax.shard_map(step_without_training, **specs)), x, y) == 2 * ROWS

    @jax.jit
    def step(batch, labels):
        scores = jax.shard_map(lambda shard: shard @ weights, **specs)(batch)
        io_callback(count, None, labels, scores)

    assert_each_row_counts_once(step, x, y)


def the_ways_that_the_page_warns_of_do_go_wrong():
    def counting_loss(weights, callback, batch, labels):
        value, scores = loss(weights, batch, labels)
        callback(labels, jax.lax.stop_gradient(scores))
        return value

    def by_io(*rows):
        io_callback(count, None, *rows)

    def scanning_loss(weights):
        losses = jax.lax.map(
            lambda rows: counting_loss(weights, by_io, *rows), (x_batches, y_batches)
        )
        return losses.sum()

    def pure_loss(weights):
        return counting_loss(weights, lambda *rows: jax.pure_callback(count, None, *rows), x, y)

    @jax.checkpoint
    def debug_loss(weights):
        return counting_loss(weights, lambda *rows: jax.debug.callback(count, *rows), x, y)

    assert rows_counted_by(jax.jit(jax.grad(scanning_loss)), weights) == 0
    assert rows_counted_by(jax.jit(pure_loss), weights) == 0
    assert rows_counted_by(jax.jit(jax.grad(debug_loss)), weights) == 2 * ROWS


def a_bad_batch_raises_and_counts_no_row():
    with pytest.raises(jax.errors.JaxRuntimeError, match="NaN"):
        rows_counted_by(train_step, weights * np.nan, x, y)
    assert seen.n == 0


if __name__ == "__main__":
    training_counts_each_batch_with_the_weights_of_its_step()
    the_loss_may_scan_and_be_recomputed()
    mapping_and_sharding_count_each_row_once()
    rows_on_two_devices_count_twice_unless_they_are_counted_outside()
    the_ways_that_the_page_warns_of_do_go_wrong()
    a_bad_batch_raises_and_counts_no_row()
    print("passed")
