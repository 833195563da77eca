"""Each public name is in the reference, and its docstring has its arguments and result."""

import dataclasses
import inspect
import re

import pytest
from processes import ROOT

import streamauc

INTEGRATIONS = "dask kafka keras prometheus spark torch torchmetrics transformers"
MODULES = [
    *("streamauc", "streamauc.alerts", "streamauc.plot"),
    *(f"streamauc.integrations.{name}" for name in INTEGRATIONS.split()),
]
SPECIAL = {"__init__", "__call__", "__getitem__"}
# These follow a protocol that a framework documents.
FRAMEWORKS = {
    "forward",
    "merge_state",
    "sync",
    "unsync",
    "persistent",
    "state_dict",
    "plot",
    "reset",
}


def parameters_of(value):
    return list(inspect.signature(value).parameters) if inspect.isfunction(value) else None


def public_names(module):
    """Each public name's parameters; None for one that is not called."""
    found = {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = parameters_of(value)
        for owner in value.__mro__ if inspect.isclass(value) else ():
            if not owner.__module__.startswith("streamauc"):
                continue
            for field in dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ():
                found.setdefault(f"{name}.{field.name}", None)
            for member in vars(owner):
                if not member.startswith("_") or member in SPECIAL:
                    found.setdefault(f"{name}.{member}", parameters_of(getattr(owner, member)))
    return found


@pytest.mark.parametrize("module", MODULES)
def test_each_public_name_describes_its_arguments_and_result(module):
    found, lacking = pytest.importorskip(module), []
    for name, parameters in public_names(found).items():
        first, _, member = name.partition(".")
        value = owner = getattr(found, first)
        if (
            not callable(owner)
            or member == "position"  # an attribute, described with `save`
            or ("torchm" in module and member in FRAMEWORKS)
        ):
            continue
        if member not in ("", "__init__"):
            value = inspect.getattr_static(owner, member, None) and getattr(owner, member)
        doc = inspect.getdoc(value) or ""
        if parameters is None:
            lacking += [name] * (not doc and f"{member}:" not in (inspect.getdoc(owner) or ""))
            continue
        own = [p for p in parameters if p != "self"]
        lacking += [f"{name}({p})" for p in own if not re.search(rf"(?m)^\s+\**{p}:", doc)]
        returns = member != "__init__" and inspect.signature(value).return_annotation
        if not doc or (returns and returns not in ("None", None) and "Return" not in doc):
            lacking.append(name)
    assert lacking == []


def test_the_reference_has_every_name():
    reference = (ROOT / "docs/reference.rst").read_text()
    names = [*set(streamauc.__all__) - {"alerts"}, *MODULES[1:]]
    assert [name for name in names if f":: {name}\n" not in reference] == []
