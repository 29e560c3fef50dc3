"""Hashes that tell whether data or code is still what a run was made from."""

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from estimator_base.plugins.user_code import is_users_file


def fingerprint(parts: Iterable[str | bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = memoryview(part.encode() if isinstance(part, str) else part)
        digest.update(content.nbytes.to_bytes(8))
        digest.update(content)
    return digest.hexdigest()


def files_fingerprint(files: Iterable[Path]) -> str:
    """Hashes content alone, so that moved or touched files still match."""

    def digest(file: Path) -> bytes:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    return fingerprint(map(digest, files))


def code_fingerprint(*functions: object) -> str:
    """Hashes functions with the user's own helpers and constants that they name.

    Comments, layout and unrelated code in the same file or notebook do not count.
    """
    return fingerprint(_describe(functions, set()))


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, bool | int | float | str | bytes | Path | None):
        yield repr(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, functools.partial):
        yield from _describe((value.func, value.args, tuple(value.keywords.items())), seen)
    elif inspect.ismethod(value):
        yield from _describe((value.__func__, type(value.__self__)), seen)
    elif isinstance(value, FunctionType | type | ModuleType) and id(value) not in seen:
        seen.add(id(value))
        yield from _describe(getattr(value, "__wrapped__", None), seen)
        if _is_users(value):
            yield _source(value)
            yield from _describe(tuple(_named_by(value)), seen)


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
        yield from (member for member in vars(value).values() if isinstance(member, FunctionType))
    if not isinstance(value, FunctionType):
        return
    names = {name for code in _code_objects(value) for name in code.co_names}
    scope = {name: value.__globals__[name] for name in names & value.__globals__.keys()}
    scope |= inspect.getclosurevars(value).nonlocals
    yield value.__defaults__
    for name, item in sorted(scope.items()):
        if name.startswith("__"):  # Such as __file__, which changes when the code is moved.
            continue
        # Lists and dicts are state more often than settings, unless named as constants.
        if name.isupper() and isinstance(item, list | dict):
            item = tuple(item.items() if isinstance(item, dict) else item)
        yield item
