"""TensorFlow's private modules, each use with its reason. Those for clusters are apart."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from tensorflow.core.protobuf import config_pb2
from tensorflow.python.eager import context
from tensorflow.python.util import deprecation, tf_export

from estimator_base.bridge import coordination


def restore_what_estimator_imports() -> None:
    """Puts back the private names that left TensorFlow together with Estimator."""
    # Estimator's export decorator records its API names through these tables.
    tf_export.ESTIMATOR_API_NAME = "estimator"
    for table, suffix in ((tf_export.API_ATTRS, ""), (tf_export.API_ATTRS_V1, "_v1")):
        table["estimator"] = type(table["tensorflow"])(
            f"_estimator_api_names{suffix}", f"_estimator_api_constants{suffix}"
        )

    training = _add_module("tensorflow.python.distribute.estimator_training")
    vars(training).update({name: vars(coordination)[name] for name in coordination.__all__})
    # TPUEstimator imports these at once, but uses them only on a TPU.
    for name in ("tpu_embedding", "tpu_embedding_gradient", "session_support"):
        _add_module(f"tensorflow.python.tpu.{name}")


def no_deprecation_warnings() -> contextlib.AbstractContextManager[None]:
    """Mutes the warnings that Estimator's own modules set off while they are imported."""
    return deprecation.silence()


def running_ops_at_once() -> contextlib.AbstractContextManager[None]:
    """Runs ops eagerly from within an input_fn. `tf.init_scope` cannot leave a v1 graph."""
    return context.eager_mode()


def session_callable(
    session: Any, fetches: Sequence[str], feeds: Sequence[str] = (), targets: Sequence[str] = ()
) -> Callable[..., list[Any]]:
    """Prepares one `session.run`, by tensor and op names, to be called with an array per feed.

    The public `Session.make_callable` looks every name up again on each call, which takes
    longer than a small model does. The arrays' dtypes must match their tensors exactly.
    """
    options = config_pb2.CallableOptions(feed=feeds, fetch=fetches, target=targets)
    return session._make_callable_from_options(options)


def warm_start_settings(estimator: Any) -> Any:
    """Returns an Estimator's `warm_start_from`, which has no public getter."""
    return estimator._warm_start_settings


class _RemovedModule(ModuleType):
    """A module whose missing names can be imported, and explain themselves when called."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(
                f"{self.__name__}.{name} was removed from TensorFlow, and needs TensorFlow 2.15."
            )

        return type(name, (), {"__init__": refuse})


def _add_module(name: str) -> ModuleType:
    parent, _, attribute = name.rpartition(".")
    module = sys.modules[name] = _RemovedModule(name)
    setattr(importlib.import_module(parent), attribute, module)
    return module
