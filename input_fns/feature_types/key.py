"""The column that `--key` names, which is passed through to the predictions."""

from input_fns.column_stats import ColumnStats
from input_fns.feature_types.base import Declaration, FeatureType
from input_fns.features import Feature


class KeyType(FeatureType):
    """It is an int64 where that is exact, and otherwise a string."""

    is_encoded_once = False

    def infer(self, stats: ColumnStats, declared: Declaration) -> Feature:
        is_integer = stats.is_integer and not (stats.counts["text"] or stats.counts["zero-padded"])
        is_exact = max(-stats.minimum, stats.maximum) < 2**53 or stats.number_type == "int64"
        return Feature("int64" if is_integer and is_exact else "string", kind="key")


TYPE = KeyType()
