"""`history.jsonl`: a line for each call of a job, only ever added to."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError

FORMAT_VERSION = 1
FILE_NAME = "history.jsonl"


def log_once(folder: Path, entry: dict[str, Any]) -> None:
    """Appends an entry, unless it already is the last one."""
    line = json.dumps({"format_version": FORMAT_VERSION, **entry}).encode() + b"\n"
    with (folder / FILE_NAME).open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(line)))
        if (tail := file.read()) != line:
            # A full disk may have cut the last line short.
            file.write(line if tail[-1:] in (b"", b"\n") else b"\n" + line)
            file.flush()
            os.fsync(file.fileno())


def read_history(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields each whole entry, oldest first."""
    with contextlib.suppress(FileNotFoundError), (folder / FILE_NAME).open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if entry.pop("format_version") > FORMAT_VERSION:
                raise ConfigError(f"{file.name} has a newer format. Upgrade estimator-trainer.")
            yield entry
