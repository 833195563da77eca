"""Each public name is in the reference, and its docstring has its arguments and result."""

import inspect
import re

import pytest
import released
from processes import ROOT

import streamauc

# These follow a protocol that Python or a framework documents.
PROTOCOL = {"__add__", "__radd__", "__contains__", "__iter__", "__len__"}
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


@pytest.mark.parametrize("module", released.MODULES)
def test_each_public_name_describes_its_arguments_and_result(module):
    found, lacking = pytest.importorskip(module), []
    for name, parameters in released.signatures(module).items():
        first, _, member = name.partition(".")
        value = owner = getattr(found, first)
        if (
            not callable(owner)
            or member == "position"  # an attribute, described with `save`
            or member in PROTOCOL
            or ("torchm" in module and member in FRAMEWORKS)
        ):
            continue
        if member not in ("", "__init__"):
            value = inspect.getattr_static(owner, member, None) and getattr(owner, member)
        doc = inspect.getdoc(value) or ""
        if parameters is None:
            lacking += [name] * (not doc and f"{member}:" not in (inspect.getdoc(owner) or ""))
            continue
        own = [p for p, *_ in parameters if p != "self"]
        lacking += [f"{name}({p})" for p in own if not re.search(rf"(?m)^\s+\**{p}:", doc)]
        returns = member != "__init__" and inspect.signature(value).return_annotation
        if not doc or (returns and returns not in ("None", None) and "Return" not in doc):
            lacking.append(name)
    assert lacking == []


def test_the_reference_has_every_name():
    reference = (ROOT / "docs/reference.rst").read_text()
    names = [*set(streamauc.__all__) - {"alerts"}, *released.MODULES[1:]]
    assert [name for name in names if f":: {name}\n" not in reference] == []
