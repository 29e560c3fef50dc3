import tensorflow as tf

from model_fns.parts.layers import Layers
from model_fns.preprocessing.preprocessed import Preprocessed, embed_bag


def linear(layers: Layers, inputs: Preprocessed, units: int) -> tf.Tensor:
    """A weight for each number, category and token. It starts from zero, as the loss is convex."""
    numbers = inputs.flat_numbers()
    terms = []
    if numbers.shape[1]:
        terms.append(numbers @ layers.weights("linear/kernel", [numbers.shape[1], units], limit=0))
    if inputs.categories.shape[1] or inputs.tokens:
        table = layers.table("linear/ids", inputs.id_count, units, limit=0)
        terms += [embed_bag(table, ids) for ids in inputs.tokens.values()]
        if inputs.categories.shape[1]:
            terms.append(tf.reduce_sum(tf.gather(table, inputs.categories), axis=1))
    return tf.nn.bias_add(tf.add_n(terms), layers.weights("linear/bias", [units], limit=0))
