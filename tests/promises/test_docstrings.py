"""The examples in the docstrings of the public names print what they show. They may use `ctuq` and `np`."""

import doctest
import inspect

import numpy as np
import pytest

import ctuq


def public_modules():
    """Return the modules that define an export or its base classes, and so its methods and its results."""
    exports = [getattr(ctuq, name) for name in ctuq.__all__]
    modules = {inspect.getmodule(one) for export in exports for one in getattr(export, "__mro__", [export])}
    return {module.__name__: module for module in modules if module.__name__.startswith("ctuq")}


@pytest.mark.parametrize("name", sorted(public_modules()))
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(public_modules()[name], extraglobs={"ctuq": ctuq, "np": np}, verbose=False)
    assert not results.failed
