"""What the configs of our sessions have in common."""

from typing import Any

import tensorflow as tf


def new_session_config(**fields: Any) -> tf.compat.v1.ConfigProto:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, **fields)
    # It only tidies function calls and control flow, and takes a tenth of a short run.
    config.graph_options.rewrite_options.disable_tfg_optimizer = True
    return config
