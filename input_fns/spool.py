"""A list that moves to disk when it grows large."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

from estimator_base.errors import DataError

MAX_BYTES_BEFORE_SPILLING = 2**26

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Its file has no name, so nothing else can change it, and no kill can leave it behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_BEFORE_SPILLING)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = [0]

    def append(self, item: Item) -> None:
        try:
            self._file.seek(self._offsets[-1])
            self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"Cannot keep the parsed data in {tempfile.gettempdir()}: {error.strerror}.",
                "Set TMPDIR to a folder with more room.",
            ) from None
        self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Item:
        self._file.seek(self._offsets[index])
        return pickle.loads(self._file.read(self._offsets[index + 1] - self._offsets[index]))

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    @property
    def size(self) -> int:
        return self._offsets[-1]
