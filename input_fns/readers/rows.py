"""What every reader yields, and the limits that they share."""

import contextlib
import dataclasses
import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from estimator_base.errors import DataError, listing
from input_fns.readers.cells import Cells

MOST_COLUMNS = 5000
_MOST_ROWS_A_CHUNK = 65_536
_MOST_VALUES_A_CHUNK = 2_000_000


@dataclasses.dataclass(frozen=True)
class Rows:
    """Some consecutive rows of one source, or of several small ones with the same columns."""

    columns: dict[str, Cells]
    source: str
    # What the source counts in, such as "line", and each row's number there or its own file.
    unit: str
    positions: Sequence[Any] | NDArray[Any]
    # True where each record lists its own fields, so that an absent column is only missing values.
    is_sparse: bool = False
    # True where clients will send the file's own types, so that integers must stay integers.
    keeps_types: bool = False
    # The source and number of rows of each chunk that was joined into this one.
    joined_from: Sequence[tuple[str, int]] = ()

    def __post_init__(self) -> None:
        check_column_count(len(self.columns), self.source)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def pieces(self) -> Sequence[tuple[str, int]]:
        """The source and number of rows of each chunk as it was read."""
        return self.joined_from or [(self.source, len(self))]

    def by_piece(self, for_each_row: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(
            for_each_row, np.cumsum([count for _, count in self.pieces[:-1]], dtype=int)
        )

    def pieces_among(self, rows: NDArray[np.bool_]) -> list[tuple[str, int]]:
        """Returns `pieces`, counting only the marked rows."""
        marks = zip(self.pieces, self.by_piece(rows), strict=True)
        return [(source, int(marked.sum())) for (source, _), marked in marks if marked.any()]

    def take(self, rows: NDArray[np.bool_]) -> "Rows":
        return dataclasses.replace(
            self,
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            positions=np.asarray(self.positions)[rows],
            joined_from=self.pieces_among(rows) if self.joined_from else (),
        )

    def place(self, row: int, column: str) -> str:
        if not self.unit:
            return str(self.positions[row])
        ((source, _),) = self.pieces_among(np.arange(len(self)) == row % len(self))
        return f"{source}, {self.unit} {self.positions[row]}, column {column!r}"


@dataclasses.dataclass(frozen=True)
class Reading:
    """What a reader is told, and where it leaves remarks for the user."""

    # The names of the columns of a file with no header.
    columns: Sequence[str] = ()
    notes: list[str] = dataclasses.field(default_factory=list)


Reader: TypeAlias = Callable[[Path, Reading], Iterator[Rows]]


def rows_a_chunk(values_a_row: int) -> int:
    return max(1, min(_MOST_ROWS_A_CHUNK, _MOST_VALUES_A_CHUNK // max(1, values_a_row)))


def check_column_count(count: int, source: object) -> None:
    if count > MOST_COLUMNS:
        raise DataError(
            f"{source} has {count:,} columns, past the limit of {MOST_COLUMNS:,}. "
            "Store wide data as arrays, in NPZ, Parquet or TFRecord."
        )


def clean_names(names: Sequence[object], source: object) -> list[str]:
    """Trims the names, numbers the nameless columns, and refuses a name that is used twice."""
    check_column_count(len(names), source)
    cleaned = [str(name).strip() or f"column_{n}" for n, name in enumerate(names, start=1)]
    if repeated := [repr(name) for name, count in Counter(cleaned).items() if count > 1]:
        raise DataError(f"{source} has more than one column named {listing(repeated)}. Rename one.")
    return cleaned


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"


def open_bytes(path: Path) -> IO[bytes]:
    return gzip.open(path) if is_gzipped(path) else path.open("rb")  # type: ignore[return-value]


@contextlib.contextmanager
def naming_damage(path: Path, *more: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pa.ArrowException, *more) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')}. If it is cut short or damaged, copy it "
            "again; if it is another kind of file, name its reader with --input."
        ) from None
