"""The parts from which the classes of `streamauc.integrations.torchmetrics` are put together.

Each of those classes has two bases and a decorator:

- A task from `tasks.py` makes the accumulator, and adds each batch to it.
- A base from `values.py` or `curves.py` computes the result from the accumulator.
- The decorator gives the class the constructor that torchmetrics has, with `constructors.py`.

Under both bases lies `metric.py`, which lets an accumulator be the state of a torchmetrics metric.
`undefined.py` words the warning for a result that is NaN, and `stock_checkpoints.py` loads the rows
that torchmetrics' own classes saved.

`functions.py` makes the functional form of a class. `stock_names.py` passes on the names of
torchmetrics that we do not replace.
"""
