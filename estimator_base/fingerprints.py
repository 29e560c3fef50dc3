"""Hashes that tell whether data or code is still what a run was made from."""

import ast
import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import textwrap
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from estimator_base.storage.data_files import file_digest
from estimator_base.user_code import is_users_file


def fingerprint(parts: Iterable[str | bytes | memoryview]) -> str:
    """Returns the SHA-256 of a series of parts, each with its length."""
    digest = hashlib.sha256()
    for part in parts:
        content = memoryview(part.encode() if isinstance(part, str) else part)
        digest.update(content.nbytes.to_bytes(8))
        digest.update(content)
    return digest.hexdigest()


def files_fingerprint(files: Iterable[Path]) -> str:
    """Hashes content alone, so that moved or touched files still match."""
    return fingerprint(map(file_digest, files))


def code_fingerprint(*functions: object) -> str:
    """Hashes functions with the user's own helpers and values that they name.

    Comments, layout and unrelated code in the same file or notebook do not count. Runs store
    this hash, so what is ours must hash the same in every release. A function counts by its name,
    unless it has a `hashed_name`; an object by its fields, unless it has `hashed_fields()`.
    """
    return fingerprint(_describe(functions, {}))


def texts_in(function: object) -> set[str]:
    """Returns the string constants in a function's own code."""
    constants = (item for code in _code_objects(function) for item in code.co_consts)
    return {item for item in constants if isinstance(item, str)}


def _describe(value: Any, seen: dict[int, Any]) -> Iterator[str | bytes]:
    if isinstance(value, bool | int | float | str | bytes | Path | enum.Enum | None):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value  # Held, so that no later object takes its id.
    if isinstance(value, FunctionType | type | ModuleType) and _is_users(value):
        yield _source(value)
    elif isinstance(value, FunctionType | BuiltinFunctionType | type | ModuleType):
        name = getattr(value, "__qualname__", value.__name__)
        yield getattr(value, "hashed_name", name) if isinstance(value, FunctionType) else name
    elif hasattr(value, "__array__") and hasattr(value, "shape") and not callable(value):
        yield from _describe_array(value)
    for part in _parts(value):
        yield from _describe(part, seen)


def _describe_array(value: Any) -> Iterator[str | bytes]:
    with contextlib.suppress(NotImplementedError):  # A tensor in a graph has no value.
        array = np.asarray(value)
        yield repr(array.tolist()) if array.dtype.hasobject else array.tobytes()


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType | type | ModuleType):
        return vars(value).get("__wrapped__"), *(_named_by(value) if _is_users(value) else ())
    is_settings = dataclasses.is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace)
    if is_settings or _is_users(type(value)):
        if hasattr(type(value), "hashed_fields"):
            return type(value), value.hashed_fields()
        return type(value), getattr(value, "__dict__", None)
    return type(value), getattr(value, "__wrapped__", None)


def _is_users(value: Any) -> bool:
    try:
        file = inspect.getfile(value)
    except (TypeError, OSError):  # Built in, or a class that a notebook defined.
        return getattr(value, "__module__", None) == "__main__"
    # An installed library counts by its version, not its source; a plugin function always counts.
    return is_users_file(file) and (isinstance(value, FunctionType) or "-packages" not in file)


def _source(value: Any) -> str:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(value)))
    except (OSError, TypeError, SyntaxError):  # Typed at a prompt, or a lambda within a line.
        return "".join(map(_bytecode, _code_objects(value)))
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = []  # Their effect is recorded as the run's settings.
    return ast.unparse(tree)


def _bytecode(code: CodeType) -> str:
    constants = [item for item in code.co_consts if not isinstance(item, CodeType | frozenset)]
    return repr((code.co_code, code.co_names, constants))


def _code_objects(value: Any) -> Iterator[CodeType]:
    code = getattr(value, "__code__", value)
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from _code_objects(constant)


def _named_by(value: Any) -> Iterator[Any]:
    if isinstance(value, type):
        yield from (member for name, member in vars(value).items() if _is_written(name, member))
    if not isinstance(value, FunctionType):
        return
    names = {name for code in _code_objects(value) for name in code.co_names}
    scope = {name: value.__globals__[name] for name in names & value.__globals__.keys()}
    scope |= inspect.getclosurevars(value).nonlocals
    yield value.__defaults__
    for name, item in sorted(scope.items()):
        # __file__ changes when the code is moved, and a list that is appended to is a log.
        if not name.startswith("__") and not (isinstance(item, list) and "append" in names):
            yield item


def _is_written(name: str, member: Any) -> bool:
    """Tells what a class's author wrote from what Python and dataclasses add."""
    return not name.startswith("_") or (isinstance(member, FunctionType) and name != "__repr__")
