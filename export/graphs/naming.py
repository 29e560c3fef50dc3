"""The rule that turns a signature's key into a tensor's name."""

import itertools
import re
from collections.abc import Iterable


def legal_name(key: str) -> str:
    """Writes `_` for each run of characters that an op's name cannot hold, and `x` before a
    first character that it cannot start with."""
    name = re.sub(r"[^A-Za-z0-9_./-]+", "_", key)
    return name if re.match(r"[A-Za-z0-9.]", name) else f"x{name}"


class Names:
    """Hands out op names, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, keys: Iterable[str], on_clash: str = "") -> dict[str, str]:
        """Names each key. One that is taken gets `on_clash` after it, then `_2`, `_3`, ...

        Keys that can have their own name go first, so that no changed key takes it from them.
        """
        names = {}
        for key in sorted(
            keys, key=lambda key: (legal_name(key) != key or key in self._taken, key)
        ):
            base = legal_name(key)
            if base in self._taken:
                base += on_clash
            choices = itertools.chain([base], (f"{base}_{n}" for n in itertools.count(2)))
            names[key] = next(name for name in choices if name not in self._taken)
            self._taken.add(names[key])
        return names
