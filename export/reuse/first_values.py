"""Makes the initializers of a graph's variables load their saved values."""

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from export.graphs.collections import (
    KEYS,
    VARIABLE_COLLECTIONS,
    messages_in,
    set_messages,
)
from export.graphs.nodes import add_node, add_text, by_name
from export.graphs.private import MetaGraphDef, VariableDef
from export.sources.checkpoint_files import write_checkpoint


def give_first_values(graph: MetaGraphDef, values: Mapping[str, NDArray[Any]], folder: str) -> None:
    """The values go to a checkpoint in `folder`, which must last until they are loaded."""
    graph_def, nodes = graph.graph_def, by_name(graph.graph_def)
    unique = f"saved_{len(nodes)}"
    checkpoint = write_checkpoint(os.path.join(folder, "weights"), values)
    file = add_text(graph_def, f"{unique}/file", checkpoint)
    whole = add_text(graph_def, f"{unique}/whole", [""])
    listed = {v.variable_name for v in messages_in(graph, KEYS.GLOBAL_VARIABLES)}
    trained = {v.variable_name for v in messages_in(graph, KEYS.TRAINABLE_VARIABLES)}
    definitions = {}
    for name in values:
        tensor, dtype = f"{name}:0", tf.as_dtype(nodes[name].attr["dtype"].type)
        key = add_text(graph_def, f"{name}/{unique}/key", [name])
        value = add_node(
            graph_def, f"{name}/{unique}", "RestoreV2", [file, key, whole], dtypes=[dtype]
        )
        definitions[tensor] = _add_initializer(graph_def, nodes[name], value.name, dtype)
        # A TensorFlow 2 graph does not list its variables.
        is_trained = tensor in trained if tensor in listed else "moving_" not in name
        definitions[tensor].trainable = dtype.is_floating and is_trained
    for key in VARIABLE_COLLECTIONS:
        set_messages(
            graph, key, [definitions.get(v.variable_name, v) for v in messages_in(graph, key)]
        )
    set_messages(graph, KEYS.GLOBAL_VARIABLES, list(definitions.values()))
    set_messages(graph, KEYS.TRAINABLE_VARIABLES, [v for v in definitions.values() if v.trainable])


def _add_initializer(graph_def: Any, variable: Any, value: str, dtype: tf.DType) -> VariableDef:
    name, assign, read = variable.name, f"{value}/assign", f"{value}/read"
    if is_resource := variable.op == "VarHandleOp":
        add_node(graph_def, assign, "AssignVariableOp", [name, value], dtype=dtype)
        add_node(graph_def, read, "ReadVariableOp", [name], dtype=dtype)
    else:
        add_node(graph_def, assign, "Assign", [name, value], T=dtype, validate_shape=False)
        add_node(graph_def, read, "Identity", [name], T=dtype)
    return VariableDef(
        variable_name=f"{name}:0",
        initial_value_name=f"{value}:0",
        initializer_name=assign,
        snapshot_name=f"{read}:0",
        is_resource=is_resource,
    )
