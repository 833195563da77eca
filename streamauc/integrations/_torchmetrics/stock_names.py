"""Lets one of our modules stand in for torchmetrics', by passing on the names that it lacks."""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any


class StockNames:
    """The names of one of our modules, and then those of the stock modules that it replaces.

    The module takes its `__all__`, `__getattr__` and `__dir__` from here.

    Args:
        namespace: The `globals()` of our module.
        *stock_modules: Where to look for any other name, in order.
    """

    def __init__(self, namespace: Mapping[str, Any], *stock_modules: ModuleType) -> None:
        self._namespace = namespace
        self._stock_modules = stock_modules

    def exported(self) -> list[str]:
        """Return our classes and functions, and all that the first stock module exports."""
        ours = {
            name
            for name, value in self._namespace.items()
            if callable(value) and not name.startswith("_")
        }
        module = self._stock_modules[0]
        # torchmetrics 1.5 lists a name that it does not have.
        stock = [name for name in module.__all__ if hasattr(module, name)]
        return sorted({*ours, *stock})

    def listed(self) -> list[str]:
        """Return the names that `dir` and `help` show."""
        return sorted({*self._namespace, *self.exported()})

    def find(self, name: str) -> Any:
        """Return torchmetrics' own object for a name that our module does not define."""
        if not name.startswith("_"):
            for module in self._stock_modules:
                if hasattr(module, name) and not _has_replaced_metrics(getattr(module, name)):
                    return getattr(module, name)
        raise AttributeError(f"module {self._namespace['__name__']!r} has no attribute {name!r}")


def _has_replaced_metrics(value: Any) -> bool:
    """Say whether this is a module such as `classification.auroc`, which would bypass ours."""
    return isinstance(value, ModuleType) and "classification" in value.__name__.split(".")
