"""A replacement for `torchmetrics.classification`, with its parent's classes."""

import typing as _typing

from torchmetrics import classification as _stock

from streamauc.integrations._torchmetrics.stock_names import StockNames as _StockNames
from streamauc.integrations.torchmetrics import *  # noqa: F403

_names = _StockNames(globals(), _stock)
__getattr__ = _names.find
__dir__ = _names.listed
if not _typing.TYPE_CHECKING:  # A type checker would take a computed list for an empty one.
    __all__ = _names.exported()
