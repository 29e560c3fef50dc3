"""A data set that is given piece by piece."""

import dataclasses
from collections.abc import Iterable, Sequence

from input_fns.arrays import Arrays
from input_fns.features import Spec


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chunks:
    """What an input may return for data of any size, together with the spec that describes it.

    The trainer shuffles and batches the rows, runs `model_fns.preprocess` on them only once, and
    works from disk if they do not fit in memory.

    Attributes:
        parts: The rows, with the same shapes in each part. It is iterated more than once.
        rows: How many there are in all.
        spec: Their features and label.
        fingerprint: A hash that changes when the rows do.
        missed_share: The share of evaluation rows that were left out because their class was
            never seen in training. The reported `accuracy` counts them as wrong.
        notes: What the run's summary should say about this data.
        sources: The file that each run of rows came from, in order, with its number of rows.
        split_by: The columns whose hash chose these rows for evaluation, if any did.
    """

    parts: Iterable[Arrays]
    rows: int
    spec: Spec
    fingerprint: str | None = None
    missed_share: float = 0.0
    notes: Sequence[str] = ()
    sources: Sequence[tuple[str, int]] = ()
    split_by: Sequence[str] = ()

    def __len__(self) -> int:
        return self.rows
