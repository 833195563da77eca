"""Builds each metric's signature and docstring from one table of torchmetrics' arguments."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from torchmetrics import Metric

from streamauc._inputs.options import check_choice

_NEEDED = inspect.Parameter.empty
_AS_USUAL = "As for the accumulator."

#: Each argument's default, and what it means.
ARGUMENTS: dict[str, tuple[Any, str]] = {
    "task": (_NEEDED, '"binary", "multiclass" or "multilabel".'),
    "num_classes": (_NEEDED, "How many classes there are."),
    "num_labels": (_NEEDED, "How many labels there are."),
    "min_precision": (_NEEDED, "The least precision to accept."),
    "min_recall": (_NEEDED, "The least recall to accept."),
    "min_sensitivity": (_NEEDED, "The least sensitivity to accept."),
    "min_specificity": (_NEEDED, "The least specificity to accept."),
    "average": (None, "How to combine the classes, labels or groups."),
    "max_fpr": (None, "Take the area only up to this false positive rate."),
    "fpr_range": ((0.001, 0.1), "The false positive rates between which the area is taken."),
    "n_bins": (15, "How many bins of equal width there are."),
    "norm": ("l1", 'Of the gaps in the bins: "l1", "l2" or "max".'),
    "thresholds": (None, "Where a curve has its points. Other metrics need no grid, and use none."),
    "ignore_index": (None, "A label to skip."),
    "validate_args": (True, "Accepted and unused, as input is always checked."),
    "normalization": ("sigmoid", "None stands for `from_logits=False`."),
    "from_logits": (None, "Whether to report scores after a sigmoid. Rankings need none."),
    "softmax": (
        None,
        "Whether scores are logits. By default they are if the first batch has any outside [0, 1].",
    ),
    "max_groups": (10_000_000, _AS_USUAL),
    "max_buckets": ("auto", _AS_USUAL),
    "adaptive": (None, _AS_USUAL),
}


def with_signature(
    owner: type, method: str, names: list[str], defaults: dict[str, Any], body: Callable[..., Any]
) -> None:
    """Give a class a constructor that passes `body` its first argument, those named, and the rest.

    As in Python, the names after a "*" are keywords only.
    """
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    lines = []
    for name in names:
        if name == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
            continue
        default, meaning = ARGUMENTS[name]
        parameters.append(inspect.Parameter(name, kind, default=defaults.get(name, default)))
        lines.append(f"{name}: {meaning}")
    parameters.append(inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD))
    lines.append("**kwargs: For `torchmetrics.Metric`.")
    signature = inspect.Signature(parameters)

    def constructor(*arguments: Any, **options: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{owner.__name__}: {error}") from None
        bound.apply_defaults()
        named = dict(bound.arguments)
        return body(named.pop("self"), named, named.pop("kwargs"))

    vars(constructor).update(__signature__=signature)
    constructor.__name__, constructor.__qualname__ = method, f"{owner.__name__}.{method}"
    setattr(owner, method, constructor)
    described = textwrap.indent("\n".join(lines), "    ")
    owner.__doc__ = f"{inspect.cleandoc(owner.__doc__ or '')}\n\nArgs:\n{described}\n"


class Front(Metric):
    """Makes the class of a task, and passes on those of its arguments that the class takes."""

    def __init_subclass__(cls, takes: str = "", of: tuple[type, ...] = (), **defaults: Any) -> None:
        if not of:
            return
        kinds = dict(zip(("binary", "multiclass", "multilabel"), of, strict=False))

        def make(_: type, named: dict[str, Any], rest: dict[str, Any]) -> Any:
            task = named.pop("task")
            task = task.lower() if isinstance(task, str) else task
            check_choice(task, "task", *kinds)
            taken = inspect.signature(kinds[task]).parameters
            return kinds[task](**{name: named[name] for name in named if name in taken}, **rest)

        names = ["task", *takes.split(), "ignore_index", "validate_args"]
        counts = {"num_classes": None, "num_labels": None}
        with_signature(cls, "__new__", names, counts | defaults, make)
