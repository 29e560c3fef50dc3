"""Reads IDX files, the format of MNIST."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from estimator_base.errors import DataError

_UNSIGNED_BYTES = 0x08
_MAX_BYTES = 2**32


def read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    """Reads an array of unsigned bytes, from a gzipped file if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            if stream.read(4) != bytes([0, 0, _UNSIGNED_BYTES, rank]):
                raise ValueError(f"it does not start like an IDX file of {rank}-D bytes")
            shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
            size = math.prod(shape)
            if size > _MAX_BYTES:
                raise ValueError(f"its shape {list(shape)} is past the limit of 4 GiB")
            content = stream.read(size + 1)
            if len(content) != size:
                raise ValueError(f"its length does not match its shape {list(shape)}")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}. Download it again.") from None
    return np.frombuffer(content, np.uint8).reshape(shape)
