"""Serving input receivers: the ways in which a client can send features, or leave them out."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_base.errors import ExportError, listing
from estimator_base.user_code import wrap_user_errors
from export.inputs.examples import fits_in_example, parse_examples, serialize_examples
from export.registry import RECEIVERS, EncodeFn, ReceiverPlugin
from input_fns import Feature, Spec
from input_fns.feature_types.image import decode_images, encode_images

EXAMPLE = "example"


@dataclasses.dataclass(frozen=True)
class Receiver:
    name: str
    placeholders: Mapping[str, tf.Tensor]
    # What it makes of them. A client sends any other feature raw.
    features: Mapping[str, tf.Tensor]
    encode: EncodeFn
    decodes_images: bool = False


def build_receivers(
    spec: Spec, used: Mapping[str, Feature], params: dict[str, Any], notes: list[str]
) -> Iterator[Receiver]:
    """Adds each form to the current graph, and to `notes` the reason for each one left out."""
    if unfit := [name for name, feature in used.items() if not fits_in_example(feature)]:
        notes.append(f"No example form: an Example cannot hold the shape of {listing(unfit)}.")
    else:
        examples = tf.compat.v1.placeholder(tf.string, [None])

        def encode(batch: dict[str, Any]) -> dict[str, Any]:
            return {"examples": serialize_examples({name: batch[name] for name in used}, used)}

        has_files = any(feature.is_encoded for feature in used.values())
        parsed = parse_examples(examples, used)
        yield Receiver(EXAMPLE, {"examples": examples}, parsed, encode, decodes_images=has_files)
    if images := {name: feature for name, feature in used.items() if feature.pixel_range}:
        files = {f"{name}_bytes": tf.compat.v1.placeholder(tf.string, [None]) for name in images}
        yield Receiver(
            "image",
            files,
            {name: decode_images(files[f"{name}_bytes"], images[name]) for name in images},
            lambda batch: {f"{n}_bytes": encode_images(batch[n], images[n]) for n in images},
            decodes_images=True,
        )
    for plugin in RECEIVERS.all().values():
        with tf.Graph().as_default():  # So that one meant for another model leaves no ops in ours.
            foreign = _registered_form(plugin, params).features.keys() - spec.features.keys()
        if foreign:
            notes.append(f"No {plugin.name} form: this model has no {listing(sorted(foreign))}.")
        else:
            yield _checked(_registered_form(plugin, params), plugin, spec)


def _registered_form(plugin: ReceiverPlugin, params: dict[str, Any]) -> Receiver:
    with wrap_user_errors(ExportError, f"The receiver {plugin.name!r}"):
        receiver = plugin.call(params=params)
    if not isinstance(receiver, tf.estimator.export.ServingInputReceiver):
        raise ExportError(
            f"The receiver {plugin.name!r} returned {type(receiver).__name__}.",
            "Return a tf.estimator.export.ServingInputReceiver(features, receiver_tensors).",
        )
    keys = list(receiver.receiver_tensors)
    encode = plugin.encode or (lambda batch: {key: batch[key] for key in keys})
    return Receiver(plugin.name, receiver.receiver_tensors, receiver.features, encode)


def _checked(form: Receiver, plugin: ReceiverPlugin, spec: Spec) -> Receiver:
    for key, tensor in form.placeholders.items():
        if not (tf.is_symbolic_tensor(tensor) and tensor.op.type == "Placeholder"):
            raise ExportError(
                f"The input {key} of the receiver {form.name!r} must be a dense "
                "tf.compat.v1.placeholder."
            )
        if not plugin.encode and key not in spec.features:
            raise ExportError(
                f"The receiver {form.name!r} cannot be verified, as its input {key} is no feature. "
                f"Register it with encode=lambda batch: {{{key!r}: ...}}."
            )
    for name, tensor in form.features.items():
        feature = spec.features[name]
        if not tf.TensorSpec(feature.batch_shape, feature.dtype).is_compatible_with(tensor):
            raise ExportError(
                f"The receiver {form.name!r} gives {name} as {tensor.dtype.name} {tensor.shape}, "
                f"but the model is trained on {feature}.",
                "Make the receiver give that.",
            )
    return form


_NOT_FOR_CLIENTS = ("PlaceholderWithDefault", "keras_learning_phase")


def filled_with_default(feature: Feature, like: tf.Tensor) -> tf.Tensor:
    """Returns a batch of the feature's default, with as many rows as `like`."""
    shape = [tf.shape(like)[0], *(size or 1 for size in feature.shape)]
    return tf.fill(shape, tf.constant(feature.default, feature.dtype))


def with_optional_features(features: Mapping[str, tf.Tensor], spec: Spec) -> dict[str, tf.Tensor]:
    absent = {
        name: each for name, each in spec.features.items() if each.optional and name not in features
    }
    like = next(iter(features.values()))
    return {**features, **{name: filled_with_default(each, like) for name, each in absent.items()}}


def placeholders_with_default(ops: Iterable[tf.Operation]) -> dict[str, tuple[tf.Tensor, Any]]:
    """Returns each named `placeholder_with_default` among the ops, with its constant default."""
    options = {}
    for op in sorted(
        (op for op in ops if op.type == "PlaceholderWithDefault"), key=lambda op: op.name
    ):
        key, default = op.name.rpartition("/")[2], tf.get_static_value(op.inputs[0])
        if default is not None and not key.startswith(_NOT_FOR_CLIENTS):
            options[op.name if key in options else key] = op.outputs[0], default
    return options


class InputMux:
    """Builds the joins in the current graph. `connect` completes them in its saved form."""

    def __init__(
        self,
        raw: Mapping[str, tf.Tensor],
        forms: Sequence[Receiver],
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

    def _gate(self, form: Receiver) -> tf.Tensor:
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
