"""The graph that an export serves: raw placeholders, the model, receivers and signatures."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_base.errors import ExportError, ModelError
from export.graphs.meta_graph import (
    VARIABLE_COLLECTIONS,
    assets_of,
    init_ops_of,
    make_portable,
    messages_in,
    variable_parts,
)
from export.graphs.names import UniqueNames, rename_ops
from export.graphs.nodes import live_ancestors, op_types
from export.graphs.private import MetaGraphDef
from export.graphs.pruning import prune
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, TensorInfo
from export.saved_model.export_outputs import (
    PREDICT,
    ExportOutput,
    export_outputs_of,
    predictions_of,
)
from export.saved_model.receivers import (
    EXAMPLE,
    InputMux,
    Receiver,
    build_receivers,
    filled_with_default,
    placeholders_with_default,
)
from export.serving.protocol import method_problem
from input_fns import Spec

_RAW = "raw"


@dataclasses.dataclass(frozen=True)
class SignatureBinding:
    """One signature: an input form and an output set."""

    # Its inputs, from a batch of features.
    encode: Callable[[dict[str, Any]], dict[str, Any]]
    output_set: str
    signature: Signature


class ServingGraph:
    """Give Estimator its `receiver_fn` and `model_fn`, then let it `finish` the saved graph.

    The model is built first and with no names reserved, so its variables are named as in training.
    """

    def __init__(self, estimator: tf.estimator.Estimator, spec: Spec) -> None:
        self._estimator, self._spec = estimator, spec
        self.bindings: dict[str, SignatureBinding] = {}
        self.notes: list[str] = []
        self._names = UniqueNames()
        self._new_op_names: dict[str, str] = {}

    def receiver_fn(self) -> tf.estimator.export.ServingInputReceiver:
        self._raw = self._spec.placeholders()
        return tf.estimator.export.ServingInputReceiver(dict(self._raw), dict(self._raw))

    def model_fn(
        self, features: dict[str, tf.Tensor], mode: str, config: tf.estimator.RunConfig
    ) -> tf.estimator.EstimatorSpec:
        model = self._estimator.model_fn(features, None, mode, config)
        sets = export_outputs_of(model)
        reached = {
            name: _ops_behind(each.tensors.values(), self._raw) for name, each in sets.items()
        }
        everything = set().union(*reached.values())
        used = {k: f for k, f in self._spec.features.items() if self._raw[k].op in everything}
        required = [name for name, feature in used.items() if not feature.optional]
        if not required:
            raise ModelError("The model's predictions depend on no feature. Compute them from one.")
        options = {
            k: v for k, v in placeholders_with_default(everything).items() if k not in self._raw
        }
        self._options = {key: default for key, (_, default) in options.items()}
        self._fed = self._raw | {key: tensor for key, (tensor, _) in options.items()}
        with tf.name_scope("serving"):
            forms = list(build_receivers(self._spec, used, self._estimator.params, self.notes))
            fallbacks = {
                k: filled_with_default(f, self._raw[required[0]])
                for k, f in used.items()
                if f.optional
            }
            self._mux = InputMux(self._raw, forms, fallbacks)
            self._name(self._raw)
            self._name({key: self._fed[key] for key in options})
            outputs = self._named_outputs(sets, predictions_of(model))
            for form in forms:
                self._name(self._mux.inputs[form.name], on_clash=f"_{form.name}")
        for name, output_set in sets.items():
            needs = [key for key, tensor in self._fed.items() if tensor.op in reached[name]]
            self._pair_with_each_form(
                name, output_set.method, outputs[name], forms, needs, required
            )
        return model

    @property
    def named_tensors(self) -> tuple[str, ...]:
        return tuple(self._new_op_names.values())

    def finish(self, graph: MetaGraphDef, tags: Sequence[str]) -> None:
        """Gives the graph that `export_saved_model` wrote our signatures and names, and no more."""
        self._mux.connect(graph.graph_def)
        graph.meta_info_def.tags[:] = tags
        graph.signature_def.clear()
        for name, binding in self.bindings.items():
            graph.signature_def[name].CopyFrom(binding.signature.to_proto())
        saver = graph.saver_def
        variables = (v for key in VARIABLE_COLLECTIONS for v in messages_in(graph, key))
        roots = [
            *self._new_op_names,
            *init_ops_of(graph),
            saver.restore_op_name,
            saver.save_tensor_name,
        ]
        roots += [part for variable in variables for part in variable_parts(variable)]
        prune(graph, roots + [asset.tensor_info.name for asset in assets_of(graph)])
        rename_ops(graph, self._new_op_names)
        make_portable(graph)

    def _pair_with_each_form(
        self,
        name: str,
        method: str,
        outputs: Mapping[str, tf.Tensor],
        forms: list[Receiver],
        needs: list[str],
        required: list[str],
    ) -> None:
        demanded = [key for key in needs if key in required] or required[:1]
        examples = next((form for form in forms if form.name == EXAMPLE), None)
        own_form = _RAW
        if method != PREDICT and examples:
            own_form = EXAMPLE
            trial = self._pair(examples, demanded, name, method, outputs)
            if problem := method_problem(trial.signature):
                self.notes.append(f"{name} is a Predict signature, as one for {method} {problem}.")
                method = PREDICT
        for form in (Receiver(_RAW, {}, {}, lambda batch: {}), *forms):
            signature = name if form.name == own_form else f"{form.name}:{name}"
            self.bindings[signature] = self._pair(
                form, demanded, name, method if form is examples else PREDICT, outputs
            )
        if optional := [key for key in needs if key not in required]:
            form = Receiver("optional", {}, {}, lambda batch: {})
            self.bindings[f"optional:{name}"] = self._pair(
                form, demanded + optional, name, PREDICT, outputs
            )

    def _pair(
        self,
        form: Receiver,
        needs: list[str],
        name: str,
        method: str,
        outputs: Mapping[str, tf.Tensor],
    ) -> SignatureBinding:
        raw_keys = [key for key in needs if key not in form.features]
        inputs = {key: TensorInfo.of(self._fed[key]) for key in raw_keys}
        # TensorFlow Serving's Classify and Regress want their one input under this key.
        keys = {key: key if method == PREDICT else "inputs" for key in form.placeholders}
        for key, placeholder in form.placeholders.items():
            fed = self._mux.inputs[form.name][key]
            inputs[keys[key]] = dataclasses.replace(TensorInfo.of(placeholder), name=fed.name)

        def encode(batch: dict[str, Any]) -> dict[str, Any]:
            encoded, values = form.encode(dict(batch)), self._options | batch
            return {key: values[key] for key in raw_keys} | {keys[k]: encoded[k] for k in keys}

        return SignatureBinding(
            encode,
            name,
            Signature(method, inputs, {k: TensorInfo.of(t) for k, t in outputs.items()}),
        )

    def _named_outputs(
        self, sets: Mapping[str, ExportOutput], predictions: Mapping[str, tf.Tensor]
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


def _ops_behind(outputs: Iterable[Any], raw: Mapping[str, tf.Tensor]) -> set[tf.Operation]:
    """Returns the ops that the outputs are computed by, if a server could run them."""
    if not all(map(tf.is_symbolic_tensor, outputs := list(outputs))):
        raise ExportError("A sparse or ragged output cannot be served.", "Make it a dense tensor.")
    reached = live_ancestors(tensor.op for tensor in outputs)
    for op in reached - {tensor.op for tensor in raw.values()}:
        if op.type == "Placeholder":
            raise ExportError(
                f"The predictions need the placeholder {op.name}, which no client would feed.",
                "Make it a feature, or use tf.compat.v1.placeholder_with_default.",
            )
    types = {op.type for op in reached}
    if any(attr.type == "func" for op in reached for attr in op.op_def.attr):
        types = op_types(
            tf.compat.v1.get_default_graph().as_graph_def(), {op.name for op in reached}
        )
    if any("PyFunc" in each for each in types):
        raise ExportError(
            "The predictions call Python through tf.py_function or tf.numpy_function, which no "
            "other process can run.",
            "Use TensorFlow ops, or call Python only in training.",
        )
    return reached
