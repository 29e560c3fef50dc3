"""What the readers share: their options, and how they open a file and report a fault in it."""

import contextlib
import dataclasses
import gzip
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa

from estimator_base.errors import DataError, listing
from input_fns.table import check_column_count


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What a reader is told, and where it leaves remarks for the user."""

    # The names of the columns of a file with no header.
    columns: Sequence[str] = ()
    notes: list[str] = dataclasses.field(default_factory=list)


def clean_names(names: Sequence[object], source: object) -> list[str]:
    """Trims the names, numbers the nameless columns, and refuses a name that is used twice."""
    check_column_count(len(names), source)
    cleaned = [str(name).strip() or f"column_{n}" for n, name in enumerate(names, start=1)]
    if repeated := [repr(name) for name, count in Counter(cleaned).items() if count > 1]:
        raise DataError(
            f"{source} has more than one column named {listing(repeated)}.", "Rename one."
        )
    return cleaned


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"


def open_input(path: Path) -> IO[bytes]:
    """Opens a data file for reading, through gzip if its first bytes say so, whatever its name."""
    return gzip.open(path) if is_gzipped(path) else path.open("rb")  # type: ignore[return-value]


@contextlib.contextmanager
def explaining_read_errors(path: Path, *more: type[Exception]) -> Iterator[None]:
    """Turns an I/O or Arrow error, or one of the `more` kinds, into a `DataError`."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pa.ArrowException, *more) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')}.",
            "If it is cut short or damaged, copy it again; if it is another kind of file, name "
            "its reader with --input.",
        ) from None
