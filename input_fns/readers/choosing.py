"""Picks a reader for each path, and reads them all as one data set."""

import dataclasses
import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError, DataError, listing, suggest
from estimator_base.storage.data_files import expand, list_files
from input_fns.readers.image_folder import IMAGE_SUFFIXES
from input_fns.readers.in_memory import read_in_memory
from input_fns.readers.rows import Reader, Reading, Rows, naming_damage, open_bytes

AUTO = "auto"
# Each reader's module and function. They load on use, since some are slow to import.
READERS = {
    "csv": ("delimited", "read_delimited"),
    "images": ("image_folder", "read_image_folder"),
    "jsonl": ("json_lines", "read_json_lines"),
    "npz": ("in_memory", "read_npz"),
    "parquet": ("parquet", "read_parquet"),
    "tfrecord": ("tfrecord", "read_tfrecord"),
}
_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".tfrecord", ".tfrecords", ".tfrec"], "tfrecord"),
    ".npz": "npz",
}


def read_all(
    data: Sequence[Any], reading: Reading, reader: str = AUTO, known_names: Iterable[str] = ()
) -> Iterator[Rows]:
    """Reads paths and tables in memory. Each column is spelled as it was first, or as is known."""
    if reader not in (AUTO, *READERS):
        raise ConfigError(f"Unknown reader {reader!r}. {suggest(reader, READERS)}")
    spellings = {name: name for name in known_names}
    is_empty = True
    for rows in _read_each(data, reading, reader):
        is_empty = False
        absent = {name.casefold(): name for name in spellings if name not in rows.columns}
        columns = {}
        for name, cells in rows.columns.items():
            spelling = name if name in spellings else absent.pop(name.casefold(), name)
            columns[spellings.setdefault(spelling, spelling)] = cells
        yield dataclasses.replace(rows, columns=columns)
    if is_empty:
        where = listing(item if isinstance(item, str) else "the data" for item in data)
        raise DataError(f"There are no rows in {where}. Check the job that writes it.")


def _read_each(data: Sequence[Any], reading: Reading, reader: str) -> Iterator[Rows]:
    seen = set()
    for item in data:
        if not isinstance(item, str):
            yield from read_in_memory(item)
            continue
        for match in expand(item):
            for path, name in _sources(Path(match), reading, reader):
                if path not in seen:
                    seen.add(path)
                    yield from _load_reader(name)(path, reading)


def _load_reader(name: str) -> Reader:
    module, function = READERS[name]
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _sources(path: Path, reading: Reading, reader: str) -> list[tuple[Path, str]]:
    """Returns what to read at a path, each with its reader's name."""
    if not path.is_dir():
        if reader == "images" or path.suffix.lower() in IMAGE_SUFFIXES:
            raise DataError(
                f"{path} is one file. For images, give the folder that holds the classes."
            )
        return [(path, _kind_of(path) or "csv" if reader == AUTO else reader)]
    files = list_files([os.fspath(path)])
    image_count = sum(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
    if reader == "images" or (reader == AUTO and image_count > len(files) / 2):
        return [(path, "images")]
    kinds = {file: _kind_of(file) for file in files if not file.name.startswith("_")}
    found = {kind for kind in kinds.values() if kind}
    if reader == AUTO:
        if image_count and not found:
            return [(path, "images")]
        if len(found) != 1:
            holds = (
                f"more than one kind of data ({listing(sorted(found))})"
                if found
                else "no data files of a known kind"
            )
            raise DataError(f"{path} holds {holds}. Name the files, or their reader with --input.")
        (reader,) = found
    wanted = reader if reader in found else None
    if others := [file.name for file, kind in kinds.items() if kind != wanted]:
        reading.notes.append(f"Passed over what is not {reader}: {listing(others, 3)}.")
    folders = {part for file in kinds for part in file.relative_to(path).parent.parts}
    if keys := sorted({f"{name.partition('=')[0]}=..." for name in folders if "=" in name}):
        reading.notes.append(
            f"The folder names {listing(keys)} are not read as columns. To learn from one, store "
            "it in the files."
        )
    return [(file, reader) for file, kind in kinds.items() if kind == wanted]


def _kind_of(file: Path) -> str | None:
    if kind := _BY_SUFFIX.get(Path(file.name.lower().removesuffix(".gz")).suffix):
        return kind
    with naming_damage(file), open_bytes(file) as stream:
        start = stream.read(13)
    if start.startswith(b"PK\x03\x04"):
        raise DataError(f"{file} is a zip archive or a workbook. Unpack it, or save it as CSV.")
    if start.startswith(b"PAR1"):
        return "parquet"
    # A record starts with its length in eight bytes, a checksum, and an Example's first tag.
    return "tfrecord" if start[4:8] == bytes(4) and start[12:] == b"\n" else None
