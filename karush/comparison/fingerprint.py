"""A hash of what an object computes, the same in every process, by which stored rows are matched."""

import dis
import functools
import hashlib
import inspect
import json
import os
from collections.abc import Iterator
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

import karush

LIBRARY_DIRECTORIES = tuple(f"{Path(file).parent}{os.sep}" for file in (os.__file__, karush.__file__))
IGNORED_MEMBERS = ("_abc_impl", "__annotate_func__", "__replace__", "__repr__")


def compute_fingerprint(value: object) -> str:
    """Hash a user's code by its instructions and the values it refers to, and karush's by its public name."""
    return Fingerprinter().compute_hash(value)


class Fingerprinter:
    """Reduces one value to nested lists of strings. `get_parts` says what an object depends on."""

    def __init__(self) -> None:
        self._visited: set[int] = set()  # modules and functions are described only once

    def compute_hash(self, value: object) -> str:
        return hashlib.sha256(json.dumps(self._describe(value, ())).encode()).hexdigest()[:20]

    def _describe(self, value: object, ancestors: tuple[int, ...]) -> object:
        if value is None or isinstance(value, str | bytes | int | float | complex | Path):
            return repr(value)
        if id(value) in ancestors or id(value) in self._visited:
            return getattr(value, "__name__", "itself")
        if isinstance(value, ModuleType | FunctionType):
            self._visited.add(id(value))
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        ancestors = (*ancestors, id(value))
        if isinstance(value, list | tuple):
            return [self._describe(part, ancestors) for part in value]
        if isinstance(value, set | frozenset | dict):
            parts = value.items() if isinstance(value, dict) else value
            return sorted((self._describe(part, ancestors) for part in parts), key=json.dumps)
        return self._describe(self.get_parts(value), ancestors)

    def get_parts(self, value: Any) -> object:
        if sp.issparse(value):
            rows = sp.csr_array(value)
            return [rows.shape, rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)]
        match value:
            case CodeType():
                return self.get_code_parts(value)
            case ModuleType():
                members = {k: v for k, v in vars(value).items() if not k.startswith("__")}
                return [value.__name__, members if is_user_code(value) else None]
            case FunctionType():
                return self.get_function_parts(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case functools.partial():
                return [value.func, value.args, value.keywords]
            case type():
                return self.get_class_parts(value)
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
        if hasattr(value, "__wrapped__"):  # a cached or a compiled function
            return [value.__wrapped__]
        if is_dataclass(value):
            return self.get_dataclass_parts(value)
        if hasattr(value, "__dict__") and is_user_code(type(value)):
            return [type(value), vars(value)]
        try:
            return joblib.hash(value)
        except Exception:  # a lock or an open file has no value to compare
            return type(value).__name__

    def get_code_parts(self, code: CodeType) -> object:
        """The instructions, except the one that loads the line number in a class body."""
        instructions: list[tuple[str, object]] = []
        for instruction in dis.get_instructions(code):
            if (instruction.opname, instruction.argval) == ("STORE_NAME", "__firstlineno__"):
                instructions.pop()
            instructions.append((instruction.opname, instruction.argval))
        return [instructions, code.co_varnames, code.co_argcount, code.co_exceptiontable]

    def get_function_parts(self, function: FunctionType) -> object:
        if is_karush_code(function):
            return ["karush", function.__name__]
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__, cells]
        if not is_user_code(function):
            return parts
        names = set(_find_global_names(function.__code__)) & function.__globals__.keys()
        return [*parts, {name: function.__globals__[name] for name in sorted(names)}]

    def get_class_parts(self, cls: type) -> object:
        if not is_user_code(cls):
            return [cls.__name__]
        members = {name: v for name, v in sorted(vars(cls).items()) if _is_written_member(name, v)}
        return [cls.__name__, cls.__bases__, members]

    def get_dataclass_parts(self, value: Any) -> object:
        """Fields at their defaults are omitted, so that a new parameter changes no fingerprint."""
        cls = type(value)
        values = {f.name: getattr(value, f.name) for f in fields(value) if not has_default_value(value, f)}
        is_internal = is_karush_code(cls) and cls.__name__ not in dir(karush)
        return list(values.values()) if is_internal else [cls, values]


def has_default_value(instance: object, field: Field[object]) -> bool:
    value = getattr(instance, field.name)
    is_same_type = type(value) is type(field.default)
    return is_same_type and compute_fingerprint(value) == compute_fingerprint(field.default)


def is_karush_code(definition: type | FunctionType) -> bool:
    return str(definition.__module__).startswith("karush.")


def is_user_code(definition: type | FunctionType | ModuleType) -> bool:
    """Whether this is defined outside every library. A library's references are not followed."""
    module = inspect.getmodule(definition)
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and "-packages" not in str(file) and not str(file).startswith(LIBRARY_DIRECTORIES)


def _is_written_member(name: str, member: object) -> bool:
    """False for what Python and `dataclass` add to a class, which holds line numbers and module paths."""
    if name in IGNORED_MEMBERS or (name.startswith("__") and not callable(member)):
        return False
    return not (isinstance(member, FunctionType) and member.__code__.co_qualname.startswith("__create_fn__"))


def _find_global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_global_names(constant)
