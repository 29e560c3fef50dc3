"""From dates as text to calendar features."""

import tensorflow as tf

from input_fns import Feature
from input_fns.dates import DATE_PATTERN, valid_date_pattern
from model_fns.preprocessing.id_space import CALENDAR


def calendar(
    name: str, texts: tf.Tensor, feature: Feature
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """Returns the time in years, NaN if missing, and each part of CALENDAR counted from 0.

    The clock is taken as it is written, whatever its time zone.
    """
    order = feature.date_order or "ymd"
    texts = tf.strings.strip(texts)
    is_valid = tf.strings.regex_full_match(texts, valid_date_pattern(order))
    message = f"The feature {name} takes dates such as 2024-01-31; got"
    check = tf.raw_ops.Assert(condition=tf.reduce_all(is_valid), data=[message, texts[~is_valid]])
    with tf.control_dependencies([check]):
        is_missing = tf.equal(texts, "")
        texts = tf.where(is_missing, "2000-01-01", texts)
    first, second, third, hour = (
        tf.strings.to_number(tf.strings.regex_replace(texts, DATE_PATTERN, rf"0\{group}"), tf.int32)
        for group in range(1, 5)
    )
    is_year_first = first > 31
    year = tf.where(is_year_first, first, third)
    month = tf.where(is_year_first | (order != "mdy"), second, first)
    day = tf.where(is_year_first, third, second if order == "mdy" else first)
    hour = tf.where(tf.strings.regex_full_match(texts, r"(?i).*[\d ]am"), hour % 12, hour)
    hour = tf.where(tf.strings.regex_full_match(texts, r"(?i).*[\d ]pm"), hour % 12 + 12, hour)

    # Days since a Wednesday, in years that start with March so that a leap day comes last.
    y, m = year - tf.cast(month < 3, tf.int32), (month + 9) % 12
    days = 365 * y + y // 4 - y // 100 + y // 400 + (153 * m + 2) // 5 + day - 1
    parts = {"month": month - 1, "day": day - 1, "weekday": (days + 2) % 7, "hour": hour % 24}
    years = (tf.cast(days, tf.float32) + 60) / 365.2425
    return (
        tf.where(is_missing, float("nan"), years),
        {part: tf.where(is_missing, CALENDAR[part], values) for part, values in parts.items()},
    )
