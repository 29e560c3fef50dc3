"""Learns what a model's variables stand for under a spec, from its prediction graph."""

import dataclasses
import math

import tensorflow as tf

from input_fns import Spec
from input_fns.feature_types.category import id_labels
from model_fns.preprocessing import index_labels_of
from model_fns.tensor_roles import TensorRole, roles_in
from trainer.model import Model
from trainer.warm_start.from_inputs import Flow, InputTracer
from trainer.warm_start.from_outputs import trace_classes, trace_number
from trainer.warm_start.layout import Axis, Layout
from trainer.warm_start.operands import Weights, saved_name


@dataclasses.dataclass(frozen=True)
class Traced:
    graph: tf.Graph
    variables: dict[str, tf.Variable]
    layouts: dict[str, Layout]


def trace(model: Model, spec: Spec, config: tf.estimator.RunConfig) -> Traced:
    estimator = model.estimator(config)
    with tf.Graph().as_default() as graph:
        step = tf.compat.v1.train.create_global_step()
        features = spec.placeholders()
        built = estimator.model_fn(dict(features), None, tf.estimator.ModeKeys.PREDICT, config)
        variables = {
            saved_name(each): each
            for each in tf.compat.v1.global_variables()
            if each is not step and each.shape.is_fully_defined()
        }
    layouts = {name: Layout(tuple(each.shape)) for name, each in variables.items()}
    weights = Weights(graph, list(variables.values()), {each.name for each in features.values()})
    flows: dict[str, Flow | None] = {each.name: _raw(name, each) for name, each in features.items()}
    label, has_targets = spec.label, False
    for role in roles_in(graph):
        if role.kind == "standardised label":
            flows |= dict.fromkeys(trace_number(role.holder, layouts, weights))
        elif role.kind in ("target rows", "target columns"):
            assert label is not None
            axis, has_targets = Axis("ids", ("padding", *id_labels("", label))), True
            layouts[saved_name(role.holder)].name_axis(0 if "rows" in role.kind else -1, axis)
        else:
            flows[role.holder.name] = _preprocessed(role, spec)
    if label and (label.classes or label.vocabulary) and not has_targets:
        outputs = [t for t in tf.nest.flatten(built.predictions) if isinstance(t, tf.Tensor)]
        flows |= dict.fromkeys(trace_classes(outputs, label, layouts, weights))
    InputTracer(layouts, weights, tuple(index_labels_of(spec).ids)).trace(graph, flows)
    return Traced(graph, variables, layouts)


def _raw(name: str, values: tf.Tensor) -> Flow:
    shape = tuple(values.shape[1:])
    if None in shape:
        return Flow((name,), None)
    elements = tuple((name, shape, index) for index in range(math.prod(shape)))
    return Flow(elements, "last" if len(shape) == 1 else "row")


def _preprocessed(role: TensorRole, spec: Spec) -> Flow:
    match role.kind:
        case "numbers":
            return Flow(tuple(index_labels_of(spec).numbers), "last")
        case "categories":
            return Flow(tuple(index_labels_of(spec).categories), "last", "plain")
        case "buckets":
            return Flow(tuple(index_labels_of(spec).buckets), "last", "plain")
        case "tokens":
            return Flow((role.feature,), "tokens", "plain")
    return _raw(role.feature, role.holder)
