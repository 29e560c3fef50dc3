"""The last steps that an export and a conversion share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError
from estimator_base.storage.folder import Storage
from estimator_base.user_code import op_error_text
from export.graphs.saved_model_file import read_saved_model, write_saved_model
from export.reuse import freezing
from export.store import ExportStore


@contextlib.contextmanager
def staging_folder(store: ExportStore) -> Iterator[Storage]:
    """Gives the store's staging folder, and explains a failure to write there."""
    try:
        with store.staging() as staging:
            yield staging
    except (OSError, tf.errors.OpError) as error:
        raise ExportError(
            f"Cannot export to {store}: {op_error_text(error)} Nothing was published.",
            "Check the folder's free space and permissions.",
        ) from error


def finish_files(folder: Path, *, as_text: bool, freeze: bool, keep: tuple[str, ...] = ()) -> None:
    if freeze:
        freezing.freeze(folder, keep)
    if as_text:
        write_saved_model(folder, read_saved_model(folder), as_text=True)
