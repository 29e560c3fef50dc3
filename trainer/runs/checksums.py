"""What the checksums in a checkpoint's index tell of it."""

from pathlib import Path

import tensorflow as tf

from estimator_base.fingerprints import files_fingerprint


def weights_fingerprint(checkpoint: str) -> str:
    """The index holds a checksum of each tensor."""
    return files_fingerprint([Path(f"{checkpoint}.index")])


def matches_its_checksums(checkpoint: str) -> bool:
    """TensorFlow checks the index as it opens it, and each tensor as it reads it."""
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(checkpoint)
        dtypes = reader.get_variable_to_dtype_map()
        for name, dtype in dtypes.items():
            if dtype != tf.variant:  # Python cannot read these.
                reader.get_tensor(name)
    except (tf.errors.OpError, RuntimeError, ValueError, IndexError):
        return False
    return bool(dtypes)
