"""The file formats, and which of them each path has."""

import dataclasses
import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError, DataError, listing, suggest
from estimator_base.storage.data_files import expand, is_folder, list_files
from input_fns.readers.base import ReadOptions, explaining_read_errors, open_input
from input_fns.readers.image_folder import IMAGE_SUFFIXES
from input_fns.readers.in_memory import read_in_memory
from input_fns.table import Table

AUTO = "auto"


@dataclasses.dataclass(frozen=True)
class Reader:
    """A file format. Its name in READERS is also that of its built-in input."""

    # "module:function" within this package. It loads on first use, since some are slow to import.
    function: str
    suffixes: tuple[str, ...]
    # What `python -m trainer list` says of it.
    summary: str

    def read(self, path: Path, options: ReadOptions) -> Iterator[Table]:
        module, _, name = self.function.partition(":")
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)(path, options)


READERS = {
    "csv": Reader(
        "csv:read_csv",
        (".csv", ".tsv", ".tab"),
        "CSV, TSV and other delimited text, gzipped or not.",
    ),
    "images": Reader(
        "image_folder:read_image_folder",
        (),
        "A folder of JPEG and PNG images, with a sub-folder for each class.",
    ),
    "jsonl": Reader(
        "json_lines:read_json_lines", (".jsonl", ".ndjson", ".json"), "JSON Lines, gzipped or not."
    ),
    "npz": Reader("in_memory:read_npz", (".npz",), "NumPy arrays by name."),
    "parquet": Reader("parquet:read_parquet", (".parquet", ".pq"), "Parquet."),
    "tfrecord": Reader(
        "tfrecord:read_tfrecord",
        (".tfrecord", ".tfrecords", ".tfrec"),
        "TFRecord files of tf.train.Example, gzipped or not.",
    ),
}
_BY_SUFFIX = {suffix: name for name, reader in READERS.items() for suffix in reader.suffixes}


def read_all(
    data: Sequence[Any], options: ReadOptions, reader: str = AUTO, known_names: Iterable[str] = ()
) -> Iterator[Table]:
    """Reads paths and tables in memory as one data set, with a reader in READERS or by each path.

    Columns that differ only in letter case are spelled as in `known_names`, or else the first file.
    """
    if reader not in (AUTO, *READERS):
        raise ConfigError(f"Unknown reader {reader!r}.", suggest(reader, READERS))
    spellings = {name: name for name in known_names}
    is_empty = True
    for table in _read_each(data, options, reader):
        is_empty = False
        absent = {name.casefold(): name for name in spellings if name not in table.columns}
        columns = {}
        for name, column in table.columns.items():
            spelling = name if name in spellings else absent.pop(name.casefold(), name)
            columns[spellings.setdefault(spelling, spelling)] = column
        yield dataclasses.replace(table, columns=columns)
    if is_empty:
        where = listing(item if isinstance(item, str) else "the data" for item in data)
        raise DataError(f"There are no rows in {where}.", "Check the job that writes it.")


def _read_each(data: Sequence[Any], options: ReadOptions, reader: str) -> Iterator[Table]:
    seen = set()
    for item in data:
        if not isinstance(item, str):
            yield from read_in_memory(item)
            continue
        for match in expand(item):
            for path, name in _sources(Path(match), options, reader):
                if path not in seen:
                    seen.add(path)
                    yield from READERS[name].read(path, options)


def _sources(path: Path, options: ReadOptions, reader: str) -> list[tuple[Path, str]]:
    """Returns what to read at a path, each with its reader's name."""
    if not is_folder(path):
        if reader == "images" or path.suffix.lower() in IMAGE_SUFFIXES:
            problem = f"{path} is one file."
            raise DataError(problem, "For images, give the folder that holds the classes.")
        return [(path, _format_of(path) or "csv" if reader == AUTO else reader)]
    files = list_files([os.fspath(path)])
    image_count = sum(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
    if reader == "images" or (reader == AUTO and image_count > len(files) / 2):
        return [(path, "images")]
    formats = {file: _format_of(file) for file in files if not file.name.startswith("_")}
    found = {format for format in formats.values() if format}
    if reader == AUTO:
        if image_count and not found:
            return [(path, "images")]
        if len(found) != 1:
            several = f"more than one kind of data ({listing(sorted(found))})"
            holds = several if found else "no data files of a known kind"
            problem = f"{path} holds {holds}."
            raise DataError(problem, "Name the files, or their reader with --input.")
        (reader,) = found
    wanted = reader if reader in found else None
    if others := [file.name for file, format in formats.items() if format != wanted]:
        options.notes.append(f"Passed over what is not {reader}: {listing(others, 3)}.")
    folders = {part for file in formats for part in file.relative_to(path).parent.parts}
    if keys := sorted({f"{name.partition('=')[0]}=..." for name in folders if "=" in name}):
        options.notes.append(
            f"The folder names {listing(keys)} are not read as columns. To learn from one, store "
            "it in the files."
        )
    return [(file, reader) for file, format in formats.items() if format == wanted]


def _format_of(file: Path) -> str | None:
    if format := _BY_SUFFIX.get(Path(file.name.lower().removesuffix(".gz")).suffix):
        return format
    with explaining_read_errors(file), open_input(file) as stream:
        start = stream.read(13)
    if start.startswith(b"PK\x03\x04"):
        raise DataError(f"{file} is a zip archive or a workbook.", "Unpack it, or save it as CSV.")
    if start.startswith(b"PAR1"):
        return "parquet"
    # A record starts with its length in eight bytes, a checksum, and an Example's first tag.
    return "tfrecord" if start[4:8] == bytes(4) and start[12:] == b"\n" else None
