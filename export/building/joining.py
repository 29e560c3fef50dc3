"""Lets one copy of the model serve every input form, so that `p:0` is the output of them all.

Each feature's placeholder gets a default, which comes from whichever form was fed. Feeding the
feature itself cuts all of that off. A form that was not fed does not run, and when none was, the
error names the feature.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from export.building.forms import Form


class Junction:
    """Builds the joins in the current graph. `connect` completes them in its saved form."""

    def __init__(
        self,
        raw: Mapping[str, tf.Tensor],
        forms: Sequence[Form],
        fallbacks: Mapping[str, tf.Tensor],
    ) -> None:
        """`fallbacks` has the value of each optional feature when nothing gives it."""
        # For each form and key, the tensor that a client feeds.
        self.inputs: dict[str, dict[str, tf.Tensor]] = {}
        # A placeholder's op, the op to make of it, and that op's input.
        self._rewirings: dict[str, tuple[str, str]] = {}
        is_fed = {form.name: self._gate(form) for form in forms}
        for name, placeholder in raw.items():
            sources = [(f.features[name], is_fed[f.name]) for f in forms if name in f.features]
            if name in fallbacks:
                sources.append(
                    (fallbacks[name], ~tf.reduce_any([False, *(fed for _, fed in sources)]))
                )
            if sources:
                default = _whichever_was_fed(name, sources)
                self._rewirings[placeholder.op.name] = ("PlaceholderWithDefault", default.name)

    def connect(self, graph_def: tf.compat.v1.GraphDef) -> None:
        """A live graph cannot give an op a new input, but a GraphDef can."""
        for node in graph_def.node:
            if node.name in self._rewirings:
                node.op, source = self._rewirings[node.name]
                node.input[:] = [source]
                if node.op == "Identity":
                    dtype = node.attr["dtype"].type
                    node.attr.clear()
                    node.attr["T"].type = dtype
                elif "shape" not in node.attr:
                    node.attr["shape"].shape.unknown_rank = True

    def _gate(self, form: Form) -> tf.Tensor:
        """Makes a form's ops run only when it is fed, and returns whether it is."""
        inputs = self.inputs[form.name] = {
            key: _empty_unless_fed(placeholder) for key, placeholder in form.placeholders.items()
        }
        is_fed = tf.reduce_all([tf.size(tensor) > 0 for tensor in inputs.values()])
        for key, placeholder in form.placeholders.items():
            # Grappler breaks a loop behind a closed gate, and logs errors. Decoding needs no gate.
            source = inputs[key] if form.decodes_images else _only_if(inputs[key], is_fed)
            self._rewirings[placeholder.op.name] = ("Identity", source.name)
        return is_fed


def _empty_unless_fed(like: tf.Tensor) -> tf.Tensor:
    can_be_empty = like.shape.rank is not None and not like.shape.is_fully_defined()
    shape = like.shape.as_list() if can_be_empty else None
    empty = tf.zeros([size or 0 for size in shape or [None]], like.dtype)
    return tf.compat.v1.placeholder_with_default(empty, shape)


def _only_if(value: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.Switch(data=value, pred=condition).output_true


def _whichever_was_fed(name: str, sources: Sequence[tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
    any_fed = tf.reduce_any([is_fed for _, is_fed in sources])
    check = tf.raw_ops.Assert(condition=any_fed, data=[f"You must feed the feature {name}"])
    merged = tf.raw_ops.Merge(inputs=[_only_if(*source) for source in sources]).output
    with tf.control_dependencies([check]):
        return tf.identity(merged)
