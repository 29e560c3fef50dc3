"""How a category is spelled once a program has taken it for a number or a truth value."""

import re
from collections import Counter
from collections.abc import Sequence


def as_category(value: bool | int | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, int) or value.is_integer() else value)


def aliases(vocabulary: Sequence[str]) -> dict[str, int]:
    """Returns the place of `01234` for `1234`, and so on, wherever that leaves no doubt."""
    plain = list(map(_plain, vocabulary))
    counts = Counter(plain)
    return {
        spelling: place
        for place, spelling in enumerate(plain)
        if counts[spelling] == 1 and spelling != vocabulary[place]
    }


def _plain(text: str) -> str:
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return as_category(int(text))
    if re.fullmatch(r"[-+]?[0-9]{0,15}\.[0-9]+", text):
        return as_category(float(text))
    return text.lower() if text.lower() in ("true", "false") else text
