"""Each public name is in the reference, and its docstring describes its arguments and result."""

import dataclasses
import inspect
import re
import typing

import pytest
from processes import ROOT

import streamauc

LIGHT_MODULES = [
    "streamauc.alerts",
    "streamauc.plot",
    "streamauc.integrations.arrow",
    "streamauc.integrations.kafka",
    "streamauc.integrations.prometheus",
]
#: Each of these imports a framework that takes seconds to load.
HEAVY_MODULES = [
    "streamauc.integrations.dask",
    "streamauc.integrations.keras",
    "streamauc.integrations.spark",
    "streamauc.integrations.torch",
    "streamauc.integrations.torchmetrics",
    "streamauc.integrations.transformers",
]
PUBLIC_SPECIAL_METHODS = {"__init__", "__call__", "__getitem__"}
#: These follow a protocol that torchmetrics documents.
TORCHMETRICS_METHODS = {
    "forward",
    "merge_state",
    "sync",
    "unsync",
    "persistent",
    "state_dict",
    "plot",
    "reset",
}


def public_members(cls):
    """Return the names of the public fields and members that our classes give this class."""
    names = set()
    for base in cls.__mro__:
        if not base.__module__.startswith("streamauc"):
            continue
        if dataclasses.is_dataclass(base):
            names.update(field.name for field in dataclasses.fields(base))
        for name in vars(base):
            if not name.startswith("_") or name in PUBLIC_SPECIAL_METHODS:
                names.add(name)
    return names


def gaps_in_arguments(name, function, docstring):
    """List the function's parameters that have no line in the docstring."""
    gaps = []
    for parameter in inspect.signature(function).parameters:
        if parameter != "self" and not re.search(rf"(?m)^\s+\**{parameter}:", docstring):
            gaps.append(f"{name}({parameter})")
    return gaps


def gaps_in_function(name, function):
    """List what a function's docstring lacks: any text at all, arguments, or its result."""
    docstring = inspect.getdoc(function)
    if not docstring:
        return [name]
    gaps = gaps_in_arguments(name, function, docstring)
    has_result = inspect.signature(function).return_annotation not in ("None", None)
    if has_result and "Return" not in docstring:
        gaps.append(f"the result of {name}")
    return gaps


def gaps_in_class(name, cls, exempt):
    """List what the docstrings of a class and of its members lack."""
    class_docstring = inspect.getdoc(cls)
    if not class_docstring:
        return [name]
    gaps = []
    for member in sorted(public_members(cls) - exempt):
        full_name = f"{name}.{member}"
        value = getattr(cls, member, None)
        if member == "__init__":
            gaps += gaps_in_arguments(full_name, value, class_docstring)
        elif inspect.isfunction(value):
            gaps += gaps_in_function(full_name, value)
        else:
            # A field or a property may be described in its class's docstring instead.
            has_docstring = value is not None and inspect.getdoc(value)
            if not has_docstring and f"{member}:" not in class_docstring:
                gaps.append(full_name)
    return gaps


@pytest.mark.parametrize(
    "module_name",
    [
        "streamauc",
        *LIGHT_MODULES,
        *(pytest.param(name, marks=pytest.mark.slow) for name in HEAVY_MODULES),
    ],
)
def test_each_public_name_describes_its_arguments_and_result(module_name):
    module = pytest.importorskip(module_name)
    exempt = {"position"}  # It is an attribute, which the docstring of `save` describes.
    if module_name.endswith("torchmetrics"):
        exempt |= TORCHMETRICS_METHODS

    assert module.__all__
    gaps = []
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value):
            gaps += gaps_in_class(name, value, exempt)
        elif callable(value):
            gaps += gaps_in_function(name, value)
    assert gaps == []


def test_the_check_finds_what_docstrings_lack():
    class Careless:
        """Has a size."""

        __module__ = "streamauc"

        def __init__(self, size):
            pass

        def silent(self) -> None:
            pass

        def vague(self, level) -> float:
            """Give something."""

        @property
        def width(self):
            pass

    assert gaps_in_class("Careless", Careless, exempt=set()) == [
        "Careless.__init__(size)",
        "Careless.silent",
        "Careless.vague(level)",
        "the result of Careless.vague",
        "Careless.width",
    ]


def test_the_reference_has_every_name():
    reference = (ROOT / "docs/reference.rst").read_text()
    names = {*streamauc.__all__, *LIGHT_MODULES, *HEAVY_MODULES} - {"alerts"}
    missing = [name for name in names if f":: {name}\n" not in reference]
    assert missing == []


@pytest.mark.parametrize("module", [streamauc, streamauc.alerts], ids=lambda m: m.__name__)
def test_the_annotations_of_public_classes_can_be_read(module):
    values = [getattr(module, name) for name in module.__all__]
    hints = [typing.get_type_hints(value) for value in values if inspect.isclass(value)]
    assert any(hints)
