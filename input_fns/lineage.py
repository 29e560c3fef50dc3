"""What a data set inherits from the one that an earlier model was trained on."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from input_fns.features import Spec


@dataclasses.dataclass(frozen=True)
class Lineage:
    # The columns whose hash holds a row out. With others, trained rows would be evaluated on.
    split_by: Sequence[str] = ()
    # Class names that keep their ids, even where the new rows have none of a class.
    classes: Sequence[str] = ()
    # The earlier model's, whose ways of hashing rows and codes still hold.
    spec: Spec | None = None

    @classmethod
    def among(cls, params: Mapping[str, Any]) -> Self:
        return params["shared"].get(cls) or cls()
