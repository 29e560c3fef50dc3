from typing import TypeAlias

import tensorflow as tf

from model_fns.parts.layers import Layers

# The cell's state, and its last output.
State: TypeAlias = tuple[tf.Tensor, tf.Tensor]


class Lstm:
    """Runs a whole sequence in one fused op, which spares a loop of small ones."""

    def __init__(self, layers: Layers, name: str, input_size: int, units: int) -> None:
        self._units = units
        self._kernel = layers.weights(f"{name}/kernel", [input_size + units, 4 * units])
        self._bias = layers.weights(f"{name}/bias", [4 * units], limit=0)

    def __call__(self, inputs: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """Takes and gives `[time, batch, size]`."""
        no_peephole = tf.zeros([self._units])
        result = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(inputs, tf.int64)[0],
            x=inputs,
            cs_prev=state[0],
            h_prev=state[1],
            w=self._kernel,
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
            b=self._bias,
            cell_clip=-1,
        )
        return result.h, (result.cs[-1], result.h[-1])
