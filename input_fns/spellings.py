"""How a category is spelled after another program has read it, perhaps as a number."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence


def as_category(value: bool | int | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, int) or value.is_integer() else value)


def aliases(vocabulary: Sequence[str]) -> dict[str, int]:
    """Returns the place of `01234` for `1234`, and so on, wherever that leaves no doubt."""
    others = list(map(_respelled, vocabulary))
    counts = Counter(others)
    return {
        spelling: place
        for place, spelling in enumerate(others)
        if counts[spelling] == 1 and spelling != vocabulary[place]
    }


def _respelled(text: str) -> str:
    """The readers compose accents, and some clients send them apart."""
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return as_category(int(text))
    if re.fullmatch(r"[-+]?[0-9]{0,15}\.[0-9]+", text):
        return as_category(float(text))
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFD", text)
