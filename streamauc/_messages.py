"""Messages that a program can put in its own terms, and errors that it can read by their fields.

The library's messages speak of Python arguments, such as `pos_label`. The command and the
integrations have other names for the same things. So a message is made by `say`, from a template
that it keeps, and `reword` can fill that template in again with other terms.
"""

from typing import Any

#: The settings that other programs may have their own names for.
_SETTING_NAMES = (
    "classes",
    "delay",
    "ignore_label",
    "keep",
    "label_timeout",
    "max_buckets",
    "max_pending",
    "max_skew",
    "pos_label",
    "reference",
    "relabel",
    "size",
    "span",
    "step",
    "store",
    "timeout_label",
    "wait_for_labels",
)

#: The parts of messages that depend on how the library is being used, as they read in Python.
TERMS = {
    **{name: name for name in _SETTING_NAMES},
    "narrow_bounds": (
        "count the rows again with adaptive=True, feed them to second_pass(), or raise "
        "max_buckets (None is always exact)"
    ),
    "narrow_adaptive_bounds": "raise max_buckets (None is always exact)",
    "narrow_paired_bounds": "raise max_buckets",
    "with_softmax": "softmax=True",
    "without_softmax": "softmax=False",
    "pin_thresholds": "thresholds=[...]",
    "see_count_bounds": "; confusion_bounds() gives their range",
    "make_alike": "start each part as a copy() of one empty accumulator",
    "check_labels": "check that y_true comes before y_score",
    "for_more_classes": "",
    "convert_milliseconds": "divide milliseconds by 1,000, or nanoseconds by 1e9",
    "for_real_gap": ", or if time has really come that far, call advance() first",
}


class Message(str):
    """Text that remembers the template and the values that it was made of."""

    template: str
    values: dict[str, Any]


def say(template: str, **values: Any) -> Message:
    """Fill in a template of `str.format`, which may use `TERMS` as well as `values`.

    Text from users must go in `values` and never in the template, since it may hold braces.
    """
    message = Message(template.format_map(TERMS | values))
    message.template = template
    message.values = values
    return message


def term(name: str) -> str:
    """Return a setting's name as a value for `say`, so that `reword` can replace it."""
    return say("{" + name + "}") if name in TERMS else name


def reword(problem: BaseException | str, **terms: str) -> str:
    """Give the text of an error or a warning in the terms of your own program.

    Args:
        problem: An exception or a warning. One from elsewhere gives its own text.
        **terms: What to say for `argument` (the name of the bad input), for `at` (its row), and
            for settings such as `pos_label` or `max_buckets`.

    Returns:
        The text.

    Example:
        >>> import streamauc
        >>> try:
        ...     streamauc.BinaryAccumulator().update([0, 1], [0.2, None])
        ... except streamauc.InputError as error:
        ...     reword(error, argument="column B", at=f"on line {error.row + 2}").split(";")[0]
        'column B has 1 NaN or null value, on line 3'
    """
    message = problem
    if isinstance(problem, BaseException) and problem.args:
        message = problem.args[0]
    if not isinstance(message, Message):
        return str(problem)
    values = dict(message.values)
    for name, value in message.values.items():
        if isinstance(value, Message):
            values[name] = reword(value, **terms)
    return message.template.format_map(TERMS | values | terms)


class InputError(ValueError):
    """A batch has a bad value, and so none of it was counted.

    Attributes:
        argument: The name of the argument that has the value, such as "y_score".
        row: The first bad row, counted from 0 in the flat batch.
        column: Its column, or None if the argument has one value for each row.
        count: How many such values were seen before reading stopped.
    """

    argument: str
    row: int
    column: int | None
    count: int
