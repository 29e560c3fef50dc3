"""Chooses threads by a rule. Choosing by timing would keep a seed from repeating."""

import tensorflow as tf

from export.loaders.loaded_graph import new_session_config

# Below this many multiplications a step, handing work to another core costs more than it saves.
_TINY = 15_000_000
_HEAVY_OPS = ("Conv", "BatchMatMul", "Einsum", "While", "Enter", "PartitionedCall", "RNN")


def session_config(
    graph: tf.Graph, batch_size: int, threads: int | None
) -> tf.compat.v1.ConfigProto:
    """Returns the config for sessions of the model whose forward pass is in `graph`."""
    config = new_session_config()
    if threads:
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads
    elif _is_tiny(graph, batch_size) and not tf.config.list_physical_devices("GPU"):
        config.inter_op_parallelism_threads = -1  # Ops run in turn, on the calling thread.
        config.intra_op_parallelism_threads = 1
    return config


def _is_tiny(graph: tf.Graph, batch_size: int) -> bool:
    work = 0
    for op in graph.get_operations():
        if any(heavy in op.type for heavy in _HEAVY_OPS):
            return False
        if op.type == "MatMul":
            work += batch_size * (op.inputs[1].shape.num_elements() or _TINY)
    return work < _TINY
