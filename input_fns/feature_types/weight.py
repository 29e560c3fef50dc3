"""The column that `--weight` names, which weights each row in the loss and the metrics."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from input_fns.column_stats import ColumnStats
from input_fns.feature_types.base import Declaration, FeatureType, Refuse, Statistics
from input_fns.feature_types.number import TYPE as NUMBER
from input_fns.feature_types.number import Moments
from input_fns.features import Feature


class WeightType(FeatureType):
    """It is a number that is never missing or negative."""

    is_encoded_once = False
    is_aggregable = True

    def infer(self, stats: ColumnStats, declared: Declaration) -> Feature:
        return dataclasses.replace(NUMBER.infer(stats, declared), kind="weight")

    def statistics(
        self, name: str, feature: Feature, declared: Declaration, label: Feature
    ) -> Statistics | None:
        return Moments(feature)

    def check_numbers(self, numbers: NDArray[np.float64], refuse: Refuse) -> None:
        refuse(np.isnan(numbers) | (numbers < 0), "is no weight.", "Give a number from 0 up.")

    def describe(self, feature: Feature) -> str:
        return NUMBER.describe(feature)


TYPE = WeightType()
