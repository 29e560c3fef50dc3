"""The collections of a saved graph."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from export.graphs.private import CondContextDef, MetaGraphDef, VariableDef, WhileContextDef

KEYS = tf.compat.v1.GraphKeys
VARIABLE_COLLECTIONS = (
    KEYS.GLOBAL_VARIABLES,
    KEYS.LOCAL_VARIABLES,
    KEYS.TRAINABLE_VARIABLES,
    KEYS.MODEL_VARIABLES,
    KEYS.MOVING_AVERAGE_VARIABLES,
    KEYS.METRIC_VARIABLES,
    KEYS.GLOBAL_STEP,
)
# The collections whose items TensorFlow stores as serialized messages full of tensor names.
MESSAGE_TYPES = dict.fromkeys(VARIABLE_COLLECTIONS, VariableDef) | {
    KEYS.COND_CONTEXT: CondContextDef,
    KEYS.WHILE_CONTEXT: WhileContextDef,
    KEYS.SAVERS: tf.compat.v1.train.SaverDef,
}


def messages_in(graph: MetaGraphDef, key: str) -> list[Any]:
    items = graph.collection_def[key].bytes_list.value if key in graph.collection_def else ()
    return [MESSAGE_TYPES[key].FromString(item) for item in items]


def set_messages(graph: MetaGraphDef, key: str, messages: list[Any]) -> None:
    graph.collection_def.pop(key, None)
    if messages:
        graph.collection_def[key].bytes_list.value[:] = [m.SerializeToString() for m in messages]


def names_in(graph: MetaGraphDef, key: str) -> list[str]:
    return list(graph.collection_def[key].node_list.value) if key in graph.collection_def else []


def variable_parts(variable: VariableDef) -> Iterator[str]:
    """Yields the tensors and ops that TensorFlow needs in order to load a variable's object."""
    parts = variable.variable_name, variable.initializer_name, variable.snapshot_name
    yield from filter(None, (*parts, variable.initial_value_name))
