"""Everything in the API reference passes numpydoc's validation."""

import inspect
import pkgutil
import re
import runpy
from functools import cached_property
from pathlib import Path

import pytest
from numpydoc.validate import validate

import karush as ks

DOCS = Path(__file__).parents[1] / "docs"
is_internal = runpy.run_path(str(DOCS / "conf.py"))["is_internal"]
RESULT_TYPES = re.findall(r"autoclass:: (\S+)", (DOCS / "api.md").read_text(encoding="utf-8"))

# An extended summary, See Also, a summary on a line of its own and unnamed return values are optional.
OPTIONAL = {"ES01", "SA01", "GL01", "RT02"}


def list_public_objects():
    """Each dotted name, with the further checks that do not apply to it."""
    objects = {name: {"EX01", "PR01"} for name in RESULT_TYPES}  # users receive them, and build none
    for module in (ks, ks.plots, ks.testing, ks.features):
        for name in getattr(module, "__all__", dir(module)):
            value = getattr(module, name)
            if name.startswith("_") or is_internal(name):
                continue
            if callable(value) and value.__module__.startswith(module.__name__):
                objects[f"{value.__module__}.{value.__qualname__}"] = set()
    for name in list(objects):
        owner = pkgutil.resolve_name(name)
        if not inspect.isclass(owner):
            continue
        if "Attributes\n" in owner.__doc__ and "Parameters\n" not in owner.__doc__:
            objects[name] |= {"PR01"}  # a record, whose fields are documented as attributes
        for member_name, member in vars(owner).items():
            is_property = isinstance(member, property | cached_property)
            if member_name.startswith("_") or is_internal(member_name):
                continue
            if not member.__doc__ and inspect.getdoc(getattr(owner, member_name)):
                continue  # an override, whose inherited docstring is validated in the base class
            if is_property or inspect.isroutine(member):
                objects[f"{name}.{member_name}"] = {"EX01", "RT01"} if is_property else {"EX01"}
    return objects


PUBLIC_OBJECTS = list_public_objects()


def test_the_public_objects_are_found():
    assert {"karush.solvers.solving.solve", "karush.models.solution.Solution.predict"} <= set(PUBLIC_OBJECTS)


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_is_valid(name):
    skipped = OPTIONAL | PUBLIC_OBJECTS[name]
    assert [error for error in validate(name)["errors"] if error[0] not in skipped] == []
