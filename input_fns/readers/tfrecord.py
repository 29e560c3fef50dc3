"""TFRecord files of `tf.train.Example`."""

import dataclasses
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from estimator_base.bridge.internals import running_ops_at_once
from estimator_base.errors import DataError
from estimator_base.user_code import op_error_text
from input_fns.column import Column
from input_fns.readers.base import ReadOptions, explaining_read_errors, is_gzipped, open_input
from input_fns.table import Table, check_column_count

_RECORDS_PER_CHUNK = 16_384
_BYTES_PER_CHUNK = 2**24
_FRAME_BYTES = 16
_ZLIB_MARK = b"\x78"
_TFRECORD_NAME = re.compile(r"\.tfrec(ords?)?(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)
_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}


def read_tfrecord(path: Path, options: ReadOptions) -> Iterator[Table]:
    chunk: list[bytes] = []
    done = size = 0
    for record in _records(path):
        chunk.append(record)
        size += len(record)
        if len(chunk) == _RECORDS_PER_CHUNK or size > _BYTES_PER_CHUNK:
            yield _table(chunk, path, done)
            chunk, done, size = [], done + len(chunk), 0
    if chunk:
        yield _table(chunk, path, done)


def check_tfrecords(files: Iterable[Path]) -> None:
    """Refuses any TFRecord file among these that is cut short or corrupt."""
    for file in files:
        if _TFRECORD_NAME.search(file.name) or _starts_with_a_record(file):
            for _ in _records(file):
                pass


def _starts_with_a_record(path: Path) -> bool:
    """A record's header is its length in eight bytes, and their masked CRC-32C."""
    try:
        with open_input(path) as file:
            header = file.read(12)
    except (OSError, EOFError, zlib.error):
        return False
    crc = google_crc32c.value(header[:8])
    return header[8:] == (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def _compression_and_size(path: Path) -> tuple[str, int]:
    """The size is that of the records, or -1 if their compressed stream does not end."""
    with explaining_read_errors(path), open_input(path) as file:
        if is_gzipped(path):
            return "GZIP", file.seek(0, io.SEEK_END)
        if file.read(1) != _ZLIB_MARK or _starts_with_a_record(path):
            return "", file.seek(0, io.SEEK_END)
        stream = zlib.decompressobj()
        file.seek(0)
        size = sum(len(stream.decompress(part)) for part in iter(lambda: file.read(2**16), b""))
        return "ZLIB", size if stream.eof else -1


def _records(path: Path) -> Iterator[bytes]:
    compression, unread = _compression_and_size(path)
    count = 0
    try:
        for record in tf.compat.v1.io.tf_record_iterator(str(path), compression):
            count, unread = count + 1, unread - len(record) - _FRAME_BYTES
            yield record
    except tf.errors.OpError:
        unread = -1
    if unread:  # TensorFlow takes some cuts for the end of the file.
        raise DataError(
            f"{path}, record {count + 1} is cut short or corrupt, or this is no TFRecord file.",
            "Copy or write it again.",
        )


def _table(records: list[bytes], path: Path, done: int) -> Table:
    numbers = range(done + 1, done + len(records) + 1)
    try:
        # Examples one after the other parse as one, which has the last of each feature.
        merged = tf.train.Example.FromString(b"".join(records)).features.feature
        kinds = {name: merged[name].WhichOneof("kind") for name in sorted(merged)}
        # An Example starts with the tag of its one field. Other bytes may parse only when joined.
        if None in kinds.values() or {record[:1] for record in records} - {b"", b"\n"}:
            kinds = _kinds_in_each(records, numbers, path)
        columns = _parsed(records, kinds, path)
    except (DecodeError, tf.errors.InvalidArgumentError) as error:
        _kinds_in_each(records, numbers, path)  # It names the record at fault.
        raise DataError(f"Cannot parse {path}: {op_error_text(error)}", "Write it again.") from None
    return Table(columns, str(path), "record", numbers, is_sparse=True, keeps_types=True)


def _kinds_in_each(records: list[bytes], numbers: range, path: Path) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for number, record in zip(numbers, records, strict=True):
        try:
            features = tf.train.Example.FromString(record).features.feature
        except DecodeError:
            problem = f"{path}, record {number} is no tf.train.Example."
            raise DataError(problem, "Remove it.") from None
        for name in features:
            kind = features[name].WhichOneof("kind")
            if kind and kinds.setdefault(name, kind) != kind:
                raise DataError(
                    f"{path}, record {number}, column {name!r} is a {kind}, but in earlier "
                    f"records a {kinds[name]}.",
                    "Write it as one type.",
                )
    return kinds


def _parsed(records: list[bytes], kinds: dict[str, str], path: Path) -> dict[str, Column]:
    check_column_count(len(kinds), path)
    parsers = {k: tf.io.RaggedFeature(_DTYPES[kinds[k]], row_splits_dtype=tf.int64) for k in kinds}
    with running_ops_at_once():
        parsed = tf.io.parse_example(np.array(records, object), parsers) if parsers else {}
        return {name: _column(ragged, name) for name, ragged in parsed.items()}


def _column(ragged: Any, name: str) -> Column:
    values = pa.array(ragged.values.numpy(), pa.binary() if ragged.dtype == tf.string else None)
    return dataclasses.replace(Column.of(values, name), lengths=ragged.row_lengths().numpy())
