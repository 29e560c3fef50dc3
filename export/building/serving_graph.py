"""The graph that an export serves: raw placeholders, the model, every form, and the signatures."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import ExportError, ModelError
from export.building.forms import EXAMPLE, Form, build_forms
from export.building.joining import Junction
from export.building.output_sets import PREDICT, OutputSet, output_sets, predictions_of
from export.graphs.naming import Names
from export.graphs.portability import make_portable
from export.graphs.protos import MetaGraphDef
from export.graphs.renaming import rename_ops
from export.graphs.signatures import DEFAULT_SIGNATURE
from input_fns import Spec

_RAW = "raw"
_TensorInfo = tf.compat.v1.TensorInfo


@dataclasses.dataclass(frozen=True)
class Pairing:
    """One signature: an input form and an output set."""

    # Its inputs, from a batch of features.
    encode: Callable[[dict[str, Any]], dict[str, Any]]
    output_set: str
    signature_def: Any


class ServingGraph:
    """Give Estimator its `receiver_fn` and `model_fn`, then let it `finish` the saved graph.

    The model is built first and with no names reserved, so its variables are named as in training.
    """

    def __init__(self, estimator: tf.estimator.Estimator, spec: Spec) -> None:
        self._estimator, self._spec = estimator, spec
        self.pairings: dict[str, Pairing] = {}
        self.notes: list[str] = []
        self._names = Names()
        self._new_op_names: dict[str, str] = {}

    def receiver_fn(self) -> tf.estimator.export.ServingInputReceiver:
        self._raw = {
            name: tf.compat.v1.placeholder(feature.dtype, feature.batch_shape)
            for name, feature in self._spec.features.items()
        }
        return tf.estimator.export.ServingInputReceiver(dict(self._raw), dict(self._raw))

    def model_fn(
        self, features: dict[str, tf.Tensor], mode: str, config: tf.estimator.RunConfig
    ) -> tf.estimator.EstimatorSpec:
        model = self._estimator.model_fn(features, None, mode, config)
        sets = output_sets(model)
        needs = {name: self._features_behind(each.tensors.values()) for name, each in sets.items()}
        used = {k: f for k, f in self._spec.features.items() if any(k in n for n in needs.values())}
        if not used:
            raise ModelError("The model's predictions depend on no feature. Compute them from one.")
        with tf.name_scope("serving"):
            forms = list(build_forms(self._spec, used, self._estimator.params, self.notes))
            self._junction = Junction(self._raw, forms)
            self._name(self._raw)
            outputs = self._named_outputs(sets, predictions_of(model))
            for form in forms:
                self._name(self._junction.inputs[form.name], on_clash=f"_{form.name}")
        has_examples = any(form.name == EXAMPLE for form in forms)
        for name, output_set in sets.items():
            own_form = _RAW if output_set.method == PREDICT or not has_examples else EXAMPLE
            for form in (Form(_RAW, {}, {}, lambda batch: {}), *forms):
                method = output_set.method if form.name == EXAMPLE else PREDICT
                signature = name if form.name == own_form else f"{form.name}:{name}"
                self.pairings[signature] = self._pair(
                    form, needs[name], name, method, outputs[name]
                )
        return model

    def finish(self, graph: MetaGraphDef) -> None:
        """Gives the graph that `export_saved_model` wrote our signatures and names."""
        self._junction.connect(graph.graph_def)
        graph.signature_def.clear()
        for name, pairing in self.pairings.items():
            graph.signature_def[name].CopyFrom(pairing.signature_def)
        rename_ops(graph, self._new_op_names)
        make_portable(graph)

    def _pair(
        self, form: Form, needs: list[str], name: str, method: str, outputs: Mapping[str, tf.Tensor]
    ) -> Pairing:
        raw_keys = [key for key in needs if key not in form.features]
        inputs = {key: _info(self._raw[key]) for key in raw_keys}
        # TensorFlow Serving's Classify and Regress want their one input under this key.
        keys = {key: key if method == PREDICT else "inputs" for key in form.placeholders}
        for key, placeholder in form.placeholders.items():
            inputs[keys[key]] = _info(placeholder, self._junction.inputs[form.name][key].name)

        def encode(batch: dict[str, Any]) -> dict[str, Any]:
            encoded = form.encode(dict(batch))
            return {key: batch[key] for key in raw_keys} | {keys[key]: encoded[key] for key in keys}

        signature_def = tf.compat.v1.saved_model.build_signature_def(
            inputs, {key: _info(t) for key, t in outputs.items()}, f"tensorflow/serving/{method}"
        )
        return Pairing(encode, name, signature_def)

    def _named_outputs(
        self, sets: Mapping[str, OutputSet], predictions: Mapping[str, tf.Tensor]
    ) -> dict[str, dict[str, tf.Tensor]]:
        """Gives each output an op of its own. Sets share one where key and tensor are the same."""
        copies: dict[tuple[str, str], tf.Tensor] = {}
        groups = [(name, each.tensors) for name, each in sets.items()]
        groups.insert(1, ("predictions", predictions))
        for group, tensors in groups:
            new = {k: tf.identity(t) for k, t in tensors.items() if (k, t.name) not in copies}
            self._name(new, on_clash="_output" if group == DEFAULT_SIGNATURE else f"_{group}")
            copies |= {(key, tensors[key].name): copy for key, copy in new.items()}
        return {
            name: {key: copies[key, tensor.name] for key, tensor in each.tensors.items()}
            for name, each in sets.items()
        }

    def _name(self, tensors: Mapping[str, tf.Tensor], on_clash: str = "") -> None:
        for key, name in self._names.claim(tensors, on_clash).items():
            self._new_op_names[tensors[key].op.name] = name

    def _features_behind(self, outputs: Iterable[Any]) -> list[str]:
        """Returns the features that the outputs are computed from."""
        if not all(map(tf.is_symbolic_tensor, outputs := list(outputs))):
            raise ExportError("A sparse or ragged output cannot be served. Make it a dense tensor.")
        pending = [tensor.op for tensor in outputs]
        reached = set(pending)
        while pending:
            op = pending.pop()
            new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - reached
            reached |= new
            pending += new
        for op in reached - {tensor.op for tensor in self._raw.values()}:
            if op.type == "Placeholder":
                raise ExportError(
                    f"The predictions need the placeholder {op.name}, which no client would feed. "
                    "Make it a feature, or use tf.compat.v1.placeholder_with_default."
                )
        if _calls_python(reached):
            raise ExportError(
                "The predictions call Python through tf.py_function or tf.numpy_function, which no "
                "other process can run. Use TensorFlow ops, or call Python only in training."
            )
        return [name for name, tensor in self._raw.items() if tensor.op in reached]


def _calls_python(ops: set[tf.Operation]) -> bool:
    types = {op.type for op in ops}
    if any(attr.type == "func" for op in ops for attr in op.op_def.attr):
        functions = tf.compat.v1.get_default_graph().as_graph_def().library.function
        types |= {node.op for function in functions for node in function.node_def}
    return any("PyFunc" in each for each in types)


def _info(tensor: tf.Tensor, name: str | None = None) -> Any:
    dtype = tensor.dtype.base_dtype.as_datatype_enum
    return _TensorInfo(name=name or tensor.name, dtype=dtype, tensor_shape=tensor.shape.as_proto())
