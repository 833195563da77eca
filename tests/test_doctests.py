"""The examples in the public docstrings run, and print what they show."""

import doctest
import inspect

import pytest

import streamauc


def documented_objects():
    """Yield each public class and function, and the members that the classes have."""
    for module in (streamauc, streamauc.alerts):
        for name in module.__all__:
            value = getattr(module, name)
            yield name, value
            if inspect.isclass(value):
                for member, attribute in inspect.getmembers(value):
                    yield f"{name}.{member}", attribute


def examples():
    """Return each docstring that has an example, under the first name that leads to it."""
    names = {}
    for name, value in documented_objects():
        docstring = value.__doc__
        if isinstance(docstring, str) and "Example" in docstring and ">>>" in docstring:
            names.setdefault(docstring, name)
    return {name: docstring for docstring, name in names.items()}


EXAMPLES = examples()


def test_the_main_classes_have_examples():
    assert {"BinaryAccumulator", "GroupedAccumulator", "TimeWindow", "Monitor"} <= set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"streamauc": streamauc, **vars(streamauc), **vars(streamauc.alerts)}
    test = doctest.DocTestParser().get_doctest(EXAMPLES[name], names, name, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
