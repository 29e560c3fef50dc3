"""Lets one module be imported under a second name, without making a second copy."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType


class _AliasImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.targets: dict[str, str] = {}

    def target_of(self, name: str) -> str | None:
        package = name
        while package and package not in self.targets:
            package = package.rpartition(".")[0]
        return self.targets[package] + name[len(package) :] if package else None

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        real_name = self.target_of(fullname)
        if real_name is None:
            return None
        if real_name not in sys.modules and not importlib.util.find_spec(real_name):
            return None
        return importlib.machinery.ModuleSpec(fullname, self, loader_state=real_name)

    def exec_module(self, module: ModuleType) -> None:
        # `import` returns whatever a module leaves in its own `sys.modules` entry.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


_importer = _AliasImporter()


def add_import_aliases(targets: dict[str, str]) -> None:
    """Makes each key, and every name below it, import what its value does."""
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)
    _importer.targets.update(targets)
    prefixes = tuple(f"{alias}." for alias in targets)
    for name in [name for name in sys.modules if f"{name}.".startswith(prefixes)]:
        del sys.modules[name]
