"""The inputs that we ship. Importing this module registers them."""

from typing import Any

from input_fns.arrays import Chunks
from input_fns.mnist import inputs  # noqa: F401
from input_fns.readers.registry import AUTO, READERS
from input_fns.registry import register_input
from input_fns.schema.loader import TableLoader


def _register(reader: str, summary: str) -> None:
    def read(mode: str, params: dict[str, Any], table_loader: TableLoader) -> Chunks:
        return table_loader.load(reader, mode, params["spec"])

    read.__doc__ = summary
    # Runs have stored the hash of this name, so it must outlast any renaming of the function.
    vars(read)["hashed_name"] = "_register.<locals>.read"
    register_input(reader, params={})(read)


_register(AUTO, "The files in --data, by whichever of the readers below suits them.")
for _name, _reader in READERS.items():
    _register(_name, _reader.summary)
