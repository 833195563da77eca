"""Builds the metrics' constructors, with their signatures and docstrings, from one table.

Each metric must take the arguments of its namesake in torchmetrics, in the same order and with the
same defaults. There are many metrics and few distinct arguments, so a metric only lists the names.
"""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from torchmetrics import Metric

_WrapperClass = TypeVar("_WrapperClass", bound="type[TaskWrapper]")

#: The body of a constructor. It gets `self` or `cls`, then every argument in the signature by its
#: name, and then the further keywords.
Body = Callable[[Any, dict[str, Any], dict[str, Any]], Any]


class _Argument(NamedTuple):
    """An argument's line in the docstring, and its default if it has one."""

    meaning: str
    default: Any = Parameter.empty


_ARGUMENTS = {
    "preds": _Argument("The scores, shaped as torchmetrics takes them."),
    "target": _Argument("The true labels."),
    "sample_weight": _Argument(
        "A weight for each label, or with several labels, for each row.", None
    ),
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


def make_parameters(
    positional: Sequence[str], keyword_only: Sequence[str], defaults: dict[str, Any]
) -> list[Parameter]:
    """Return the parameters with these names. `defaults` overrides those of the table."""
    parameters = []
    for name in [*positional, *keyword_only]:
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY
        default = defaults.get(name, _ARGUMENTS[name].default)
        parameters.append(Parameter(name, kind, default=default))
    return parameters


def make_signature(
    positional: Sequence[str], keyword_only: Sequence[str], defaults: dict[str, Any]
) -> inspect.Signature:
    """Return a constructor's signature for these names."""
    first = Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)
    last = Parameter("kwargs", Parameter.VAR_KEYWORD)
    return inspect.Signature([first, *make_parameters(positional, keyword_only, defaults), last])


def bind(
    signature: inspect.Signature, callee: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Return every argument of a call by its name, with the defaults filled in."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{callee}: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def add_constructor(cls: type, method: str, signature: inspect.Signature, body: Body) -> None:
    """Give a class an `__init__` or a `__new__`, and add its arguments to the class's docstring."""

    def constructor(*args: Any, **kwargs: Any) -> Any:
        arguments = bind(signature, cls.__name__, args, kwargs)
        first = arguments.pop("self")
        further_keywords = arguments.pop("kwargs")
        return body(first, arguments, further_keywords)

    constructor.__signature__ = signature  # type: ignore[attr-defined]
    constructor.__name__ = method
    constructor.__qualname__ = f"{cls.__name__}.{method}"
    setattr(cls, method, constructor)
    cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\nArgs:\n{describe(signature)}\n"


def describe(signature: inspect.Signature) -> str:
    """Return the indented lines of a docstring's "Args" section."""
    names = [name for name in signature.parameters if name in _ARGUMENTS]
    lines = [f"{name}: {_ARGUMENTS[name].meaning}" for name in names]
    if "kwargs" in signature.parameters:
        lines.append("**kwargs: For `torchmetrics.Metric`.")
    return textwrap.indent("\n".join(lines), "    ")


def make_metric_of_task(
    class_of_task: dict[str, type], arguments: dict[str, Any], further_keywords: dict[str, Any]
) -> Any:
    """Make the metric of the `task` in the arguments, from those others that it takes."""
    task = arguments["task"]
    if isinstance(task, str):
        task = task.lower()
    if not isinstance(task, str) or task not in class_of_task:
        # torchmetrics' error begins with the same word.
        choices = " or ".join(map(repr, class_of_task))
        raise ValueError(f"Invalid task {task!r}: task must be {choices}")
    chosen = class_of_task[task]
    accepted = inspect.signature(chosen).parameters
    passed_on = {name: value for name, value in arguments.items() if name in accepted}
    return chosen(**passed_on, **further_keywords)


class TaskWrapper(Metric):
    """The base of a class such as `AUROC`, which has no instances of its own."""

    #: `chooses_task` sets it.
    _CLASS_OF_TASK: ClassVar[dict[str, type]]

    if TYPE_CHECKING:  # To a type checker, the class passes for the metric that it makes.
        accumulator: Any

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...
        def update(self, *args: Any, **kwargs: Any) -> None: ...
        def compute(self) -> Any: ...


def chooses_task(
    *names: str, among: Sequence[type], **defaults: Any
) -> Callable[[_WrapperClass], _WrapperClass]:
    """Decorate a class such as `AUROC`, so that calling it makes the metric of the `task` given.

    Args:
        *names: The class's arguments between `task` and `ignore_index`.
        among: The binary metric, the multiclass one, and the multilabel one if there is one.
        **defaults: Those that differ from the table's.
    """
    # `among` is one short if there is no multilabel metric, as for `CalibrationError`.
    class_of_task = dict(zip(("binary", "multiclass", "multilabel"), among, strict=False))

    def make_metric(_: type, arguments: dict[str, Any], further_keywords: dict[str, Any]) -> Any:
        return make_metric_of_task(class_of_task, arguments, further_keywords)

    def decorate(cls: _WrapperClass) -> _WrapperClass:
        signature = make_signature(
            positional=["task", *names, "ignore_index", "validate_args"],
            keyword_only=[],
            defaults={"num_classes": None, "num_labels": None, **defaults},
        )
        add_constructor(cls, "__new__", signature, make_metric)
        cls._CLASS_OF_TASK = class_of_task
        return cls

    return decorate
