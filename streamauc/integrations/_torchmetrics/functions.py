"""Builds the functional form of a metric from its class.

A function makes the metric, and asks it for the value of one batch. Its signature and its docstring
come from the class, so each argument is declared once.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

import torch

from streamauc.integrations._torchmetrics.constructors import (
    TaskWrapper,
    bind,
    describe,
    make_metric_of_task,
    make_parameters,
)

Function = Callable[..., Any]

#: Functions pickle under this public name.
_MODULE = "streamauc.integrations.torchmetrics.functional"
#: A function has all its rows in memory anyway, so by default it is exact.
_DEFAULTS = {"max_buckets": None, "validate_args": True}


def function_of(cls: type, name: str, **defaults: Any) -> Function:
    """Return the function for the class of one task, such as `BinaryAUROC`.

    Args:
        cls: The class.
        name: The function's name.
        **defaults: Those in which torchmetrics' function differs from its class.
    """
    parameters = inspect.signature(cls).parameters.values()
    positional = [
        parameter.name
        for parameter in parameters
        # torchmetrics' functions do not take `normalization`.
        if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD and parameter.name != "normalization"
    ]
    keyword_only = _keywords_of([cls])
    class_defaults = {parameter.name: parameter.default for parameter in parameters}
    signature = _make_signature(positional, keyword_only, class_defaults | _DEFAULTS | defaults)
    return _make_function(name, cls.__name__, signature, lambda arguments: cls(**arguments))


def function_of_task(wrapper: type[TaskWrapper], name: str, *last: str) -> Function:
    """Return the function for a class that takes `task`, such as `AUROC`.

    Args:
        wrapper: The class.
        name: The function's name.
        *last: The arguments just before `ignore_index` in torchmetrics' function, where its class
            lacks them or has them elsewhere.
    """
    parameters = inspect.signature(wrapper).parameters
    ending = [*last, "ignore_index", "validate_args"]
    beginning = [argument for argument in parameters if argument not in (*ending, "kwargs")]
    class_of_task = wrapper._CLASS_OF_TASK  # noqa: SLF001
    keyword_only = _keywords_of(list(class_of_task.values()))
    class_defaults = {parameter.name: parameter.default for parameter in parameters.values()}
    signature = _make_signature([*beginning, *ending], keyword_only, class_defaults | _DEFAULTS)

    def make_metric(arguments: dict[str, Any]) -> Any:
        return make_metric_of_task(class_of_task, arguments, further_keywords={})

    return _make_function(name, wrapper.__name__, signature, make_metric)


def _keywords_of(classes: Sequence[type]) -> list[str]:
    """Return the keyword-only arguments that any of these classes takes."""
    names = {
        parameter.name
        for cls in classes
        for parameter in inspect.signature(cls).parameters.values()
        if parameter.kind is Parameter.KEYWORD_ONLY
    }
    return sorted(names)


def _make_signature(
    positional: Sequence[str], keyword_only: Sequence[str], defaults: dict[str, Any]
) -> inspect.Signature:
    """Return a signature with the arguments of a batch, and these of a metric."""
    return inspect.Signature(
        make_parameters(
            ["preds", "target", *positional], ["sample_weight", *keyword_only], defaults
        )
    )


def _make_function(
    name: str,
    class_name: str,
    signature: inspect.Signature,
    make_metric: Callable[[dict[str, Any]], Any],
) -> Function:
    """Return a function that gives one batch to a new metric, on this rank alone."""

    def function(*args: Any, **kwargs: Any) -> Any:
        arguments = bind(signature, name, args, kwargs)
        preds = arguments.pop("preds")
        target = arguments.pop("target")
        weights = arguments.pop("sample_weight")
        metric = make_metric(arguments)
        if isinstance(preds, torch.Tensor):
            metric.to(preds.device)
        return metric._value_of_batch(preds, target, weights)  # noqa: SLF001

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__ = _MODULE
    function.__name__ = name
    function.__qualname__ = name
    function.__doc__ = (
        f"Return what `{class_name}` computes for one batch.\n\nArgs:\n{describe(signature)}\n"
    )
    uncompiled: Function = torch.compiler.disable(function)
    return uncompiled
