"""One error for a run's folder that has no room, whichever write found that out."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import ConfigError, DataError, ExportError

_CAUSES = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))


@contextlib.contextmanager
def explaining_a_full_disk(folder: Path) -> Iterator[None]:
    """Goes by the text, which is all that is left of the cause once TensorFlow has passed it on."""
    try:
        yield
    except (ConfigError, DataError, ExportError):
        raise
    except Exception as error:
        cause = next((each for each in _CAUSES if each in str(error)), None)
        is_from_a_write = isinstance(error, OSError) or isinstance(error.__cause__, OSError)
        if cause and (is_from_a_write or str(folder) in str(error)):
            raise ConfigError(
                f"Cannot write to {folder}: {cause}. Add free space, then run the same command."
            ) from error
        raise
