"""A user's own model, made of the public head, layers and optimizer."""

import numpy as np
import pytest
import tensorflow as tf

from input_fns import Feature
from model_fns import Head, Layers, ModelError, Optimizer, preprocess
from tests.support import v1, weights
from tests.tables import people
from trainer import ConfigError, run_experiment


def model_with(optimizer):
    def model_fn(features, labels, mode, params):
        head, layers = Head.from_spec(params["spec"]), Layers(mode, params["seed"])
        hidden = layers.mlp("hidden", preprocess(features, params).dense(), [16], dropout=0.1)
        logits = layers.dense("output", hidden, head.logits_dimension)
        return head.create_estimator_spec(features, mode, logits, labels, optimizer())

    return model_fn


def train(optimizer=lambda: Optimizer("adam", 0.02), **settings):
    defaults = {"data": people(), "train_steps": 150, "model_dir": "run"}
    return run_experiment(model=model_with(optimizer), **defaults | settings)


def test_the_head_classifies_a_label_of_classes():
    result = train()
    assert result.metrics.keys() == {"accuracy", "auc", "loss"}
    assert result.metrics["accuracy"] > 0.9
    assert set(result.predict(people(20))["classes"].ravel()) == {b"yes", b"no"}


def test_the_head_regresses_a_number_in_its_own_units_with_any_v1_optimizer():
    data = people().assign(cost=lambda rows: 5000 + 2 * rows.price)
    result = train(lambda: v1.train.AdamOptimizer(0.02), data=data, label="cost")
    errors = result.predict(data)["predictions"].ravel() - data.cost
    assert np.abs(errors).mean() < 0.2 * data.cost.std()
    assert result.metrics["mae"] < 0.2 * data.cost.std()


@pytest.mark.parametrize(("classes", "shape"), [(None, [4, 2]), (None, [4]), (2, [4, 1])])
def test_logits_of_another_shape_are_refused(classes, shape):
    head = Head(Feature("int64", classes=classes))
    with pytest.raises(ModelError, match="logits_dimension"):
        head.create_estimator_spec({}, "infer", tf.zeros(shape), None, None)


def test_dropout_gives_a_resumed_run_the_weights_of_an_unbroken_one():
    train(train_steps=7)
    train(train_steps=20)
    train(train_steps=20, model_dir="unbroken")
    assert weights("run") == weights("unbroken")


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [(Optimizer("adma", 0.1), "Did you mean 'adam'"), (Optimizer("sgd", 0), "above 0")],
)
def test_an_unusable_optimizer_is_refused(optimizer, message):
    with pytest.raises(ConfigError, match=message):
        optimizer.minimize(tf.constant(0.0), None)
