"""The lines of a text file."""

import contextlib
import functools
import io
import re
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import DataError
from input_fns.readers.base import explaining_read_errors, open_input

MAX_LINE_LENGTH = 2**20
MAX_BLOCK_LENGTH = 2**24


class Lines:
    """Counts the lines that it hands out, and refuses one that is too long or is not UTF-8."""

    def __init__(self, path: Path, file: io.TextIOBase) -> None:
        self.path = path
        # The number of the last line handed out.
        self.number = 0
        self._lines = iter(functools.partial(file.readline, MAX_LINE_LENGTH + 1), "")

    def take(self, count: int) -> list[str]:
        """Returns the next `count` lines, or fewer if they are long or the file ends."""
        block, size = [], 0
        for line in self._lines:
            block.append(line)
            size += len(line)
            if len(line) > MAX_LINE_LENGTH:
                raise DataError(
                    f"{self.path}, line {self.number + len(block)} is past the limit of "
                    f"{MAX_LINE_LENGTH:,} characters.",
                    "Write one row on each line.",
                )
            if len(block) == count or size > MAX_BLOCK_LENGTH:
                break
        if not all(map(str.isascii, block)):
            self._check_is_text(block)
        self.number += len(block)
        return block

    def __iter__(self) -> Iterator[str]:
        while block := self.take(1):
            yield block[0]

    def _check_is_text(self, block: list[str]) -> None:
        for number, line in enumerate(block, start=self.number + 1):
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise DataError(
                    f"{self.path}, line {number} is not UTF-8 text.",
                    'Save the file as UTF-8 (in Excel: "CSV UTF-8").',
                )


@contextlib.contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    # Bad bytes are let through as surrogates only so that their line can be named.
    with (
        explaining_read_errors(path),
        io.TextIOWrapper(open_input(path), "utf-8-sig", "surrogateescape") as file,
    ):
        yield Lines(path, file)
