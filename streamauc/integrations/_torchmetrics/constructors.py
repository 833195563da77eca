"""Builds the metrics' constructors, with their signatures and docstrings, from one table.

Each metric must take the arguments of its namesake in torchmetrics, in the same order and with the
same defaults. There are many metrics and few distinct arguments, so a metric only lists the names.
"""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any, NamedTuple, TypeVar

from streamauc._inputs.options import check_choice

AnyClass = TypeVar("AnyClass", bound=type)

#: The body of a constructor. It gets `self` or `cls`, then every argument in the signature by its
#: name, and then the further keywords.
Body = Callable[[Any, dict[str, Any], dict[str, Any]], Any]


class _Argument(NamedTuple):
    """An argument's line in the docstring, and its default if it has one."""

    meaning: str
    default: Any = Parameter.empty


_ARGUMENTS = {
    "task": _Argument('"binary", "multiclass" or "multilabel".'),
    "num_classes": _Argument("How many classes there are."),
    "num_labels": _Argument("How many labels there are."),
    "min_precision": _Argument("The least precision to accept."),
    "min_recall": _Argument("The least recall to accept."),
    "min_sensitivity": _Argument("The least sensitivity to accept."),
    "min_specificity": _Argument("The least specificity to accept."),
    "average": _Argument("How to combine the classes, labels or groups.", None),
    "max_fpr": _Argument("Take the area only up to this false positive rate.", None),
    "fpr_range": _Argument(
        "The false positive rates between which the area is taken.", (0.001, 0.1)
    ),
    "n_bins": _Argument("How many bins of equal width there are.", 15),
    "norm": _Argument('How to combine the gaps in the bins: "l1", "l2" or "max".', "l1"),
    "thresholds": _Argument("Where a curve has its points. Other metrics ignore it.", None),
    "ignore_index": _Argument("A label to skip.", None),
    "validate_args": _Argument("Accepted and unused, as input is always checked.", True),
    "normalization": _Argument("None stands for `from_logits=False`.", "sigmoid"),
    "from_logits": _Argument("Whether to report scores after a sigmoid. Rankings need none.", None),
    "softmax": _Argument(
        "Whether scores are logits. By default they are if the first batch has any outside [0, 1].",
        None,
    ),
    "max_groups": _Argument("As for the accumulator.", 10_000_000),
    "max_buckets": _Argument("As for the accumulator.", "auto"),
    "adaptive": _Argument("As for the accumulator.", None),
}


def make_signature(
    positional: Sequence[str], keyword_only: Sequence[str], defaults: dict[str, Any]
) -> inspect.Signature:
    """Return a method's signature for these names. `defaults` overrides those of the table."""
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for name in [*positional, *keyword_only]:
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY
        default = defaults.get(name, _ARGUMENTS[name].default)
        parameters.append(Parameter(name, kind, default=default))
    parameters.append(Parameter("kwargs", Parameter.VAR_KEYWORD))
    return inspect.Signature(parameters)


def add_constructor(cls: type, method: str, signature: inspect.Signature, body: Body) -> None:
    """Give a class an `__init__` or a `__new__`, and add its arguments to the class's docstring."""

    def constructor(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}: {error}") from None
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        first = arguments.pop("self")
        further_keywords = arguments.pop("kwargs")
        return body(first, arguments, further_keywords)

    constructor.__signature__ = signature  # type: ignore[attr-defined]
    constructor.__name__ = method
    constructor.__qualname__ = f"{cls.__name__}.{method}"
    setattr(cls, method, constructor)
    cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\nArgs:\n{_describe(signature)}\n"


def _describe(signature: inspect.Signature) -> str:
    """Return the indented lines of a docstring's "Args" section."""
    names = [name for name in signature.parameters if name in _ARGUMENTS]
    lines = [f"{name}: {_ARGUMENTS[name].meaning}" for name in names]
    lines.append("**kwargs: For `torchmetrics.Metric`.")
    return textwrap.indent("\n".join(lines), "    ")


def chooses_task(
    *names: str, among: Sequence[type], **defaults: Any
) -> Callable[[AnyClass], AnyClass]:
    """Decorate a class such as `AUROC`, so that calling it makes the metric of the `task` given.

    Args:
        *names: The class's arguments between `task` and `ignore_index`.
        among: The binary metric, the multiclass one, and the multilabel one if there is one.
        **defaults: Those that differ from the table's.
    """
    # `among` is one short if there is no multilabel metric, as for `CalibrationError`.
    class_of_task = dict(zip(("binary", "multiclass", "multilabel"), among, strict=False))

    def make_metric(_: type, arguments: dict[str, Any], further_keywords: dict[str, Any]) -> Any:
        task = arguments.pop("task")
        if isinstance(task, str):
            task = task.lower()
        check_choice(task, "task", *class_of_task)
        chosen = class_of_task[task]
        accepted = inspect.signature(chosen).parameters
        passed_on = {name: value for name, value in arguments.items() if name in accepted}
        return chosen(**passed_on, **further_keywords)

    def decorate(cls: AnyClass) -> AnyClass:
        signature = make_signature(
            positional=["task", *names, "ignore_index", "validate_args"],
            keyword_only=[],
            defaults={"num_classes": None, "num_labels": None, **defaults},
        )
        add_constructor(cls, "__new__", signature, make_metric)
        return cls

    return decorate
