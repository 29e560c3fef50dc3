"""Keeps TensorFlow's own logging out of a job's output, unless the user asks for it."""

import contextlib
import functools
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator

from estimator_base.bridge.enable import prepare_environment
from estimator_base.process import importing_quickly

LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error")}


@contextlib.contextmanager
def tensorflow_logging(verbosity: str) -> Iterator[None]:
    """Imports TensorFlow, and shows only its messages of this level and up until the block ends."""
    level = LEVELS[verbosity]
    prepare_environment()
    if level == logging.ERROR:
        _start_silently()
    loggers = importlib.import_module("tensorflow").get_logger(), logging.getLogger("absl")
    earlier_levels = {logger: logger.level for logger in loggers}
    try:
        for logger in earlier_levels:
            logger.setLevel(level)
        with warnings.catch_warnings():
            if level == logging.ERROR:
                warnings.filterwarnings("ignore", module=r"tensorflow|tf_keras|keras")
                warnings.filterwarnings("ignore", message="IProgress not found")  # From Optuna.
                warnings.filterwarnings("ignore", message=r"`(tf|layer)\..*` (is|will be) ")
            yield
    finally:
        for logger, earlier_level in earlier_levels.items():
            logger.setLevel(earlier_level)


@functools.cache
@importing_quickly()
def _start_silently() -> None:
    was_imported = "tensorflow" in sys.modules
    # The C++ side logs failures that also reach us as exceptions. It reads this level once.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Its start-up banner ignores the level, and is written straight to the descriptor.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        tf = importlib.import_module("tensorflow")
        if was_imported:  # Too late for the level, so its first session has more to say.
            tf.config.list_physical_devices()
            config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
            config.inter_op_parallelism_threads = -1
            with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
                session.run(tf.no_op())
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
