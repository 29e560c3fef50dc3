"""Input forms: the ways, other than raw tensors, in which a client can send features."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import ExportError, listing
from estimator_base.user_code import wrap_user_errors
from export.examples import fits_in_example, parse_examples, serialize_examples
from export.receivers import RECEIVERS, Encoder, ReceiverPlugin
from input_fns import Feature, Spec
from input_fns.feature_types.image import decode_images, encode_images

EXAMPLE = "example"


@dataclasses.dataclass(frozen=True)
class Form:
    name: str
    placeholders: Mapping[str, tf.Tensor]
    # What it makes of them. A client sends any other feature raw.
    features: Mapping[str, tf.Tensor]
    encode: Encoder
    decodes_images: bool = False


def build_forms(
    spec: Spec, used: Mapping[str, Feature], params: dict[str, Any], notes: list[str]
) -> Iterator[Form]:
    """Adds each form to the current graph, and to `notes` the reason for each one left out."""
    if unfit := [name for name, feature in used.items() if not fits_in_example(feature)]:
        notes.append(f"No example form: an Example cannot hold the shape of {listing(unfit)}.")
    else:
        examples = tf.compat.v1.placeholder(tf.string, [None])

        def encode(batch: dict[str, Any]) -> dict[str, Any]:
            return {"examples": serialize_examples({name: batch[name] for name in used}, used)}

        has_files = any(feature.is_encoded for feature in used.values())
        parsed = parse_examples(examples, used)
        yield Form(EXAMPLE, {"examples": examples}, parsed, encode, decodes_images=has_files)
    if images := {name: feature for name, feature in used.items() if feature.pixel_range}:
        files = {f"{name}_bytes": tf.compat.v1.placeholder(tf.string, [None]) for name in images}
        yield Form(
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


def _registered_form(plugin: ReceiverPlugin, params: dict[str, Any]) -> Form:
    with wrap_user_errors(ExportError, f"The receiver {plugin.name!r}"):
        receiver = plugin.call(params=params)
    if not isinstance(receiver, tf.estimator.export.ServingInputReceiver):
        raise ExportError(
            f"The receiver {plugin.name!r} returned {type(receiver).__name__}. Return a "
            "tf.estimator.export.ServingInputReceiver(features, receiver_tensors)."
        )
    keys = list(receiver.receiver_tensors)
    encode = plugin.encode or (lambda batch: {key: batch[key] for key in keys})
    return Form(plugin.name, receiver.receiver_tensors, receiver.features, encode)


def _checked(form: Form, plugin: ReceiverPlugin, spec: Spec) -> Form:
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
                f"but the model is trained on {feature}. Make the receiver give that."
            )
    return form
