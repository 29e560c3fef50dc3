"""Decides what kind of feature a column is, or refuses one that could be read two ways."""

import math
import re

from estimator_base.errors import DataError
from input_fns.columns.profile import FEW_WORDS, Profile

_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS_TO_TELL_AN_ID = 20
_SHARE_DISTINCT_IN_AN_ID = 0.9
_ID_NAME = r"(?i:(.*[\W_])?(id|uuid|index|key)|unnamed: \d+|column_1)|.*[a-z](Id|ID)"


def fix(name: str, value: str = '"category"') -> str:
    """Returns the flag that declares a column."""
    return f"""--feature_spec='{{"{name}": {value}}}'"""


def feature_kind(profile: Profile) -> str:
    counts = profile.counts
    if counts["bytes"]:
        if not profile.pictures.sizes:
            place, _ = profile.examples["bytes"]
            raise DataError(
                f"{place} is neither UTF-8 text, JPEG nor PNG. Mend it, or --exclude it."
            )
        return "image"
    if profile.is_declared_category:
        return "category"
    if _is_numbers(profile):
        if is_code(profile):
            return "category"
        if len(profile.lengths) > 1 and profile.is_whole:
            return "category"  # Lists of ids.
        return "image" if image_shape(profile) else "number"
    if max(profile.lengths, default=1) > 1:
        return "category"
    if _is_dates(profile):
        return "date"
    is_varied = profile.distinct > min(1000, profile.rows_with_value / 4)
    is_prose = profile.words >= 3 * profile.rows_with_value or profile.most_words >= 12
    return "text" if is_varied and is_prose else "category"


def label_kind(profile: Profile) -> str:
    if profile.is_declared_category or profile.counts["code"] or not _is_numbers(profile):
        return "category"
    if not profile.is_whole or profile.distinct > profile.rows_with_value / 2:
        return "number"
    is_numbered = profile.lowest in (0, 1) and profile.highest <= profile.distinct
    is_named_so = re.search(r"(?i)class|label|category", profile.name)
    is_classes = profile.distinct <= _MOST_NUMBERED_CLASSES or (is_numbered and is_named_so)
    return "category" if is_classes else "number"


def is_id(profile: Profile, kind: str) -> bool:
    """Whether nearly each row has its own value, from which nothing can be learned."""
    rows = profile.rows_with_value
    if rows < _FEWEST_ROWS_TO_TELL_AN_ID or profile.distinct < _SHARE_DISTINCT_IN_AN_ID * rows:
        return False
    if max(profile.lengths, default=1) > 1:
        return False
    if kind == "number" and profile.is_whole:
        is_row_number = profile.lowest <= 10 and profile.highest - profile.lowest < 1.5 * rows
        return is_row_number or bool(re.fullmatch(_ID_NAME, profile.name))
    return kind == "category"


def is_code(profile: Profile) -> bool:
    """Whether digits with leading zeros are codes, rather than a few oddly typed numbers."""
    codes = profile.counts["code"]
    return codes > 0.1 * profile.counts["number"] or (codes > 0 and min(profile.digit_counts) > 2)


def is_day_count(profile: Profile) -> bool:
    """Whether it looks like dates saved as days since 1900, or as 20240131."""
    is_named_so = re.search(r"(?i)date|day|time|when|_at$|_on$", profile.name)
    return bool(is_named_so) and any(
        low < profile.lowest <= profile.highest < high
        for low, high in ((20_000, 60_000), (19e6, 22e6))
    )


def image_shape(profile: Profile) -> tuple[int, ...] | None:
    """Returns the height, width and channels that a column of numbers has as an image."""
    shape = profile.shape or ()
    if len(shape) == 3 and shape[2] in (1, 3) and min(shape[:2]) >= 8:
        return shape
    is_named_so = re.search(r"(?i)image|img|pixel", profile.name)
    if len(shape) == 2 and min(shape) >= 8 and (is_named_so or profile.number_type == "uint8"):
        return (*shape, 1)
    if is_named_so and len(profile.lengths) == 1:
        (size,) = profile.lengths
        side = math.isqrt(size)
        is_pixels = profile.highest <= 1 or profile.is_whole
        if side >= 8 and side * side == size and is_pixels and "embed" not in profile.name:
            return side, side, 1
    return None


def date_order(profile: Profile) -> str:
    counts = profile.counts
    if not counts["year last"]:
        return "ymd"
    if bool(counts["day first"]) != bool(counts["month first"]):
        return "dmy" if counts["day first"] else "mdy"
    place, value = profile.examples["year last"]
    declaration = fix(profile.name, '{"date_order": "dmy"}')
    raise DataError(
        f"{place}: the date {value!r} may have its day or its month first. Say which with "
        f"{declaration} (or mdy), or write dates as 2024-01-31."
    )


def _is_numbers(profile: Profile) -> bool:
    """Refuses what is mostly numbers, but not wholly or not plainly."""
    counts = profile.counts
    if not counts["word"]:
        return bool(counts["number"])
    dressed = counts["dressed number"] + counts["number with unit"]
    others, total = counts["word"] - dressed, counts["word"] + counts["number"]
    few = max(0.05 * total, min(3, total / 3))
    # A few distinct values such as "36 months" are categories, and lose nothing as such.
    is_few_measures = (
        not counts["number"]
        and not counts["dressed number"]
        and profile.distinct <= min(10, total / 4)
    )
    # Many different numbers beside a word or two, such as "unknown", however often it comes.
    is_marked = len(profile.some_words) < FEW_WORDS and profile.distinct > 2 * FEW_WORDS
    if (others > few and not is_marked) or is_few_measures:
        return False
    place, value = profile.examples["word"]
    raise DataError(
        f"{place}: {value!r:.60} is not a plain number such as 1234.5, though the column looks "
        f"numeric. Correct it, empty it or, for categories, use {fix(profile.name)}."
    )


def _is_dates(profile: Profile) -> bool:
    """A stray value among dates is named when the column is converted."""
    counts = profile.counts
    if counts["other date"] > counts["word"] / 2:
        place, value = profile.examples["other date"]
        raise DataError(
            f"{place}: cannot read the date {value!r}. Write dates as 2024-01-31, or use "
            f"{fix(profile.name)}."
        )
    has_years = re.search(r"\d{4}", str(profile.examples.get("date", ("", ""))[1]))
    return bool(has_years) and counts["date"] > (counts["word"] + counts["number"]) / 2
