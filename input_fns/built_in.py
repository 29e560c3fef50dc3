"""The inputs that we ship. Importing this module registers them."""

from typing import Any

from input_fns.chunks import Chunks
from input_fns.mnist import inputs  # noqa: F401
from input_fns.registry import register_input

DEFAULT_INPUT = "auto"
_READERS = {
    DEFAULT_INPUT: "The files in --data, by whichever of the readers below suits them.",
    "csv": "CSV, TSV and other delimited text, gzipped or not.",
    "images": "A folder of JPEG and PNG images, with a sub-folder for each class.",
    "jsonl": "JSON Lines, gzipped or not.",
    "npz": "NumPy arrays by name.",
    "parquet": "Parquet.",
    "tfrecord": "TFRecord files of tf.train.Example, gzipped or not.",
}


def _register(reader: str, summary: str) -> None:
    def read(mode: str, params: dict[str, Any]) -> Chunks:
        from input_fns.columns.loading import load  # Arrow takes a while to import.

        return load(reader, mode, params)

    read.__doc__ = summary
    register_input(reader, params={})(read)


for _reader, _summary in _READERS.items():
    _register(_reader, _summary)
