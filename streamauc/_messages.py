"""Messages that a program can put in its own terms, and errors that it can read by their fields.

The library's messages speak of Python arguments, such as `pos_label`, where the command has flags,
such as `--pos-label`. A part of a message that can be replaced like this is called a term. `say`
makes a message from a template that it keeps, and `reword` fills that in again with other terms.

To add a term:

1. Put a setting's name in `_SETTING_NAMES`, or a piece of advice in `TERMS`.
2. Write it in braces in the template: `say("pass {pos_label}")`. If the setting's name is in a
   variable, use `term`: `say("{name} is too large", name=term(name))`.
3. Give the command's wording in `_cli/wording.py`, in `_ARGUMENTS` or `_ADVICE`. Without that, the
   command shows the Python wording.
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

#: Each term, as it reads in Python. Above each piece of advice is a sentence that it goes into.
TERMS = {
    **{name: name for name in _SETTING_NAMES},
    # "To settle it, {narrow_bounds}." These three say how to get narrower bounds: for fixed cells,
    # for buckets that are adaptive already, and for a comparison whose buckets may turn adaptive.
    "narrow_bounds": (
        "count the rows again with adaptive=True, feed them to second_pass(), or raise "
        "max_buckets (None is always exact)"
    ),
    "narrow_adaptive_bounds": "raise max_buckets (None is always exact)",
    "narrow_paired_bounds": "raise max_buckets",
    # "pass {with_softmax} for logits, or {without_softmax} to rank each column as it is"
    "with_softmax": "softmax=True",
    "without_softmax": "softmax=False",
    # "For exact counts, pin it beforehand with {pin_thresholds}."
    "pin_thresholds": "thresholds=[...]",
    # "... those at effective_threshold{see_count_bounds}."
    "see_count_bounds": "; confusion_bounds() gives their range",
    # "cannot merge accumulators that differ in ...; {make_alike}"
    "make_alike": "start each part as a copy() of one empty accumulator",
    # "... has a NaN or null label at row 3; drop such rows, or {skip_nulls}"
    "skip_nulls": "make an accumulator with ignore_label=np.nan, which skips them",
    # "Round soft labels first, and {check_labels}"
    "check_labels": "check that y_true comes before y_score",
    # "... or pass ignore_label to skip one{for_more_classes}", on meeting a third label. The
    # command adds a sentence here about its multiclass flags (`_cli/reading/file_rows.py`).
    "for_more_classes": "",
    # "epoch times are in seconds, so {convert_milliseconds}"
    "convert_milliseconds": "divide milliseconds by 1,000, or nanoseconds by 1e9",
    # "... check the sender's clock and time zone{for_real_gap}", on a time far in the future.
    "for_real_gap": ", or if time has really come that far, call advance() first",
}


class TemplatedText(str):
    """Text that remembers the template and the values that it was made of."""

    #: `say` sets both.
    template: str
    values: dict[str, Any]


def say(template: str, **values: Any) -> TemplatedText:
    """Fill in a template of `str.format`, which may use `TERMS` as well as `values`.

    A value hides a term of the same name. Text from users must go in `values` and never in the
    template, since it may hold braces.
    """
    message = TemplatedText(template.format_map(TERMS | values))
    message.template = template
    message.values = values
    return message


def term(name: str) -> str:
    """Wrap a setting's name, as a value for `say`, so that `reword` can replace it.

    A plain string in `values` would keep its Python spelling. A name that is no term stays plain.
    """
    return say("{" + name + "}") if name in TERMS else name


def reword(problem: BaseException | str, **terms: str) -> str:
    """Give the text of an error or a warning in the terms of your own program.

    Args:
        problem: An exception or a warning. One from elsewhere gives its own text.
        **terms: What to say for `argument` (the name of the bad input), for `at` (its row), and
            for settings such as `pos_label` or `max_buckets`. Each overrides whatever the message
            had under that name, be it a term or a value. Names that it lacks are ignored.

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
    if not isinstance(message, TemplatedText):
        return str(problem)
    values = dict(message.values)
    for name, value in message.values.items():
        if isinstance(value, TemplatedText):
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

    # `Chunk.error` makes these errors, and sets the fields.
    argument: str
    row: int
    column: int | None
    count: int
