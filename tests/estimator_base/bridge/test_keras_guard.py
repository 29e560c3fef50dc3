import keras
import numpy as np
import pytest
import tensorflow as tf

from estimator_base.errors import ModelError
from tests.support import points, regress, run, saved_steps


def model_of(library):
    def model_fn(features, labels, mode):
        return regress(library.layers.Dense(1)(features["x"])[:, 0], labels, mode)

    return model_fn


def test_a_plain_estimator_refuses_keras_3_before_it_trains():
    estimator = tf.estimator.Estimator(model_of(keras), "run")
    with pytest.raises(ModelError, match=r"(?s)import tf_keras as keras.*library.layers.Dense"):
        estimator.train(lambda: points("train", {"batch_size": 10}), steps=1)
    assert not saved_steps("run")


def test_a_run_refuses_keras_3_and_takes_keras_2_while_eager_keras_3_goes_on():
    with pytest.raises(ModelError, match="uses Keras 3"):
        run(model=model_of(keras))
    assert keras.layers.Dense(2)(np.ones((1, 3))).numpy().shape == (1, 2)
    assert run(model=model_of(tf.keras)).global_step == 20


def test_a_keras_3_model_is_not_converted():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    with pytest.raises(ModelError, match="uses Keras 3"):
        tf.keras.estimator.model_to_estimator(model, model_dir="run")
