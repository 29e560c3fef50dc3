"""What the trainer changes in the EstimatorSpec that a model_fn returns."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable

import tensorflow as tf

from estimator_base.errors import ConfigError
from export.graphs.nodes import live_ancestors

_STATISTIC = r"moving_(mean|variance)(_\d+)?(/replica_\d+)?$"
_SUBTRACTIONS = ("AssignSub", "AssignSubVariableOp")


def with_keys(
    spec: tf.estimator.EstimatorSpec, keys: dict[str, tf.Tensor]
) -> tf.estimator.EstimatorSpec:
    """Passes the keys through to the predictions, and to each export output that can hold them."""
    if not keys:
        return spec
    predict = tf.estimator.export.PredictOutput
    own = [predict(spec.predictions), *spec.export_outputs.values()]
    named = (output.outputs.items() for output in own if isinstance(output, predict))
    for name, tensor in itertools.chain(*named):
        if name in keys and keys[name].op not in live_ancestors([tensor.op]):
            raise ConfigError(
                f"The --key column {name!r} has the name of a prediction.", "Rename the column."
            )
    outputs = {
        name: predict(keys | output.outputs) if isinstance(output, predict) else output
        for name, output in spec.export_outputs.items()
    }
    return spec._replace(
        predictions=keys | predict(spec.predictions).outputs, export_outputs=outputs
    )


def with_init_fn(
    spec: tf.estimator.EstimatorSpec, load: Callable[[tf.compat.v1.Session], None]
) -> tf.estimator.EstimatorSpec:
    """A scaffold's init_fn runs only where there is no checkpoint, and needs no training hook."""

    def init_fn(scaffold: tf.compat.v1.train.Scaffold, session: tf.compat.v1.Session) -> None:
        if spec.scaffold.init_fn:
            spec.scaffold.init_fn(session)
        load(session)

    scaffold = tf.compat.v1.train.Scaffold(init_fn=init_fn, copy_from_scaffold=spec.scaffold)
    return spec._replace(scaffold=scaffold)


def with_loss_by_row(
    spec: tf.estimator.EstimatorSpec, rows: tf.Tensor
) -> tf.estimator.EstimatorSpec:
    """Estimator averages whatever the loss holds, so a copy for each row weights a short batch."""
    # The hidden shape gets the copies past its check for a scalar.
    copies = tf.compat.v1.placeholder_with_default(tf.fill([rows], spec.loss), None)
    return spec._replace(loss=copies)


def forgotten_updates(spec: tf.estimator.EstimatorSpec) -> list[tf.Operation]:
    """Returns the updates of each batch-norm statistic that the train_op never changes.

    Without them the export would normalise by a mean of 0 and a variance of 1.
    """
    graph = tf.compat.v1.get_default_graph()
    updates = defaultdict(list)
    for op in (op for op in graph.get_operations() if op.type in _SUBTRACTIONS):
        is_own = _replica_of(op.name) == _replica_of(graph.get_name_scope())
        # One within a branch or a loop is not fetchable.
        if is_own and graph.is_fetchable(op) and re.search(_STATISTIC, op.inputs[0].op.name):
            updates[op.inputs[0].op.name].append(op)
    if not updates:
        return []
    run = live_ancestors([getattr(spec.train_op, "op", spec.train_op)])
    forgotten = (op for ops in updates.values() if run.isdisjoint(ops) for op in ops)
    # A layer that training never passes through may need inputs that only serving has.
    return [
        op
        for op in forgotten
        if not any(source.type == "Placeholder" for source in live_ancestors([op]) - run)
    ]


def _replica_of(name: str) -> str:
    """Under a strategy the graph also holds the other replicas' ops, each in its own scope."""
    return found[0] if (found := re.match(r"replica_\d+", name)) else ""
